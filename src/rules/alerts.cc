#include "rules/alerts.h"

#include <algorithm>
#include <iterator>

namespace kiln::rules {
namespace {

// False if the alert is to be forgotten.
bool AdvanceMissing(Alert& alert, int64_t time_ms, int64_t keep_firing_for_ms) {
  if (alert.resolved_at_ms) return time_ms - *alert.resolved_at_ms <= kResolvedKeptMs;
  if (alert.held_until_ms && time_ms < *alert.held_until_ms) return true;
  if (!alert.fired_at_ms) return false;
  if (keep_firing_for_ms > 0 && !alert.keep_firing_since_ms) alert.keep_firing_since_ms = time_ms;
  if (keep_firing_for_ms == 0 || time_ms - *alert.keep_firing_since_ms >= keep_firing_for_ms) {
    alert.resolved_at_ms = time_ms;
    alert.sent_at_ms.reset();
  }
  return true;
}

}  // namespace

bool Advance(Alerts& alerts, Findings findings, int64_t time_ms, int64_t for_ms, int64_t keep_firing_for_ms) {
  bool changed = false;
  for (auto entry = alerts.begin(); entry != alerts.end();) {
    Alert& alert = entry->second;
    const auto before = std::pair(alert.resolved_at_ms, alert.keep_firing_since_ms);
    const bool stays = findings.contains(entry->first) || AdvanceMissing(alert, time_ms, keep_firing_for_ms);
    changed |= !stays || before != std::pair(alert.resolved_at_ms, alert.keep_firing_since_ms);
    entry = stays ? std::next(entry) : alerts.erase(entry);
  }
  for (auto& [labels, finding] : findings) {
    const auto [entry, is_new] = alerts.try_emplace(labels);
    Alert& alert = entry->second;
    changed |= is_new || !alert.active() || alert.keep_firing_since_ms;
    if (is_new || !alert.active()) alert = {.active_at_ms = time_ms};
    alert.finding = std::move(finding);
    alert.keep_firing_since_ms.reset();
    alert.held_until_ms.reset();
    if (!alert.fired_at_ms && time_ms - alert.active_at_ms >= for_ms) {
      alert.fired_at_ms = time_ms;
      changed = true;
    }
  }
  return changed;
}

std::vector<Notification> TakeDueNotifications(Alerts& alerts, int64_t time_ms, int64_t interval_ms,
                                               int64_t resend_delay_ms) {
  // Alertmanager resolves an alert by itself at its end, so that leaves room for a few failures.
  const int64_t valid_until_ms = time_ms + 4 * std::max(interval_ms, resend_delay_ms);
  std::vector<Notification> due;
  for (auto& [labels, alert] : alerts) {
    if (!alert.fired_at_ms || (alert.sent_at_ms && time_ms - *alert.sent_at_ms <= resend_delay_ms)) continue;
    alert.sent_at_ms = time_ms;
    due.push_back({.labels = labels,
                   .annotations = alert.finding.annotations,
                   .starts_at_ms = *alert.fired_at_ms,
                   .ends_at_ms = alert.resolved_at_ms.value_or(valid_until_ms),
                   .resolved = !alert.active()});
  }
  return due;
}

}  // namespace kiln::rules
