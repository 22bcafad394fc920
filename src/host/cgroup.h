#pragma once

#include <string>
#include <string_view>

namespace submeter::host {

// What a process's cgroup says about where it runs. Either id can be missing.
struct Cgroup {
  std::string path;
  std::string container_id;  // 64 hex digits
  std::string pod_uid;       // with dashes; for a static pod, the 32 hex digits of its config hash
  bool kubernetes = false;   // false for host processes and for plain Docker or Podman containers
};

// Reads the text of /proc/<pid>/cgroup: v1, v2 or hybrid, from any runtime, cgroup driver and cgroup
// namespace. docs/attribution.md lists the forms.
Cgroup parse_cgroup(std::string_view file);

}  // namespace submeter::host
