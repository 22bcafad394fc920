#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "base/clock.h"
#include "nvml/api.h"
#include "nvml/reading.h"

namespace submeter::nvml {

using Clock = std::function<base::Now()>;

// Follows the driver's ring of utilisation samples, so that each sample is read exactly once.
//
// The ring holds about 12 s. nvmlDeviceGetSamples gives each sample's time and the card's busy percent;
// nvmlDeviceGetProcessUtilization gives, over the same samples, each pid's mean. Where the first is
// unsupported or silent, the poll times delimit the stretch instead.
class ActivityReader {
 public:
  explicit ActivityReader(Clock clock) : clock_(std::move(clock)) {}

  Part<Activity> read(Calls& calls, bool by_process);

 private:
  struct Tick {
    base::WallTime time;
    std::optional<double> busy;  // 0 to 1; empty if the driver's value made no sense
  };

  Part<std::vector<Tick>> ticks_after(Calls& calls, base::WallTime time);
  Part<std::vector<Share>> shares(Calls& calls);
  Part<Activity> from_ring(Calls& calls, std::vector<Tick> ticks, bool by_process);
  Part<Activity> from_poll_times(Calls& calls, bool by_process);
  base::Duration period_with(const std::vector<Tick>& ticks);

  Clock clock_;
  std::optional<base::WallTime> cursor_;  // everything up to here has been read
  std::optional<base::Instant> last_tick_read_;
  int share_failures_ = 0;  // in a row
  bool counting_ = false;
  std::deque<base::Duration> recent_gaps_;
  unsigned tick_capacity_ = 128;
  unsigned share_capacity_ = 128;
};

}  // namespace submeter::nvml
