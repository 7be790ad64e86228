#pragma once

#include <span>
#include <string>
#include <string_view>

#include "rules/templates/value.h"

// Go's time.Time, always in UTC, and time.Duration.
namespace kiln::rules::templates {

// "2026-12-25 10:00:00.5 +0000 UTC"
std::string TimeText(Time time);
// "1h0m2.5s"
std::string DurationText(Duration duration);

// Fails if `receiver` has no such method, or the arguments do not fit it.
Value CallMethod(const Value& receiver, std::string_view name, std::span<const Value> arguments);

}  // namespace kiln::rules::templates
