#include "base/log.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>
#include <string>

#include "base/text.h"

namespace submeter::base {
namespace {

void write_line(std::string_view level, std::string_view message) {
  const std::time_t time = std::time(nullptr);
  std::tm utc{};
  gmtime_r(&time, &utc);
  std::array<char, 32> stamp{};
  std::string line(stamp.data(), std::strftime(stamp.data(), stamp.size(), "%FT%TZ ", &utc));
  line.append(level).append(": ").append(valid_utf8(message));
  std::replace_if(
      line.begin(), line.end(), [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  line += '\n';
  std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace

void log_info(std::string_view message) {
  write_line("info", message);
}

void log_warning(std::string_view message) {
  write_line("warning", message);
}

}  // namespace submeter::base
