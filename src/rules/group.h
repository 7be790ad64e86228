#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "rules/alerts.h"
#include "rules/options.h"
#include "rules/output.h"
#include "rules/state_folder.h"
#include "rules/status.h"

namespace kiln::rules {

// What a rule remembers from one evaluation to the next.
struct RuleState {
  Alerts alerts;
  SeriesSet series;  // Those that it last wrote.
};

// Evaluates the rules of one group in order. Only `definition`, `status` and `Abandon` may be called during another
// call.
class Group {
 public:
  // All that a group hands to the one that replaces it.
  struct State {
    std::vector<RuleState> rules;  // One for each of the definition's.
    SeriesSet orphans;             // Of rules that are gone. The next iteration ends them.
    std::optional<int64_t> written_at_ms;
    GroupCounts counts;
    std::optional<int64_t>
        term;  // In a cluster: under which this node last evaluated the group, unless it has lost it.
    bool may_have_shared = true;  // False if the cluster is known to hold no alerts of the group.
  };

  // Borrows `options` and `folder`. Saves the alerts that it starts with.
  Group(GroupDefinition definition, State state, const Options& options, const StateFolder& folder);

  const GroupDefinition& definition() const { return *definition_; }
  std::shared_ptr<const GroupStatus> status() const;

  // The iteration of `time_ms`, before which `missed` were left out. A failure shows in the status and the log.
  // Alerts are saved before anyone hears of them.
  void Evaluate(int64_t time_ms, uint64_t missed, const Settings& settings);
  // Ends an iteration in progress soon, and all later ones at once.
  void Abandon() { abandoned_ = true; }
  State TakeState() { return std::move(state_); }

 private:
  // Whether this node is still the one to evaluate it. A single node always is.
  bool IsOnDuty() const;
  // The same, but it notes a change, and takes over the alerts of the node before it.
  bool FollowDuty(int64_t time_ms, const Settings& settings);
  void TakeSharedAlerts(int64_t time_ms);
  // Throws if the rule fails.
  void EvaluateRule(size_t position, int64_t time_ms, const Settings& settings, std::vector<Notification>& due);
  void EndOrphans(int64_t time_ms);
  void SaveIfDue(int64_t time_ms);
  void Publish(GroupStatus status);

  const std::shared_ptr<const GroupDefinition> definition_;
  const Options& options_;
  const StateFolder& folder_;
  State state_;
  std::optional<int64_t> saved_at_ms_;  // Empty once the alerts have changed.
  std::atomic<bool> abandoned_ = false;

  mutable std::mutex status_mutex_;
  std::shared_ptr<const GroupStatus> status_;
};

// After a restart or a move, data may be missing for a while: until then, the alerts do not end.
void HoldAlerts(Group::State& state, const GroupDefinition& group, const Settings& settings, int64_t now_ms);

}  // namespace kiln::rules
