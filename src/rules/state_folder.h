#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "base/env.h"
#include "rules/alerts.h"
#include "rules/rule_file.h"
#include "rules/saved_alerts.h"

namespace kiln::rules {

// The alerts of each group, in files laid out in docs/format/alerts.md. Calls for different groups may run at once.
class StateFolder {
 public:
  // Borrows `env`. The folder is made when there is something to save.
  StateFolder(Env& env, std::filesystem::path directory) : env_(env), directory_(std::move(directory)) {}

  // All that was saved, each group's rules in their order. A file that cannot be read is logged and passed over.
  std::vector<SavedRule> Read() const;
  // Replaces what was saved for the group, atomically and durably. `alerts` has an entry for each of its rules.
  void Save(const GroupDefinition& group, std::span<const Alerts* const> alerts, int64_t due_ms) const;
  void RemoveAllBut(std::span<const GroupDefinition* const> groups) const;

 private:
  Env& env_;
  std::filesystem::path directory_;
};

}  // namespace kiln::rules
