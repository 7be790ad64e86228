#include "cli/configuration.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/time.h"
#include "config/files.h"
#include "net/url.h"
#include "rules/notifier.h"
#include "rules/options.h"

namespace kiln::cli {
namespace {

constexpr std::string_view kJobName = "scrape";

template <typename Read>
auto ReadFlag(std::string_view flag, const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    throw UsageError(fmt::format("--{}: {}", flag, error.what()));
  }
}

void AddJob(const config::ScrapeConfig& job, config::Config& config) {
  if (std::ranges::count(config.scrape_configs, job.job_name, &config::ScrapeConfig::job_name) > 0) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("--scrape makes a job named '{}', and the configuration has one too", job.job_name));
  }
  config.scrape_configs.push_back(job);
}

void AddRuleFiles(const std::filesystem::path& pattern, config::Config& config) {
  const bool is_glob = pattern.native().find_first_of("*?[") != std::string::npos;
  if (!is_glob && config::ExpandGlob(pattern).empty()) {
    throw Error(ErrorKind::kBadInput, fmt::format("--rules: there is no file {}", pattern.string()));
  }
  config.rule_files.push_back(pattern);
}

}  // namespace

std::vector<Flag> MonitoringFlagList() {
  const rules::Options defaults;
  return {
      {"config.file", "FILE", "A prometheus.yml, for what to scrape, rule files and Alertmanagers. SIGHUP reloads it"},
      {.name = "scrape", .value_name = "HOST:PORT", .help = "An exporter to scrape, or its URL", .is_list = true},
      {"scrape-interval", "DURATION", "How often the exporters of --scrape are scraped", "1s"},
      {.name = "rules", .value_name = "FILE", .help = "A rule file, or a glob in quotes", .is_list = true},
      {.name = "alertmanager", .value_name = "URL", .help = "An Alertmanager to send alerts to", .is_list = true},
      {"web.external-url", "URL", "Where users reach this server, for the links in alerts"},
      {"rules.alert.resend-delay", "DURATION", "How long before an alert is sent to Alertmanager again",
       FormatDuration(defaults.resend_delay_ms)},
      {"rules.alert.for-outage-tolerance", "DURATION", "After a longer outage, alerts start anew",
       FormatDuration(defaults.outage_tolerance_ms)},
  };
}

MonitoringFlags MonitoringFlagsOf(const Arguments& arguments) {
  MonitoringFlags flags = {.config_file = arguments.Text("config.file"),
                           .external_url = arguments.Text("web.external-url"),
                           .resend_delay_ms = *arguments.Duration("rules.alert.resend-delay"),
                           .outage_tolerance_ms = *arguments.Duration("rules.alert.for-outage-tolerance")};
  const int64_t interval_ms = *arguments.PositiveDuration("scrape-interval");
  if (const std::vector<std::string> targets = arguments.List("scrape"); !targets.empty()) {
    flags.job = ReadFlag("scrape", [&] { return config::JobOfTargets(targets, std::string(kJobName), interval_ms); });
  }
  for (const std::string& pattern : arguments.List("rules")) {
    flags.rule_files.push_back(std::filesystem::absolute(pattern));
  }
  for (const std::string& url : arguments.List("alertmanager")) {
    flags.alertmanagers.push_back(ReadFlag("alertmanager", [&] { return rules::AlertmanagerOfUrl(url); }));
  }
  if (flags.external_url) {
    if (!net::Url::Parse(*flags.external_url)) {
      throw UsageError("--web.external-url takes a URL such as https://kiln.example.com");
    }
    flags.external_url->erase(flags.external_url->find_last_not_of('/') + 1);
  }
  return flags;
}

Configuration LoadConfiguration(const MonitoringFlags& flags, const promql::Features& features) {
  config::Config config = flags.config_file ? config::LoadConfig(*flags.config_file) : config::Config();
  for (const config::Notice& notice : config.notices) LogWarning(notice.Text());
  if (flags.job) AddJob(*flags.job, config);
  for (const std::filesystem::path& pattern : flags.rule_files) AddRuleFiles(pattern, config);
  config.alertmanagers.insert(config.alertmanagers.end(), flags.alertmanagers.begin(), flags.alertmanagers.end());
  for (const std::filesystem::path& pattern : config.rule_files) {
    if (config::ExpandGlob(pattern).empty()) LogWarning(fmt::format("no rule file matches {}", pattern.string()));
  }
  std::vector<rules::GroupDefinition> groups = rules::LoadRuleFiles(config.rule_files, config.global, features);
  return {std::move(config), std::move(groups)};
}

}  // namespace kiln::cli
