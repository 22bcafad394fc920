# Compiler settings for every target: the product, the simulator and the tests.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

set(SUBMETER_SANITIZE "" CACHE STRING "Value of -fsanitize=, such as address,undefined or thread")
get_filename_component(SUBMETER_ROOT "${CMAKE_CURRENT_LIST_DIR}/.." ABSOLUTE)

add_compile_options(-Wall -Wextra -Wconversion -Wno-sign-conversion -Wno-missing-field-initializers
                    -ffunction-sections -fdata-sections -fstack-protector-strong)
add_link_options(-Wl,--gc-sections -Wl,-z,relro,-z,now)

if(SUBMETER_SANITIZE)
  add_compile_options(-fsanitize=${SUBMETER_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${SUBMETER_SANITIZE})
endif()
