#include "sim/model/ring.h"

#include <algorithm>
#include <atomic>

namespace submeter::sim {

void Ring::push(const Sample& sample) {
  samples_[pushed_ % kSize] = sample;
  std::atomic_signal_fence(std::memory_order_release);  // a kill here must not publish half a sample
  ++pushed_;
}

void Ring::rename(ProcessId owner, std::uint32_t pid) {
  for (Sample& sample : samples_) {
    if (sample.owner == owner) sample.pid = pid;
  }
}

std::uint32_t Ring::latest_percent() const {
  return pushed_ == 0 ? 0 : samples_[(pushed_ - 1) % kSize].percent;
}

std::vector<Sample> Ring::newer_than(std::uint64_t cursor_us) const {
  std::vector<Sample> window;
  for (std::uint64_t i = pushed_ > kSize ? pushed_ - kSize : 0; i < pushed_; ++i) {
    if (samples_[i % kSize].timestamp_us > cursor_us) window.push_back(samples_[i % kSize]);
  }
  return window;
}

std::vector<Share> Ring::shares(std::uint64_t cursor_us) const {
  const std::vector<Sample> window = newer_than(cursor_us);
  std::vector<Share> shares;
  for (const Sample& sample : window) {
    if (sample.percent == 0) continue;
    auto share = std::find_if(shares.begin(), shares.end(),
                              [&](const Share& other) { return other.entry.pid == sample.pid; });
    if (share == shares.end()) share = shares.insert(share, Share{.entry = {.pid = sample.pid}});
    share->owner = sample.owner;
    share->entry.timeStamp = sample.timestamp_us;
    share->entry.smUtil += sample.percent;
  }
  const auto count = static_cast<unsigned>(window.size());
  for (Share& share : shares) {
    share.entry.smUtil = (share.entry.smUtil + count / 2) / count;
    share.entry.memUtil = memory_percent(share.entry.smUtil);
  }
  return shares;
}

void pad_with_garbage(std::vector<abi::nvmlProcessUtilizationSample_t>& entries, std::size_t count,
                      Random& random) {
  const std::size_t good = entries.size();
  const auto huge = [&] { return static_cast<unsigned>(random.next()) | 0x100U; };
  while (entries.size() < count) {
    const bool imitate = good > 0 && random.next() % 4 == 0;
    abi::nvmlProcessUtilizationSample_t entry{huge(), 0, huge(), huge(), huge(), huge()};
    if (imitate) entry = entries[random.next() % good];
    if (!imitate || random.next() % 2 == 0) entry.timeStamp = random.next() % 4 == 0 ? 0 : random.next();
    entry.smUtil = huge();
    entries.push_back(entry);
  }
}

}  // namespace submeter::sim
