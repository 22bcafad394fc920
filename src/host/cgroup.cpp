#include "host/cgroup.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "base/text.h"

namespace submeter::host {
namespace {

constexpr size_t kIdLength = 64;

std::string_view without(std::string_view text, std::string_view suffix) {
  return text.ends_with(suffix) ? text.substr(0, text.size() - suffix.size()) : text;
}

// "pod<uid>" or "...-pod<uid>.slice", where systemd writes the dashes as underscores.
std::string pod_uid_in(std::string_view component) {
  component = without(component, ".slice");
  const size_t at = component.rfind("pod");
  if (at == std::string_view::npos || (at > 0 && component[at - 1] != '-')) return {};
  std::string uid(component.substr(at + 3));
  std::replace(uid.begin(), uid.end(), '_', '-');
  std::string digits = uid;
  std::erase(digits, '-');
  return digits.size() == 32 && base::is_hex(digits) ? uid : std::string();
}

// "<id>", "<runtime>-<id>" or "<runtime>-<id>.scope". CRI-O's conmon is a monitor, not the container.
std::string_view container_id_in(std::string_view component) {
  component = without(component, ".scope");
  if (component.size() < kIdLength) return {};
  const std::string_view runtime = component.substr(0, component.size() - kIdLength);
  const std::string_view id = component.substr(runtime.size());
  const bool fits = runtime.empty() || (runtime.ends_with('-') && !runtime.ends_with("conmon-"));
  return fits && base::is_hex(id) ? id : std::string_view();
}

bool is_outside_kubernetes(std::string_view component) {
  return component == "docker" || component == "system.slice" || component == "user.slice" ||
         component == "machine.slice" || component.starts_with("libpod");
}

// Goes by components, since a private cgroup namespace cuts off the front, `kubepods` included.
Cgroup parse_path(std::string_view path) {
  Cgroup cgroup{.path = std::string(path)};
  bool outside = false;
  for (const std::string_view folder : base::split(path, '/')) {
    for (const std::string_view component : base::split(folder, ':')) {
      if (std::string uid = pod_uid_in(component); cgroup.pod_uid.empty() && !uid.empty()) {
        cgroup.pod_uid = std::move(uid);
        cgroup.container_id.clear();             // an id before the pod is the node's own, as on kind
      } else if (cgroup.container_id.empty()) {  // an id after the first is a container nested in this one
        cgroup.container_id = container_id_in(component);
        outside = outside || is_outside_kubernetes(component);
      }
    }
    // What lies below a container's cgroup is the tenant's to name, so it must not pass for a pod.
    const bool pod_cut_off = path.starts_with("/../") && !outside;
    if (!cgroup.container_id.empty() && (!cgroup.pod_uid.empty() || pod_cut_off)) break;
  }
  cgroup.kubernetes = !cgroup.pod_uid.empty() || (!cgroup.container_id.empty() && !outside);
  return cgroup;
}

auto information(const Cgroup& cgroup) {
  return std::tuple(!cgroup.pod_uid.empty(), cgroup.kubernetes, !cgroup.container_id.empty(),
                    cgroup.path.size());
}

}  // namespace

Cgroup parse_cgroup(std::string_view file) {
  Cgroup best;
  for (const std::string_view line : base::split(file, '\n')) {  // id:controllers:path
    const size_t first = line.find(':');
    const size_t second = first == std::string_view::npos ? first : line.find(':', first + 1);
    if (second == std::string_view::npos) continue;
    const std::string_view path = without(base::trim(line.substr(second + 1)), " (deleted)");
    if (path == best.path) continue;
    if (Cgroup candidate = parse_path(path); information(candidate) > information(best)) {
      best = std::move(candidate);
    }
  }
  best.path = base::valid_utf8(best.path);
  return best;
}

}  // namespace submeter::host
