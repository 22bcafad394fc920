#include "host/cgroup.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/file.h"
#include "base/text.h"
#include "tests/unit/support/fixtures.h"

namespace submeter::host {
namespace {

// C is the container's id, N another id, U the pod's UID and W the same with underscores.
std::string expand(std::string_view form) {
  std::string underscored = test::kUid;
  std::replace(underscored.begin(), underscored.end(), '-', '_');
  std::string text;
  for (const char c : form) {
    text += c == 'C'   ? test::container_id(1)
            : c == 'N' ? test::container_id(2)
            : c == 'U' ? test::kUid
            : c == 'W' ? underscored
                       : std::string(1, c);
  }
  return text;
}

void expect(std::string_view file, std::string_view id, std::string_view uid, bool kubernetes) {
  const Cgroup cgroup = parse_cgroup(expand(file));
  EXPECT_EQ(cgroup.container_id, expand(id)) << file;
  EXPECT_EQ(cgroup.pod_uid, expand(uid)) << file;
  EXPECT_EQ(cgroup.kubernetes, kubernetes) << file;
}

TEST(Cgroup, FindsThePodAndContainerUnderEveryRuntimeAndDriver) {
  const std::string kind = "/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort-podW.slice";
  for (const std::string& path : std::vector<std::string>{
           "/kubepods/podU/C",
           "/kubepods/burstable/podU/C",
           "/kubepods/burstable/podU/crio-C",
           "/kubepods/kubepods/besteffort/podU/C",
           "/kubepods.slice/kubepods-podW.slice/cri-containerd-C.scope",
           "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podW.slice/docker-C.scope",
           "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podW.slice/crio-C.scope/container",
           "/kubepods-besteffort-podW.slice:cri-containerd:C",
           "/system.slice/containerd.service/kubepods-besteffort-podW.slice:cri-containerd:C",
           kind + "/cri-containerd-C.scope",
           "/docker/N" + kind + "/cri-containerd-C.scope",
           "/machine.slice/libpod-N.scope/container" + kind + "/cri-containerd-C.scope",
           "/docker/N/kubepods/besteffort/podU/C",
           "/actions_job/N/kubepods/besteffort/podU/C",
           "/../../../burstable/podU/C",
           "/../../kubepods-burstable-podW.slice/cri-containerd-C.scope",
           "/kubepods/podU/C/docker/N",
           "/kubepods/podU/C/system.slice/cron.service",
           "/kubepods/podU/C (deleted)",
       }) {
    expect("0::" + path + "\n", "C", "U", true);
    expect("4:cpu,cpuacct:" + path + "\n1:name=systemd:/\n0::/system.slice/crio.service\n", "C", "U", true);
  }
}

TEST(Cgroup, MakesDoWithOneOfTheTwoIds) {
  expect("0::/../crio-C.scope", "C", "", true);
  expect("0::/../C", "C", "", true);
  expect("0::/kubepods/podU", "", "U", true);
  expect("0::/kubepods.slice/kubepods-podW.slice/crio-conmon-C.scope", "", "U", true);
  expect("0::/kubepods/pod2732ca68f6358eba7703fb6f82a25c94/C", "C", "2732ca68f6358eba7703fb6f82a25c94", true);
}

TEST(Cgroup, TellsHostAndDockerProcessesFromPods) {
  expect("0::/docker/C", "C", "", false);
  expect("0::/../../system.slice/docker-C.scope", "C", "", false);
  expect("0::/user.slice/user-1000.slice/session-2.scope", "", "", false);
  expect("0::/system.slice/podman.service", "", "", false);
  expect("0::/", "", "", false);
  expect("no colon\n\n:", "", "", false);
}

TEST(Cgroup, ATenantCannotNameAnotherPodBelowItsOwnCgroup) {
  expect("0::/../C/podU/N", "C", "", true);
  expect("0::/kubepods/podU/C/pod11111111-b29f-11e7-9350-020968147796/N", "C", "U", true);
}

// Each of these real and synthetic paths that has a container id ends with it.
TEST(Cgroup, AgreesWithOtherProjectsPaths) {
  const char* const peers = std::getenv("SUBMETER_PEER_DATA");
  if (peers == nullptr) GTEST_SKIP() << "SUBMETER_PEER_DATA is not set";
  const auto read = [peers](const std::string& name) {
    return base::read_file(peers + ("/cgroup/" + name), 1 << 20).value();
  };
  const std::string paths = read("spire-paths.txt");
  int checked = 0;
  for (const std::string_view line : base::split(paths, '\n')) {
    const std::string path(line.substr(0, line.rfind(".scope")));
    if (path.size() < 64 || !base::is_hex(path.substr(path.size() - 64))) continue;
    EXPECT_EQ(parse_cgroup("0::" + std::string(line)).container_id, path.substr(path.size() - 64));
    ++checked;
  }
  EXPECT_GE(checked, 20);
  for (const char* name :
       {"cgroups_pid_in_pod", "cgroups_init_pid_in_pod", "cgroups_pid_in_crio_pod", "cgroups_pid_in_kind_pod",
        "systemd_cgroups_pid_in_pod", "systemd_crio_cgroups_pid_in_pod"}) {
    const Cgroup cgroup = parse_cgroup(read(name + std::string(".txt")));
    EXPECT_TRUE(cgroup.kubernetes) << name;
    const std::string start = cgroup.container_id.substr(0, 6);
    EXPECT_TRUE(start == "9bca8d" || start == "34a206" || start == "09bc3d") << name;
  }
  EXPECT_FALSE(parse_cgroup(read("cgroups_pid_not_in_pod.txt")).kubernetes);
}

}  // namespace
}  // namespace submeter::host
