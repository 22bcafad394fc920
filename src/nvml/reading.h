// What one poll of one card finds, as plain values.
#pragma once

#include <optional>
#include <string>
#include <tl/expected.hpp>
#include <vector>

#include "base/units.h"

namespace submeter::nvml {

// Why a figure is missing.
enum class Gap { kUnsupported, kNoPermission, kFailed, kNoHostPids, kNotAsked };

template <typename T>
using Part = tl::expected<T, Gap>;

inline tl::unexpected<Gap> missing(Gap why) {
  return tl::unexpected<Gap>(why);
}

struct CardInfo {
  unsigned index = 0;
  std::string uuid;  // empty for a card that has never answered
  std::string model;
  std::string driver_version;
  std::optional<unsigned> minor;  // the N of /dev/nvidiaN
  std::vector<std::string> mig_uuids;
  std::optional<base::Milliwatts> power_limit;
};

struct Memory {
  base::Bytes total;
  std::optional<base::Bytes> reserved;  // before driver 510 it is unknown, and a part of `used`
  base::Bytes used;
};

struct Process {
  unsigned pid = 0;
  std::optional<base::Bytes> memory;
  bool mps_client = false;  // its work is sampled as the MPS server's
};

struct Share {
  unsigned pid = 0;
  double percent = 0;  // of Activity::observed. The driver gives whole numbers
};

// The stretch of the driver's samples that no earlier reading covered.
struct Activity {
  base::Duration observed{};                                  // zero if no sample has been taken since
  base::Duration busy{};                                      // at most `observed`
  Part<std::vector<Share>> shares = missing(Gap::kNotAsked);  // one for each pid
  bool before_start = false;  // the first reading looks back: good for a gauge, but not ours to count
};

struct Reading {
  Part<Memory> memory = missing(Gap::kNotAsked);
  Part<std::vector<Process>> processes = missing(Gap::kNotAsked);  // one for each pid, in its order
  Part<Activity> activity = missing(Gap::kNotAsked);
  Part<base::Microjoules> energy = missing(Gap::kNotAsked);  // since the previous reading
};

}  // namespace submeter::nvml
