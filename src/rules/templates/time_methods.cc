#include "rules/templates/time_methods.h"

#include <absl/strings/ascii.h>
#include <absl/time/time.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>

namespace kiln::rules::templates {
namespace {

constexpr int64_t kSecondNs = 1'000'000'000;

struct LayoutElement {
  std::string_view example;  // As Go's reference time shows it.
  std::string_view format;   // For absl::FormatTime.
  bool trims_zero = false;
};

// Of two that start alike, the longer comes first.
constexpr auto kLayoutElements = std::to_array<LayoutElement>({
    {"January", "%B"},  {"Jan", "%b"},     {"Monday", "%A"},  {"Mon", "%a"},  {"MST", "UTC"},    {"2006", "%E4Y"},
    {"_2006", "_%E4Y"}, {"_2", "%e"},      {"002", "%j"},     {"01", "%m"},   {"02", "%d"},      {"03", "%I"},
    {"04", "%M"},       {"05", "%S"},      {"06", "%y"},      {"15", "%H"},   {"1", "%m", true}, {"2", "%d", true},
    {"3", "%I", true},  {"4", "%M", true}, {"5", "%S", true}, {"PM", "%p"},   {"pm", "%P"},      {"-07:00", "+00:00"},
    {"-0700", "+0000"}, {"-07", "+00"},    {"Z07:00", "Z"},   {"Z0700", "Z"}, {"Z07", "Z"},
});

// The point and `digits` digits of a fraction, without its last zeros, or nothing if no digit is left.
std::string ShortFraction(uint64_t fraction, size_t digits) {
  std::string text = fmt::format(".{:0{}}", fraction, digits);
  text.erase(text.find_last_not_of('0') + 1);
  return text.size() == 1 ? "" : text;
}

// Takes `.000` or `.999` from the front of `layout`, if it is there.
bool TakeFraction(std::string_view& layout, Time time, std::string& out) {
  if (layout.size() < 2 || (layout[0] != '.' && layout[0] != ',') || (layout[1] != '0' && layout[1] != '9')) {
    return false;
  }
  const size_t end = std::min(layout.find_first_not_of(layout[1], 1), layout.size());
  if (end < layout.size() && absl::ascii_isdigit(layout[end])) return false;
  std::string text = fmt::format("{}{:09}", layout[0], (time.unix_ns % kSecondNs + kSecondNs) % kSecondNs);
  text.resize(std::min(end, text.size()));
  if (layout[1] == '9') text.erase(text.find_last_not_of('0') + 1);
  if (text.size() > 1) out += text;
  layout.remove_prefix(end);
  return true;
}

std::string FormatTime(Time time, std::string_view layout) {
  std::string out;
  while (!layout.empty()) {
    if (TakeFraction(layout, time, out)) continue;
    const auto* element = std::ranges::find_if(kLayoutElements, [&](const LayoutElement& candidate) {
      const bool starts_word = candidate.example == "Jan" || candidate.example == "Mon";
      return layout.starts_with(candidate.example) &&
             !(starts_word && layout.size() > 3 && absl::ascii_islower(layout[3]));
    });
    if (element == kLayoutElements.end()) {
      out += layout[0];
      layout.remove_prefix(1);
      continue;
    }
    const std::string text = absl::FormatTime(element->format, absl::FromUnixNanos(time.unix_ns), absl::UTCTimeZone());
    out.append(text, element->trims_zero && text[0] == '0' ? 1 : 0);
    layout.remove_prefix(element->example.size());
  }
  return out;
}

int64_t NanosecondsOf(const Value& value) {
  const auto* duration = std::get_if<Duration>(&value);
  return duration != nullptr ? duration->ns : IntegerOf(value);
}

std::optional<Value> TimeProperty(Time time, std::string_view name) {
  const absl::Time instant = absl::FromUnixNanos(time.unix_ns);
  const absl::CivilSecond civil = absl::ToCivilSecond(instant, absl::UTCTimeZone());
  if (name == "UTC" || name == "Local") return time;
  if (name == "String") return TimeText(time);
  if (name == "Unix") return absl::ToUnixSeconds(instant);
  if (name == "UnixMilli") return absl::ToUnixMillis(instant);
  if (name == "UnixMicro") return absl::ToUnixMicros(instant);
  if (name == "UnixNano") return time.unix_ns;
  if (name == "Year") return int64_t{civil.year()};
  if (name == "Month") return FormatTime(time, "January");
  if (name == "Weekday") return FormatTime(time, "Monday");
  if (name == "YearDay") return int64_t{absl::GetYearDay(civil)};
  if (name == "Day") return int64_t{civil.day()};
  if (name == "Hour") return int64_t{civil.hour()};
  if (name == "Minute") return int64_t{civil.minute()};
  if (name == "Second") return int64_t{civil.second()};
  return std::nullopt;
}

std::optional<Value> TimeOperation(Time time, std::string_view name, const Value& argument) {
  const absl::Time instant = absl::FromUnixNanos(time.unix_ns);
  if (name == "Format") return FormatTime(time, StringOf(argument));
  if (name == "Add") return Time{absl::ToUnixNanos(instant + absl::Nanoseconds(NanosecondsOf(argument)))};
  const auto* other = std::get_if<Time>(&argument);
  if (other == nullptr) return std::nullopt;
  if (name == "Sub") return Duration{absl::ToInt64Nanoseconds(instant - absl::FromUnixNanos(other->unix_ns))};
  if (name == "Before") return time.unix_ns < other->unix_ns;
  if (name == "After") return time.unix_ns > other->unix_ns;
  return std::nullopt;
}

std::optional<Value> DurationProperty(Duration duration, std::string_view name) {
  const auto in = [&](int64_t unit_ns) {
    const int64_t whole = duration.ns / unit_ns;
    return static_cast<double>(whole) + static_cast<double>(duration.ns % unit_ns) / static_cast<double>(unit_ns);
  };
  if (name == "String") return DurationText(duration);
  if (name == "Hours") return in(3600 * kSecondNs);
  if (name == "Minutes") return in(60 * kSecondNs);
  if (name == "Seconds") return in(kSecondNs);
  if (name == "Milliseconds") return duration.ns / 1'000'000;
  if (name == "Microseconds") return duration.ns / 1000;
  if (name == "Nanoseconds") return duration.ns;
  return std::nullopt;
}

}  // namespace

std::string TimeText(Time time) { return FormatTime(time, "2006-01-02 15:04:05.999999999 -0700 MST"); }

std::string DurationText(Duration duration) {
  const std::string_view sign = duration.ns < 0 ? "-" : "";
  const uint64_t ns = duration.ns < 0 ? -static_cast<uint64_t>(duration.ns) : duration.ns;
  if (ns == 0) return "0s";
  if (ns < 1000) return fmt::format("{}{}ns", sign, ns);
  if (ns < 1'000'000) return fmt::format("{}{}{}µs", sign, ns / 1000, ShortFraction(ns % 1000, 3));
  const uint64_t seconds = ns / kSecondNs;
  if (seconds == 0) return fmt::format("{}{}{}ms", sign, ns / 1'000'000, ShortFraction(ns % 1'000'000, 6));
  return fmt::format("{}{}{}{}{}s", sign, seconds >= 3600 ? fmt::format("{}h", seconds / 3600) : "",
                     seconds >= 60 ? fmt::format("{}m", seconds / 60 % 60) : "", seconds % 60,
                     ShortFraction(ns % kSecondNs, 9));
}

Value CallMethod(const Value& receiver, std::string_view name, std::span<const Value> arguments) {
  std::optional<Value> result;
  if (const auto* time = std::get_if<Time>(&receiver)) {
    if (arguments.empty()) result = TimeProperty(*time, name);
    if (arguments.size() == 1) result = TimeOperation(*time, name, arguments[0]);
  } else if (const auto* duration = std::get_if<Duration>(&receiver); duration != nullptr && arguments.empty()) {
    result = DurationProperty(*duration, name);
  }
  if (!result) Fail(fmt::format("can't evaluate field {} in type {}", name, TypeName(receiver)));
  return *std::move(result);
}

}  // namespace kiln::rules::templates
