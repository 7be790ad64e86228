#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "rules/alerts.h"
#include "rules/rule_file.h"

// Alerts as docs/format/alerts.md lays them out. What reads them throws kCorrupt.
namespace kiln::rules {

struct SavedRule {
  std::string group_key;
  std::string identity;
  int64_t due_ms = 0;  // When its next evaluation was due.
  Alerts alerts;
};

void AppendAlerts(std::string& out, const Alerts& alerts);
Alerts ReadAlerts(ByteReader& reader);

// A whole file. `alerts` has an entry for each of the group's rules.
std::string EncodeSavedGroup(const GroupDefinition& group, std::span<const Alerts* const> alerts, int64_t due_ms);
std::vector<SavedRule> DecodeSavedGroup(std::string_view file);

}  // namespace kiln::rules
