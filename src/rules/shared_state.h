#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "rules/sharing.h"
#include "rules/status.h"

// What the nodes of a cluster learn from each other about their groups.
namespace kiln::rules {

// A group's duty is named after it, and after its place among the groups of that name.
void NameDuties(std::span<GroupDefinition> groups);

// For each of the group's rules, the alerts that the last node to evaluate it saved; none if it was due before
// `since_ms`. Throws kUnavailable or kCorrupt.
std::vector<Alerts> LoadSharedAlerts(Sharing& sharing, const GroupDefinition& group, int64_t since_ms);

// The groups that this node has evaluated, for the next function on another node.
std::string ReportOf(const Status& status);

// `own`, with the latest iteration of each group on any node. A group that none reports, as while it moves, shows its
// saved alerts. Throws as LoadSharedAlerts does.
Status StatusOfCluster(const Status& own, std::span<const std::string> reports, Sharing& sharing, int64_t since_ms);

}  // namespace kiln::rules
