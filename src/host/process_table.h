#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <unordered_map>

#include "host/cgroup.h"

namespace submeter::host {

struct Process {
  std::string start_time;  // with the pid, this names one process for good
  std::string command;     // the kernel's short name, never the command line
  Cgroup cgroup;
};

// Knows who is behind a pid, for a short while after the process has ended too. Reads only `stat` and
// `cgroup` below the proc root. Work in rounds, one for each poll. For one thread.
class ProcessTable {
 public:
  struct Found {
    std::shared_ptr<const Process> process;  // null if the pid is unknown
    bool reused = false;                     // a moment ago, the pid was another process's
  };

  explicit ProcessTable(std::string proc_root) : root_(std::move(proc_root)) {}

  void next_round();
  // `seems_unchanged` says that the caller has its own reason to think so. Then /proc is asked only every
  // fifth round.
  Found find(unsigned pid, bool seems_unchanged = false);
  // Whether `find` met this pid in the last few rounds.
  [[nodiscard]] bool remembers(unsigned pid) const { return entries_.contains(pid); }

 private:
  using Stamp = std::tuple<std::uint64_t, std::int64_t, std::int64_t>;  // inode and change time
  struct Entry {
    Found found;
    Stamp stamp;
    std::uint64_t alive = 0;  // the last round in which it was
  };

  [[nodiscard]] std::shared_ptr<const Process> read(unsigned pid) const;

  std::string root_;
  std::uint64_t round_ = 1;
  std::unordered_map<unsigned, Entry> entries_;
};

}  // namespace submeter::host
