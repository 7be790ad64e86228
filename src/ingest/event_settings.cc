#include "ingest/event_settings.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/time.h"
#include "ingest/event_rules.h"
#include "ingest/text.h"
#include "ingest/time_reader.h"

namespace kiln::ingest {
namespace {

std::optional<int64_t> ParseFirstTime(std::string_view text, const EventOptions& options) {
  if (const std::optional<int64_t> ago_ms = text.starts_with('-') ? ParseDuration(text.substr(1)) : std::nullopt) {
    return options.now_ms - *ago_ms;
  }
  std::string_view rest = text;
  const bool is_compact_date = TakeDigits(rest).size() == 8 && rest.empty();  // As dmon writes one.
  return TimeReader(options).Read(is_compact_date ? fmt::format("{} 00:00", text) : std::string(text));
}

// A duration, or seconds as nvidia-smi's -l takes them.
std::optional<int64_t> ParseInterval(std::string_view text) {
  if (const std::optional<int64_t> duration_ms = ParseDuration(text)) return duration_ms;
  if (text.ends_with('s')) text.remove_suffix(1);
  return ParseNumber(text).value_or(0) < 1e9 ? ParseEpoch(text) : std::nullopt;
}

bool AddConstantLabel(std::string_view text, EventOptions& options) {
  const size_t equals = text.find('=');
  const std::string name(Trim(text.substr(0, equals)));
  if (equals >= text.size() - 1 || !FaultOfName(name).empty() || !IsUtf8(text) ||
      std::ranges::any_of(options.constant_labels, [&](const auto& label) { return label.first == name; })) {
    return false;
  }
  options.constant_labels.emplace_back(name, text.substr(equals + 1));
  return true;
}

}  // namespace

void ReadEventSettings(const std::function<std::vector<std::string>(std::string_view name)>& values_of,
                       EventOptions& options) {
  const auto read = [&](std::string_view name, std::string_view wanted,
                        const std::function<bool(std::string_view)>& set) {
    for (const std::string& value : values_of(name)) {
      if (!Trim(value).empty() && set(Trim(value))) continue;
      throw Error(ErrorKind::kBadInput, fmt::format("--{0} ({0}=) takes {1}, not {2}", name, wanted, Excerpt(value)));
    }
  };
  read("timezone", "an offset such as +05:30, or a name such as Europe/Berlin from the system's tzdata",
       [&](std::string_view text) {
         const std::optional<absl::TimeZone> zone = ParseTimeZone(text);
         options.timezone = zone.value_or(options.timezone);
         return zone.has_value();
       });
  read("date-order", "dmy or mdy", [&](std::string_view text) {
    const bool day_first = IsOneOf(text, {"dmy", "day-first"});
    options.date_order = day_first ? DateOrder::kDayFirst : DateOrder::kMonthFirst;
    return day_first || IsOneOf(text, {"mdy", "month-first"});
  });
  read("first-time", "a time such as 2026-12-25T10:00:00Z", [&](std::string_view text) {
    options.first_time_ms = ParseFirstTime(text, options);
    return options.first_time_ms.has_value();
  });
  read("interval", "a duration such as 1s or 100ms", [&](std::string_view text) {
    options.interval_ms = ParseInterval(text);
    return options.interval_ms > 0;
  });
  read("decimal-mark", "point or comma", [&](std::string_view text) {
    const bool comma = IsOneOf(text, {"comma", ","});
    options.decimal_mark = comma ? DecimalMark::kComma : DecimalMark::kPoint;
    return comma || IsOneOf(text, {"point", "dot", "."});
  });
  read("set-label", "NAME=VALUE, once for each name",
       [&](std::string_view text) { return AddConstantLabel(text, options); });
  read("gpu-count", "a whole number above 0", [&](std::string_view text) {
    options.gpu_count = ParseInteger<uint32_t>(text);
    return options.gpu_count > 0U;
  });
  read("columns", "names with commas between them", [&](std::string_view text) {
    options.columns = ParseLabelList(text);
    return !options.columns.empty();
  });
}

}  // namespace kiln::ingest
