#include "promql/plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "compute/cell_math.h"
#include "promql/parser.h"

namespace kiln::promql {
namespace {

using compute::kQueryMsMax;

constexpr int64_t kIntervalsMax = 11'000;
// Each costs a look-up in the index, and a list of series for as long as the query runs.
constexpr size_t kSelectorsMax = 2048;

[[noreturn]] void Fail(const std::string& message) { throw Error(ErrorKind::kBadInput, message); }

void CheckInRange(int64_t ms, std::string_view what) {
  if (ms < -kQueryMsMax || ms > kQueryMsMax) Fail(fmt::format("{} is out of range", what));
}

Grid MakeGrid(const Query& query) {
  CheckInRange(query.start_ms, query.step_ms ? "start timestamp" : "time");
  if (!query.step_ms) return {.start_ms = query.start_ms};
  CheckInRange(query.end_ms, "end timestamp");
  if (query.end_ms < query.start_ms) Fail("end timestamp must not be before start time");
  if (*query.step_ms <= 0) {
    Fail("zero or negative query resolution step widths are not accepted. Try a positive integer");
  }
  CheckInRange(*query.step_ms, "step");
  const int64_t intervals = (query.end_ms - query.start_ms) / *query.step_ms;
  if (intervals > kIntervalsMax) {
    Fail("exceeded maximum resolution of 11,000 points per timeseries. Try decreasing the query resolution (?step=XX)");
  }
  return {query.start_ms, *query.step_ms, static_cast<uint32_t>(intervals + 1)};
}

bool SelectsOneMetric(const Selector& selector) {
  return std::ranges::any_of(selector.matchers, [](const Matcher& matcher) {
    return matcher.name() == kMetricNameLabel && matcher.op() == MatchOp::kEqual;
  });
}

// Scalars are folded to constants here, so only vectors become operations.
class Planner {
 public:
  Planner(const Query& query, const Grid& grid)
      : plan_{.grid = grid}, lookback_ms_(query.lookback_ms > 0 ? query.lookback_ms : Query().lookback_ms) {
    CheckInRange(lookback_ms_, "lookback delta");
    if (query.step_ms) {
      span_ = {.step_seconds = static_cast<double>(grid.step_ms) / kSecondMs,
               .range_seconds = static_cast<double>(query.end_ms - query.start_ms) / kSecondMs};
    }
  }

  Plan Finish(const Expr& root) && {
    plan_.type = root.type;
    switch (root.type) {
      case ValueType::kScalar:
        plan_.scalar = Fold(root);
        break;
      case ValueType::kString:
        plan_.text = std::get<String>(root.node).value;
        break;
      case ValueType::kVector:
        AddVector(root);
        break;
      case ValueType::kRangeVector:
        AddSelection(root);
        break;
    }
    return std::move(plan_);
  }

 private:
  static compute::Arithmetic ArithmeticOf(const Binary& binary) {
    if (!binary.op->arithmetic) {
      const std::string_view kind = binary.op->IsSet() ? "set" : binary.op->IsTrim() ? "histogram trim" : "comparison";
      FailUnsupported(binary.op_place, fmt::format("{} operator \"{}\"", kind, binary.op->spelling));
    }
    if (binary.fill) FailModifier(binary.fill->place, binary.fill->keyword);
    return *binary.op->arithmetic;
  }

  [[noreturn]] static void FailModifier(Place place, std::string_view keyword) {
    FailUnsupported(place, fmt::format("experimental modifier \"{}\"", keyword));
  }

  static double Fold(const Expr& expr) {
    if (const auto* number = std::get_if<Number>(&expr.node)) return number->value;
    if (const auto* unary = std::get_if<Unary>(&expr.node)) {
      const double operand = Fold(*unary->operand);
      return unary->negates ? -operand : operand;
    }
    if (const auto* binary = std::get_if<Binary>(&expr.node)) {
      const compute::Arithmetic op = ArithmeticOf(*binary);
      const double left = Fold(*binary->left);
      return compute::Calculate(op, left, Fold(*binary->right));
    }
    FailUnsupported(expr.place, std::get<Call>(expr.node).function->Describe());
  }

  void AddVector(const Expr& expr) {
    if (const auto* binary = std::get_if<Binary>(&expr.node)) {
      AddBinary(*binary);
    } else if (const auto* call = std::get_if<Call>(&expr.node)) {
      AddCall(*call, expr.place);
    } else if (const auto* unary = std::get_if<Unary>(&expr.node)) {
      AddVector(*unary->operand);
      if (unary->negates) plan_.operations.emplace_back(NegateOp());
    } else {
      AddScan(expr, compute::WindowFunction::kInstant, /*drops_name=*/false);
    }
  }

  void AddBinary(const Binary& binary) {
    const compute::Arithmetic op = ArithmeticOf(binary);
    if (binary.left->type == ValueType::kScalar) {
      const double scalar = Fold(*binary.left);
      AddVector(*binary.right);
      plan_.operations.emplace_back(ScalarOp{op, scalar, /*scalar_on_left=*/true});
      return;
    }
    AddVector(*binary.left);
    if (binary.right->type == ValueType::kScalar) {
      plan_.operations.emplace_back(ScalarOp{op, Fold(*binary.right)});
    } else {
      AddVector(*binary.right);
      plan_.operations.emplace_back(JoinOp{op, binary.matching});
    }
  }

  void AddCall(const Call& call, Place place) {
    const Function& function = *call.function;
    if (const auto* window = std::get_if<compute::WindowFunction>(&function.evaluation)) {
      AddScan(*call.arguments[0], *window, !function.Has(Function::kKeepsName));
    } else if (const auto* aggregation = std::get_if<compute::Aggregation>(&function.evaluation)) {
      AddVector(*call.arguments[0]);
      AddAggregate({*aggregation, call.grouping});
    } else if (const auto* ranking = std::get_if<Ranking>(&function.evaluation)) {
      const double k = Fold(*call.arguments[0]);
      AddVector(*call.arguments[1]);
      plan_.operations.emplace_back(RankOp{*ranking, k, call.grouping});
    } else {
      FailUnsupported(place, function.Describe());
    }
  }

  void AddAggregate(AggregateOp aggregate) {
    auto* scan = std::get_if<ScanOp>(&plan_.operations.back());
    if (scan && !scan->aggregate) {
      scan->aggregate = std::move(aggregate);
    } else {
      plan_.operations.emplace_back(std::move(aggregate));
    }
  }

  void AddScan(const Expr& expr, compute::WindowFunction function, bool drops_name) {
    const size_t selection = plan_.selections.size();
    const compute::Windows windows = AddSelection(expr);
    plan_.operations.emplace_back(ScanOp{.request = {selection, function, windows},
                                         .drops_name = drops_name,
                                         .selects_one_metric = SelectsOneMetric(std::get<Selector>(expr.node))});
  }

  // `expr` is a selector or a subquery. Returns the windows that it reads.
  compute::Windows AddSelection(const Expr& expr) {
    if (const auto* subquery = std::get_if<Subquery>(&expr.node)) FailUnsupported(subquery->bracket, "a subquery");
    const auto& selector = std::get<Selector>(expr.node);
    if (selector.time.at) FailUnsupported(selector.time.at->place, "the @ modifier");
    if (selector.edge_mode) FailModifier(selector.edge_mode->place, selector.edge_mode->keyword);
    if (plan_.selections.size() == kSelectorsMax) {
      FailParse(expr.place, fmt::format("query has too many selectors: the limit is {}", kSelectorsMax));
    }
    const int64_t offset_ms = selector.time.offset ? selector.time.offset->ResolveMs(span_) : 0;
    const compute::Windows windows{.first_end_ms = plan_.grid.start_ms - offset_ms,
                                   .step_ms = plan_.grid.step_ms,
                                   .range_ms = selector.range ? selector.range->ResolvePositiveMs(span_) : lookback_ms_,
                                   .steps = plan_.grid.steps};
    const TimeRange extent = windows.Extent();
    if (extent.min_ms <= -kQueryMsMax || extent.max_ms > kQueryMsMax) {
      FailParse(expr.place, "the times that this selector reads are out of range");
    }
    plan_.selections.push_back({selector.matchers, extent});
    return windows;
  }

  Plan plan_;
  int64_t lookback_ms_;
  QuerySpan span_;
};

}  // namespace

Plan MakePlan(const Query& query) {
  const Grid grid = MakeGrid(query);
  const ExprPtr root = Parse(query.text);
  if (query.step_ms && (root->type == ValueType::kString || root->type == ValueType::kRangeVector)) {
    Fail(fmt::format("invalid expression type \"{}\" for range query, must be Scalar or instant Vector",
                     TypeName(root->type)));
  }
  return Planner(query, grid).Finish(*root);
}

}  // namespace kiln::promql
