#include "promql/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/limits.h"
#include "promql/builtins.h"
#include "promql/parser.h"

namespace kiln::promql {
namespace {

using compute::kQueryMsMax;
using compute::Steps;
using compute::WindowFunction;

[[noreturn]] void Fail(const std::string& message) { throw Error(ErrorKind::kBadInput, message); }

void CheckInRange(int64_t ms, std::string_view what) {
  if (ms < -kQueryMsMax || ms > kQueryMsMax) Fail(fmt::format("{} is out of range", what));
}

Steps StepsOf(const Query& query) {
  CheckInRange(query.start_ms, query.step_ms ? "start timestamp" : "time");
  if (!query.step_ms) return {query.start_ms};
  CheckInRange(query.end_ms, "end timestamp");
  if (query.end_ms < query.start_ms) Fail("end timestamp must not be before start time");
  if (*query.step_ms <= 0) {
    Fail("zero or negative query resolution step widths are not accepted. Try a positive integer");
  }
  CheckInRange(*query.step_ms, "step");
  const int64_t intervals = (query.end_ms - query.start_ms) / *query.step_ms;
  CheckResolution(intervals);
  return {query.start_ms, *query.step_ms, static_cast<uint32_t>(intervals + 1)};
}

std::optional<std::string> MetricOf(std::span<const Matcher> matchers) {
  for (const Matcher& matcher : matchers) {
    if (matcher.name() == kMetricNameLabel && matcher.op() == MatchOp::kEqual) return matcher.value();
  }
  return std::nullopt;
}

std::vector<const Expr*> OperandsOf(const Expr& expr) {
  if (const auto* binary = std::get_if<Binary>(&expr.node)) return {binary->left.get(), binary->right.get()};
  if (const auto* unary = std::get_if<Unary>(&expr.node)) return {unary->operand.get()};
  if (const auto* subquery = std::get_if<Subquery>(&expr.node)) return {subquery->operand.get()};
  std::vector<const Expr*> operands;
  if (const auto* call = std::get_if<Call>(&expr.node)) {
    for (const ExprPtr& argument : call->arguments) operands.push_back(argument.get());
  }
  return operands;
}

// Null if there is none outside subqueries, which have times of their own.
const Selector* FirstSelector(const Expr& expr) {
  if (std::holds_alternative<Subquery>(expr.node)) return nullptr;
  for (const Expr* operand : OperandsOf(expr)) {
    if (const Selector* selector = FirstSelector(*operand)) return selector;
  }
  return std::get_if<Selector>(&expr.node);
}

template <typename Builtin>
bool Calls(const Call& call, Builtin builtin) {
  const auto* called = std::get_if<Builtin>(&call.function->evaluation);
  return called != nullptr && *called == builtin;
}

class Planner {
 public:
  Planner(const Query& query, Plan& plan)
      : plan_(plan),
        lookback_ms_(query.lookback_ms > 0 ? query.lookback_ms : Query().lookback_ms),
        subquery_step_ms_(query.subquery_step_ms > 0 ? query.subquery_step_ms : Query().subquery_step_ms) {
    CheckInRange(lookback_ms_, "lookback delta");
    CheckInRange(subquery_step_ms_, "the default step of subqueries");
  }

  void AddRoot() {
    const Expr& root = *plan_.root;
    if (root.type == ValueType::kString) return;
    if (root.type != ValueType::kRangeVector) return Add(root, plan_.steps);
    const ScanOp scan = PlanScan(root, plan_.steps);
    if (scan.subquery) plan_.steps = *scan.subquery;
  }

 private:
  // `expr` is a scalar or an instant vector.
  void Add(const Expr& expr, const Steps& steps) {
    if (const auto* number = std::get_if<Number>(&expr.node)) {
      Push(NumberOp{number->value, steps.count});
    } else if (const auto* binary = std::get_if<Binary>(&expr.node)) {
      Add(*binary->left, steps);
      Add(*binary->right, steps);
      Push(BinaryOp{binary});
    } else if (const auto* call = std::get_if<Call>(&expr.node)) {
      AddCall(*call, expr.place, steps);
    } else if (const auto* unary = std::get_if<Unary>(&expr.node)) {
      Add(*unary->operand, steps);
      if (unary->negates) Push(NegateOp());
    } else {
      AddScan(expr, steps, WindowFunction::kInstant);
    }
  }

  template <typename Op>
  void Push(Op&& op) {
    plan_.operations.emplace_back(std::forward<Op>(op));
  }

  void AddCall(const Call& call, Place place, const Steps& steps) {
    const Function& function = *call.function;
    if (function.Has(Function::kSorts) && plan_.span.range_seconds > 0) {
      plan_.annotations.warnings.Add(
          place, "sort is ineffective for range queries since results are always ordered by labels");
    }
    if (const auto* window = std::get_if<WindowFunction>(&function.evaluation)) {
      const Expr* windows = nullptr;
      for (const ExprPtr& argument : call.arguments) {
        if (argument->type == ValueType::kScalar) {
          Add(*argument, steps);
        } else {
          windows = argument.get();
        }
      }
      AddScan(*windows, steps, *window, &call);
    } else if (const auto* aggregation = std::get_if<compute::Aggregation>(&function.evaluation)) {
      Add(*call.arguments[0], steps);
      AddAggregate({*aggregation, call.grouping});
    } else {
      Push(CallOp{&call, steps, AddOperands(call, steps)});
    }
  }

  // Returns their number.
  size_t AddOperands(const Call& call, const Steps& steps) {
    if (Calls(call, builtins::Info)) {
      const Expr& base = *call.arguments[0];
      Add(base, steps);
      const Selector* first = FirstSelector(base);
      const Selector info = {.matchers = builtins::InfoMatchers(call), .time = first ? first->time : TimeModifiers()};
      AddScan({base.place, info}, steps, WindowFunction::kInstantTime);
      return 2;
    }
    size_t operands = 0;
    for (const ExprPtr& argument : call.arguments) {
      if (argument->type == ValueType::kString) continue;
      ++operands;
      if (argument->type == ValueType::kRangeVector) {
        AddScan(*argument, steps, WindowFunction::kPresent);
      } else if (Calls(call, builtins::Timestamp) && std::holds_alternative<Selector>(argument->node)) {
        AddScan(*argument, steps, WindowFunction::kInstantTime);
      } else {
        Add(*argument, steps);
      }
    }
    return operands;
  }

  void AddAggregate(AggregateOp aggregate) {
    auto* scan = std::get_if<ScanOp>(&plan_.operations.back());
    if (scan && !scan->aggregate) {
      scan->aggregate = std::move(aggregate);
    } else {
      Push(std::move(aggregate));
    }
  }

  void AddScan(const Expr& expr, const Steps& steps, WindowFunction function, const Call* call = nullptr) {
    ScanOp scan = PlanScan(expr, steps);
    scan.request.function = function;
    scan.call = call;
    Push(std::move(scan));
  }

  // `expr` is a selector, whose selection this adds, or a subquery, whose operations it adds.
  ScanOp PlanScan(const Expr& expr, const Steps& steps) {
    if (const auto* subquery = std::get_if<Subquery>(&expr.node)) {
      ScanOp scan = PlaceWindows(expr.place, subquery->time, subquery->range.ResolvePositiveMs(plan_.span), steps);
      scan.subquery = AddSubquery(*subquery, scan.request.windows.Extent());
      return scan;
    }
    const auto& selector = std::get<Selector>(expr.node);
    if (const uint64_t max = LimitOf(Limit::kQuerySelectors); plan_.selections.size() >= max) {
      FailParse(expr.place, fmt::format("query has too many selectors: the limit is {}; {}", max,
                                        NoteRefusal(Limit::kQuerySelectors)));
    }
    const int64_t range_ms = selector.range ? selector.range->ResolvePositiveMs(plan_.span) : lookback_ms_;
    ScanOp scan = PlaceWindows(expr.place, selector.time, range_ms, steps);
    scan.request.selection = plan_.selections.size();
    scan.metric = MetricOf(selector.matchers);
    plan_.selections.push_back({selector.matchers, scan.request.windows.Extent()});
    return scan;
  }

  ScanOp PlaceWindows(Place place, const TimeModifiers& time, int64_t range_ms, const Steps& steps) const {
    const Steps ends = time.at ? Steps{PinnedMs(*time.at)} : steps;
    const int64_t offset_ms = time.offset ? time.offset->ResolveMs(plan_.span) : 0;
    const compute::Windows windows = {ends.first_ms - offset_ms, ends.step_ms, range_ms, ends.count};
    const TimeRange extent = windows.Extent();
    if (extent.min_ms <= -kQueryMsMax || extent.max_ms > kQueryMsMax) {
      FailParse(place, "the times that this selector reads are out of range");
    }
    return {.request = {.windows = windows}, .steps = steps, .is_pinned = time.at.has_value()};
  }

  int64_t PinnedMs(const At& at) const {
    if (at.kind != At::Kind::kTime) return at.kind == At::Kind::kStart ? plan_.span.start_ms : plan_.span.end_ms;
    const double time_ms = at.seconds * kSecondMs;
    if (!(std::fabs(time_ms) < static_cast<double>(kQueryMsMax)))
      FailParse(at.place, "the time after @ is out of range");
    return std::llround(time_ms);
  }

  // It is evaluated at the multiples of its step that lie in `extent`.
  Steps AddSubquery(const Subquery& subquery, TimeRange extent) {
    const int64_t step_ms = subquery.step ? subquery.step->ResolvePositiveMs(plan_.span) : subquery_step_ms_;
    const int64_t first = FloorDiv(extent.min_ms - 1, step_ms) + 1;
    const int64_t count = FloorDiv(extent.max_ms, step_ms) - first + 1;
    if (const uint64_t max = LimitOf(Limit::kSubquerySteps); std::cmp_greater(count, max)) {
      throw Error(
          ErrorKind::kLimitExceeded,
          fmt::format("{}:{}: a subquery of {} steps is past the limit of {}; give it a longer step, or {}",
                      subquery.bracket.line, subquery.bracket.column, count, max, NoteRefusal(Limit::kSubquerySteps)));
    }
    plan_.steps_max = std::max<uint64_t>(plan_.steps_max, count);
    const Steps steps = {first * step_ms, step_ms, static_cast<uint32_t>(count)};
    // One with no steps is still planned, so that its faults are named.
    const size_t before = plan_.operations.size();
    Add(*subquery.operand, count == 0 ? Steps{extent.max_ms} : steps);
    if (count == 0) plan_.operations.resize(before);
    return steps;
  }

  Plan& plan_;
  int64_t lookback_ms_;
  int64_t subquery_step_ms_;
};

}  // namespace

void CheckResolution(int64_t intervals) {
  const uint64_t max = LimitOf(Limit::kQuerySteps);
  if (std::cmp_less_equal(intervals, max)) return;
  // Prometheus's words, which clients look for.
  Fail(fmt::format(
      "exceeded maximum resolution of {} points per timeseries. Try decreasing the query resolution (?step=XX), or {}",
      fmt::group_digits(max), NoteRefusal(Limit::kQuerySteps)));
}

void CheckSupported(const Expr& expr) {
  const auto fail_modifier = [](Place place, std::string_view keyword) {
    FailUnsupported(place, fmt::format("experimental modifier \"{}\"", keyword));
  };
  if (const auto* binary = std::get_if<Binary>(&expr.node)) {
    if (binary->op->IsTrim()) {
      FailUnsupported(binary->op_place, fmt::format("histogram trim operator \"{}\"", binary->op->spelling));
    }
    if (binary->fill) fail_modifier(binary->fill->place, binary->fill->keyword);
  } else if (const auto* selector = std::get_if<Selector>(&expr.node); selector && selector->edge_mode) {
    fail_modifier(selector->edge_mode->place, selector->edge_mode->keyword);
  }
  for (const Expr* operand : OperandsOf(expr)) CheckSupported(*operand);
}

Plan MakePlan(const Query& query) {
  const Steps steps = StepsOf(query);
  const int64_t end_ms = query.step_ms ? query.end_ms : query.start_ms;
  Plan plan = {.root = Parse(query.text, query.features),
               .span = {.step_seconds = static_cast<double>(query.step_ms.value_or(0)) / kSecondMs,
                        .range_seconds = static_cast<double>(end_ms - query.start_ms) / kSecondMs,
                        .start_ms = query.start_ms,
                        .end_ms = end_ms},
               .steps = steps,
               .steps_max = steps.count};
  const ValueType type = plan.root->type;
  if (query.step_ms && (type == ValueType::kString || type == ValueType::kRangeVector)) {
    Fail(fmt::format("invalid expression type \"{}\" for range query, must be Scalar or instant Vector",
                     TypeName(type)));
  }
  CheckSupported(*plan.root);
  Planner(query, plan).AddRoot();
  return plan;
}

}  // namespace kiln::promql
