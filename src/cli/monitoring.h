#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

#include "cli/configuration.h"
#include "cluster/node/node.h"
#include "rules/manager.h"
#include "rules/notifier.h"
#include "scrape/manager.h"
#include "server/api.h"
#include "server/monitor_handlers.h"

namespace kiln::cli {

// The scraper, the rules and the delivery of their alerts, under one configuration. Thread-safe.
class Monitoring : public server::Monitor {
 public:
  // Starts with `configuration`, which `flags` gave. Borrows `scraped`, where scrapes go; `api`; and `node`, which
  // is null unless the work is shared with the others of a cluster.
  Monitoring(MonitoringFlags flags, Configuration configuration, rules::Options options, Sink& scraped,
             server::Api& api, cluster::Node* node);
  ~Monitoring() override;

  std::optional<std::string> Reload() override;

  std::string ConfigText() const override;
  std::string TargetsJson(std::string_view state, std::string_view pool) const override;
  std::string TargetMetadataJson(std::span<const Matcher> target, std::string_view metric,
                                 int64_t limit) const override;
  std::string ScrapePoolsJson() const override;
  std::string RulesJson(const rules::RuleFilter& filter) const override;
  std::string AlertsJson(std::span<const Matcher> matchers) const override;
  std::string AlertmanagersJson() const override;
  std::string MetricsText() const override;

 private:
  void Apply(Configuration configuration);
  void CompareWithOtherNodes(const Configuration& configuration);
  // Of the whole cluster.
  rules::Status RulesStatus() const;

  const MonitoringFlags flags_;
  const promql::Features features_;
  server::Api& api_;
  cluster::Node* const node_;

  std::mutex reload_mutex_;
  mutable std::mutex text_mutex_;
  std::string config_text_;

  // Rules stop first, so that the end of scraping raises no alarm and their last alerts are delivered.
  mutable rules::Notifier notifier_;
  scrape::Manager scraper_;
  rules::Manager rules_;
};

}  // namespace kiln::cli
