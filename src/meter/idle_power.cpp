#include "meter/idle_power.h"

#include <algorithm>

namespace submeter::meter {

base::Microjoules IdlePower::idle_part(base::Microjoules energy, base::Duration interval,
                                       std::optional<bool> was_idle,
                                       std::optional<base::Milliwatts> power_limit) {
  if (was_idle != true) {
    idle_intervals_ = 0;
    const double guess = static_cast<double>(power_limit.value_or(base::Milliwatts{}).count) / 1000 / 10;
    return std::min(energy,
                    base::Microjoules{1'000'000} * (watts_.value_or(guess) * base::seconds(interval)));
  }
  // The first idle interval still holds the tail of the work. No energy at all is a counter that restarted.
  idle_intervals_ = std::min(idle_intervals_ + 1, 2);
  if (idle_intervals_ == 2 && energy.count > 0 && interval.count() > 0) {
    constexpr double kWeight = 0.2;
    const double watts = base::joules(energy) / base::seconds(interval);
    watts_ = kWeight * watts + (1 - kWeight) * watts_.value_or(watts);
  }
  return energy;
}

}  // namespace submeter::meter
