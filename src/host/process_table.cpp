#include "host/process_table.h"

#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

namespace submeter::host {
namespace {

// A process's last samples come in the round after its end, or the one after that.
constexpr std::uint64_t kRoundsRemembered = 3;
constexpr std::uint64_t kRoundsPerCheck = 5;
// A running process rarely changes its name or cgroup.
constexpr std::uint64_t kRoundsPerRefresh = 60;
constexpr size_t kMaxFileBytes = size_t{128} * 1024;

}  // namespace

void ProcessTable::next_round() {
  ++round_;
  std::erase_if(entries_,
                [this](const auto& entry) { return round_ - entry.second.alive > kRoundsRemembered; });
}

ProcessTable::Found ProcessTable::find(unsigned pid, bool seems_unchanged) {
  const auto known = entries_.find(pid);
  Entry* const old = known != entries_.end() ? &known->second : nullptr;
  if (old != nullptr && old->alive == round_) return old->found;
  Found last = old != nullptr ? Found{old->found.process} : Found{};
  if (old != nullptr && seems_unchanged && old->alive + 1 == round_ &&
      (round_ + pid) % kRoundsPerCheck != 0) {
    *old = {last, old->stamp, round_};
    return last;
  }

  // The kernel gives a new process's files new inodes, so one stat shows that a pid is still the same
  // process, at a tenth of the cost of reading its start time.
  struct stat status {};
  if (stat((root_ + '/' + std::to_string(pid) + "/cgroup").c_str(), &status) != 0) return last;
  const Stamp stamp(status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);

  Found found = last;
  if (old == nullptr || old->stamp != stamp || (round_ + pid) % kRoundsPerRefresh == 0) {
    auto fresh = read(pid);
    if (!fresh) return last;
    found.reused = last.process && last.process->start_time != fresh->start_time;
    // On cgroup v1, a process that is exiting shows the root cgroup.
    const bool leaving =
        last.process && !found.reused && last.process->cgroup.kubernetes && !fresh->cgroup.kubernetes;
    if (!leaving) found.process = std::move(fresh);
  }
  entries_[pid] = {found, stamp, round_};
  return found;
}

std::shared_ptr<const Process> ProcessTable::read(unsigned pid) const {
  const std::string folder = root_ + '/' + std::to_string(pid);
  const auto cgroup = base::read_file(folder + "/cgroup", kMaxFileBytes);
  if (!cgroup) return nullptr;
  Process process{.cgroup = parse_cgroup(*cgroup)};

  // "pid (command) state ...": the command can hold anything, parentheses included.
  const std::string stat = base::read_file(folder + "/stat", kMaxFileBytes).value_or("");
  const size_t open = stat.find('(');
  const size_t close = stat.rfind(')');
  if (close != std::string::npos && open < close) {
    constexpr size_t kStartTime = 20;  // field 22, counted from the parenthesis
    const auto fields = base::split(std::string_view(stat).substr(close), ' ');
    process.command = base::valid_utf8(stat.substr(open + 1, close - open - 1));
    if (fields.size() > kStartTime) process.start_time = fields[kStartTime];
  }
  return std::make_shared<const Process>(std::move(process));
}

}  // namespace submeter::host
