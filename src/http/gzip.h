#pragma once

#include <string>
#include <string_view>

namespace submeter::http {

// Whether an Accept-Encoding header asks for gzip.
bool accepts_gzip(std::string_view accept_encoding);

std::string gzip(std::string_view plain);

}  // namespace submeter::http
