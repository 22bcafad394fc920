#pragma once

#include <compare>
#include <string>

namespace submeter::base {

// What a series is keyed by. `container` is empty for usage that is known only by its pod.
struct ContainerName {
  std::string ns;
  std::string pod;
  std::string container;

  auto operator<=>(const ContainerName&) const = default;
};

}  // namespace submeter::base
