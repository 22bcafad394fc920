#include "host/pid_scope.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/file.h"
#include "base/text.h"
#include "host/cgroup.h"

namespace submeter::host {
namespace {

constexpr size_t kMaxBytes = size_t{128} * 1024;
constexpr std::string_view kInitialNamespace = "pid:[4026531836]";  // a constant of the kernel

// NSpid lists our pid in each namespace from the proc root's down to our own.
bool is_below_proc_root(const std::string& proc_root) {
  const std::string status = base::read_file(proc_root + "/self/status", kMaxBytes).value_or("");
  const auto lines = base::split(status, '\n');
  return std::any_of(lines.begin(), lines.end(), [](std::string_view line) {
    return line.starts_with("NSpid:") && std::count(line.begin(), line.end(), '\t') > 1;
  });
}

}  // namespace

base::Result<PidScope> find_pid_scope(const std::string& proc_root) {
  if (access((proc_root + "/.").c_str(), X_OK) != 0) {
    return base::fail({base::errno_error(proc_root).cause, "point --proc-root at the host's /proc"});
  }
  const auto init = base::read_file(proc_root + "/1/cgroup", kMaxBytes);
  const auto self = base::read_file(proc_root + "/self/cgroup", kMaxBytes);
  std::error_code unreadable;
  if (std::filesystem::read_symlink(proc_root + "/self/ns/pid", unreadable) == kInitialNamespace) {
    return init ? PidScope::kMachine : PidScope::kUnknown;  // hidepid hides other users' processes
  }
  // Process 1 is in our container, or is our pod's pause container.
  const bool private_init = init && self && (*init == *self || parse_cgroup(*init).kubernetes);
  if (private_init || is_below_proc_root(proc_root)) {
    return base::fail({"the exporter has a PID namespace of its own, so it cannot see who uses the GPUs",
                       "set hostPID: true on its pod, or run its container with --pid=host"});
  }
  return init && self ? PidScope::kNode : PidScope::kUnknown;
}

}  // namespace submeter::host
