#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <utility>

namespace submeter::base {

// What went wrong and, where we know it, what a person can do about it.
struct Error {
  std::string cause;
  std::string fix;

  [[nodiscard]] Error within(std::string_view context) const {
    return {std::string(context) + ": " + cause, fix};
  }
  [[nodiscard]] std::string text() const { return fix.empty() ? cause : cause + ". Fix: " + fix; }
  bool operator==(const Error&) const = default;
};

template <typename T = void>
using Result = tl::expected<T, Error>;

inline tl::unexpected<Error> fail(Error error) {
  return tl::unexpected<Error>(std::move(error));
}

template <typename... Args>
tl::unexpected<Error> fail(fmt::format_string<Args...> cause, Args&&... args) {
  return fail(Error{fmt::format(cause, std::forward<Args>(args)...), {}});
}

}  // namespace submeter::base
