#include "ingest/otlp_names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <span>

#include "base/error.h"
#include "ingest/otlp_fields.h"
#include "ingest/protobuf.h"
#include "ingest/text.h"
#include "promql/number_format.h"
#include "promql/text.h"

namespace kiln::ingest {
namespace {

constexpr int kValueDepthMax = 32;

using Spelling = std::pair<std::string_view, std::string_view>;

// "tibibytes" is how Prometheus spells it.
constexpr auto kUnits = std::to_array<Spelling>({
    {"d", "days"},          {"h", "hours"},
    {"min", "minutes"},     {"s", "seconds"},
    {"ms", "milliseconds"}, {"us", "microseconds"},
    {"ns", "nanoseconds"},  {"By", "bytes"},
    {"KiBy", "kibibytes"},  {"MiBy", "mebibytes"},
    {"GiBy", "gibibytes"},  {"TiBy", "tibibytes"},
    {"KBy", "kilobytes"},   {"MBy", "megabytes"},
    {"GBy", "gigabytes"},   {"TBy", "terabytes"},
    {"m", "meters"},        {"V", "volts"},
    {"A", "amperes"},       {"J", "joules"},
    {"W", "watts"},         {"g", "grams"},
    {"Cel", "celsius"},     {"Hz", "hertz"},
    {"%", "percent"},       {"1", ""},
});
constexpr auto kPerUnits = std::to_array<Spelling>(
    {{"s", "second"}, {"m", "minute"}, {"h", "hour"}, {"d", "day"}, {"w", "week"}, {"mo", "month"}, {"y", "year"}});

// Calls `visit` for each run of letters, digits and colons.
template <typename Visit>
void ForEachWord(std::string_view text, Visit&& visit) {
  size_t begin = 0;
  for (size_t at = 0; at <= text.size(); ++at) {
    if (at < text.size() && (absl::ascii_isalnum(text[at]) || text[at] == ':')) continue;
    if (at > begin) visit(text.substr(begin, at - begin));
    begin = at + 1;
  }
}

void AppendWord(std::string& name, std::string_view word) {
  if (!name.empty() && !word.empty()) name.push_back('_');
  name.append(word);
}

// One side of a unit's slash. What stands in braces is only an annotation.
std::string UnitWords(std::string_view unit, std::span<const Spelling> spellings) {
  unit = absl::StripAsciiWhitespace(unit);
  if (unit.find_first_of("{}") != std::string_view::npos) return "";
  const auto known = std::ranges::find(spellings, unit, &Spelling::first);
  std::string words;
  ForEachWord(known != spellings.end() ? known->second : unit, [&](std::string_view word) { AppendWord(words, word); });
  return words;
}

// Such as {"bytes", "per_second"}. Either may be empty.
std::pair<std::string, std::string> UnitSuffixes(std::string_view unit) {
  const Spelling sides = absl::StrSplit(unit, absl::MaxSplits('/', 1));
  const std::string per = UnitWords(sides.second, kPerUnits);
  return {UnitWords(sides.first, kUnits), per.empty() ? "" : "per_" + per};
}

// As JavaScript writes it, which differs from the HTTP API in the infinities and in small exponents.
std::string DoubleText(double value) {
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  return absl::StrReplaceAll(promql::ValueText(value), {{"e-0", "e-"}});
}

void AppendValue(std::string& out, std::string_view message, int depth);

void AppendArray(std::string& out, std::string_view message, int depth) {
  const size_t begin = (out += '[').size();
  for (ProtobufReader reader(message); reader.Next();) {
    if (reader.field() != otlp::kListElement) continue;
    if (out.size() > begin) out += ',';
    AppendValue(out, reader.Bytes(), depth);
  }
  out += ']';
}

void AppendMap(std::string& out, std::string_view message, int depth) {
  std::map<std::string_view, std::string_view> members;
  for (ProtobufReader reader(message); reader.Next();) {
    if (reader.field() != otlp::kListElement) continue;
    const OtlpAttribute member = ReadOtlpAttribute(reader.Bytes());
    members[member.key] = member.value;
  }
  const size_t begin = (out += '{').size();
  for (const auto& [key, value] : members) {
    if (out.size() > begin) out += ',';
    promql::AppendQuoted(out, key);
    AppendValue(out += ':', value, depth);
  }
  out += '}';
}

// Below the top, as JSON.
void AppendValue(std::string& out, std::string_view message, int depth) {
  if (depth > kValueDepthMax) throw Error(ErrorKind::kBadInput, "an attribute's value is nested too deeply");
  std::optional<ProtobufReader> chosen;
  for (ProtobufReader reader(message); reader.Next();) {
    if (reader.field() <= otlp::kValueBytes) chosen = reader;
  }
  const auto append_text = [&](std::string_view text) {
    depth == 0 ? void(out += text) : promql::AppendQuoted(out, text);
  };
  switch (chosen ? chosen->field() : 0) {
    case otlp::kValueString:
      return append_text(chosen->Bytes());
    case otlp::kValueBytes:
      return append_text(absl::Base64Escape(chosen->Bytes()));
    case otlp::kValueArray:
      return AppendArray(out, chosen->Bytes(), depth + 1);
    case otlp::kValueMap:
      return AppendMap(out, chosen->Bytes(), depth + 1);
    case otlp::kValueBool:
      out += chosen->Int64() != 0 ? "true" : "false";
      break;
    case otlp::kValueInt:
      out += std::to_string(chosen->Int64());
      break;
    case otlp::kValueDouble:
      out += DoubleText(chosen->Double());
      break;
    default:
      if (depth > 0) out += "null";
  }
}

}  // namespace

std::string OtlpMetricName(std::string_view name, std::string_view unit, MetricType type, bool may_be_ratio) {
  const std::string_view last = type == MetricType::kCounter ? "total" : may_be_ratio && unit == "1" ? "ratio" : "";
  std::pair<std::string, std::string> suffixes = UnitSuffixes(unit);
  std::string result;
  bool has_words = false;
  ForEachWord(name, [&](std::string_view word) {
    has_words = true;
    if (word == suffixes.first) suffixes.first.clear();
    if (word != last) AppendWord(result, word);
  });
  if (!has_words) return "";
  if (suffixes.first != last) AppendWord(result, suffixes.first);
  AppendWord(result, suffixes.second);
  AppendWord(result, last);
  return IsDigit(result.front()) ? '_' + result : result;
}

std::string OtlpUnitName(std::string_view unit) {
  auto [name, per] = UnitSuffixes(unit);
  AppendWord(name, per);
  return name;
}

std::string OtlpLabelName(std::string_view key) {
  std::string name;
  while (!key.empty()) {
    const bool is_plain = absl::ascii_isalnum(key.front());
    name.push_back(is_plain ? key.front() : '_');
    key.remove_prefix(is_plain ? 1 : std::max<size_t>(promql::Utf8CharacterBytes(key), 1));
  }
  if (IsDigit(name.front())) return "key_" + name;
  return name.starts_with('_') && !name.starts_with("__") ? "key" + name : name;
}

OtlpAttribute ReadOtlpAttribute(std::string_view message) {
  OtlpAttribute attribute;
  for (ProtobufReader reader(message); reader.Next();) {
    if (reader.field() == otlp::kAttributeKey) attribute.key = reader.Bytes();
    if (reader.field() == otlp::kAttributeValue) attribute.value = reader.Bytes();
  }
  return attribute;
}

void AppendOtlpValue(std::string& out, std::string_view message) { AppendValue(out, message, 0); }

}  // namespace kiln::ingest
