#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>
#include <arpa/inet.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "base/time.h"
#include "model/replacement.h"
#include "net/url.h"
#include "promql/text.h"
#include "rules/templates/format.h"
#include "rules/templates/functions.h"
#include "rules/templates/time_methods.h"
#include "rules/templates/unicode.h"

namespace kiln::rules::templates {
namespace {

using Kind = Collection::Kind;

constexpr size_t kAnswersKeptMax = 64;

double NumberOf(const Value& value) {
  if (const auto* number = std::get_if<double>(&value)) return *number;
  if (const auto* integer = std::get_if<int64_t>(&value)) return static_cast<double>(*integer);
  if (const auto* duration = std::get_if<Duration>(&value)) return static_cast<double>(duration->ns) / 1e9;
  const auto* text = std::get_if<std::string>(&value);
  if (text == nullptr) FailType("a number", value);
  double number = 0;
  if (absl::StripAsciiWhitespace(*text) != *text || !absl::SimpleAtod(*text, &number)) {
    Fail(promql::Quoted(*text) + " is not a number");
  }
  return number;
}

std::string FourDigits(double value) { return FormatFloat(value, 'g', 4); }

// With the first of `prefixes` that brings it under `base`, or the last.
std::string ScaledDown(double value, double base, std::initializer_list<std::string_view> prefixes) {
  std::string_view chosen;
  for (const std::string_view prefix : prefixes) {
    if (!std::isfinite(value) || std::abs(value) < base) break;
    chosen = prefix;
    value /= base;
  }
  return FourDigits(value).append(chosen);
}

std::string WithMetricPrefix(double value) {
  if (value == 0 || !(std::abs(value) < 1)) return ScaledDown(value, 1000, {"k", "M", "G", "T", "P", "E", "Z", "Y"});
  constexpr std::string_view kPrefixes = "munpfazy";
  size_t steps = 0;
  for (; steps < kPrefixes.size() && std::abs(value) < 1; ++steps) value *= 1000;
  return FourDigits(value) + kPrefixes[steps - 1];
}

Value Humanize1024(const Call& call) {
  return ScaledDown(NumberOf(call[0]), 1024, {"ki", "Mi", "Gi", "Ti", "Pi", "Ei", "Zi", "Yi"});
}

Value HumanizeDuration(const Call& call) {
  const double value = NumberOf(call[0]);
  if (!std::isfinite(value)) return FourDigits(value);
  if (std::abs(value) < 60) return WithMetricPrefix(value) + 's';
  const auto seconds = static_cast<uint64_t>(std::min(std::abs(value), 0x1p63));
  std::string text = value < 0 ? "-" : "";
  if (seconds >= 86400) text += fmt::format("{}d ", seconds / 86400);
  if (seconds >= 3600) text += fmt::format("{}h ", seconds / 3600 % 24);
  return text + fmt::format("{}m {}s", seconds / 60 % 60, seconds % 60);
}

int64_t NanosecondsOf(double seconds) {
  if (!(std::abs(seconds * 1e9) < 0x1p63)) Fail(FormatFloat(seconds, 'g', -1) + " seconds do not fit in a time");
  return static_cast<int64_t>(seconds * 1e9);
}

Time TimeOf(double seconds) { return {NanosecondsOf(seconds) / 1'000'000 * 1'000'000}; }

Value HumanizeTimestamp(const Call& call) {
  const double seconds = NumberOf(call[0]);
  return std::isfinite(seconds) ? TimeText(TimeOf(seconds)) : FourDigits(seconds);
}

Value SecondsOfDuration(const Call& call) {
  std::string_view text = call.String(0);
  const double sign = absl::ConsumePrefix(&text, "-") ? -1 : 1;
  const std::optional<int64_t> duration_ms = ParseDuration(text);
  if (!duration_ms) Fail(promql::Quoted(call.String(0)) + " is not a duration");
  return sign * static_cast<double>(*duration_ms) / kSecondMs;
}

Value Query(const Call& call) {
  std::map<std::string, Value>& answers = call.context.answers;
  const std::string& text = call.String(0);
  if (const auto known = answers.find(text); known != answers.end()) return known->second;
  std::vector<Collection::Item> items;
  for (const Sample& sample : call.context.query(text)) {
    items.push_back(
        {"", MakeCollection(Kind::kSample, {{"Labels", ValueOfLabels(sample.labels)}, {"Value", sample.value}})});
  }
  if (answers.size() >= kAnswersKeptMax) answers.clear();
  return answers[text] = MakeCollection(Kind::kList, std::move(items));
}

const Collection& Require(const Value& value, Kind kind) {
  const Collection* const collection = AsCollection(value);
  if (collection == nullptr || collection->kind != kind) {
    FailType(kind == Kind::kList ? "the result of a query" : "a sample", value);
  }
  return *collection;
}

Value LabelOf(const Value& sample, std::string_view name) {
  const Value labels = Require(sample, Kind::kSample).Get("Labels");
  return Require(labels, Kind::kLabels).Get(name);
}

Value First(const Call& call) {
  const Collection& list = Require(call[0], Kind::kList);
  if (list.items.empty()) Fail("first() called on vector with no elements");
  return list.items.front().value;
}

Value SortByLabel(const Call& call) {
  std::multimap<std::string, Value> sorted;
  for (const Collection::Item& item : Require(call[1], Kind::kList).items) {
    sorted.emplace(StringOf(LabelOf(item.value, call.String(0))), item.value);
  }
  std::vector<Collection::Item> items;
  items.reserve(sorted.size());
  for (auto& [label, sample] : sorted) items.push_back({"", std::move(sample)});
  return MakeCollection(Kind::kList, std::move(items));
}

Value Arguments(const Call& call) {
  std::vector<Collection::Item> items;
  items.reserve(call.arguments.size());
  for (const Value& argument : call.arguments) items.push_back({fmt::format("arg{}", items.size()), argument});
  return MakeCollection(Kind::kMap, std::move(items));
}

void CheckRegex(const RE2& regex) {
  if (!regex.ok()) Fail("bad regular expression: " + regex.error());
}

Value Match(const Call& call) {
  const RE2 regex(call.String(0), RE2::Quiet);
  CheckRegex(regex);
  return RE2::PartialMatch(call.String(1), regex);
}

Value ReplaceAll(const Call& call) {
  const RE2 regex(call.String(0), RE2::Quiet);
  CheckRegex(regex);
  const std::string& replacement = call.String(1);
  const std::string_view text = call.String(2);
  const size_t references = std::ranges::count(replacement, '$');
  std::vector<absl::string_view> groups(regex.NumberOfCapturingGroups() + 1);
  std::string replaced;
  size_t copied = 0;
  for (size_t from = 0; from <= text.size() && regex.Match(text, from, text.size(), RE2::UNANCHORED, groups.data(),
                                                           static_cast<int>(groups.size()));) {
    const size_t begin = groups[0].data() - text.data();
    const size_t end = begin + groups[0].size();
    CheckTextSize(replaced.size() + references * groups[0].size());
    replaced += text.substr(copied, begin - copied);
    // An empty match right after another is not replaced.
    if (end > copied || begin == 0) replaced += ExpandReplacement(regex, groups, replacement);
    copied = end;
    from = end > from
               ? end
               : from + std::max<size_t>(from < text.size() ? promql::Utf8CharacterBytes(text.substr(from)) : 1, 1);
  }
  return replaced.append(text.substr(copied));
}

struct HostPort {
  std::string host;
  std::string port;
};

// Text that is not HOST:PORT is all host.
HostPort SplitPort(const std::string& text) {
  static const RE2 kHostPort(R"((?:\[([^\[\]]*)\]|([^:\[\]]*)):([^:\[\]]*))");
  std::string bracketed;
  HostPort split;
  if (!RE2::FullMatch(text, kHostPort, &bracketed, &split.host, &split.port)) return {text, ""};
  split.host += bracketed;
  return split;
}

Value StripDomain(const Call& call) {
  auto [host, port] = SplitPort(call.String(0));
  in6_addr address = {};
  if (inet_pton(AF_INET, host.c_str(), &address) == 1 || inet_pton(AF_INET6, host.c_str(), &address) == 1) {
    return call[0];
  }
  host.resize(std::min(host.find('.'), host.size()));
  return port.empty() ? host : host + ':' + port;
}

std::string Link(std::string_view expression, int tab) {
  return fmt::format("/graph?g0.expr={}&g0.tab={}", QueryEscape(expression), tab);
}

Value PathPrefix(const Call& call) {
  const std::optional<net::Url> url = net::Url::Parse(call.context.external_url);
  return url ? net::DecodePath(url->path) : "";
}

constexpr size_t kRegexSteps = 50;
constexpr size_t kQuerySteps = 500;

constexpr auto kPrometheusFunctions = std::to_array<Function>({
    {"humanize", 1, 1, [](const Call& call) -> Value { return WithMetricPrefix(NumberOf(call[0])); }},
    {"humanize1024", 1, 1, Humanize1024},
    {"humanizeDuration", 1, 1, HumanizeDuration},
    {"humanizePercentage", 1, 1, [](const Call& call) -> Value { return FourDigits(NumberOf(call[0]) * 100) + '%'; }},
    {"humanizeTimestamp", 1, 1, HumanizeTimestamp},
    {"toTime", 1, 1, [](const Call& call) -> Value { return TimeOf(NumberOf(call[0])); }},
    {"toDuration", 1, 1, [](const Call& call) -> Value { return Duration{NanosecondsOf(NumberOf(call[0]))}; }},
    {"parseDuration", 1, 1, SecondsOfDuration},
    {"now", 0, 0, [](const Call& call) -> Value { return static_cast<double>(call.context.time_ms) / kSecondMs; }},
    {"title", 1, 1, [](const Call& call) -> Value { return ToTitle(call.String(0)); }},
    {"toUpper", 1, 1, [](const Call& call) -> Value { return ToUpper(call.String(0)); }},
    {"toLower", 1, 1, [](const Call& call) -> Value { return ToLower(call.String(0)); }},
    {"match", 2, 2, Match, kRegexSteps},
    {"reReplaceAll", 3, 3, ReplaceAll, kRegexSteps},
    {"stripPort", 1, 1, [](const Call& call) -> Value { return SplitPort(call.String(0)).host; }},
    {"stripDomain", 1, 1, StripDomain},
    {"query", 1, 1, Query, kQuerySteps},
    {"first", 1, 1, First},
    {"label", 2, 2, [](const Call& call) { return LabelOf(call[1], call.String(0)); }},
    {"value", 1, 1, [](const Call& call) { return Require(call[0], Kind::kSample).Get("Value"); }},
    {"strvalue", 1, 1, [](const Call& call) { return LabelOf(call[0], "__value__"); }},
    {"sortByLabel", 2, 2, SortByLabel},
    {"args", 0, Function::kAny, Arguments},
    {"graphLink", 1, 1, [](const Call& call) -> Value { return Link(call.String(0), 0); }},
    {"tableLink", 1, 1, [](const Call& call) -> Value { return TableLink(call.String(0)); }},
    {"pathPrefix", 0, 0, PathPrefix},
    {"externalURL", 0, 0, [](const Call& call) -> Value { return call.context.external_url; }},
    {"urlQueryEscape", 1, 1, [](const Call& call) -> Value { return QueryEscape(call.String(0)); }},
    {"safeHtml", 1, 1, [](const Call& call) -> Value { return call.String(0); }},
});

}  // namespace

std::span<const Function> PrometheusFunctions() { return kPrometheusFunctions; }

Value ValueOfLabels(const LabelSet& labels) {
  std::vector<Collection::Item> items;
  items.reserve(labels.size());
  for (const auto& [name, value] : labels) items.push_back({name, value});
  return MakeCollection(Kind::kLabels, std::move(items));
}

std::string TableLink(std::string_view expression) { return Link(expression, 1); }

std::string QueryEscape(std::string_view text) { return net::EncodeForm({{"", std::string(text)}}).substr(1); }

}  // namespace kiln::rules::templates
