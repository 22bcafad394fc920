#include "expose/text_writer.h"

#include <array>
#include <charconv>

namespace submeter::expose {

std::string labels(std::initializer_list<std::pair<std::string_view, std::string_view>> pairs) {
  std::string text;
  for (const auto& [name, value] : pairs) {
    text.append(text.empty() ? "" : ",").append(name).append("=\"");
    for (const char c : value) {
      if (c == '\\' || c == '"' || c == '\n') text += '\\';
      text += c == '\n' ? 'n' : c;
    }
    text += '"';
  }
  return text;
}

void TextWriter::family(std::string_view name, Type type, std::string_view help) {
  name_ = name;
  type_ = type;
  help_ = help;
  announced_ = false;
}

void TextWriter::series(std::string_view labels, double value) {
  if (!std::exchange(announced_, true)) {
    text_.append("# HELP ").append(name_).append(" ").append(help_);
    text_.append("\n# TYPE ").append(name_).append(type_ == Type::kCounter ? " counter\n" : " gauge\n");
  }
  // The fewest digits that read back as the same double, and no exponent, which people misread.
  std::array<char, 400> digits;
  char* const end = std::to_chars(digits.begin(), digits.end(), value, std::chars_format::fixed).ptr;
  text_.append(name_).append("{").append(labels).append("} ").append(digits.data(), end).append("\n");
}

}  // namespace submeter::expose
