#pragma once

#include <chrono>
#include <compare>
#include <cstdint>

namespace submeter::base {

// A whole number of some unit. Integers, so that parts add up to their total exactly.
template <typename Unit>
struct Quantity {
  std::uint64_t count = 0;

  auto operator<=>(const Quantity&) const = default;
  Quantity& operator+=(Quantity other) {
    count += other.count;
    return *this;
  }
  friend Quantity operator+(Quantity a, Quantity b) { return {a.count + b.count}; }
  // Stops at zero.
  friend Quantity operator-(Quantity a, Quantity b) { return {a > b ? a.count - b.count : 0}; }
  // Rounds down, so that shares never exceed what was shared out.
  friend Quantity operator*(Quantity a, double factor) {
    return {static_cast<std::uint64_t>(static_cast<double>(a.count) * factor)};
  }
};

using Bytes = Quantity<struct ByteUnit>;
using Microjoules = Quantity<struct MicrojouleUnit>;
using Milliwatts = Quantity<struct MilliwattUnit>;

using Duration = std::chrono::microseconds;

inline double seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// `duration` times `factor`, rounded down.
inline Duration scaled(Duration duration, double factor) {
  return Duration(static_cast<Duration::rep>(static_cast<double>(duration.count()) * factor));
}

inline Microjoules energy(Milliwatts power, Duration duration) {
  return {power.count * static_cast<std::uint64_t>(duration.count()) / 1000};
}

inline double joules(Microjoules energy) {
  return static_cast<double>(energy.count) / 1e6;
}

}  // namespace submeter::base
