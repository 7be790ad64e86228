#include "rules/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <vector>

namespace kiln::rules {
namespace {

class Families {
 public:
  // Adds a sample to the family of that name, which is a counter if the name says so.
  void Add(const std::string& name, const char* help, double value,
           const std::vector<prometheus::ClientMetric::Label>& labels = {}) {
    prometheus::MetricFamily& family = families_[name];
    family.name = "prometheus_" + name;
    family.help = help;
    family.type = name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    metric.label = labels;
    metric.counter.value = metric.gauge.value = value;
  }

  std::string Text() const {
    std::vector<prometheus::MetricFamily> families;
    families.reserve(families_.size());
    for (const auto& [name, family] : families_) families.push_back(family);
    return prometheus::TextSerializer().Serialize(families);
  }

 private:
  std::map<std::string, prometheus::MetricFamily> families_;
};

}  // namespace

std::string MetricsText(const Status& status, const Notifier::Counts& deliveries) {
  Families families;
  for (const auto& group : status) {
    if (group->is_elsewhere) continue;
    const auto add = [&](const std::string& name, const char* help, double value) {
      families.Add(name, help, value, {{"rule_group", group->definition->Key()}});
    };
    add("rule_evaluations_total", "Evaluations of rules.", group->counts.evaluations);
    add("rule_evaluation_failures_total", "Evaluations of rules that failed.", group->counts.failures);
    add("rule_group_iterations_total", "Iterations that were due, run or missed.", group->counts.iterations);
    add("rule_group_iterations_missed_total", "Iterations left out because the group was late.",
        group->counts.missed_iterations);
    add("rule_group_rules", "Rules in the group.", group->rules.size());
    add("rule_group_interval_seconds", "The group's interval.", group->definition->interval_ms / 1e3);
    add("rule_group_last_duration_seconds", "How long the last iteration took.", group->timing.seconds);
    add("rule_group_last_evaluation_timestamp_seconds", "When the last iteration began.",
        group->timing.started_at_ms.value_or(0) / 1e3);
  }
  uint64_t queued = 0;
  for (const auto& [url, counts] : deliveries.by_url) {
    families.Add("notifications_sent_total", "Alerts that Alertmanager took.", counts.sent, {{"alertmanager", url}});
    families.Add("notifications_errors_total", "Alerts in requests that failed.", counts.errors,
                 {{"alertmanager", url}});
    queued = std::max(queued, counts.queued);
  }
  families.Add("notifications_dropped_total", "Alerts given up, once for each Alertmanager.", deliveries.dropped);
  families.Add("notifications_queue_length", "Alerts in the longest queue.", queued);
  families.Add("notifications_queue_capacity", "The most alerts in a queue.", SenderOptions().queued_alerts_max);
  families.Add("notifications_alertmanagers_discovered", "Alertmanagers that alerts go to.", deliveries.by_url.size());
  return families.Text();
}

}  // namespace kiln::rules
