#include "base/time.h"

#include <absl/strings/ascii.h>
#include <absl/time/time.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

namespace kiln {
namespace {

struct Unit {
  std::string_view name;
  int64_t ms;
};

constexpr std::array<Unit, 7> kUnits = {{
    {"y", 365 * kDayMs},
    {"w", 7 * kDayMs},
    {"d", kDayMs},
    {"h", kHourMs},
    {"m", kMinuteMs},
    {"s", kSecondMs},
    {"ms", 1},
}};

constexpr int64_t kDurationMsMax = std::numeric_limits<int64_t>::max() / kMillisecondNs;

}  // namespace

std::optional<int64_t> ParseDuration(std::string_view text) {
  if (text == "0") return 0;
  if (text.empty()) return std::nullopt;
  int64_t total_ms = 0;
  const auto* unit = kUnits.begin();
  const char* const end = text.data() + text.size();
  for (const char* at = text.data(); at != end; ++unit) {
    uint64_t count = 0;
    const auto [name_begin, error] = std::from_chars(at, end, count);
    if (error != std::errc()) return std::nullopt;
    at = std::find_if(name_begin, end, absl::ascii_isdigit);
    unit = std::ranges::find(unit, kUnits.end(), std::string_view(name_begin, at), &Unit::name);
    if (unit == kUnits.end() || count > static_cast<uint64_t>((kDurationMsMax - total_ms) / unit->ms)) {
      return std::nullopt;
    }
    total_ms += static_cast<int64_t>(count) * unit->ms;
  }
  return total_ms;
}

std::string FormatDuration(int64_t duration_ms) {
  if (duration_ms == 0) return "0s";
  std::string text = duration_ms < 0 ? "-" : "";
  int64_t rest_ms = std::abs(duration_ms);
  for (const Unit& unit : kUnits) {
    // "90d" reads better than "12w6d".
    if (rest_ms < unit.ms || (unit.ms > kDayMs && rest_ms % unit.ms != 0)) continue;
    text.append(std::to_string(rest_ms / unit.ms)).append(unit.name);
    rest_ms %= unit.ms;
  }
  return text;
}

std::optional<int64_t> ParseRfc3339(std::string_view text) {
  absl::Time time;
  // Abseil also takes "infinite-future", and years of any length.
  if (text.size() < 5 || text[4] != '-' || !absl::ParseTime(absl::RFC3339_full, text, &time, nullptr)) {
    return std::nullopt;
  }
  return absl::ToUnixMillis(time);
}

std::string FormatRfc3339(int64_t time_ms) {
  const char* format = time_ms % kSecondMs == 0 ? "%E4Y-%m-%dT%H:%M:%SZ" : "%E4Y-%m-%dT%H:%M:%E3SZ";
  return absl::FormatTime(format, absl::FromUnixMillis(time_ms), absl::UTCTimeZone());
}

}  // namespace kiln
