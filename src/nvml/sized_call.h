#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "nvml/api.h"

namespace submeter::nvml {

// Runs `call(entries, &count)`, one of NVML's calls that fill a list, in a zeroed buffer that grows until the
// list fits. `capacity` remembers the size, so that the usual poll needs one call. NOT_FOUND is an empty
// list.
template <typename Entry, typename Call>
Part<std::vector<Entry>> sized_call(unsigned& capacity, Call call) {
  constexpr unsigned kMostEntries = 1U << 16;
  for (int attempt = 0; attempt < 4; ++attempt) {
    std::vector<Entry> entries(capacity + capacity / 2);  // the slack is for drivers with longer entries
    unsigned count = capacity;
    const Code code = call(entries.data(), &count);
    if (code == abi::NVML_ERROR_NOT_FOUND) return std::vector<Entry>();
    if (code == abi::NVML_SUCCESS) {
      entries.resize(std::min(count, capacity));
      return entries;
    }
    if (code != abi::NVML_ERROR_INSUFFICIENT_SIZE) return missing(gap_of(code));
    capacity = std::min(kMostEntries, std::max(capacity, std::min(count, kMostEntries)) * 3 / 2);
  }
  return missing(Gap::kFailed);
}

}  // namespace submeter::nvml
