#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "exporter/sources.h"
#include "host/pid_scope.h"

namespace submeter::exporter {

// The `host_pids` source: up if the exporter's PID namespace is usable and every card's pids fit it.
// Safe from any thread.
class PidStatus {
 public:
  PidStatus(Sources& sources, std::string proc_root) : sources_(sources), proc_root_(std::move(proc_root)) {}

  // Looks at the proc root, unless it has been found usable already, and reports to the sources.
  void refresh();
  void set_fit(unsigned card, const base::Result<>& fit);
  [[nodiscard]] std::optional<host::PidScope> scope() const;

 private:
  Sources& sources_;
  std::string proc_root_;
  mutable std::mutex mutex_;
  std::optional<host::PidScope> scope_;
  std::map<unsigned, base::Error> misfits_;
};

}  // namespace submeter::exporter
