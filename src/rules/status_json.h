#pragma once

#include <span>
#include <string>

#include "rules/rule_filter.h"
#include "rules/status.h"

// The `data` of Prometheus's routes for rules and alerts.
namespace kiln::rules {

// Throws kBadInput if no group has the token.
std::string RulesJson(const Status& status, const RuleFilter& filter);
// The alerts whose series in ALERTS passes all `matchers`.
std::string AlertsJson(const Status& status, std::span<const Matcher> matchers);

}  // namespace kiln::rules
