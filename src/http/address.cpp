#include "http/address.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace submeter::http {

std::string Address::text() const {
  const bool ipv6 = host.find(':') != std::string::npos;
  return (ipv6 ? "[" + host + "]" : host) + ":" + std::to_string(port);
}

base::Result<Address> parse_address(std::string_view text, std::optional<std::uint16_t> default_port) {
  std::string_view host = text;
  std::optional<std::uint16_t> port = default_port;
  if (const size_t colon = text.rfind(':'); colon != std::string_view::npos && !text.ends_with(']')) {
    host = text.substr(0, colon);
    port = base::parse_number<std::uint16_t>(text.substr(colon + 1));
  }
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  if (!port || host.find_first_of(bracketed ? "[]/ " : "[]/ :") != std::string_view::npos) {
    return base::fail("\"{}\" is not HOST:PORT, :PORT or [IPV6]:PORT with a port from 0 to 65535", text);
  }
  return Address{std::string(host), *port};
}

base::Result<Url> parse_url(std::string_view text) {
  const bool tls = text.starts_with("https://");
  const bool printable = std::all_of(text.begin(), text.end(), [](unsigned char c) { return c > ' '; });
  if (!printable || (!tls && !text.starts_with("http://"))) {
    return base::fail("\"{}\" is not an https:// or http:// URL", text);
  }
  std::string_view rest = text.substr(text.find("//") + 2);
  while (rest.ends_with('/')) rest.remove_suffix(1);
  const size_t slash = std::min(rest.find('/'), rest.size());
  const auto address = parse_address(rest.substr(0, slash), tls ? 443 : 80);
  if (!address) return base::fail(address.error());
  if (address->host.empty()) return base::fail("\"{}\" names no host", text);
  return Url{tls, *address, std::string(rest.substr(slash))};
}

std::string percent_encode(std::string_view text) {
  std::string encoded;
  for (const unsigned char c : text) {
    if (std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_') {
      encoded += static_cast<char>(c);
    } else {
      encoded += fmt::format("%{:02X}", c);
    }
  }
  return encoded;
}

}  // namespace submeter::http
