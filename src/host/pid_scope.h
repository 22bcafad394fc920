#pragma once

#include <string>

#include "base/result.h"

namespace submeter::host {

// Which processes the exporter's PID namespace holds. The driver gives pids as that namespace sees them.
enum class PidScope {
  kMachine,  // all of them
  kNode,     // those of a node that is itself a container, as on kind
  kUnknown,  // the proc root doesn't tell
};

// Fails if the namespace is the exporter's own or its pod's, or the proc root can't be read.
base::Result<PidScope> find_pid_scope(const std::string& proc_root);

}  // namespace submeter::host
