#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "config/config.h"
#include "promql/engine.h"
#include "rules/templates/template.h"

namespace kiln::rules {

struct RuleDefinition {
  bool is_alert = false;
  std::string name;  // Of the alert, or of the metric that is recorded.
  std::string expression;
  std::string printed_expression;  // As Prometheus prints it.
  LabelSet labels;                 // With those of its group.

  // Only an alert has these.
  int64_t for_ms = 0;
  int64_t keep_firing_for_ms = 0;
  std::map<std::string, Template> label_templates;
  std::map<std::string, Template> annotations;

  // Equal for rules of the same kind, name and labels. A rule takes over the state of one with its identity.
  std::string Identity() const;
  bool operator==(const RuleDefinition&) const = default;
};

struct GroupDefinition {
  std::string file;
  std::string name;
  int64_t interval_ms = kMinuteMs;
  int64_t query_offset_ms = 0;
  int64_t limit = 0;  // The most series or alerts of one rule, if above 0.
  std::vector<RuleDefinition> rules;
  std::string duty;  // Its name among the nodes of a cluster, which may keep their files in different places.

  std::string Key() const { return file + ';' + name; }
  // Of the key. It is the same in every process.
  uint64_t Hash() const;
  bool operator==(const GroupDefinition&) const = default;
};

// The groups of all files that match the patterns, by file and name. Those without rules are left out.
// Throws kBadInput with a line for each fault, which names its file, line, group and rule.
std::vector<GroupDefinition> LoadRuleFiles(std::span<const std::filesystem::path> patterns,
                                           const config::GlobalConfig& global, const promql::Features& features);

}  // namespace kiln::rules
