#include "cli/arguments.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/time.h"
#include "model/sample.h"
#include "server/parameters.h"

namespace kiln::cli {
namespace {

std::optional<double> UnitBytes(std::string_view unit) {
  if (unit.empty() || unit == "b") return 1;
  const size_t power = std::string_view("kmgt").find(unit.front());
  const std::string_view rest = unit.substr(1);
  if (power == std::string_view::npos || !(rest.empty() || rest == "i" || rest == "ib" || rest == "b")) {
    return std::nullopt;
  }
  return std::pow(rest == "b" ? 1000.0 : 1024.0, static_cast<double>(power + 1));
}

std::optional<uint64_t> ParseBytes(std::string_view text) {
  double number = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  const std::optional<double> unit = UnitBytes(absl::AsciiStrToLower(absl::StripAsciiWhitespace({stop, end})));
  if (error != std::errc() || !unit || !(number >= 0 && number * *unit < 0x1p63)) return std::nullopt;
  return std::llround(number * *unit);
}

std::optional<int64_t> ParseTime(std::string_view text, int64_t now_ms) {
  if (text == "now") return now_ms;
  if (const std::optional<int64_t> time_ms = server::ParseApiTime(text)) return time_ms;
  const std::optional<int64_t> ago_ms = absl::ConsumePrefix(&text, "-") ? ParseDuration(text) : std::nullopt;
  return ago_ms ? std::optional(now_ms - *ago_ms) : std::nullopt;
}

}  // namespace

std::optional<std::string> Arguments::Text(std::string_view flag) const {
  const auto found = flags.find(flag);
  return found == flags.end() ? std::nullopt : std::optional(found->second);
}

std::vector<std::string> Arguments::List(std::string_view flag) const {
  std::vector<std::string> items = absl::StrSplit(Text(flag).value_or(""), ',', absl::SkipWhitespace());
  for (std::string& item : items) absl::StripAsciiWhitespace(&item);
  return items;
}

std::optional<std::string> Arguments::Choice(std::string_view flag,
                                             std::initializer_list<std::string_view> choices) const {
  std::optional<std::string> text = Text(flag);
  if (text && std::ranges::find(choices, *text) == choices.end()) {
    Reject(flag, fmt::format("one of {}", fmt::join(choices, ", ")));
  }
  return text;
}

std::optional<uint64_t> Arguments::Count(std::string_view flag, uint64_t min, uint64_t max) const {
  const std::optional<std::string> text = Text(flag);
  if (!text) return std::nullopt;
  uint64_t count = 0;
  if (!absl::SimpleAtoi(*text, &count) || count < min || count > max) {
    Reject(flag, fmt::format("a whole number from {} to {}", min, max));
  }
  return count;
}

std::optional<uint64_t> Arguments::Bytes(std::string_view flag) const {
  const std::optional<std::string> text = Text(flag);
  if (!text) return std::nullopt;
  const std::optional<uint64_t> bytes = ParseBytes(*text);
  if (!bytes) Reject(flag, "a size such as 512MiB or 8GiB");
  return bytes;
}

std::optional<int64_t> Arguments::Duration(std::string_view flag) const {
  const std::optional<std::string> text = Text(flag);
  if (!text) return std::nullopt;
  const std::optional<int64_t> duration_ms = server::ParseApiDuration(*text);
  if (!duration_ms || *duration_ms < 0 || *duration_ms > kTimeMsMax) {
    Reject(flag, "a duration such as 15s, 1h30m or 7d");
  }
  return duration_ms;
}

std::optional<int64_t> Arguments::PositiveDuration(std::string_view flag) const {
  const std::optional<int64_t> duration_ms = Duration(flag);
  if (duration_ms == 0) Reject(flag, "a duration above zero");
  return duration_ms;
}

std::optional<int64_t> Arguments::Time(std::string_view flag, int64_t now_ms) const {
  const std::optional<std::string> text = Text(flag);
  if (!text) return std::nullopt;
  const std::optional<int64_t> time_ms = ParseTime(*text, now_ms);
  if (!time_ms || std::abs(*time_ms) > kTimeMsMax) {
    Reject(flag, "a time such as 2026-12-25T10:00:00Z, epoch seconds or -2h");
  }
  return time_ms;
}

void Arguments::Reject(std::string_view flag, std::string_view expected) const {
  throw UsageError(fmt::format("--{} takes {}, not '{}'", flag, expected, Text(flag).value_or("")));
}

}  // namespace kiln::cli
