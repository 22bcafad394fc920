#include "base/file.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

namespace submeter::base {

Error errno_error(const std::string& path) {
  return Error{std::generic_category().message(errno), {}}.within(path);
}

Result<std::string> read_file(const std::string& path, size_t limit) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
  if (!file) return fail(errno_error(path));
  std::string content;
  std::array<char, 4096> block;
  while (std::feof(file.get()) == 0) {
    content.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
    if (std::ferror(file.get()) != 0) return fail(errno_error(path));
    if (content.size() > limit) return fail("{}: larger than the limit of {} bytes", path, limit);
  }
  return content;
}

}  // namespace submeter::base
