#include "config/config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <functional>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "config/files.h"
#include "config/section.h"
#include "ingest/text.h"
#include "net/url.h"

namespace kiln::config {
namespace {

using ingest::Excerpt;

constexpr std::array<std::string_view, 5> kProtocolNames = {
    "PrometheusProto", "PrometheusText0.0.4", "PrometheusText1.0.0", "OpenMetricsText0.0.1", "OpenMetricsText1.0.0"};

constexpr std::array kOtherDiscoveries = {
    "aws",       "azure",   "consul",  "digitalocean", "dns",        "docker",   "dockerswarm", "ec2",
    "eureka",    "gce",     "hetzner", "ionos",        "kubernetes", "kuma",     "lightsail",   "linode",
    "marathon",  "nerve",   "nomad",   "openstack",    "outscale",   "ovhcloud", "puppetdb",    "scaleway",
    "serverset", "stackit", "triton",  "uyuni",        "vultr"};

constexpr std::string_view kNoNativeHistograms = "Kiln stores classic histograms only";

ScrapeProtocol ReadProtocol(const Yaml& yaml) {
  const auto* name = std::ranges::find(kProtocolNames, yaml.Text());
  if (name == kProtocolNames.end()) {
    yaml.Fail(
        fmt::format("unknown protocol {}; expected one of {}", Excerpt(yaml.Text()), fmt::join(kProtocolNames, ", ")));
  }
  return static_cast<ScrapeProtocol>(name - kProtocolNames.begin());
}

// Such as 10MB, 1.5GiB or 1MB512KB; all units are powers of 1,024.
uint64_t ReadBytes(const Yaml& yaml) {
  constexpr std::string_view kPrefixes = "KMGTPE";
  std::string_view text = yaml.Text();
  double bytes = 0;
  if (text == "0") return 0;
  while (!text.empty()) {
    const std::string_view number = text.substr(0, text.find_first_not_of("0123456789."));
    text.remove_prefix(number.size());
    double unit = 1;
    if (const size_t prefix = text.empty() ? kPrefixes.npos : kPrefixes.find(text[0]); prefix != kPrefixes.npos) {
      unit = static_cast<double>(uint64_t{1024} << (10 * prefix));
      text.remove_prefix(1);
      ingest::Take(text, "i");
    }
    double count = 0;
    if (!absl::SimpleAtod(number, &count) || !ingest::Take(text, "B") || bytes + count * unit >= 0x1p63) {
      yaml.Fail(fmt::format("expected a size such as 512KB or 100MB, not {}", Excerpt(yaml.Text())));
    }
    bytes += count * unit;
  }
  return static_cast<uint64_t>(bytes);
}

// `${NAME}` and `$NAME` come from the environment, and `$$` is a dollar sign.
std::string ExpandVariables(std::string_view text) {
  std::string expanded;
  while (!text.empty()) {
    std::string_view name;
    if (const size_t end = text.starts_with("${") ? text.find('}') : text.npos; end != text.npos) {
      name = text.substr(2, end - 2);
      text.remove_prefix(end + 1);
    } else if (text.size() > 1 && text[0] == '$' && (absl::ascii_isalnum(text[1]) || text[1] == '_')) {
      name = {text.begin() + 1, std::find_if_not(text.begin() + 1, text.end(),
                                                 [](char c) { return absl::ascii_isalnum(c) || c == '_'; })};
      if (absl::ascii_isdigit(name[0])) name = name.substr(0, 1);
      text.remove_prefix(name.size() + 1);
    } else {
      expanded.push_back(text[0]);
      text.remove_prefix(text.starts_with("$$") ? 2 : 1);
      continue;
    }
    if (const char* value = std::getenv(std::string(name).c_str())) {
      expanded.append(value);
    } else {
      LogWarning(fmt::format("external_labels: the environment has no variable {}", Excerpt(name)));
    }
  }
  return expanded;
}

// A path in which only the file's name may hold a wildcard.
std::filesystem::path ReadPattern(const Section& section, const Yaml& yaml) {
  const size_t star = yaml.Text().find('*');
  if (star != std::string::npos && yaml.Text().find('/', star) != std::string::npos) {
    yaml.Fail("a * may stand in a file's name, but not in a folder's");
  }
  return section.PathOf(yaml);
}

std::vector<RelabelRule> TakeRelabelRules(Section& section, std::string_view key) {
  std::vector<RelabelRule> rules;
  for (const Section& item : section.TakeSections(key)) rules.push_back(ReadRelabelRule(item.yaml()));
  return rules;
}

int64_t TakeRefreshInterval(Section& section, int64_t default_ms) {
  int64_t interval_ms = default_ms;
  section.ReadDuration("refresh_interval", interval_ms);
  if (interval_ms == 0) section.At("refresh_interval").Fail("refresh_interval must be above 0");
  return interval_ms;
}

FileDiscovery ReadFileDiscovery(Section& section) {
  FileDiscovery discovery;
  for (const Yaml& file : section.TakeItems("files")) {
    discovery.patterns.push_back(ReadPattern(section, file));
    if (!ingest::IsOneOf(discovery.patterns.back().extension().string(), {".json", ".yml", ".yaml"})) {
      file.Fail("a file of targets must end in .json, .yml or .yaml");
    }
  }
  discovery.refresh_interval_ms = TakeRefreshInterval(section, discovery.refresh_interval_ms);
  section.Finish();
  if (discovery.patterns.empty()) section.yaml().Fail("an item of file_sd_configs needs files");
  return discovery;
}

HttpDiscovery ReadHttpDiscovery(Section& section) {
  HttpDiscovery discovery{.http = TakeHttpOptions(section)};
  section.Read("url", discovery.url);
  discovery.refresh_interval_ms = TakeRefreshInterval(section, discovery.refresh_interval_ms);
  section.Finish();
  if (const auto url = net::Url::Parse(discovery.url); !url || !url->IsHttp()) {
    section.At("url").Fail("an item of http_sd_configs needs a url that starts with http:// or https://");
  }
  return discovery;
}

// Relabelling may turn anything into an address, so only without it can a target be judged here.
DiscoveryConfig TakeDiscovery(Section& section, bool is_relabelled) {
  DiscoveryConfig discovery;
  if (const auto groups = section.Take("static_configs")) discovery.static_groups = ReadTargetGroups(*groups);
  for (const TargetGroup& group : discovery.static_groups) {
    for (const std::string& target : group.targets) {
      if (is_relabelled || (!target.empty() && !absl::StrContains(target, '/'))) continue;
      section.At("static_configs").Fail(fmt::format("target {} is not HOST:PORT", Excerpt(net::HidePassword(target))));
    }
  }
  for (Section& item : section.TakeSections("file_sd_configs")) discovery.files.push_back(ReadFileDiscovery(item));
  for (Section& item : section.TakeSections("http_sd_configs")) discovery.http.push_back(ReadHttpDiscovery(item));
  for (const char* kind : kOtherDiscoveries) {
    section.TakeUnsupported({fmt::format("{}_sd_configs", kind)},
                            "its targets are not found; use static_configs, file_sd_configs or http_sd_configs");
  }
  return discovery;
}

void TakeProtocols(Section& section, std::vector<ScrapeProtocol>& protocols) {
  const std::optional<Yaml> list = section.Take("scrape_protocols");
  if (!list || list->IsNull()) return;
  protocols.clear();
  for (const Yaml& item : list->Items()) {
    const ScrapeProtocol protocol = ReadProtocol(item);
    if (std::ranges::find(protocols, protocol) != protocols.end()) item.Fail(item.Text() + " is given twice");
    protocols.push_back(protocol);
  }
  if (protocols.empty()) list->Fail("scrape_protocols cannot be empty");
  if (std::erase(protocols, ScrapeProtocol::kProtobuf) > 0) {
    section.Notify("scrape_protocols", "PrometheusProto", "targets are asked for a text format");
    if (protocols.empty()) protocols = ScrapeSettings().protocols;
  }
}

void TakeNameSchemes(Section& section, ScrapeSettings& settings) {
  std::string validation;
  std::string escaping;
  section.Read("metric_name_validation_scheme", validation);
  section.Read("metric_name_escaping_scheme", escaping);
  if (!validation.empty()) {
    if (validation != "utf8" && validation != "legacy") {
      section.At("metric_name_validation_scheme").Fail("metric_name_validation_scheme must be utf8 or legacy");
    }
    settings.legacy_names = validation == "legacy";
    if (settings.legacy_names && settings.escaping == "allow-utf-8") settings.escaping = "underscores";
  }
  if (escaping.empty()) return;
  if (escaping != "underscores" && escaping != "dots" && escaping != "values" &&
      (escaping != "allow-utf-8" || settings.legacy_names)) {
    section.At("metric_name_escaping_scheme")
        .Fail("metric_name_escaping_scheme must be underscores, dots, values or, with utf8 names, allow-utf-8");
  }
  settings.escaping = escaping;
}

// A zero, like an absent key, leaves what is inherited.
ScrapeSettings TakeScrapeSettings(Section& section, ScrapeSettings settings) {
  const auto take = [&](std::string_view key, auto read, auto& value) {
    const std::optional<Yaml> yaml = section.Take(key);
    const bool is_given = yaml && std::invoke(read, *yaml) != 0;
    if (is_given) value = std::invoke(read, *yaml);
    return is_given;
  };
  take("scrape_interval", &Yaml::DurationMs, settings.interval_ms);
  if (take("scrape_timeout", &Yaml::DurationMs, settings.timeout_ms) && settings.timeout_ms > settings.interval_ms) {
    section.At("scrape_timeout")
        .Fail(fmt::format("scrape_timeout is longer than the scrape_interval of {}",
                          FormatDuration(settings.interval_ms)));
  }
  settings.timeout_ms = std::min(settings.timeout_ms, settings.interval_ms);

  ScrapeLimits& limits = settings.limits;
  take("body_size_limit", ReadBytes, limits.body_bytes);
  take("sample_limit", &Yaml::Count, limits.samples);
  take("target_limit", &Yaml::Count, limits.targets);
  take("label_limit", &Yaml::Count, limits.labels);
  take("label_name_length_limit", &Yaml::Count, limits.label_name_bytes);
  take("label_value_length_limit", &Yaml::Count, limits.label_value_bytes);
  take("keep_dropped_targets", &Yaml::Count, limits.dropped_targets);
  TakeProtocols(section, settings.protocols);
  TakeNameSchemes(section, settings);

  const auto take_switch = [&](std::string_view key, std::string_view consequence) {
    if (const auto on = section.Take(key); on && on->Bool()) section.Notify(key, key, consequence);
  };
  take_switch("scrape_native_histograms", kNoNativeHistograms);
  take_switch("convert_classic_histograms_to_nhcb", kNoNativeHistograms);
  take_switch("extra_scrape_metrics", "only the five usual series describe a scrape");
  bool classic_histograms = true;  // With no native ones, they are scraped either way.
  section.Read("always_scrape_classic_histograms", classic_histograms);
  section.TakeUnsupported({"scrape_failure_log_file"}, "failures go to standard error and /api/v1/targets");
  return settings;
}

GlobalConfig ReadGlobal(Section section) {
  GlobalConfig global{.scrape = TakeScrapeSettings(section, {})};
  section.ReadDuration("evaluation_interval", global.evaluation_interval_ms);
  if (global.evaluation_interval_ms == 0) global.evaluation_interval_ms = GlobalConfig().evaluation_interval_ms;
  section.ReadDuration("rule_query_offset", global.rule_query_offset_ms);
  section.Read("external_labels", global.external_labels);
  for (auto& [name, value] : global.external_labels) value = ExpandVariables(value);
  std::erase_if(global.external_labels, [](const auto& label) { return label.second.empty(); });
  section.TakeUnsupported({"query_log_file"}, "queries are not logged");
  section.Finish();
  return global;
}

void TakeScheme(Section& section, std::string& scheme) {
  section.Read("scheme", scheme);
  absl::AsciiStrToLower(&scheme);
  if (scheme != "http" && scheme != "https") section.At("scheme").Fail("scheme must be http or https");
}

ScrapeConfig ReadJob(Section& section, const ScrapeSettings& inherited) {
  ScrapeConfig job{.settings = TakeScrapeSettings(section, inherited), .http = TakeHttpOptions(section)};
  section.Read("job_name", job.job_name);
  if (const auto fallback = section.Take("fallback_scrape_protocol"); fallback && !fallback->Text().empty()) {
    job.fallback_protocol = ReadProtocol(*fallback);
    if (job.fallback_protocol == ScrapeProtocol::kProtobuf) {
      section.Notify("fallback_scrape_protocol", "PrometheusProto", "an answer in it fails the scrape");
    }
  }
  TakeScheme(section, job.scheme);
  section.Read("metrics_path", job.metrics_path);
  if (const auto params = section.Take("params")) job.params = ReadListsByName(*params);
  section.Read("honor_labels", job.honor_labels);
  section.Read("honor_timestamps", job.honor_timestamps);
  section.Read("track_timestamps_staleness", job.track_timestamps_staleness);
  section.Read("enable_compression", job.enable_compression);
  job.relabel_configs = TakeRelabelRules(section, "relabel_configs");
  job.metric_relabel_configs = TakeRelabelRules(section, "metric_relabel_configs");
  job.discovery = TakeDiscovery(section, !job.relabel_configs.empty());
  section.TakeUnsupported({"native_histogram_bucket_limit", "native_histogram_min_bucket_factor"}, kNoNativeHistograms);
  section.Finish();
  if (job.job_name.empty()) section.yaml().Fail("an item of scrape_configs needs a job_name");
  return job;
}

void TakeJobs(Section& section, Config& config, std::set<std::string>& names) {
  for (Section& item : section.TakeSections("scrape_configs")) {
    const ScrapeConfig& job = config.scrape_configs.emplace_back(ReadJob(item, config.global.scrape));
    if (!names.insert(job.job_name).second) {
      item.At("job_name").Fail(fmt::format("there is another job named {}", Excerpt(job.job_name)));
    }
  }
}

AlertmanagerConfig ReadAlertmanager(Section& section) {
  AlertmanagerConfig alertmanager{.http = TakeHttpOptions(section)};
  TakeScheme(section, alertmanager.scheme);
  section.Read("path_prefix", alertmanager.path_prefix);
  section.ReadDuration("timeout", alertmanager.timeout_ms);
  if (alertmanager.timeout_ms == 0) alertmanager.timeout_ms = AlertmanagerConfig().timeout_ms;
  if (const auto version = section.Take("api_version"); version && version->Text() != "v2") {
    version->Fail("api_version must be v2");
  }
  alertmanager.relabel_configs = TakeRelabelRules(section, "relabel_configs");
  alertmanager.alert_relabel_configs = TakeRelabelRules(section, "alert_relabel_configs");
  alertmanager.discovery = TakeDiscovery(section, !alertmanager.relabel_configs.empty());
  section.TakeUnsupported({"sigv4"}, "requests are not signed");
  section.Finish();
  return alertmanager;
}

Section Open(const std::filesystem::path& path, std::string what, Config& config) {
  return {Yaml::Load(path), std::move(what), std::filesystem::absolute(path).parent_path(), config.notices};
}

}  // namespace

std::string_view NameOf(ScrapeProtocol protocol) { return kProtocolNames[static_cast<size_t>(protocol)]; }

std::string Notice::Text() const { return fmt::format("{}: Kiln does not support {}: {}", where, key, consequence); }

std::vector<TargetGroup> ReadTargetGroups(const Yaml& yaml) {
  std::vector<TargetGroup> groups;
  for (const Yaml& item : yaml.Items()) {
    if (item.IsNull()) yaml.Fail("a group of targets is empty");
    YamlMap map(item, "a group of targets");
    TargetGroup& group = groups.emplace_back();
    map.Read("targets", group.targets);
    map.Read("labels", group.labels);
    map.Finish();
  }
  return groups;
}

Config LoadConfig(const std::filesystem::path& path) {
  Config config;
  Section top = Open(path, "the configuration", config);
  if (std::optional<Section> global = top.TakeSection("global")) config.global = ReadGlobal(std::move(*global));
  for (const Yaml& pattern : top.TakeItems("rule_files")) config.rule_files.push_back(ReadPattern(top, pattern));

  std::set<std::string> job_names;
  TakeJobs(top, config, job_names);
  for (const Yaml& pattern : top.TakeItems("scrape_config_files")) {
    const std::vector<std::filesystem::path> files = ExpandGlob(ReadPattern(top, pattern));
    if (files.empty()) LogWarning(fmt::format("{}: no file matches {}", pattern.Where(), Excerpt(pattern.Text())));
    for (const std::filesystem::path& file : files) {
      Section included = Open(file, "a file of scrape_configs", config);
      TakeJobs(included, config, job_names);
      included.Finish();
    }
  }

  if (std::optional<Section> alerting = top.TakeSection("alerting")) {
    config.alert_relabel_configs = TakeRelabelRules(*alerting, "alert_relabel_configs");
    for (Section& item : alerting->TakeSections("alertmanagers"))
      config.alertmanagers.push_back(ReadAlertmanager(item));
    alerting->Finish();
  }
  top.TakeUnsupported({"remote_write"}, "samples are not forwarded");
  top.TakeUnsupported({"remote_read"}, "queries read only Kiln's own data");
  top.TakeUnsupported({"storage"}, "Kiln's flags govern storage, and late samples are always taken");
  top.TakeUnsupported({"otlp"}, "OTLP is translated with Prometheus's defaults");
  top.TakeUnsupported({"tracing", "runtime"}, "it has no effect");
  top.Finish();
  return config;
}

ScrapeConfig JobOfTargets(std::span<const std::string> targets, std::string job_name, int64_t interval_ms) {
  if (interval_ms <= 0) throw Error(ErrorKind::kBadInput, "the scrape interval must be above 0");
  ScrapeConfig job{.job_name = std::move(job_name)};
  job.settings.interval_ms = interval_ms;
  job.settings.timeout_ms = std::min(job.settings.timeout_ms, interval_ms);
  std::set<std::string> instances;
  for (const std::string& target : targets) {
    const auto refuse = [&](bool condition, std::string_view fault) {
      if (!condition) return;
      throw Error(ErrorKind::kBadInput, fmt::format("target {} {}", Excerpt(net::HidePassword(target)), fault));
    };
    const bool has_scheme = absl::StrContains(target, "://");
    const std::optional<net::Url> url = net::Url::Parse(has_scheme ? target : "http://" + target);
    refuse(!url || !url->IsHttp() || (!has_scheme && url->port.empty()),
           "is neither HOST:PORT nor an http or https URL");
    refuse(!url->user.empty() || !url->password.empty(),
           "has credentials; give them as basic_auth in a prometheus.yml");
    refuse(!instances.insert(url->Authority()).second,
           "has the host and port of another, so their series would collide");
    TargetGroup& group = job.discovery.static_groups.emplace_back();
    group.targets = {url->Authority()};
    if (url->scheme != job.scheme) group.labels.emplace(kSchemeLabel, url->scheme);
    if (url->path != "/") group.labels.emplace("__metrics_path__", net::DecodePath(url->path));
    for (const auto& [name, value] : net::DecodeForm(url->query)) {
      refuse(!group.labels.emplace("__param_" + name, value).second,
             "repeats a parameter; use params in a prometheus.yml");
    }
  }
  return job;
}

}  // namespace kiln::config
