#include "http/gzip.h"

#include <libdeflate.h>
#include <strings.h>

#include <memory>
#include <new>

#include "base/text.h"

namespace submeter::http {

bool accepts_gzip(std::string_view accept_encoding) {
  for (const std::string_view item : base::split(accept_encoding, ',')) {
    const auto parts = base::split(item, ';');
    if (strcasecmp(std::string(base::trim(parts[0])).c_str(), "gzip") != 0) continue;
    return parts.size() == 1 || parts[1].find_first_of("123456789") != std::string_view::npos;  // q=0 is a no
  }
  return false;
}

std::string gzip(std::string_view plain) {
  constexpr int kFastest = 1;
  const std::unique_ptr<libdeflate_compressor, void (*)(libdeflate_compressor*)> compressor(
      libdeflate_alloc_compressor(kFastest), libdeflate_free_compressor);
  if (!compressor) throw std::bad_alloc();
  // Not a string: the bound is the size of the input, and pages that are never written cost nothing.
  const size_t bound = libdeflate_gzip_compress_bound(compressor.get(), plain.size());
  const auto packed = std::make_unique_for_overwrite<char[]>(bound);
  return {packed.get(),
          libdeflate_gzip_compress(compressor.get(), plain.data(), plain.size(), packed.get(), bound)};
}

}  // namespace submeter::http
