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

struct WrittenTime {
  int64_t time_ms = 0;  // As if in UTC, unless it has an offset.
  bool has_offset = false;
  std::string_view zone_name;  // Such as CET, where that stands in place of an offset.

  friend bool operator==(const WrittenTime&, const WrittenTime&) = default;
};

// RFC 3339 and the other spellings of docs/ingest.md. With kUnknown, a date is read only if no other reading is
// possible. The result borrows from `text`.
std::optional<WrittenTime> ParseWrittenTime(std::string_view text, DateOrder order);

// The time since midnight, of one without a date or a zone.
std::optional<int64_t> ParseTimeOfDay(std::string_view text);

// A written time that has an offset, or has no zone and is then UTC.
std::optional<int64_t> ParseDateTime(std::string_view text, DateOrder order = DateOrder::kUnknown);

// An IANA name such as Europe/Berlin, "local", or an offset such as +05:30. Empty if it is none, or not installed.
std::optional<absl::TimeZone> ParseTimeZone(std::string_view text);

// Why `text` is neither such a time nor an epoch, and what to write instead.
std::string ExplainBadTime(std::string_view text);

}  // namespace kiln::ingest
