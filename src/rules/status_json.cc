#include "rules/status_json.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "config/relabel.h"
#include "model/labels.h"
#include "promql/number_format.h"
#include "promql/text.h"
#include "rules/templates/format.h"
#include "scrape/labels_json.h"

namespace kiln::rules {
namespace {

using promql::Quoted;
using scrape::LabelsJson;

std::string Seconds(int64_t duration_ms) { return promql::ScalarTimeText(duration_ms); }

std::string TimingFields(const Timing& timing) {
  return fmt::format(R"("evaluationTime":{},"lastEvaluation":"{}")", promql::ScalarValueText(timing.seconds),
                     timing.started_at_ms ? FormatRfc3339(*timing.started_at_ms) : "0001-01-01T00:00:00Z");
}

bool SeriesPasses(const LabelSet& labels, std::string_view state, std::span<const Matcher> matchers) {
  return std::ranges::all_of(matchers, [&](const Matcher& matcher) {
    if (matcher.name() == kMetricNameLabel) return matcher.Matches("ALERTS");
    return matcher.Matches(matcher.name() == "alertstate" ? state : config::ValueOf(labels, matcher.name()));
  });
}

void AddAlerts(const Alerts& alerts, std::span<const Matcher> matchers, std::vector<std::string>& items) {
  for (const auto& [labels, alert] : alerts) {
    const std::string_view state = alert.firing() ? "firing" : "pending";
    if (!SeriesPasses(labels, state, matchers)) continue;
    const std::optional<int64_t> kept_since_ms = alert.keep_firing_since_ms;
    items.push_back(
        fmt::format(R"({{"labels":{},"annotations":{},"state":"{}","activeAt":"{}",{}"value":"{}"}})",
                    LabelsJson(labels), LabelsJson(alert.finding.annotations), state, FormatRfc3339(alert.active_at_ms),
                    kept_since_ms ? fmt::format(R"("keepFiringSince":"{}",)", FormatRfc3339(*kept_since_ms)) : "",
                    templates::FormatFloat(alert.finding.value, 'e', -1)));
  }
}

std::string HealthFields(const RuleStatus& status) {
  if (!status.error.empty()) return R"("health":"err","lastError":)" + Quoted(status.error);
  return status.timing.started_at_ms ? R"("health":"ok")" : R"("health":"unknown")";
}

std::string RuleJson(const RuleDefinition& rule, const RuleStatus& status, bool exclude_alerts) {
  const std::string head = fmt::format(R"("name":{},"query":{})", Quoted(rule.name), Quoted(rule.printed_expression));
  const std::string tail = HealthFields(status) + ',' + TimingFields(status.timing);
  if (!rule.is_alert) {
    return fmt::format(R"({{{},{}{},"type":"recording"}})", head,
                       rule.labels.empty() ? "" : fmt::format(R"("labels":{},)", LabelsJson(rule.labels)), tail);
  }
  LabelSet annotations;
  for (const auto& [name, source] : rule.annotations) annotations.emplace(name, source.text());
  std::vector<std::string> alerts;
  if (!exclude_alerts) AddAlerts(status.alerts, {}, alerts);
  const bool fires = std::ranges::any_of(status.alerts, [](const auto& entry) { return entry.second.firing(); });
  const std::string_view quiet_state = status.alerts.empty() ? "inactive" : "pending";
  return fmt::format(R"({{"state":"{}",{},"duration":{},"keepFiringFor":{},"labels":{},"annotations":{},"alerts":{},)"
                     R"({},"type":"alerting"}})",
                     fires ? "firing" : quiet_state, head, Seconds(rule.for_ms), Seconds(rule.keep_firing_for_ms),
                     LabelsJson(rule.labels), LabelsJson(annotations),
                     exclude_alerts ? "null" : fmt::format("[{}]", fmt::join(alerts, ",")), tail);
}

bool Admits(const std::vector<std::string_view>& listed, std::string_view text) {
  return listed.empty() || std::ranges::find(listed, text) != listed.end();
}

bool Admits(const RuleFilter& filter, const RuleDefinition& rule) {
  const auto matches = [&](const Matcher& matcher) {
    return matcher.Matches(config::ValueOf(rule.labels, matcher.name()));
  };
  const auto selects = [&](const std::vector<Matcher>& selector) { return std::ranges::all_of(selector, matches); };
  return (rule.is_alert ? filter.alerting : filter.recording) && Admits(filter.names, rule.name) &&
         (filter.selectors.empty() || std::ranges::any_of(filter.selectors, selects));
}

std::string TokenOf(const std::shared_ptr<const GroupStatus>& group) {
  return fmt::format("{:016x}", group->definition->Hash());
}

}  // namespace

std::string RulesJson(const Status& status, const RuleFilter& filter) {
  auto group = status.begin();
  if (!filter.group_token.empty()) {
    group = std::ranges::find(status, filter.group_token, TokenOf);
    if (group == status.end()) {
      throw Error(ErrorKind::kBadInput,
                  R"(invalid parameter "group_next_token": no group has it; were the rule groups changed?)");
    }
  }
  std::vector<std::string> groups;
  std::string next_token;
  for (; group != status.end(); ++group) {
    const GroupDefinition& definition = *(*group)->definition;
    if (!Admits(filter.groups, definition.name) || !Admits(filter.files, definition.file)) continue;
    std::vector<std::string> rules;
    for (size_t i = 0; i < definition.rules.size(); ++i) {
      if (!Admits(filter, definition.rules[i])) continue;
      rules.push_back(RuleJson(definition.rules[i], (*group)->rules[i], filter.exclude_alerts));
    }
    if (rules.empty()) continue;
    if (filter.group_limit > 0 && groups.size() == filter.group_limit) {
      next_token = fmt::format(R"(,"groupNextToken":"{}")", TokenOf(*group));
      break;
    }
    groups.push_back(fmt::format(R"({{"name":{},"file":{},"rules":[{}],"interval":{},"limit":{},{}}})",
                                 Quoted(definition.name), Quoted(definition.file), fmt::join(rules, ","),
                                 Seconds(definition.interval_ms), definition.limit, TimingFields((*group)->timing)));
  }
  return fmt::format(R"({{"groups":[{}]{}}})", fmt::join(groups, ","), next_token);
}

std::string AlertsJson(const Status& status, std::span<const Matcher> matchers) {
  std::vector<std::string> alerts;
  for (const auto& group : status) {
    for (const RuleStatus& rule : group->rules) AddAlerts(rule.alerts, matchers, alerts);
  }
  return fmt::format(R"({{"alerts":[{}]}})", fmt::join(alerts, ","));
}

}  // namespace kiln::rules
