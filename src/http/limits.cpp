#include "http/limits.h"

#include <algorithm>

namespace submeter::http {

bool RateLimiter::admit(const std::string& peer, base::Instant now) {
  constexpr base::Duration kCost = base::Duration(std::chrono::seconds(1)) / kRequestsPerSecond;
  constexpr base::Duration kCredit = kCost * kRequestBurst;
  if (now >= next_sweep_) {
    std::erase_if(paid_until_, [now](const auto& entry) { return entry.second <= now; });
    next_sweep_ = now + kCredit;
  }
  base::Instant& paid_until = paid_until_[peer];
  const base::Instant next = std::max(paid_until, now) + kCost;
  if (next > now + kCredit) return false;
  paid_until = next;
  return true;
}

}  // namespace submeter::http
