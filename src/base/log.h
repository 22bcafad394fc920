#pragma once

#include <string_view>

namespace submeter::base {

// Each call writes exactly one line to stderr, whatever the message holds. Safe from any thread.
void log_info(std::string_view message);
void log_warning(std::string_view message);

}  // namespace submeter::base
