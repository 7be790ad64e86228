#include "server/monitor_handlers.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/format.h>

#include "promql/engine.h"
#include "promql/result_json.h"
#include "promql/selector_budget.h"
#include "promql/text.h"
#include "server/parameters.h"

namespace kiln::server {
namespace {

// Null if the server has none. While it is starting this throws, since "no alerts" would be a wrong answer.
Monitor* MonitorOf(const Call& call) {
  call.WholeStore();
  return call.services.monitor;
}

std::vector<Matcher> SelectorOf(std::string_view name, std::string_view text) {
  return Parameters::Blaming(name, [&] { return promql::ParseSelector(text); });
}

rules::RuleFilter RuleFilterOf(const Parameters& parameters) {
  const std::string type = absl::AsciiStrToLower(parameters.Text("type").value_or(""));
  if (!type.empty() && type != "alert" && type != "record") {
    Parameters::Reject("type", "not supported value " + promql::Quoted(type));
  }
  rules::RuleFilter filter = {.alerting = type != "record",
                              .recording = type != "alert",
                              .names = parameters.All("rule_name[]"),
                              .groups = parameters.All("rule_group[]"),
                              .files = parameters.All("file[]"),
                              .group_token = parameters.Text("group_next_token").value_or("")};
  promql::SelectorBudget budget;
  for (const std::string_view selector : parameters.All("match[]")) {
    budget.Charge(filter.selectors.emplace_back(SelectorOf("match[]", selector)));
  }
  if (!absl::SimpleAtob(parameters.Text("exclude_alerts").value_or("false"), &filter.exclude_alerts)) {
    Parameters::Reject("exclude_alerts", "it must be true or false");
  }
  const std::optional<int64_t> limit = parameters.Integer("group_limit");
  if (limit && *limit <= 0) Parameters::Reject("group_limit", "group_limit needs to be greater than 0");
  if (!limit && !filter.group_token.empty()) Parameters::Reject("group_next_token", "it needs a group_limit");
  filter.group_limit = limit.value_or(0);
  return filter;
}

}  // namespace

Response HandleTargets(const Call& call) {
  const Parameters parameters = Parameters::OfUrl(call.request);
  const Monitor* const monitor = MonitorOf(call);
  if (monitor == nullptr)
    return SuccessResponse(R"({"activeTargets":[],"droppedTargets":[],"droppedTargetCounts":{}})");
  return SuccessResponse(monitor->TargetsJson(absl::AsciiStrToLower(parameters.Text("state").value_or("")),
                                              parameters.Text("scrapePool").value_or("")));
}

Response HandleTargetMetadata(const Call& call) {
  const Parameters parameters = Parameters::OfUrl(call.request);
  const std::optional<std::string_view> selector = parameters.Text("match_target");
  const std::vector<Matcher> target = selector ? SelectorOf("match_target", *selector) : std::vector<Matcher>();
  const int64_t limit = parameters.Integer("limit").value_or(-1);
  const Monitor* const monitor = MonitorOf(call);
  return SuccessResponse(
      monitor != nullptr ? monitor->TargetMetadataJson(target, parameters.Text("metric").value_or(""), limit) : "[]");
}

Response HandleScrapePools(const Call& call) {
  const Monitor* const monitor = MonitorOf(call);
  return SuccessResponse(monitor != nullptr ? monitor->ScrapePoolsJson() : R"({"scrapePools":[]})");
}

Response HandleRules(const Call& call) {
  const Parameters parameters = Parameters::OfUrl(call.request);
  const rules::RuleFilter filter = RuleFilterOf(parameters);
  const Monitor* const monitor = MonitorOf(call);
  return SuccessResponse(monitor != nullptr ? monitor->RulesJson(filter) : R"({"groups":[]})");
}

Response HandleAlerts(const Call& call) {
  call.RequireReady();
  const Monitor* const monitor = call.services.monitor;
  return SuccessResponse(monitor != nullptr ? monitor->AlertsJson(call.matchers()) : R"({"alerts":[]})");
}

Response HandleAlertmanagers(const Call& call) {
  const Monitor* const monitor = MonitorOf(call);
  return SuccessResponse(monitor != nullptr ? monitor->AlertmanagersJson()
                                            : R"({"activeAlertmanagers":[],"droppedAlertmanagers":[]})");
}

Response HandleConfig(const Call& call) {
  const Monitor* const monitor = MonitorOf(call);
  std::string data = R"({"yaml":)";
  promql::AppendJsonString(data, monitor != nullptr ? monitor->ConfigText() : "");
  return SuccessResponse(data + '}');
}

Response HandleReload(const Call& call) {
  Monitor* const monitor = MonitorOf(call);
  const std::optional<std::string> failure = monitor != nullptr ? monitor->Reload() : std::nullopt;
  if (failure) return {500, std::string(kTextType), "failed to reload config: " + *failure + '\n'};
  return {};
}

std::string MonitorMetricsText(const Call& call) {
  const Monitor* const monitor = MonitorOf(call);
  if (monitor == nullptr) return "";
  const auto gauge = [](std::string_view name, std::string_view help, double value) {
    return fmt::format("# HELP {0} {1}\n# TYPE {0} gauge\n{0} {2}\n", name, help, value);
  };
  return gauge("prometheus_config_last_reload_successful", "Whether the last reload succeeded.",
               call.services.last_reload_succeeded ? 1 : 0) +
         gauge("prometheus_config_last_reload_success_timestamp_seconds", "When the configuration was last loaded.",
               static_cast<double>(call.services.configured_ms) / kSecondMs) +
         monitor->MetricsText();
}

}  // namespace kiln::server
