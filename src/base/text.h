#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace submeter::base {

// Replaces bytes that are not UTF-8 with U+FFFD. Apply it where text comes in, not where it goes out: two
// names that differ only in such bytes must become one key, or they would be printed as duplicate series.
std::string valid_utf8(std::string_view bytes);

// Keeps empty parts: n separators give n + 1 parts.
std::vector<std::string_view> split(std::string_view text, char separator);

std::string_view trim(std::string_view text);

// True for one or more of 0-9 and a-f.
bool is_hex(std::string_view text);

// Empty unless all of `text` is a decimal number that fits.
template <typename T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

}  // namespace submeter::base
