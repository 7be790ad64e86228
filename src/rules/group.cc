#include "rules/group.h"

#include <fmt/format.h>

#include <algorithm>
#include <exception>
#include <iterator>

#include "base/error.h"
#include "base/log.h"
#include "model/partial_write.h"
#include "promql/text.h"
#include "rules/evaluation.h"
#include "rules/templates/functions.h"

namespace kiln::rules {
namespace {

// Alerts that keep their state are saved this often all the same, which dates the start of an outage.
constexpr int64_t kSaveIntervalMs = kMinuteMs;

std::string Describe(const GroupDefinition& group) {
  return fmt::format("group {} of {}", promql::Quoted(group.name), group.file);
}

void CheckLimit(const GroupDefinition& group, int64_t count, std::string_view what) {
  if (group.limit <= 0 || count <= group.limit) return;
  throw Error(ErrorKind::kLimitExceeded, fmt::format("exceeded limit of {} with {} {}", group.limit, count, what));
}

bool IsActive(const Alerts::value_type& entry) { return entry.second.active(); }

}  // namespace

Group::Group(GroupDefinition definition, State state, const Options& options, const StateFolder& folder)
    : definition_(std::make_shared<const GroupDefinition>(std::move(definition))),
      options_(options),
      folder_(folder),
      state_(std::move(state)) {
  KILN_CHECK(state_.rules.size() == definition_->rules.size());
  SaveIfDue(options_.env->NowMs());
  Publish({.rules = std::vector<RuleStatus>(state_.rules.size())});
}

std::shared_ptr<const GroupStatus> Group::status() const {
  const std::lock_guard lock(status_mutex_);
  return status_;
}

void Group::Evaluate(int64_t time_ms, uint64_t missed, const Settings& settings) {
  const std::shared_ptr<const GroupStatus> before = status();
  const Stopwatch stopwatch;
  GroupStatus after = {.timing = {options_.env->NowMs()}, .rules = std::vector<RuleStatus>(state_.rules.size())};
  state_.counts.iterations += missed + 1;
  state_.counts.missed_iterations += missed;
  state_.written_at_ms = time_ms - definition_->query_offset_ms;

  std::vector<Notification> due;
  for (size_t i = 0; i < after.rules.size() && !abandoned_; ++i) {
    RuleStatus& rule = after.rules[i];
    const Stopwatch rule_stopwatch;
    rule.timing.started_at_ms = options_.env->NowMs();
    ++state_.counts.evaluations;
    try {
      EvaluateRule(i, time_ms, settings, due);
    } catch (const std::exception& error) {
      if (abandoned_) break;
      ++state_.counts.failures;
      rule.error = error.what();
      if (before->rules[i].error.empty()) {
        LogWarning(fmt::format("rule {} in {} fails: {}", promql::Quoted(definition_->rules[i].name),
                               Describe(*definition_), rule.error));
      }
    }
    rule.timing.seconds = rule_stopwatch.Seconds();
  }
  if (!abandoned_) EndOrphans(*state_.written_at_ms);
  SaveIfDue(time_ms);
  after.timing.seconds = stopwatch.Seconds();
  if (!abandoned_) Publish(std::move(after));
  if (!due.empty()) options_.notify(due);
}

void Group::EvaluateRule(size_t position, int64_t time_ms, const Settings& settings, std::vector<Notification>& due) {
  const RuleDefinition& rule = definition_->rules[position];
  RuleState& state = state_.rules[position];
  const Evaluation evaluation(options_, settings, rule, [this] { return abandoned_.load(); });
  const int64_t query_time_ms = time_ms - definition_->query_offset_ms;
  Output output(query_time_ms);
  if (rule.is_alert) {
    Findings findings = evaluation.Find(query_time_ms, time_ms);
    // Above the limit the rule loses all its alerts, as in Prometheus.
    Alerts alerts = std::exchange(state.alerts, {});
    if (Advance(alerts, std::move(findings), time_ms, rule.for_ms, rule.keep_firing_for_ms)) saved_at_ms_.reset();
    CheckLimit(*definition_, std::ranges::count_if(alerts, IsActive), "alerts");
    state.alerts = std::move(alerts);
    for (Notification& notification :
         TakeDueNotifications(state.alerts, time_ms, definition_->interval_ms, options_.resend_delay_ms)) {
      notification.generator_url = options_.external_url + templates::TableLink(rule.printed_expression);
      due.push_back(std::move(notification));
    }
    output.AddAlerts(state.alerts);
  } else {
    evaluation.Record(query_time_ms, output);
    CheckLimit(*definition_, std::ssize(output.series()), "series");
  }
  output.EndOthers(state.series);
  try {
    output.WriteTo(*options_.sink);
  } catch (const PartialWrite&) {
    state.series = std::move(output.series());  // Those that were stored need their stale markers some day.
    throw;
  }
  state.series = std::move(output.series());
}

void Group::EndOrphans(int64_t time_ms) {
  if (state_.orphans.empty()) return;
  for (const RuleState& rule : state_.rules) {
    for (const std::string& series : rule.series) state_.orphans.erase(series);
  }
  try {
    Output output(time_ms);
    output.EndOthers(state_.orphans);
    output.WriteTo(*options_.sink);
    state_.orphans.clear();
  } catch (const PartialWrite&) {
    state_.orphans.clear();  // A series that was never let in needs no end.
  } catch (const std::exception& error) {
    LogWarning(fmt::format("cannot end the series of rules that left {}: {}", Describe(*definition_), error.what()));
  }
}

void Group::SaveIfDue(int64_t time_ms) {
  if (saved_at_ms_ && std::abs(time_ms - *saved_at_ms_) < kSaveIntervalMs) return;
  std::vector<const Alerts*> alerts;
  alerts.reserve(state_.rules.size());
  for (const RuleState& rule : state_.rules) alerts.push_back(&rule.alerts);
  try {
    folder_.Save(*definition_, alerts, time_ms + definition_->interval_ms);
    saved_at_ms_ = time_ms;
  } catch (const std::exception& error) {
    LogError(fmt::format("cannot save the alerts of {}: {}", Describe(*definition_), error.what()));
  }
}

void Group::Publish(GroupStatus status) {
  status.definition = definition_;
  status.counts = state_.counts;
  for (size_t i = 0; i < status.rules.size(); ++i) {
    Alerts& shown = status.rules[i].alerts;
    std::ranges::copy_if(state_.rules[i].alerts, std::inserter(shown, shown.end()), IsActive);
  }
  auto published = std::make_shared<const GroupStatus>(std::move(status));
  const std::lock_guard lock(status_mutex_);
  status_.swap(published);
}

}  // namespace kiln::rules
