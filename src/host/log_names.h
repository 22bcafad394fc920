#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/container_name.h"
#include "base/result.h"

namespace submeter::host {

struct LogName {
  base::ContainerName name;
  std::string container_id;  // only its start, or nothing, where the file name was cut to 255 bytes
  std::string pod_uid;       // empty if the file is no link
};

// `file` is "<pod>_<namespace>_<container>-<id>.log", and `target` where it points:
// ".../<namespace>_<pod>_<uid>/<container>/<n>.log". Empty for any other file.
std::optional<LogName> parse_log_name(std::string_view file, std::string_view target);

// Learns containers' names from the links in the kubelet's /var/log/containers. Opens no log.
class LogFolder {
 public:
  explicit LogFolder(std::string path) : path_(std::move(path)) {}

  // Every name there is, or nothing if the folder is as it was at the last call.
  base::Result<std::optional<std::vector<LogName>>> read_if_changed();

 private:
  std::string path_;
  std::optional<std::filesystem::file_time_type> read_at_change_;
  std::map<std::string, std::optional<LogName>> files_;
};

}  // namespace submeter::host
