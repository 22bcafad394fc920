#include "meter/apportion.h"

#include <algorithm>
#include <cmath>

namespace submeter::meter {

std::vector<base::Duration> apportion_busy(const nvml::Activity& activity) {
  if (!activity.shares || activity.shares->empty() || activity.observed.count() == 0) {
    return std::vector<base::Duration>(activity.shares ? activity.shares->size() : 0);
  }
  const std::vector<nvml::Share>& shares = *activity.shares;
  const double card = 100 * base::seconds(activity.busy) / base::seconds(activity.observed);
  double claimed = 0;
  for (const nvml::Share& share : shares) claimed += share.percent;
  const double each = (card - claimed) / static_cast<double>(shares.size());
  const double rounding = std::abs(each) < 1 ? each : 0;

  double total = 0;
  for (const nvml::Share& share : shares) total += std::max(share.percent + rounding, 0.0);
  const double scale = total > card ? card / total : 1;

  std::vector<base::Duration> parts;
  parts.reserve(shares.size());
  base::Duration left = activity.busy;
  double exact = 0;  // rounding the running sum, not each part, leaves no crumbs to be called unattributed
  for (const nvml::Share& share : shares) {
    exact += std::max(share.percent + rounding, 0.0) * scale / 100 *
             static_cast<double>(activity.observed.count());
    parts.push_back(std::min(base::Duration(std::llround(exact)) - (activity.busy - left), left));
    left -= parts.back();
  }
  return parts;
}

std::vector<std::optional<base::Bytes>> apportion_memory(const std::vector<nvml::Process>& processes,
                                                         std::optional<base::Bytes> used) {
  base::Bytes claimed;
  for (const nvml::Process& process : processes) claimed += process.memory.value_or(base::Bytes{});
  base::Bytes left = used.value_or(claimed);
  const double scale =
      claimed > left ? static_cast<double>(left.count) / static_cast<double>(claimed.count) : 1;

  std::vector<std::optional<base::Bytes>> parts(processes.size());
  for (size_t i = 0; i < processes.size(); ++i) {
    if (!processes[i].memory) continue;
    parts[i] = std::min(*processes[i].memory * scale, left);
    left = left - *parts[i];
  }
  return parts;
}

}  // namespace submeter::meter
