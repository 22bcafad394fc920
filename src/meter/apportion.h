// Shares a card's figures out among its processes. The parts never add up to more than the card's figure.
#pragma once

#include <optional>
#include <vector>

#include "nvml/reading.h"

namespace submeter::meter {

// The busy time of each of `activity`'s shares.
//
// The driver gives a share in whole percent, which over one poll is a bias of up to a point for every
// process. The card's own figure is finer. So a difference that rounding can explain is spread evenly over
// the processes, and a larger one is left to nobody.
std::vector<base::Duration> apportion_busy(const nvml::Activity& activity);

// The memory of each process, scaled down if the driver's figures add up to more than `used`.
std::vector<std::optional<base::Bytes>> apportion_memory(const std::vector<nvml::Process>& processes,
                                                         std::optional<base::Bytes> used);

}  // namespace submeter::meter
