#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "base/time.h"
#include "config/yaml.h"

namespace kiln::rules {

using config::LabelSet;

// A resolved alert is sent again for so long, in case Alertmanager missed it.
inline constexpr int64_t kResolvedKeptMs = 15 * kMinuteMs;

// What an evaluation found for one set of labels.
struct Finding {
  double value = 0;
  LabelSet annotations;
};
using Findings = std::map<LabelSet, Finding>;

struct Alert {
  Finding finding;  // The latest.
  int64_t active_at_ms = 0;
  std::optional<int64_t> fired_at_ms;
  std::optional<int64_t> resolved_at_ms;
  std::optional<int64_t> keep_firing_since_ms;

  // These two do not outlast the process.
  std::optional<int64_t> sent_at_ms;
  // Until then, or until it is found, not finding it changes nothing: after a restart its data may be missing.
  std::optional<int64_t> held_until_ms;

  bool active() const { return !resolved_at_ms; }
  bool firing() const { return fired_at_ms && active(); }
};

// Those of one rule, by their labels.
using Alerts = std::map<LabelSet, Alert>;

// Moves `alerts` on to the evaluation at `time_ms`. True if one came, went, or changed its state.
bool Advance(Alerts& alerts, Findings findings, int64_t time_ms, int64_t for_ms, int64_t keep_firing_for_ms);

// An alert as Alertmanager takes it.
struct Notification {
  LabelSet labels;
  LabelSet annotations;
  int64_t starts_at_ms = 0;
  int64_t ends_at_ms = 0;
  bool resolved = false;
  std::string generator_url;
};

// The alerts that have fired or resolved since they were last sent, or were sent more than `resend_delay_ms` ago.
// They count as sent from now on.
std::vector<Notification> TakeDueNotifications(Alerts& alerts, int64_t time_ms, int64_t interval_ms,
                                               int64_t resend_delay_ms);

}  // namespace kiln::rules
