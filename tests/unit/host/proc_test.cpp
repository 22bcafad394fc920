#include <gtest/gtest.h>

#include "host/log_names.h"
#include "host/pid_scope.h"
#include "host/process_table.h"
#include "tests/unit/support/fixtures.h"

namespace submeter::host {
namespace {

using test::container_id;

TEST(ProcessTable, ReadsACommandThatHoldsParenthesesAndBadBytes) {
  test::Folder proc;
  proc.start_process(7, "/docker/" + container_id(1), "a) S (\xff");
  const auto process = ProcessTable(proc.path()).find(7).process;
  EXPECT_EQ(process->command, "a) S (\uFFFD");
  EXPECT_EQ(process->start_time, "1");
}

TEST(ProcessTable, RemembersAnEndedProcessOnlyWhileItsSamplesCanStillArrive) {
  test::Folder proc;
  ProcessTable table(proc.path());
  proc.start_process(7, "/../" + container_id(1));
  table.find(7);
  proc.end_process(7);
  for (int round = 1; round <= 5; ++round) {
    table.next_round();
    EXPECT_EQ(table.find(7).process != nullptr, round <= 3) << round;
  }
}

TEST(ProcessTable, NoticesAReusedPidAtOnce) {
  test::Folder proc;
  ProcessTable table(proc.path());
  proc.start_process(7, "/../" + container_id(1));
  EXPECT_FALSE(table.find(7).reused);
  proc.end_process(7);
  proc.start_process(7, "/../" + container_id(2));
  table.next_round();
  EXPECT_TRUE(table.find(7).reused);
  EXPECT_EQ(table.find(7).process->cgroup.container_id, container_id(2));
  table.next_round();
  EXPECT_FALSE(table.find(7).reused);
}

TEST(ProcessTable, ChecksAPidThatSeemsUnchangedWithinFiveRounds) {
  test::Folder proc;
  ProcessTable table(proc.path());
  proc.start_process(7, "/../" + container_id(1));
  table.find(7);
  proc.end_process(7);
  proc.start_process(7, "/../" + container_id(2));
  for (int round = 0; round < 5; ++round) {
    table.next_round();
    table.find(7, true);
  }
  EXPECT_EQ(table.find(7).process->cgroup.container_id, container_id(2));
}

TEST(ProcessTable, KeepsTheContainerOfAProcessThatIsExiting) {
  test::Folder proc;
  ProcessTable table(proc.path());
  proc.start_process(7, "/../" + container_id(1));
  table.find(7);
  proc.write("7/cgroup", "4:memory:/\n");
  for (int round = 0; round < 61; ++round) {
    table.next_round();
    ASSERT_EQ(table.find(7).process->cgroup.container_id, container_id(1));
  }
}

base::Result<PidScope> scope_with(const std::string& init, const std::string& self,
                                  const std::string& pids = "9") {
  test::Folder proc;
  proc.write("1/cgroup", "0::" + init);
  proc.write("self/cgroup", "0::" + self);
  proc.write("self/status", "Name:\tsubmeter\nNSpid:\t" + pids + "\n");
  return find_pid_scope(proc.path());
}

TEST(PidScope, TellsHostPidFromAPodsOwnNamespace) {
  const std::string pod = "/kubepods/pod" + test::kUid + "/";
  EXPECT_EQ(scope_with("/../../../init.scope", "/"), PidScope::kNode);
  EXPECT_EQ(scope_with("/docker/" + container_id(1), "/docker/" + container_id(1) + pod + container_id(2)),
            PidScope::kNode);
  EXPECT_FALSE(scope_with("/", "/"));
  EXPECT_FALSE(scope_with(pod + container_id(1), pod + container_id(1)));
  EXPECT_FALSE(scope_with("/../" + container_id(1), "/")) << "shareProcessNamespace";
  EXPECT_FALSE(scope_with("/init.scope", pod + container_id(1), "4711\t1"))
      << "only the host's /proc is mounted";
  EXPECT_EQ(find_pid_scope("/no/such").error().cause, "/no/such: No such file or directory");
}

TEST(LogName, ComesFromTheFileNameAndItsLink) {
  const std::string file = "web-0.a_team-x_my-app-" + container_id(1) + ".log";
  const auto linked = parse_log_name(file, "/var/log/pods/team-x_web-0.a_" + test::kUid + "/my-app/3.log");
  const auto plain = parse_log_name(file, "");
  ASSERT_TRUE(linked && plain);
  EXPECT_EQ(linked->name, (base::ContainerName{"team-x", "web-0.a", "my-app"}));
  EXPECT_EQ(plain->name, linked->name);
  EXPECT_EQ(linked->container_id, container_id(1));
  EXPECT_EQ(plain->container_id, container_id(1));
  EXPECT_EQ(linked->pod_uid, test::kUid);
  for (const char* other : {"syslog", "a.log", "a_b_c.log", "a_b_c-xyz.log", "a_b_c_d-abc.log"}) {
    EXPECT_FALSE(parse_log_name(other, "")) << other;
  }
}

TEST(LogName, SurvivesBeingCutTo255Bytes) {
  for (const size_t length : {200U, 240U, 253U}) {
    const std::string pod(length, 'p');
    const auto log = parse_log_name((pod + "_ml_main-" + container_id(1)).substr(0, 251) + ".log",
                                    fmt::format("/var/log/pods/ml_{}_{}/main/0.log", pod, test::kUid));
    ASSERT_TRUE(log);
    EXPECT_EQ(log->name, (base::ContainerName{"ml", pod, "main"}));
    EXPECT_EQ(log->container_id, container_id(1).substr(0, length < 242 ? 242 - length : 0));
  }
}

}  // namespace
}  // namespace submeter::host
