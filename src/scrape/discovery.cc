#include "scrape/discovery.h"

#include <fmt/format.h>
#include <simdjson.h>
#include <sys/stat.h>

#include <chrono>
#include <condition_variable>
#include <map>

#include "base/error.h"
#include "base/log.h"
#include "config/files.h"
#include "ingest/text.h"
#include "net/read_file.h"
#include "net/url.h"

namespace kiln::scrape {
namespace {

using config::TargetGroup;

constexpr int64_t kFileCheckMs = kSecondMs;

// False if it was stopped.
bool Sleep(int64_t duration_ms, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  const std::chrono::milliseconds duration(std::min(duration_ms, 365 * kDayMs));
  return !std::condition_variable_any().wait_for(lock, stop, duration, [&] { return stop.stop_requested(); });
}

TargetGroup ReadJsonGroup(simdjson::dom::object object) {
  const auto text_of = [](simdjson::dom::element value) { return value.is_null() ? "" : std::string_view(value); };
  TargetGroup group;
  for (const auto [key, value] : object) {
    if (key != "targets" && key != "labels") throw Error(ErrorKind::kBadInput, "unknown key " + ingest::Excerpt(key));
    if (value.is_null()) continue;
    if (key == "targets") {
      for (const simdjson::dom::element target : simdjson::dom::array(value))
        group.targets.emplace_back(text_of(target));
      continue;
    }
    for (const auto [name, text] : simdjson::dom::object(value)) {
      if (name.empty()) throw Error(ErrorKind::kBadInput, "a label has no name");
      group.labels[std::string(name)] = text_of(text);
    }
  }
  return group;
}

std::vector<TargetGroup> ReadJsonGroups(std::string_view text, std::string_view source) {
  ingest::Take(text, ingest::kByteOrderMark);
  std::vector<TargetGroup> groups;
  try {
    simdjson::dom::parser parser;
    const simdjson::dom::element root = parser.parse(text.data(), text.size());
    if (root.is_null()) return groups;
    for (const simdjson::dom::element group : simdjson::dom::array(root)) groups.push_back(ReadJsonGroup(group));
  } catch (const std::exception& error) {
    throw Error(ErrorKind::kBadInput,
                fmt::format(R"({} is not JSON like [{{"targets": ["HOST:PORT"], "labels": {{"name": "text"}}}}]: {})",
                            source, error.what()));
  }
  return groups;
}

std::vector<TargetGroup> WithLabel(std::vector<TargetGroup> groups, const std::string& name, const std::string& value) {
  for (TargetGroup& group : groups) group.labels[name] = value;
  return groups;
}

// A source that keeps failing in the same way is logged once.
void Complain(const std::exception& error, std::string& last_complaint) {
  if (std::exchange(last_complaint, error.what()) == error.what()) return;
  LogError(fmt::format("discovery keeps the targets that it last had: {}", error.what()));
}

}  // namespace

// The files of one item of `file_sd_configs`. Polling also sees through replaced links and over network file systems.
class Discovery::FileWatch {
 public:
  explicit FileWatch(const config::FileDiscovery& config) : config_(config) {}

  // Whether a file has come, gone or been read anew.
  bool Check() {
    std::map<std::filesystem::path, File> files;
    bool has_changed = false;
    for (const std::filesystem::path& pattern : config_.patterns) {
      for (const std::filesystem::path& path : config::ExpandGlob(pattern)) {
        if (files.contains(path)) continue;
        auto known = files_.extract(path);
        has_changed |= Update(path, files.emplace(path, known ? std::move(known.mapped()) : File()).first->second);
      }
    }
    has_changed |= !files_.empty();
    files_ = std::move(files);
    return has_changed;
  }

  Groups groups() const {
    Groups all;
    for (const auto& [path, file] : files_) all.insert(all.end(), file.groups.begin(), file.groups.end());
    return all;
  }

 private:
  struct File {
    std::string version;
    int readings = 0;  // Of this version.
    Stopwatch since_read;
    Groups groups;
    std::string complaint;
  };

  bool Update(const std::filesystem::path& path, File& file) const {
    struct stat status = {};
    const std::string version =
        stat(path.c_str(), &status) != 0
            ? ""
            : fmt::format("{} {} {} {}", status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
    if (std::exchange(file.version, version) != version) file.readings = 0;
    // Each version is read twice, since a file's times are too coarse to show a write just after the first reading.
    if (file.readings == 2 && file.since_read.Seconds() * kSecondMs < config_.refresh_interval_ms) return false;
    file.readings = std::min(file.readings + 1, 2);
    file.since_read = {};
    try {
      Groups groups = ingest::IsOneOf(path.extension().string(), {".json"})
                          ? ReadJsonGroups(net::ReadFile(path, config::kYamlBytesMax), path.string())
                          : config::ReadTargetGroups(config::Yaml::Load(path));
      file.groups = WithLabel(std::move(groups), "__meta_filepath", path.string());
      file.complaint.clear();
    } catch (const std::exception& error) {
      Complain(error, file.complaint);
    }
    return true;
  }

  const config::FileDiscovery& config_;
  std::map<std::filesystem::path, File> files_;
};

Discovery::Discovery(net::HttpLoop& loop, config::DiscoveryConfig config, std::function<void()> on_change)
    : loop_(loop),
      config_(std::move(config)),
      on_change_(std::move(on_change)),
      sources_(config_.files.size() + config_.http.size()) {
  std::vector<FileWatch> watches;
  for (const config::FileDiscovery& files : config_.files) {
    watches.emplace_back(files).Check();
    sources_[watches.size() - 1] = watches.back().groups();
  }
  if (!watches.empty()) {
    threads_.emplace_back(
        [this, watches = std::move(watches)](const std::stop_token& stop) mutable { FollowFiles(watches, stop); });
  }
  for (size_t i = 0; i < config_.http.size(); ++i) {
    threads_.emplace_back(
        [this, i](const std::stop_token& stop) { FollowUrl(config_.http[i], config_.files.size() + i, stop); });
  }
}

Discovery::~Discovery() = default;

Discovery::Snapshot Discovery::Targets() const {
  Snapshot snapshot;
  const auto add = [&](const Groups& groups) {
    for (const TargetGroup& group : groups) {
      for (const std::string& address : group.targets) {
        snapshot.targets.emplace_back(group.labels)[std::string(config::kAddressLabel)] = address;
      }
    }
  };
  add(config_.static_groups);
  const std::lock_guard lock(mutex_);
  for (const std::optional<Groups>& source : sources_) {
    if (source) add(*source);
    snapshot.is_complete &= source.has_value();
  }
  return snapshot;
}

void Discovery::FollowFiles(std::vector<FileWatch>& watches, const std::stop_token& stop) {
  int64_t pause_ms = kFileCheckMs;
  for (const config::FileDiscovery& files : config_.files) pause_ms = std::min(pause_ms, files.refresh_interval_ms);
  while (Sleep(pause_ms, stop)) {
    for (size_t source = 0; source < watches.size(); ++source) {
      if (watches[source].Check()) Publish(source, watches[source].groups());
    }
  }
}

void Discovery::FollowUrl(const config::HttpDiscovery& discovery, size_t source, const std::stop_token& stop) {
  const std::string url = net::HidePassword(discovery.url);
  const net::Request request{
      .url = discovery.url,
      .options = std::make_shared<net::HttpOptions>(discovery.http),
      .headers = {{"Accept", "application/json"},
                  {"X-Prometheus-Refresh-Interval-Seconds", fmt::to_string(discovery.refresh_interval_ms / 1000.0)}},
      .timeout_ms = discovery.refresh_interval_ms};
  Groups groups;
  std::string complaint;
  do {
    try {
      const net::Reply reply = loop_.Fetch(request, stop);
      if (stop.stop_requested()) return;
      if (!reply.error.empty())
        throw Error(ErrorKind::kUnavailable, fmt::format("no answer from {}: {}", url, reply.error));
      if (reply.status != 200) {
        throw Error(ErrorKind::kUnavailable, fmt::format("{} returned HTTP status {}", url, reply.status));
      }
      groups = WithLabel(ReadJsonGroups(reply.body, "the answer of " + url), "__meta_url", url);
      complaint.clear();
    } catch (const std::exception& error) {
      Complain(error, complaint);
    }
    Publish(source, groups);
  } while (Sleep(discovery.refresh_interval_ms, stop));
}

void Discovery::Publish(size_t source, Groups groups) {
  {
    const std::lock_guard lock(mutex_);
    if (sources_[source] == groups) return;
    sources_[source] = std::move(groups);
  }
  on_change_();
}

}  // namespace kiln::scrape
