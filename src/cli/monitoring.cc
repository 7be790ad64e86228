#include "cli/monitoring.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "base/log.h"
#include "rules/metrics.h"
#include "rules/status_json.h"
#include "server/version.h"

namespace kiln::cli {
namespace {

std::string UserAgent() { return fmt::format("Kiln/{}", server::Version()); }

rules::Options Notifying(rules::Notifier& notifier, rules::Options options) {
  options.notify = [&notifier](const std::vector<rules::Notification>& due) { notifier.Send(due); };
  return options;
}

}  // namespace

Monitoring::Monitoring(MonitoringFlags flags, Configuration configuration, rules::Options options, Sink& scraped,
                       server::Api& api)
    : flags_(std::move(flags)),
      features_(options.query.features),
      api_(api),
      notifier_(UserAgent()),
      scraper_(scraped, api.metadata(), UserAgent()),
      rules_(Notifying(notifier_, std::move(options))) {
  Apply(std::move(configuration));
}

std::optional<std::string> Monitoring::Reload() {
  const std::lock_guard lock(reload_mutex_);
  Configuration configuration;
  try {
    configuration = LoadConfiguration(flags_, features_);
  } catch (const std::exception& error) {
    api_.NoteReload(false);
    LogError(fmt::format("the reload failed, and the old configuration stays in force: {}", error.what()));
    return error.what();
  }
  Apply(std::move(configuration));
  LogInfo("reloaded the configuration");
  return std::nullopt;
}

void Monitoring::Apply(Configuration configuration) {
  const config::Config& config = configuration.config;
  rules::Settings settings = {.external_labels = config.global.external_labels,
                              .subquery_step_ms = config.global.evaluation_interval_ms};
  for (const config::ScrapeConfig& job : config.scrape_configs) {
    settings.scrape_interval_ms = std::max(settings.scrape_interval_ms, job.settings.interval_ms);
  }
  if (!config.scrape_configs.empty() || !configuration.groups.empty()) {
    LogInfo(fmt::format("scrape jobs: {}; rule groups: {}", config.scrape_configs.size(), configuration.groups.size()));
  }
  api_.SetSubqueryStep(settings.subquery_step_ms);
  notifier_.Apply(config);
  scraper_.Apply(config);
  rules_.Apply(std::move(configuration.groups), std::move(settings));
  const std::lock_guard lock(text_mutex_);
  config_text_ = config::ConfigText(config);
  api_.NoteReload(true);
}

std::string Monitoring::ConfigText() const {
  const std::lock_guard lock(text_mutex_);
  return config_text_;
}

std::string Monitoring::TargetsJson(std::string_view state, std::string_view pool) const {
  return scraper_.TargetsJson(state, pool);
}

std::string Monitoring::TargetMetadataJson(std::span<const Matcher> target, std::string_view metric,
                                           int64_t limit) const {
  return scraper_.TargetMetadataJson(target, metric, limit);
}

std::string Monitoring::ScrapePoolsJson() const { return scraper_.ScrapePoolsJson(); }

std::string Monitoring::RulesJson(const rules::RuleFilter& filter) const {
  return rules::RulesJson(rules_.status(), filter);
}

std::string Monitoring::AlertsJson(std::span<const Matcher> matchers) const {
  return rules::AlertsJson(rules_.status(), matchers);
}

std::string Monitoring::AlertmanagersJson() const { return notifier_.AlertmanagersJson(); }

std::string Monitoring::MetricsText() const { return rules::MetricsText(rules_.status(), notifier_.counts()); }

}  // namespace kiln::cli
