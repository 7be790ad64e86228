// Functions of instant vectors and scalars.

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <numbers>

#include "base/error.h"
#include "promql/testing/oracle/parts.h"

namespace kiln::promql::oracle {
namespace {

// `$1`, `${1}`, `$name`, `${name}` and `$$`.
std::string Expand(std::string_view replacement, const RE2& regex, std::span<const std::string_view> groups) {
  static const RE2 reference(R"(\$(?:([\pL\p{Nd}_]+)|\{([\pL\p{Nd}_]+)\}))");
  static const RE2 number("0|[1-9][0-9]{0,8}");
  std::string out;
  while (!replacement.empty()) {
    std::string bare, braced;
    if (!RE2::Consume(&replacement, reference, &bare, &braced)) {
      out += replacement.front();
      replacement.remove_prefix(replacement.starts_with("$$") ? 2 : 1);
      continue;
    }
    const std::string name = bare + braced;
    size_t group = RE2::FullMatch(name, number) ? std::stoul(name) : groups.size();
    if (regex.NamedCapturingGroups().contains(name)) group = regex.NamedCapturingGroups().at(name);
    if (group < groups.size()) out += groups[group];
  }
  return out;
}

std::function<void(LabelSet&)> LabelChange(const Call& call) {
  const std::string_view name = call.function->name;
  std::vector<std::string> strings;
  for (size_t i = 1; i < call.arguments.size(); ++i) strings.push_back(StringOf(call.arguments[i]));
  const auto check = [&](const std::string& label, std::string_view role) {
    if (!IsLabelName(label)) Fail(fmt::format("invalid {} label name in {}(): {}", role, name, label));
  };
  if (name == "label_join") {
    for (size_t i = 2; i < strings.size(); ++i) check(strings[i], "source");
    check(strings[0], "destination");
    return [strings](LabelSet& labels) {
      std::vector<std::string> values;
      for (size_t i = 2; i < strings.size(); ++i) values.push_back(ValueOf(labels, strings[i]));
      SetLabel(labels, strings[0], absl::StrJoin(values, strings[1]));
    };
  }
  const auto regex = std::make_shared<RE2>("^(?s:" + strings[3] + ")$", RE2::Quiet);
  if (!regex->ok()) Fail("invalid regular expression in label_replace(): " + strings[3]);
  check(strings[0], "destination");
  return [strings, regex](LabelSet& labels) {
    const std::string source = ValueOf(labels, strings[2]);
    std::vector<std::string_view> groups(regex->NumberOfCapturingGroups() + 1);
    if (regex->Match(source, 0, source.size(), RE2::UNANCHORED, groups.data(), static_cast<int>(groups.size()))) {
      SetLabel(labels, strings[0], Expand(strings[1], *regex, groups));
    }
  };
}

// Runs of digits compare as numbers.
bool IsNaturallyLess(std::string_view a, std::string_view b) {
  static const RE2 run(R"((\d+|\D+))");
  std::string left, right;
  while (RE2::Consume(&b, run, &right)) {
    if (!RE2::Consume(&a, run, &left)) return true;
    uint64_t x = 0, y = 0;
    const bool are_numbers = absl::SimpleAtoi(left, &x) && absl::SimpleAtoi(right, &y);
    if (are_numbers ? x != y : left != right) return are_numbers ? x < y : left < right;
  }
  return false;
}

void Sort(const Call& call, std::vector<Element>& elements) {
  const std::string_view name = call.function->name;
  const bool descending = name.ends_with("_desc");
  const auto by_label = [&](const LabelSet& a, const LabelSet& b) {
    for (size_t i = 1; i < call.arguments.size(); ++i) {
      const std::string left = ValueOf(a, StringOf(call.arguments[i]));
      const std::string right = ValueOf(b, StringOf(call.arguments[i]));
      if (left != right) return IsNaturallyLess(left, right);
    }
    return a < b;
  };
  std::ranges::stable_sort(elements, [&](const Element& a, const Element& b) {
    if (!name.starts_with("sort_by_label")) return RanksBefore(a.cell.value, b.cell.value, descending);
    return descending ? by_label(*b.labels, *a.labels) : by_label(*a.labels, *b.labels);
  });
}

// Of those that give one value with no labels; empty for the others. `arguments` are the vectors at this time.
std::optional<Cell> LoneValue(const Evaluator& evaluator, std::string_view name, int64_t time_ms,
                              std::span<const Instant* const> arguments) {
  const Query& query = evaluator.query();
  if (name == "time") return Cell{Seconds(time_ms)};
  if (name == "pi") return Cell{std::numbers::pi};
  if (name == "start") return Cell{Seconds(query.start_ms)};
  if (name == "end") return Cell{Seconds(query.step_ms ? query.end_ms : query.start_ms)};
  if (name == "step") return Cell{evaluator.span().step_seconds};
  if (name == "range") return Cell{evaluator.span().range_seconds};
  if (arguments.empty()) return Apply(name, {Seconds(time_ms)});
  if (name == "vector" || name == "scalar")
    return arguments[0]->elements.size() == 1 ? ScalarOf(*arguments[0]) : Cell{NAN};
  if (name == "min_of" || name == "max_of") return Calculate(name, ScalarOf(*arguments[0]), ScalarOf(*arguments[1]));
  return std::nullopt;
}

// Of the functions that work on each value by itself.
Cell MapValue(std::string_view name, Cell x, int64_t time_ms, std::span<const Instant* const> arguments) {
  const auto scalar = [&](size_t i) { return ScalarOf(*arguments[i]); };
  if (name == "timestamp") return {Seconds(time_ms)};
  if (name == "round") return Round(x, arguments.size() == 2 ? scalar(1) : Cell{1});
  if (name == "clamp_min") return Calculate("max_of", scalar(1), x);
  if (name == "clamp_max") return Calculate("min_of", scalar(1), x);
  if (name == "clamp") return Calculate("max_of", scalar(1), Calculate("min_of", scalar(2), x));
  const std::optional<Cell> result = Apply(name, x);
  KILN_CHECK(result.has_value());
  return *result;
}

Steps Relabeled(Steps steps, Relabeling change) {
  for (Instant& instant : steps) {
    if (instant.certainty != Certainty::kSure) instant.certainty = Certainty::kOpen;
    for (Element& element : instant.elements) element.labels = change(element.labels);
  }
  return steps;
}

Steps Sorted(Evaluator& evaluator, const Call& call, Times times) {
  const Query& query = evaluator.query();
  const bool is_range_query = query.step_ms && query.end_ms > query.start_ms;
  // Inside a subquery, Prometheus goes by the subquery's own steps.
  evaluator.Annotate(kWarningPrefix, "sort is ineffective for range queries since results are always ordered by labels",
                     is_range_query && times.size() > 1);
  Steps steps = evaluator.Evaluate(*call.arguments[0], times);
  if (times.size() == 1) Sort(call, steps[0].elements);
  return steps;
}

}  // namespace

Steps Absent(Evaluator& evaluator, const Expr& argument, Steps present) {
  LabelSet labels;
  if (const auto* selector = std::get_if<Selector>(&argument.node)) {
    std::set<std::string> seen;
    for (const Matcher& matcher : selector->matchers) {
      const bool gives_value = matcher.op() == MatchOp::kEqual && seen.insert(matcher.name()).second;
      SetLabel(labels, matcher.name(), gives_value && matcher.name() != kName ? matcher.value() : "");
    }
  }
  Steps result = StepsAfter({&present, 1}, present.size());
  for (size_t step = 0; step < present.size(); ++step) {
    if (present[step].elements.empty()) result[step].elements.push_back({evaluator.Intern(labels), {1}});
  }
  return result;
}

Steps EvaluateFunction(Evaluator& evaluator, const Call& call, Times times) {
  const std::string_view name = call.function->name;
  if (name.starts_with("sort")) return Sorted(evaluator, call, times);
  if (name == "absent") return Absent(evaluator, *call.arguments[0], evaluator.Evaluate(*call.arguments[0], times));
  if (name.starts_with("label_")) {
    Relabeling change(evaluator, LabelChange(call));
    return Relabeled(evaluator.Evaluate(*call.arguments[0], times), std::move(change));
  }
  Relabeling nameless(evaluator, DropName);
  if (const auto* selector = name == "timestamp" ? std::get_if<Selector>(&call.arguments[0]->node) : nullptr) {
    const std::vector<int64_t> shifted = evaluator.Shifted(selector->time, times);
    return Relabeled(evaluator.Select(selector->matchers, shifted, /*gives_time=*/true), std::move(nameless));
  }
  const std::vector<Steps> arguments = evaluator.EvaluateArguments(call, times);
  Steps result = StepsAfter(arguments, times.size());
  for (size_t step = 0; step < times.size(); ++step) {
    std::vector<const Instant*> now;
    now.reserve(arguments.size());
    for (const Steps& argument : arguments) now.push_back(&argument[step]);
    if (const std::optional<Cell> value = LoneValue(evaluator, name, times[step], now)) {
      result[step].elements.push_back({evaluator.Intern({}), *value});
      continue;
    }
    if (name == "clamp") {
      if (AreTooClose(ScalarOf(*now[1]), ScalarOf(*now[2]))) result[step].certainty = Certainty::kOpen;
      if (ScalarOf(*now[2]).value < ScalarOf(*now[1]).value) continue;
    }
    for (const Element& element : now[0]->elements) {
      result[step].elements.push_back({nameless(element.labels), MapValue(name, element.cell, times[step], now)});
    }
  }
  return result;
}

}  // namespace kiln::promql::oracle
