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
#include "rules/shared_state.h"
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

bool Group::IsOnDuty() const {
  return options_.sharing == nullptr || (state_.term && options_.sharing->TermOf(definition_->duty) == state_.term);
}

bool Group::FollowDuty(int64_t time_ms, const Settings& settings) {
  if (options_.sharing == nullptr) return true;
  const std::optional<int64_t> term = options_.sharing->TermOf(definition_->duty);
  if (std::exchange(state_.term, term) == term) return term.has_value();
  LogInfo(fmt::format("this node {} {}", term ? "evaluates" : "no longer evaluates", Describe(*definition_)));
  if (term) {
    TakeSharedAlerts(time_ms);
    HoldAlerts(state_, *definition_, settings, time_ms);
  }
  Publish({.rules = std::vector<RuleStatus>(state_.rules.size())});
  return term.has_value();
}

// If they cannot be read, those from this node's last term are the best guess.
void Group::TakeSharedAlerts(int64_t time_ms) {
  const int64_t since_ms = time_ms - options_.outage_tolerance_ms;
  std::vector<Alerts> shared(state_.rules.size());
  state_.may_have_shared = true;
  saved_at_ms_.reset();
  try {
    shared = LoadSharedAlerts(*options_.sharing, *definition_, since_ms);
  } catch (const std::exception& error) {
    LogError(fmt::format("cannot take over the alerts of {}: {}", Describe(*definition_), error.what()));
    if (state_.written_at_ms >= since_ms) return;
  }
  for (size_t i = 0; i < shared.size(); ++i) {
    Output output(0);
    output.AddAlerts(shared[i]);
    state_.rules[i] = {std::move(shared[i]), std::move(output.series())};
  }
}

void Group::Evaluate(int64_t time_ms, uint64_t missed, const Settings& settings) {
  if (!FollowDuty(time_ms, settings)) return;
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
  if (!due.empty() && IsOnDuty()) options_.notify(due);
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
  if (!IsOnDuty()) throw Error(ErrorKind::kCanceled, "the group has gone to another node");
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
  if (!IsOnDuty()) return;
  std::vector<const Alerts*> alerts;
  alerts.reserve(state_.rules.size());
  for (const RuleState& rule : state_.rules) alerts.push_back(&rule.alerts);
  try {
    const int64_t due_ms = time_ms + definition_->interval_ms;
    const bool has_alerts = !std::ranges::all_of(alerts, &Alerts::empty);
    if (options_.sharing == nullptr) {
      folder_.Save(*definition_, alerts, due_ms);
    } else if (has_alerts || state_.may_have_shared) {
      state_.may_have_shared = true;
      options_.sharing->Save(definition_->duty, has_alerts ? EncodeSavedGroup(*definition_, alerts, due_ms) : "");
      state_.may_have_shared = has_alerts;
    }
    saved_at_ms_ = time_ms;
  } catch (const std::exception& error) {
    LogError(fmt::format("cannot save the alerts of {}: {}", Describe(*definition_), error.what()));
  }
}

void Group::Publish(GroupStatus status) {
  status.definition = definition_;
  status.counts = state_.counts;
  status.is_elsewhere = options_.sharing != nullptr && !state_.term;
  for (size_t i = 0; i < status.rules.size() && !status.is_elsewhere; ++i) {
    Alerts& shown = status.rules[i].alerts;
    std::ranges::copy_if(state_.rules[i].alerts, std::inserter(shown, shown.end()), IsActive);
  }
  auto published = std::make_shared<const GroupStatus>(std::move(status));
  const std::lock_guard lock(status_mutex_);
  status_.swap(published);
}

void HoldAlerts(Group::State& state, const GroupDefinition& group, const Settings& settings, int64_t now_ms) {
  // A rate needs two scrapes, or two iterations of the rule that records its input, and then time to be seen.
  const int64_t until_ms = now_ms + 2 * (group.interval_ms + settings.scrape_interval_ms) + group.query_offset_ms;
  for (RuleState& rule : state.rules) {
    for (auto& [labels, alert] : rule.alerts) alert.held_until_ms = until_ms;
  }
}

}  // namespace kiln::rules
