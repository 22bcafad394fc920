// The driver's utilisation history, and the two NVML calls that read it.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <vector>

#include "abi/nvml.h"

namespace submeter::sim {

using Duration = std::chrono::nanoseconds;
using Time = std::chrono::nanoseconds;  // since the Unix epoch
using ProcessId = std::uint64_t;        // never reused on one card; 0 is no process

// SplitMix64. Unlike <random>'s distributions, it gives the same numbers with every library.
struct Random {
  std::uint64_t state;

  std::uint64_t next() {
    std::uint64_t z = state += 0x9e3779b97f4a7c15;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }
  double fraction() { return static_cast<double>(next() >> 11) * 0x1p-53; }  // in [0, 1)
};

// One period: how busy the whole card was, and the one process that is blamed for all of it.
struct Sample {
  std::uint64_t timestamp_us;  // the end of the period
  std::uint32_t percent;
  std::uint32_t pid;
  ProcessId owner;
};

// What one process gets from the samples of a window.
struct Share {
  ProcessId owner;
  abi::nvmlProcessUtilizationSample_t entry;
};

class Ring {
 public:
  static constexpr std::size_t kSize = 72;

  void push(const Sample& sample);
  void clear() { pushed_ = 0; }
  void rename(ProcessId owner, std::uint32_t pid);

  // The newest sample's percent; 0 while the ring is empty.
  std::uint32_t latest_percent() const;

  // The samples strictly newer than the cursor, oldest first: nvmlDeviceGetSamples.
  std::vector<Sample> newer_than(std::uint64_t cursor_us) const;

  // One entry for each process that owns one of those samples: nvmlDeviceGetProcessUtilization.
  // smUtil is the mean over all of them, in whole percent, and timeStamp is the process's own newest.
  std::vector<Share> shares(std::uint64_t cursor_us) const;

 private:
  std::array<Sample, kSize> samples_{};
  std::uint64_t pushed_ = 0;
};

// The capacity that nvmlDeviceGetProcessUtilization asks for, whatever the load.
inline constexpr unsigned kUtilizationCapacity = 100;

// Memory-bandwidth activity that goes with an SM utilisation.
inline unsigned memory_percent(unsigned sm_percent) {
  return sm_percent * 11 / 100;
}

// Fills a reply up to `count` entries with rubbish, as drivers do around zombie processes: huge
// utilisations and wild timestamps, under both made-up pids and those of the good entries.
void pad_with_garbage(std::vector<abi::nvmlProcessUtilizationSample_t>& entries, std::size_t count,
                      Random& random);

}  // namespace submeter::sim
