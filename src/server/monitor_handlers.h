#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "model/matcher.h"
#include "rules/rule_filter.h"
#include "server/call.h"

namespace kiln::server {

// What scrapes and evaluates rules, as the routes see it. Thread-safe.
class Monitor {
 public:
  virtual ~Monitor() = default;

  // Reads the configuration again. If it is bad, the old one stays in force, and this says why.
  virtual std::optional<std::string> Reload() = 0;

  // The configuration in force, as YAML, without its secrets.
  virtual std::string ConfigText() const = 0;
  // What it adds to /metrics.
  virtual std::string MetricsText() const = 0;

  // The `data` of the routes, as scrape/manager.h, rules/status_json.h and rules/notifier.h describe it.
  virtual std::string TargetsJson(std::string_view state, std::string_view pool) const = 0;
  virtual std::string TargetMetadataJson(std::span<const Matcher> target, std::string_view metric,
                                         int64_t limit) const = 0;
  virtual std::string ScrapePoolsJson() const = 0;
  virtual std::string RulesJson(const rules::RuleFilter& filter) const = 0;
  virtual std::string AlertsJson(std::span<const Matcher> matchers) const = 0;
  virtual std::string AlertmanagersJson() const = 0;
};

// With no monitor attached, these answer as a Prometheus with an empty configuration does.
Response HandleTargets(const Call& call);
Response HandleTargetMetadata(const Call& call);
Response HandleScrapePools(const Call& call);
Response HandleRules(const Call& call);
Response HandleAlerts(const Call& call);
Response HandleAlertmanagers(const Call& call);
Response HandleConfig(const Call& call);
Response HandleReload(const Call& call);

// The part of /metrics about reloads, rules and notifications.
std::string MonitorMetricsText(const Call& call);

}  // namespace kiln::server
