#include "exporter/identifier.h"

#include <algorithm>

#include "base/text.h"

namespace submeter::exporter {
namespace {

using host::PidScope;

// The driver releases from which pids are translated into the caller's namespace.
constexpr int kTranslatesLists = 545;
constexpr int kTranslatesSamples = 570;
constexpr int kRoundsToConclude = 3;  // one round can be a process that has just ended

int release_of(const std::string& version) {
  return base::parse_number<int>(base::split(version, '.')[0]).value_or(kTranslatesSamples);
}

void strike_shares(nvml::Reading& reading) {
  if (reading.activity) reading.activity->shares = nvml::missing(nvml::Gap::kNoHostPids);
}

void strike_all_pids(nvml::Reading& reading) {
  reading.processes = nvml::missing(nvml::Gap::kNoHostPids);
  strike_shares(reading);
}

}  // namespace

// It has no sample, and the very memory that it had a poll ago. A new process under the same pid would hardly
// manage that, and asking /proc about every process is most of what a poll costs.
bool Identifier::is_at_rest(const nvml::Process& process, const nvml::Reading& reading) const {
  const auto last = std::ranges::lower_bound(last_listed_, process.pid, {}, &nvml::Process::pid);
  if (last == last_listed_.end() || last->pid != process.pid || !last->memory ||
      last->memory != process.memory) {
    return false;
  }
  return !reading.activity || !reading.activity->shares ||
         std::ranges::count(*reading.activity->shares, process.pid, &nvml::Share::pid) == 0;
}

meter::Poll Identifier::identify(const nvml::CardInfo& card, nvml::Reading reading,
                                 std::optional<PidScope> scope, base::Now now) {
  processes_.next_round();
  pids_fit_ = {};
  if (!scope) strike_all_pids(reading);
  if (const int release = release_of(card.driver_version);
      scope == PidScope::kNode && release < kTranslatesSamples) {
    release < kTranslatesLists ? strike_all_pids(reading) : strike_shares(reading);
    pids_fit_ =
        base::fail({fmt::format("this node is itself a container, and driver {} reports the pids of the "
                                "machine around it",
                                card.driver_version),
                    "use driver 570 or newer, or run the exporter in the machine's PID namespace"});
  }

  meter::Poll poll{.now = now};
  if (reading.processes) {
    poll.listed.reserve(reading.processes->size());
    for (const nvml::Process& process : *reading.processes) {
      poll.listed.push_back(processes_.find(process.pid, is_at_rest(process, reading)).process);
    }
    const bool unmatched = scope != PidScope::kMachine && !poll.listed.empty() &&
                           std::ranges::count(poll.listed, nullptr) == std::ssize(poll.listed);
    rounds_unmatched_ = unmatched ? std::min(rounds_unmatched_ + 1, kRoundsToConclude) : 0;
  }
  if (reading.processes && rounds_unmatched_ == kRoundsToConclude) {
    strike_all_pids(reading);
    pids_fit_ =
        base::fail({fmt::format("none of the processes on gpu {} is under the proc root", card.index),
                    "set hostPID: true on the exporter's pod, run it as root, and check --proc-root"});
  } else if (reading.processes && rounds_unmatched_ > 0) {
    reading.processes = nvml::missing(nvml::Gap::kFailed);
    if (reading.activity && reading.activity->shares)
      reading.activity->shares = nvml::missing(nvml::Gap::kFailed);
  }
  if (!reading.processes) poll.listed.clear();
  last_listed_ = reading.processes.value_or(std::vector<nvml::Process>());

  if (reading.activity && reading.activity->shares) {
    for (const nvml::Share& share : *reading.activity->shares) {
      // A process outside our namespace is sampled under its own pid, which here can be a stranger's.
      const bool ours = scope == PidScope::kMachine || !reading.processes || processes_.remembers(share.pid);
      const auto found = ours ? processes_.find(share.pid) : host::ProcessTable::Found{};
      // The samples of a pid that has just changed hands can be either process's.
      poll.sampled.push_back(found.reused ? nullptr : found.process);
    }
  }
  poll.reading = std::move(reading);
  return poll;
}

}  // namespace submeter::exporter
