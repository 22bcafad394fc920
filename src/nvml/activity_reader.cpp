#include "nvml/activity_reader.h"

#include <algorithm>
#include <map>

#include "nvml/sized_call.h"

namespace submeter::nvml {
namespace {

using namespace std::chrono_literals;

constexpr base::Duration kLongestPeriod = 1s;  // nvml.h: between 1/6 s and 1 s, by product
constexpr base::Duration kRingLength = 12s;
constexpr base::Duration kClockSlack = 1s;  // a timestamp further in the future is garbage
constexpr base::Duration kSameSample = 1ms;
constexpr int kShareRetries = 3;  // polls

unsigned long long driver_time(base::WallTime time) {
  return time.time_since_epoch().count();
}

std::optional<double> fraction(abi::nvmlValueType_t type, const abi::nvmlValue_t& value) {
  const bool wide = type != abi::NVML_VALUE_TYPE_UNSIGNED_INT && type != abi::NVML_VALUE_TYPE_SIGNED_INT;
  const double percent = type == abi::NVML_VALUE_TYPE_DOUBLE ? value.dVal
                         : wide                              ? static_cast<double>(value.ullVal)
                                                             : value.uiVal;
  return percent >= 0 && percent <= 100 ? std::optional(percent / 100) : std::nullopt;
}

// A card that worked for nobody means that the samples are missing, not that every process was idle.
void distrust_if_ownerless(Activity& activity) {
  if (activity.shares && activity.shares->empty() && activity.busy * 50 > activity.observed) {
    activity.shares = missing(Gap::kFailed);
  }
}

}  // namespace

Part<Activity> ActivityReader::read(Calls& calls, bool by_process) {
  const base::Now now = clock_();
  if (!cursor_) cursor_ = now.wall - kLongestPeriod;          // so that there is a gauge from the start
  if (*cursor_ > now.wall + kClockSlack) cursor_ = now.wall;  // the clock was set back

  auto ticks = ticks_after(calls, *cursor_);
  Part<Activity> activity = Activity{};
  if (ticks && !ticks->empty()) {
    last_tick_read_ = now.steady;
    activity = from_ring(calls, std::move(*ticks), by_process);
  } else if (!last_tick_read_ || now.steady - *last_tick_read_ > kLongestPeriod * 5 / 2) {
    activity = from_poll_times(calls, by_process);
  }  // else the next sample is not due yet, or one call failed: the ring keeps it for the next poll
  if (!activity) return activity;
  distrust_if_ownerless(*activity);
  activity->before_start = !std::exchange(counting_, counting_ || activity->observed > 0s);
  return activity;
}

Part<Activity> ActivityReader::from_ring(Calls& calls, std::vector<Tick> ticks, bool by_process) {
  Activity activity;
  // The two calls must see the same samples. If one is taken in between, ask again.
  for (int attempt = 0; by_process && attempt < 3; ++attempt) {
    activity.shares = shares(calls);
    const auto later = ticks_after(calls, ticks.back().time);
    if (!later || later->empty()) break;
    ticks.insert(ticks.end(), later->begin(), later->end());
  }
  if (calls.fault()) return missing(Gap::kFailed);
  // The ring keeps the samples for a while, so a failure that passes need not cost anybody's share.
  const bool failed = !activity.shares && activity.shares.error() == Gap::kFailed;
  share_failures_ = failed ? std::min(share_failures_, kShareRetries) + 1 : 0;
  if (failed && share_failures_ <= kShareRetries && ticks.back().time - *cursor_ < kRingLength / 2)
    return Activity{};

  const base::Duration period = period_with(ticks);
  for (const Tick& tick : ticks) {
    const base::Duration gap = tick.time - *std::exchange(cursor_, tick.time);
    const base::Duration length = gap <= period * 3 / 2 ? gap : period;  // a longer gap was never observed
    if (!tick.busy) continue;
    activity.observed += length;
    activity.busy += base::scaled(length, *tick.busy);
  }
  if (activity.observed == 0s) return missing(Gap::kFailed);
  return activity;
}

Part<Activity> ActivityReader::from_poll_times(Calls& calls, bool by_process) {
  Activity activity;
  if (by_process) activity.shares = shares(calls);
  const base::WallTime now = clock_().wall;
  double percent = 0;
  if (activity.shares && !activity.shares->empty()) {
    for (const Share& share : *activity.shares) percent += share.percent;
  } else {
    abi::nvmlUtilization_t latest{};
    const Code code = calls(calls.api.utilization, calls.device, &latest);
    if (code != abi::NVML_SUCCESS && !activity.shares) return missing(gap_of(code));
    if (latest.gpu > 100) return missing(Gap::kFailed);
    percent = latest.gpu;
  }
  activity.observed = std::clamp(now - *std::exchange(cursor_, now), base::Duration(), kRingLength);
  activity.busy = base::scaled(activity.observed, std::min(percent / 100, 1.0));
  return activity;
}

// The median distance between recent samples.
base::Duration ActivityReader::period_with(const std::vector<Tick>& ticks) {
  for (size_t i = ticks.size() > 1 ? 1 : 0; i < ticks.size(); ++i) {
    recent_gaps_.push_back(ticks[i].time - (i > 0 ? ticks[i - 1].time : *cursor_));
    if (recent_gaps_.size() > 15) recent_gaps_.pop_front();
  }
  std::vector<base::Duration> gaps(recent_gaps_.begin(), recent_gaps_.end());
  std::sort(gaps.begin(), gaps.end());
  return std::min(gaps[gaps.size() / 2], kLongestPeriod);
}

Part<std::vector<ActivityReader::Tick>> ActivityReader::ticks_after(Calls& calls, base::WallTime time) {
  const auto after = driver_time(time + kSameSample);
  abi::nvmlValueType_t type = abi::NVML_VALUE_TYPE_UNSIGNED_INT;
  auto samples = sized_call<abi::nvmlSample_t>(tick_capacity_, [&](auto* entries, unsigned* count) {
    return calls(calls.api.samples, calls.device, abi::NVML_GPU_UTILIZATION_SAMPLES, after, &type, count,
                 entries);
  });
  if (!samples) return missing(samples.error());
  const auto latest = driver_time(clock_().wall + kClockSlack);
  std::ranges::sort(*samples, {}, &abi::nvmlSample_t::timeStamp);
  std::vector<Tick> ticks;
  for (const abi::nvmlSample_t& sample : *samples) {
    const auto previous = ticks.empty() ? after : driver_time(ticks.back().time);
    if (sample.timeStamp <= previous || sample.timeStamp > latest) continue;
    ticks.push_back({base::WallTime(base::Duration(sample.timeStamp)), fraction(type, sample.sampleValue)});
  }
  return ticks;
}

Part<std::vector<Share>> ActivityReader::shares(Calls& calls) {
  const auto after = driver_time(*cursor_ + kSameSample);
  const auto samples =
      sized_call<abi::nvmlProcessUtilizationSample_t>(share_capacity_, [&](auto* entries, unsigned* count) {
        return calls(calls.api.process_utilization, calls.device, entries, count, after);
      });
  if (!samples) return missing(samples.error());
  const auto latest = driver_time(clock_().wall + kClockSlack);
  std::map<unsigned, std::pair<double, int>> by_pid;  // sum and count: some drivers repeat a pid
  for (const auto& sample : *samples) {
    const bool garbage = sample.pid == 0 || sample.timeStamp <= after || sample.timeStamp > latest ||
                         std::max({sample.smUtil, sample.memUtil, sample.encUtil, sample.decUtil}) > 100;
    const bool only_video = sample.smUtil == 0 && sample.encUtil + sample.decUtil > 0;
    if (garbage || only_video) continue;
    by_pid[sample.pid].first += sample.smUtil;
    by_pid[sample.pid].second += 1;
  }
  std::vector<Share> result;
  result.reserve(by_pid.size());
  for (const auto& [pid, tally] : by_pid) result.push_back({pid, tally.first / tally.second});
  return result;
}

}  // namespace submeter::nvml
