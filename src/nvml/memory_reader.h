#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "nvml/api.h"
#include "nvml/reading.h"

namespace submeter::nvml {

// Reads a card's memory and the processes that hold it: compute, graphics and MPS, merged.
class MemoryReader {
 public:
  // Sets `reading.memory` and, if `by_process`, `reading.processes`.
  void read(Calls& calls, bool by_process, Reading& reading);

 private:
  void read_both(Calls& calls, Reading& reading);
  Part<std::vector<abi::nvmlProcessInfo_v2_t>> list(Calls& calls, ProcessList function);

  unsigned capacity_ = 256;
  // The compute pids and the memory that they don't explain, when the other two lists were last found empty.
  std::optional<std::pair<std::uint64_t, std::uint64_t>> only_compute_;
  int skipped_ = 0;
};

}  // namespace submeter::nvml
