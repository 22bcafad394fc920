#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace submeter::http {

struct Address {
  std::string host;  // a name or an IP address without brackets; empty means every interface
  std::uint16_t port = 0;

  [[nodiscard]] std::string text() const;
};

// "host:port", ":port" or "[::1]:port". The port may be left out only where there is a default.
base::Result<Address> parse_address(std::string_view text, std::optional<std::uint16_t> default_port = {});

struct Url {
  bool tls = true;
  Address address;
  std::string path;  // empty, or a prefix that starts and does not end with a slash
};

base::Result<Url> parse_url(std::string_view text);

// Makes any text safe as the value of a query parameter.
std::string percent_encode(std::string_view text);

}  // namespace submeter::http
