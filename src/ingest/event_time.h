#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kiln::ingest {

// Which comes first in a date such as 03/04/2026.
enum class DateOrder { kUnknown, kDayFirst, kMonthFirst };

// All of these round down to a millisecond, and are empty for text that they cannot read or a time beyond kTimeMsMax.

// Seconds, milliseconds, microseconds or nanoseconds since 1970, whichever gives a time before the year 5138.
// It works on the digits, so nothing is lost to a float64.
std::optional<int64_t> ParseEpoch(std::string_view text);

// RFC 3339 and the other spellings of docs/ingest.md. Without a zone it is UTC. With kUnknown, a date is read only if
// no other reading is possible.
std::optional<int64_t> ParseDateTime(std::string_view text, DateOrder order = DateOrder::kUnknown);

// Either of the two.
std::optional<int64_t> ParseEventTime(std::string_view text, DateOrder order = DateOrder::kUnknown);

// An IANA name such as Europe/Berlin, "local", or an offset such as +05:30. Empty if it is none, or not installed.
std::optional<absl::TimeZone> ParseTimeZone(std::string_view text);

// Why ParseEventTime does not read `text`, and what to write instead.
std::string ExplainBadTime(std::string_view text);

}  // namespace kiln::ingest
