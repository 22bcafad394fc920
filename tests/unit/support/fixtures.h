#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "kube/pod.h"

namespace submeter::test {

inline const std::string kUid = "2c48913c-b29f-11e7-9350-020968147796";

// 64 hex digits that differ for each number.
inline std::string container_id(unsigned number) {
  const std::string digits = std::to_string(number) + 'a';
  return digits + std::string(64 - digits.size(), 'f');
}

inline std::string pod_uid(unsigned number) {
  return kUid.substr(0, 24) + container_id(number).substr(0, 12);
}

inline kube::Pod running_pod(const std::string& name, unsigned pod_number, unsigned container_number) {
  return {pod_uid(pod_number),
          pod_uid(pod_number),
          "ml",
          name,
          {{"main", kube::Container::State::kRunning, container_id(container_number)}}};
}

// A temporary folder that can stand in for /proc.
class Folder {
 public:
  Folder() : path_(std::filesystem::temp_directory_path() / "submeter-test-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) std::abort();
  }
  Folder(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path_); }

  [[nodiscard]] const std::string& path() const { return path_; }

  void write(const std::string& file, const std::string& content) const {
    std::filesystem::create_directories(std::filesystem::path(path_ + '/' + file).parent_path());
    std::ofstream(path_ + '/' + file) << content;
  }

  void start_process(unsigned pid, const std::string& cgroup, const std::string& command = "python") {
    const std::string name = std::to_string(pid);
    write(name + "/stat", name + " (" + command + ") S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 " +
                              std::to_string(++serial_) + " 0 0\n");
    write(name + "/cgroup", "0::" + cgroup + "\n");
  }

  // Moves the files away, so that their inodes are not used again, as in the real /proc.
  void end_process(unsigned pid) {
    std::filesystem::rename(path_ + '/' + std::to_string(pid), path_ + "/ended-" + std::to_string(++serial_));
  }

 private:
  std::string path_;
  int serial_ = 0;
};

}  // namespace submeter::test
