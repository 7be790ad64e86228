#include "cli/monitoring.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <utility>

#include "base/log.h"
#include "rules/metrics.h"
#include "rules/shared_state.h"
#include "rules/status_json.h"
#include "server/version.h"

namespace kiln::cli {
namespace {

constexpr const char* kRulesTopic = "rules";

std::string UserAgent() { return fmt::format("Kiln/{}", server::Version()); }

rules::Options Notifying(rules::Notifier& notifier, rules::Options options) {
  options.notify = [&notifier](const std::vector<rules::Notification>& due) { notifier.Send(due); };
  return options;
}

bool IsOwnJob(const MonitoringFlags& flags, std::string_view job) { return flags.job && flags.job->job_name == job; }

// The targets of --scrape are this node's own: `localhost` is another machine on each.
scrape::TermOfTarget TermsOfTargets(const MonitoringFlags& flags, const cluster::Node* node) {
  if (node == nullptr) return {};
  return [&flags, node](std::string_view job, std::string_view url) {
    return IsOwnJob(flags, job) ? 0 : node->TermOf(fmt::format("scrape {} {}", job, url));
  };
}

}  // namespace

Monitoring::Monitoring(MonitoringFlags flags, Configuration configuration, rules::Options options, Sink& scraped,
                       server::Api& api, cluster::Node* node)
    : flags_(std::move(flags)),
      features_(options.query.features),
      api_(api),
      node_(node),
      notifier_(UserAgent()),
      scraper_(scraped, api.metadata(), UserAgent(), TermsOfTargets(flags_, node)),
      rules_(Notifying(notifier_, std::move(options))) {
  Apply(std::move(configuration));
  if (node_ != nullptr) node_->Offer(kRulesTopic, [this] { return rules::ReportOf(rules_.status()); });
}

Monitoring::~Monitoring() {
  if (node_ != nullptr) node_->Offer(kRulesTopic, {});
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
  if (node_ != nullptr) CompareWithOtherNodes(configuration);
  api_.SetSubqueryStep(settings.subquery_step_ms);
  notifier_.Apply(config);
  scraper_.Apply(config);
  rules_.Apply(std::move(configuration.groups), std::move(settings));
  const std::lock_guard lock(text_mutex_);
  config_text_ = config::ConfigText(config);
  api_.NoteReload(true);
}

// A group or a target that falls to a node that lacks it is left undone.
void Monitoring::CompareWithOtherNodes(const Configuration& configuration) {
  std::string groups;
  for (const rules::GroupDefinition& group : configuration.groups) {
    groups += fmt::format("{} {}\n", group.name, group.interval_ms);
    for (const rules::RuleDefinition& rule : group.rules) {
      groups += fmt::format("{} {} {}\n", rule.Identity(), rule.printed_expression, rule.for_ms);
    }
  }
  config::Config shared;
  shared.scrape_configs = configuration.config.scrape_configs;
  std::erase_if(shared.scrape_configs, [&](const config::ScrapeConfig& job) { return IsOwnJob(flags_, job.job_name); });
  node_->CompareWithOthers("rule groups", [groups] { return groups; });
  node_->CompareWithOthers("scrape jobs", [jobs = config::ConfigText(shared)] { return jobs; });
}

rules::Status Monitoring::RulesStatus() const {
  rules::Status own = rules_.status();
  if (node_ == nullptr || own.empty()) return own;
  return rules::StatusOfCluster(own, node_->CollectReports(kRulesTopic), *node_,
                                Env::System().NowMs() - flags_.outage_tolerance_ms);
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
  return rules::RulesJson(RulesStatus(), filter);
}

std::string Monitoring::AlertsJson(std::span<const Matcher> matchers) const {
  return rules::AlertsJson(RulesStatus(), matchers);
}

std::string Monitoring::AlertmanagersJson() const { return notifier_.AlertmanagersJson(); }

std::string Monitoring::MetricsText() const { return rules::MetricsText(rules_.status(), notifier_.counts()); }

}  // namespace kiln::cli
