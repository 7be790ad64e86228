#include "server/parameters.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/time.h"
#include "promql/text.h"

namespace kiln::server {
namespace {

// What Prometheus's clients send for "all time".
constexpr std::string_view kEarliestTime = "-292273086-05-16T16:47:06Z";
constexpr std::string_view kLatestTime = "292277025-08-18T07:12:54.999999999Z";

// Beyond every valid time and duration, and still safe to subtract.
constexpr int64_t kFarMs = int64_t{1} << 61;

constexpr int64_t kSecondUs = 1000 * kSecondMs;
constexpr size_t kQuotedBytesMax = 100;

template <typename T, typename... Base>
std::optional<T> ParseWhole(std::string_view text, Base... base) {
  T value;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  if (error != std::errc() || stop != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<int64_t> ParseInteger(std::string_view text) { return ParseWhole<int64_t>(absl::StripPrefix(text, "+")); }

// With its fraction rounded to one part in `parts`, and then cut to a millisecond.
std::optional<int64_t> ParseSeconds(std::string_view text, int64_t parts) {
  const std::optional<double> seconds = ParseWhole<double>(absl::StripPrefix(text, "+"));
  if (!seconds || !std::isfinite(*seconds)) return std::nullopt;
  constexpr double kBeyond = static_cast<double>(kFarMs) / kSecondMs;
  double whole = 0;
  const double fraction = std::modf(std::clamp(*seconds, -kBeyond, kBeyond), &whole);
  return static_cast<int64_t>(whole) * kSecondMs +
         std::llround(fraction * static_cast<double>(parts)) * kSecondMs / parts;
}

std::string PercentDecode(std::string_view text, bool plus_is_space) {
  std::string decoded;
  decoded.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      decoded.push_back(plus_is_space && text[i] == '+' ? ' ' : text[i]);
      continue;
    }
    const std::string_view digits = text.substr(i + 1, 2);
    const std::optional<uint8_t> byte = ParseWhole<uint8_t>(digits, 16);
    if (digits.size() < 2 || !byte) {
      throw Error(ErrorKind::kBadInput, fmt::format(R"(invalid URL escape "%{}"; write a % as %25)", digits));
    }
    decoded.push_back(static_cast<char>(*byte));
    i += 2;
  }
  return decoded;
}

// Empty unless `name` is well-formed `U__` escaping.
std::optional<std::string> Unescape(std::string_view name) {
  if (!absl::ConsumePrefix(&name, "U__")) return std::nullopt;
  std::string plain;
  for (size_t i = 0; i < name.size(); ++i) {
    if (name[i] != '_') {
      plain.push_back(name[i]);
      continue;
    }
    const size_t close = name.find('_', i + 1);
    if (close == std::string_view::npos) return std::nullopt;
    const std::optional<uint32_t> code =
        close == i + 1 ? '_' : ParseWhole<uint32_t>(name.substr(i + 1, close - i - 1), 16);
    if (!code || *code > 0x10ffff || (*code >= 0xd800 && *code < 0xe000)) return std::nullopt;
    promql::AppendUtf8(plain, *code);
    i = close;
  }
  return plain;
}

std::optional<int64_t> Parsed(std::string_view name, std::optional<std::string_view> text,
                              std::optional<int64_t> (*parse)(std::string_view), std::string_view what) {
  if (!text) return std::nullopt;
  const std::optional<int64_t> value = parse(*text);
  if (!value) {
    Parameters::Reject(name, fmt::format(R"(cannot parse "{}" to {})", text->substr(0, kQuotedBytesMax), what));
  }
  return value;
}

}  // namespace

std::optional<int64_t> ParseApiTime(std::string_view text) {
  if (text == kEarliestTime) return -kFarMs;
  if (text == kLatestTime) return kFarMs;
  const std::optional<int64_t> time_ms = ParseSeconds(text, kSecondMs);
  return time_ms ? time_ms : ParseRfc3339(text);
}

std::optional<int64_t> ParseApiDuration(std::string_view text) {
  const std::optional<int64_t> duration_ms = ParseSeconds(text, kSecondUs);
  return duration_ms ? duration_ms : ParseDuration(text);
}

std::string DecodeLabelName(std::string_view segment) {
  std::string name = PercentDecode(segment, false);
  name = Unescape(name).value_or(name);
  if (name.empty() || !promql::IsUtf8(name)) {
    throw Error(ErrorKind::kBadInput, "invalid label name: " + promql::Quoted(name));
  }
  return name;
}

std::string MediaType(std::string_view content_type) {
  return absl::AsciiStrToLower(absl::StripAsciiWhitespace(content_type.substr(0, content_type.find(';'))));
}

Parameters Parameters::OfUrl(const Request& request) {
  Parameters parameters;
  parameters.Add(request.query);
  return parameters;
}

Parameters Parameters::OfUrlAndForm(const Request& request) {
  Parameters parameters;
  const std::string type = MediaType(request.Header("content-type"));
  if (type.empty() || type == "application/x-www-form-urlencoded") parameters.Add(request.body);
  parameters.Add(request.query);
  return parameters;
}

void Parameters::Add(std::string_view form) {
  for (const std::string_view field : absl::StrSplit(form, '&', absl::SkipEmpty())) {
    if (fields_.size() == kCountMax) {
      throw Error(ErrorKind::kBadInput, fmt::format("the request has more than {} parameters", kCountMax));
    }
    const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(field, absl::MaxSplits('=', 1));
    fields_.emplace_back(PercentDecode(parts.first, true), PercentDecode(parts.second, true));
  }
}

std::optional<std::string_view> Parameters::Text(std::string_view name) const {
  const std::optional<std::string_view> text = FindField(fields_, name);
  return text && !text->empty() ? text : std::nullopt;
}

std::vector<std::string_view> Parameters::All(std::string_view name) const {
  std::vector<std::string_view> values;
  for (const auto& [field_name, value] : fields_) {
    if (field_name == name) values.emplace_back(value);
  }
  return values;
}

std::optional<int64_t> Parameters::Time(std::string_view name) const {
  return Parsed(name, Text(name), ParseApiTime, "a valid timestamp");
}

std::optional<int64_t> Parameters::Duration(std::string_view name) const {
  return Parsed(name, Text(name), ParseApiDuration, "a valid duration");
}

std::optional<int64_t> Parameters::Integer(std::string_view name) const {
  return Parsed(name, Text(name), ParseInteger, "a whole number");
}

TimeRange Parameters::Range() const {
  return {std::max(Time("start").value_or(-kTimeMsMax), -kTimeMsMax),
          std::min(Time("end").value_or(kTimeMsMax), kTimeMsMax)};
}

bool Parameters::Boolean(std::string_view name) const {
  constexpr auto kFalse = std::to_array<std::string_view>({"0", "f", "F", "false", "False", "FALSE"});
  constexpr auto kTrue = std::to_array<std::string_view>({"1", "t", "T", "true", "True", "TRUE"});
  const std::string_view text = Text(name).value_or("false");
  if (std::ranges::count(kTrue, text) > 0) return true;
  if (std::ranges::count(kFalse, text) == 0) Reject(name, "it must be true or false");
  return false;
}

size_t Parameters::Limit() const {
  const int64_t limit = Integer("limit").value_or(0);
  if (limit < 0) Reject("limit", "limit must be non-negative");
  return limit;
}

void Parameters::Reject(std::string_view name, std::string_view why) {
  throw Error(ErrorKind::kBadInput, fmt::format(R"(invalid parameter "{}": {})", name, why));
}

}  // namespace kiln::server
