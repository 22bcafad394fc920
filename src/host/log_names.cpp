#include "host/log_names.h"

#include "base/text.h"

namespace submeter::host {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxFiles = 100'000;

std::optional<LogName> from_target(std::string_view stem, std::string_view target) {
  const auto folders = base::split(target, '/');
  if (folders.size() < 3) return std::nullopt;
  const auto pod = base::split(folders[folders.size() - 3], '_');
  if (pod.size() != 3) return std::nullopt;
  LogName log{{std::string(pod[0]), std::string(pod[1]), std::string(folders[folders.size() - 2])},
              {},
              std::string(pod[2])};
  const std::string front = log.name.pod + '_' + log.name.ns + '_' + log.name.container + '-';
  if (stem.starts_with(front)) {
    log.container_id = stem.substr(front.size());
  } else if (!front.starts_with(stem)) {
    return std::nullopt;
  }
  return log;
}

std::optional<LogName> from_file_name(std::string_view stem) {
  const auto parts = base::split(stem, '_');
  const size_t dash = parts.back().rfind('-');
  if (parts.size() != 3 || dash == std::string_view::npos) return std::nullopt;
  const std::string_view id = parts[2].substr(dash + 1);
  if (!base::is_hex(id)) return std::nullopt;
  return LogName{{std::string(parts[1]), std::string(parts[0]), std::string(parts[2].substr(0, dash))},
                 std::string(id)};
}

}  // namespace

std::optional<LogName> parse_log_name(std::string_view file, std::string_view target) {
  if (!file.ends_with(".log")) return std::nullopt;
  const std::string stem = base::valid_utf8(file.substr(0, file.size() - 4));
  auto log = from_target(stem, base::valid_utf8(target));
  return log ? log : from_file_name(stem);
}

base::Result<std::optional<std::vector<LogName>>> LogFolder::read_if_changed() {
  std::error_code error;
  const auto changed = fs::last_write_time(path_, error);
  if (!error && changed == read_at_change_) return std::nullopt;
  // File times are coarse: a second change can leave the time as it is, so look again while it is recent.
  const bool settled = !error && changed < fs::file_time_type::clock::now() - std::chrono::seconds(2);
  const bool first_look = files_.empty();
  read_at_change_.reset();

  std::map<std::string, std::optional<LogName>> files;
  bool grew = false;
  for (fs::directory_iterator entry(path_, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string file = entry->path().filename();
    if (auto known = files_.extract(file)) {
      files.insert(std::move(known));
    } else {
      std::error_code no_link;
      files.emplace(file, parse_log_name(file, fs::read_symlink(entry->path(), no_link).native()));
      grew = true;
    }
    if (files.size() > kMaxFiles) {
      files_.clear();
      return base::fail({fmt::format("{} holds more than {} files", path_, kMaxFiles),
                         "point --container-log-dir at the kubelet's /var/log/containers"});
    }
  }
  const bool differs = first_look || grew || !files_.empty();
  files_ = std::move(files);
  if (error) {
    files_.clear();
    return base::fail({path_ + ": " + error.message(),
                       "mount the node's /var/log/containers read-only, or set --container-log-dir; not "
                       "needed while api_server is up"});
  }
  if (settled) read_at_change_ = changed;
  if (!differs) return std::nullopt;
  std::vector<LogName> names;
  for (const auto& [file, log] : files_) {
    if (log) names.push_back(*log);
  }
  return names;
}

}  // namespace submeter::host
