#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/result.h"
#include "host/pid_scope.h"
#include "host/process_table.h"
#include "meter/poll.h"

namespace submeter::exporter {

// Finds the processes behind one card's pids, and strikes from a reading the pids that can't be trusted to
// mean what they mean in /proc. For one thread.
class Identifier {
 public:
  explicit Identifier(std::string proc_root) : processes_(std::move(proc_root)) {}

  // `scope` is empty if the exporter has a PID namespace of its own.
  meter::Poll identify(const nvml::CardInfo& card, nvml::Reading reading, std::optional<host::PidScope> scope,
                       base::Now now);

  // Why the latest reading's pids did not fit a scope that looked usable.
  [[nodiscard]] const base::Result<>& pids_fit() const { return pids_fit_; }

 private:
  [[nodiscard]] bool is_at_rest(const nvml::Process& process, const nvml::Reading& reading) const;

  host::ProcessTable processes_;
  std::vector<nvml::Process> last_listed_;
  base::Result<> pids_fit_;
  int rounds_unmatched_ = 0;
};

}  // namespace submeter::exporter
