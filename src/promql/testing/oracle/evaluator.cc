#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "promql/parser.h"
#include "promql/testing/oracle/parts.h"
#include "promql/text.h"

namespace kiln::promql::oracle {
namespace {

void CheckUnique(const Instant& instant) {
  std::vector<Labels> labels;
  labels.reserve(instant.elements.size());
  for (const Element& element : instant.elements) labels.push_back(element.labels);
  std::ranges::sort(labels);
  if (std::ranges::adjacent_find(labels) != labels.end()) FailSameLabels();
}

Order OrderOf(const Expr& root) {
  const auto* call = std::get_if<Call>(&root.node);
  if (call == nullptr) return Order::kFree;
  const std::string_view name = call->function->name;
  const bool has_one_group = call->grouping.names.empty() && !call->grouping.excludes;
  if (name == "sort" || (name == "bottomk" && has_one_group)) return Order::kAscending;
  if (name == "sort_desc" || (name == "topk" && has_one_group)) return Order::kDescending;
  return name.starts_with("sort_by_label") ? Order::kAsGiven : Order::kFree;
}

void EvaluateRoot(Evaluator& evaluator, const Expr& root, Outcome& outcome) {
  const Query& query = evaluator.query();
  if (root.type == ValueType::kString) {
    outcome.type = ResultType::kString;
    outcome.text = std::get<String>(root.node).value;
    return;
  }
  if (root.type == ValueType::kRangeVector) {
    outcome.type = ResultType::kMatrix;
    outcome.instants = EvaluateRangeVector(evaluator, root, query.start_ms);
    return;
  }
  std::vector<int64_t> times = {query.start_ms};
  if (query.step_ms) {
    while (times.back() + *query.step_ms <= query.end_ms) times.push_back(times.back() + *query.step_ms);
    outcome.type = ResultType::kMatrix;
  } else {
    outcome.type = root.type == ValueType::kScalar ? ResultType::kScalar : ResultType::kVector;
    outcome.order = OrderOf(root);
  }
  Steps steps = evaluator.Evaluate(root, times);
  for (size_t i = 0; i < times.size(); ++i) outcome.instants[times[i]] = std::move(steps[i]);
}

}  // namespace

Outcome Evaluate(std::span<const Series> stored, const Query& query) {
  Outcome outcome;
  Evaluator evaluator(stored, query, outcome);
  try {
    EvaluateRoot(evaluator, *Parse(query.text), outcome);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kExecution) throw;
    outcome.failure = error.what();
  }
  return outcome;
}

Steps Evaluator::Evaluate(const Expr& expr, Times times) {
  if (times.empty()) return {};
  Steps steps = EvaluateNode(expr, times);
  for (const Instant& instant : steps) {
    if (instant.certainty != Certainty::kSure) NoteDoubt();
  }
  for (const Instant& instant : steps) CheckUnique(instant);
  return steps;
}

Steps Evaluator::EvaluateNode(const Expr& expr, Times times) {
  if (const auto* number = std::get_if<Number>(&expr.node)) {
    return Steps(times.size(), Instant{{{Intern({}), {number->value}}}});
  }
  if (const auto* selector = std::get_if<Selector>(&expr.node)) {
    if (selector->edge_mode) FailUnsupported(expr.place, selector->edge_mode->keyword);
    return Select(selector->matchers, Shifted(selector->time, times));
  }
  if (const auto* unary = std::get_if<Unary>(&expr.node)) {
    Steps steps = Evaluate(*unary->operand, times);
    if (!unary->negates) return steps;
    Relabeling nameless(*this, DropName);
    for (Instant& instant : steps) {
      if (instant.certainty != Certainty::kSure) instant.certainty = Certainty::kOpen;
      for (Element& element : instant.elements) {
        element = {nameless(element.labels), {-element.cell.value, element.cell.error}};
      }
    }
    return steps;
  }
  if (const auto* binary = std::get_if<Binary>(&expr.node)) return EvaluateBinary(*this, *binary, times);
  const Call& call = std::get<Call>(expr.node);
  const std::string_view name = call.function->name;
  if (IsAggregator(name)) return EvaluateAggregation(*this, call, times);
  if (call.function->signature.find('r') != std::string_view::npos) return EvaluateWindowFunction(*this, call, times);
  if (name.starts_with("histogram_")) return EvaluateHistogramFunction(*this, call, times);
  return name == "info" ? EvaluateInfo(*this, call, times) : EvaluateFunction(*this, call, times);
}

std::vector<Steps> Evaluator::EvaluateArguments(const Call& call, Times times) {
  std::vector<Steps> arguments;
  for (const ExprPtr& argument : call.arguments) {
    const bool has_steps = argument->type == ValueType::kScalar || argument->type == ValueType::kVector;
    arguments.push_back(has_steps ? Evaluate(*argument, times) : Steps());
  }
  return arguments;
}

Steps Evaluator::Select(std::span<const Matcher> matchers, Times times, bool gives_time) {
  Steps steps(times.size());
  for (const Series* series : Matching(matchers)) {
    const Labels labels = Intern(series->labels);
    const Samples& samples = series->samples;
    for (size_t step = 0; step < times.size(); ++step) {
      const size_t end = std::ranges::upper_bound(samples.times_ms, times[step]) - samples.times_ms.begin();
      if (end == 0) continue;
      const int64_t time_ms = samples.times_ms[end - 1];
      const double value = samples.values[end - 1];
      if (time_ms <= times[step] - query_.lookback_ms || IsStale(value)) continue;
      steps[step].elements.push_back({labels, {gives_time ? Seconds(time_ms) : value}});
    }
  }
  return steps;
}

std::vector<const Series*> Evaluator::Matching(std::span<const Matcher> matchers) const {
  std::vector<const Series*> found;
  for (const Series& series : stored_) {
    const auto holds = [&](const Matcher& matcher) { return matcher.Matches(ValueOf(series.labels, matcher.name())); };
    if (std::ranges::all_of(matchers, holds)) found.push_back(&series);
  }
  std::ranges::sort(found, {}, &Series::labels);
  return found;
}

std::vector<int64_t> Evaluator::Shifted(const TimeModifiers& modifiers, Times times) const {
  std::vector<int64_t> shifted;
  const int64_t offset_ms = modifiers.offset ? modifiers.offset->ResolveMs(span()) : 0;
  for (int64_t time_ms : times) {
    if (const std::optional<At>& at = modifiers.at) {
      time_ms = at->kind == At::Kind::kTime ? std::llround(at->seconds * 1000) : query_.start_ms;
      if (at->kind == At::Kind::kEnd && query_.step_ms) time_ms = query_.end_ms;
    }
    shifted.push_back(time_ms - offset_ms);
  }
  return shifted;
}

QuerySpan Evaluator::span() const {
  return query_.step_ms ? QuerySpan{Seconds(*query_.step_ms), Seconds(query_.end_ms - query_.start_ms)} : QuerySpan();
}

void Evaluator::Annotate(std::string_view prefix, std::string_view text, bool is_sure) {
  (is_sure ? outcome_.annotations : outcome_.doubtful_annotations).insert(fmt::format("{}{}", prefix, text));
}

void Evaluator::CheckQuantile(Cell q) {
  if (q.low() >= 0 && q.high() <= 1) return;
  Annotate(kWarningPrefix, "quantile value should be between 0 and 1, got " + GoText(q.value), q.IsExact());
}

Labels Relabeling::operator()(Labels labels) {
  Labels& changed = known_[labels];
  if (changed == nullptr) {
    LabelSet copy = *labels;
    change_(copy);
    changed = evaluator_.Intern(std::move(copy));
  }
  return changed;
}

void DropName(LabelSet& labels) {
  for (const char* name : {"__name__", "__type__", "__unit__"}) labels.erase(name);
}

void KeepCounted(LabelSet& labels, const LabelFilter& filter) {
  std::erase_if(labels, [&](const auto& label) {
    const bool is_listed = std::ranges::count(filter.names, label.first) != 0;
    return filter.excludes ? is_listed || label.first == kName : !is_listed;
  });
}

std::string ValueOf(const LabelSet& labels, const std::string& name) {
  const auto found = labels.find(name);
  return found == labels.end() ? "" : found->second;
}

void SetLabel(LabelSet& labels, const std::string& name, const std::string& value) {
  labels.erase(name);
  if (!value.empty()) labels[name] = value;
}

bool IsLabelName(std::string_view name) { return !name.empty() && IsUtf8(name); }

std::vector<Group> GroupBy(const Instant& instant, Relabeling& key) {
  std::vector<Group> groups;
  std::unordered_map<Labels, size_t> positions;
  for (const Element& element : instant.elements) {
    const auto [position, is_new] = positions.emplace(key(element.labels), groups.size());
    if (is_new) groups.push_back({position->first});
    groups[position->second].members.push_back({element.labels, element.cell});
  }
  return groups;
}

void Fail(const std::string& message) { throw Error(ErrorKind::kExecution, message); }

void FailSameLabels() { Fail("vector cannot contain metrics with the same labelset"); }

Steps StepsAfter(std::span<const Steps> operands, size_t steps) {
  Steps result(steps);
  for (const Steps& operand : operands) {
    for (size_t step = 0; step < operand.size(); ++step) {
      if (operand[step].certainty != Certainty::kSure) result[step].certainty = Certainty::kOpen;
    }
  }
  return result;
}

std::string GoText(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "+Inf" : "-Inf";
  const bool is_plain = value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e6);
  char buffer[32];
  const auto format = is_plain ? std::chars_format::fixed : std::chars_format::scientific;
  return {buffer, std::to_chars(buffer, std::end(buffer), value, format).ptr};
}

bool RanksBefore(double a, double b, bool descending) {
  if (std::isnan(a) || std::isnan(b)) return !std::isnan(a);
  return descending ? a > b : a < b;
}

}  // namespace kiln::promql::oracle
