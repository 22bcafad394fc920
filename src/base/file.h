#pragma once

#include <cstddef>
#include <string>

#include "base/result.h"

namespace submeter::base {

// The whole file, or an error that names the path. Refuses a file longer than `limit` bytes.
Result<std::string> read_file(const std::string& path, size_t limit);

// "<path>: <what errno means>"
Error errno_error(const std::string& path);

}  // namespace submeter::base
