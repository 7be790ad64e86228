#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "rules/alerts.h"
#include "rules/rule_file.h"

namespace kiln::rules {

struct Timing {
  std::optional<int64_t> started_at_ms;  // Of the last evaluation.
  double seconds = 0;
};

struct RuleStatus {
  Timing timing;
  std::string error;  // Of the last evaluation.
  Alerts alerts;      // The active ones.
};

// They go on counting when a reload changes the group.
struct GroupCounts {
  uint64_t iterations = 0;  // With those that were missed.
  uint64_t missed_iterations = 0;
  uint64_t evaluations = 0;  // Of rules.
  uint64_t failures = 0;
};

// A group as its last iteration left it.
struct GroupStatus {
  std::shared_ptr<const GroupDefinition> definition;
  Timing timing;
  GroupCounts counts;
  std::vector<RuleStatus> rules;  // One for each of the definition's.
  bool is_elsewhere = false;      // It is another node's to evaluate, and so this is empty.
};

// By file and name.
using Status = std::vector<std::shared_ptr<const GroupStatus>>;

}  // namespace kiln::rules
