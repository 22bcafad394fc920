#pragma once

#include <chrono>

#include "base/units.h"

namespace submeter::base {

using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;
using WallTime = std::chrono::time_point<std::chrono::system_clock, Duration>;

// Ages and deadlines use `steady`. `wall` can jump: it is for timestamps that cross a process boundary.
struct Now {
  Instant steady;
  WallTime wall;
};

inline Instant steady_now() {
  return std::chrono::time_point_cast<Duration>(std::chrono::steady_clock::now());
}

inline Now now() {
  return {steady_now(), std::chrono::time_point_cast<Duration>(std::chrono::system_clock::now())};
}

}  // namespace submeter::base
