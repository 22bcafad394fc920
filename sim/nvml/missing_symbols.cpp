// Takes the scenario's missing_symbols out of the library as it loads, by spoiling their names in
// this process's private copy of the dynamic string table. dlsym() then fails as it does on an old
// driver, dlerror() included; an IFUNC that resolves to null would leave dlerror() empty.
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "sim/state/connection.h"

extern "C" __attribute__((visibility("hidden"))) char __ehdr_start[];

namespace submeter::sim {
namespace {

std::span<char> dynamic_strings() {
  const auto base = reinterpret_cast<std::uintptr_t>(__ehdr_start);
  std::uintptr_t address = 0;
  std::size_t size = 0;
  for (const ElfW(Dyn)* entry = _DYNAMIC; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) address = entry->d_un.d_ptr;
    if (entry->d_tag == DT_STRSZ) size = entry->d_un.d_val;
  }
  // Whether the loader has relocated the entry depends on the architecture.
  return {reinterpret_cast<char*>(address < base ? base + address : address), size};
}

// The library is linked with -z separate-code, so these pages hold no code.
void hide(const char* name) {
  const std::span<char> strings = dynamic_strings();
  auto* found = static_cast<char*>(memmem(strings.data(), strings.size(), name, std::strlen(name) + 1));
  if (found == nullptr) return;
  char* page = found - reinterpret_cast<std::uintptr_t>(found) % sysconf(_SC_PAGESIZE);
  if (mprotect(page, 1, PROT_READ | PROT_WRITE) != 0) return;
  *found = '-';
  mprotect(page, 1, PROT_READ);
}

__attribute__((constructor)) void hide_missing_symbols() {
  if (Connection* connection = Connection::open()) {
    const Driver driver(*connection);
    for (const Text& name : driver.state().missing_symbols) hide(name.data());
  }
}

}  // namespace
}  // namespace submeter::sim
