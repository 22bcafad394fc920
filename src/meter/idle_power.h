#pragma once

#include <optional>

#include "base/units.h"

namespace submeter::meter {

// Estimates what a card draws when it does nothing: the mean over the intervals in which it was seen idle.
// Until there is one, a tenth of its power limit, which is near the idle draw of the H100, H200 and RTX 4080.
class IdlePower {
 public:
  // The part of an interval's energy that the card would have used anyway. `was_idle` is empty if unknown.
  base::Microjoules idle_part(base::Microjoules energy, base::Duration interval, std::optional<bool> was_idle,
                              std::optional<base::Milliwatts> power_limit);

 private:
  std::optional<double> watts_;
  int idle_intervals_ = 0;  // in a row
};

}  // namespace submeter::meter
