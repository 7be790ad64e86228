#pragma once

#include <string>

#include "rules/rule_filter.h"
#include "rules/status.h"

// The `data` of Prometheus's routes for rules and alerts.
namespace kiln::rules {

// Throws kBadInput if no group has the token.
std::string RulesJson(const Status& status, const RuleFilter& filter);
std::string AlertsJson(const Status& status);

}  // namespace kiln::rules
