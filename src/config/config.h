#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "config/relabel.h"
#include "config/yaml.h"
#include "net/http_options.h"

// What a prometheus.yml says, with defaults filled in and paths made absolute.
namespace kiln::config {

inline constexpr std::string_view kAddressLabel = "__address__";
inline constexpr std::string_view kSchemeLabel = "__scheme__";

struct TargetGroup {
  std::vector<std::string> targets;  // Each becomes an `__address__`.
  LabelSet labels;

  bool operator==(const TargetGroup&) const = default;
};

struct HttpDiscovery {
  std::string url;
  int64_t refresh_interval_ms = kMinuteMs;
  net::HttpOptions http;

  bool operator==(const HttpDiscovery&) const = default;
};

struct FileDiscovery {
  std::vector<std::filesystem::path> patterns;
  int64_t refresh_interval_ms = 5 * kMinuteMs;  // Files are read this often even if they seem unchanged.

  bool operator==(const FileDiscovery&) const = default;
};

struct DiscoveryConfig {
  std::vector<TargetGroup> static_groups;
  std::vector<FileDiscovery> files;
  std::vector<HttpDiscovery> http;

  bool operator==(const DiscoveryConfig&) const = default;
};

enum class ScrapeProtocol { kProtobuf, kText004, kText100, kOpenMetrics001, kOpenMetrics100 };

// As a configuration spells it.
std::string_view NameOf(ScrapeProtocol protocol);

// 0 sets no limit, but leaves a body bounded by scrape::kBodyBytesDefault.
struct ScrapeLimits {
  uint64_t body_bytes = 0;
  uint64_t samples = 0;
  uint64_t targets = 0;
  uint64_t labels = 0;
  uint64_t label_name_bytes = 0;
  uint64_t label_value_bytes = 0;
  uint64_t dropped_targets = 0;  // How many of them are listed.

  bool operator==(const ScrapeLimits&) const = default;
};

// What a job inherits from `global`.
struct ScrapeSettings {
  int64_t interval_ms = kMinuteMs;
  int64_t timeout_ms = 10 * kSecondMs;
  std::vector<ScrapeProtocol> protocols = {ScrapeProtocol::kOpenMetrics100, ScrapeProtocol::kOpenMetrics001,
                                           ScrapeProtocol::kText100, ScrapeProtocol::kText004};
  ScrapeLimits limits;
  bool legacy_names = false;             // metric_name_validation_scheme: legacy
  std::string escaping = "allow-utf-8";  // metric_name_escaping_scheme

  bool operator==(const ScrapeSettings&) const = default;
};

struct ScrapeConfig {
  std::string job_name;
  ScrapeSettings settings;
  std::optional<ScrapeProtocol> fallback_protocol;
  std::string scheme = "http";
  std::string metrics_path = "/metrics";
  net::Fields params;  // Sorted by name.
  bool honor_labels = false;
  bool honor_timestamps = true;
  bool track_timestamps_staleness = false;
  bool enable_compression = true;
  net::HttpOptions http;
  DiscoveryConfig discovery;
  std::vector<RelabelRule> relabel_configs;
  std::vector<RelabelRule> metric_relabel_configs;

  bool operator==(const ScrapeConfig&) const = default;
};

// Its `api_version` is v2, the only one that Prometheus 3 takes.
struct AlertmanagerConfig {
  std::string scheme = "http";
  std::string path_prefix;
  int64_t timeout_ms = 10 * kSecondMs;
  net::HttpOptions http;
  DiscoveryConfig discovery;
  std::vector<RelabelRule> relabel_configs;        // For the Alertmanagers that were discovered.
  std::vector<RelabelRule> alert_relabel_configs;  // For the alerts sent to them, after the common ones.

  bool operator==(const AlertmanagerConfig&) const = default;
};

struct GlobalConfig {
  ScrapeSettings scrape;
  int64_t evaluation_interval_ms = kMinuteMs;
  int64_t rule_query_offset_ms = 0;
  LabelSet external_labels;  // With ${VAR} and $VAR expanded.

  bool operator==(const GlobalConfig&) const = default;
};

// A key that Prometheus knows and Kiln does without.
struct Notice {
  std::string where;  // "FILE:LINE:COLUMN"
  std::string key;
  std::string consequence;  // Such as "its targets are not scraped".

  // One line for the log.
  std::string Text() const;
};

struct Config {
  GlobalConfig global;
  std::vector<std::filesystem::path> rule_files;  // Patterns, for ExpandGlob.
  std::vector<ScrapeConfig> scrape_configs;       // With those of `scrape_config_files`.
  std::vector<RelabelRule> alert_relabel_configs;
  std::vector<AlertmanagerConfig> alertmanagers;
  std::vector<Notice> notices;  // To be logged whenever it is loaded.
};

// Throws kBadInput, naming file, line and column, for a bad value or a key that Prometheus does not know either.
Config LoadConfig(const std::filesystem::path& path);

// The job of `--scrape`. Each target is HOST:PORT or a URL; `instance` is its HOST:PORT. Throws kBadInput.
ScrapeConfig JobOfTargets(std::span<const std::string> targets, std::string job_name, int64_t interval_ms);

// A list as in `static_configs` and the files of `file_sd_configs`.
std::vector<TargetGroup> ReadTargetGroups(const Yaml& yaml);

// As YAML with secrets hidden, for /api/v1/status/config.
std::string ConfigText(const Config& config);

}  // namespace kiln::config
