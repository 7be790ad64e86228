#include "promql/engine.h"

#include <algorithm>
#include <numeric>

#include "promql/clauses.h"
#include "promql/evaluator.h"
#include "promql/host_budget.h"
#include "promql/parser.h"
#include "promql/plan.h"
#include "promql/type_check.h"

namespace kiln::promql {
namespace {

std::vector<uint32_t> RowsWithValues(const compute::HostMatrix& values) {
  std::vector<uint32_t> rows;
  rows.reserve(values.rows);
  for (uint32_t row = 0; row < values.rows; ++row) {
    if (!std::ranges::all_of(values.Row(row), compute::IsAbsent)) rows.push_back(row);
  }
  return rows;
}

std::vector<uint32_t> SortedByLabels(const LabelTable& labels, const std::vector<uint32_t>& rows) {
  std::vector<uint32_t> order = LabelRows(labels.Take(rows)).SortedRows();
  for (uint32_t& position : order) position = rows[position];
  return order;
}

void SetScalar(double value, uint32_t steps, Result& result) {
  const auto cells = std::make_shared<const std::vector<double>>(steps, value);
  result.values = {.cells = {cells, cells->data()}, .rows = 1, .steps = steps};
  result.labels = LabelTable(1);
  result.order = {0};
}

void SetVector(compute::Backend& backend, const Vector& vector, Result& result) {
  result.values = backend.Download(vector.values);
  result.labels = vector.labels;
  result.order = RowsWithValues(result.values);
  const bool keeps_order = vector.ranked && result.type == ResultType::kVector;
  if (!keeps_order) result.order = SortedByLabels(result.labels, result.order);
}

Samples WithoutStaleMarkers(const Samples& samples) {
  Samples kept;
  kept.times_ms.reserve(samples.size());
  kept.values.reserve(samples.size());
  for (size_t i = 0; i < samples.size(); ++i) {
    if (!IsStale(samples.values[i])) kept.Add(samples.times_ms[i], samples.values[i]);
  }
  return kept;
}

void SetRawSamples(compute::Snapshot& snapshot, const HostBudget& budget, Result& result) {
  const LabelTable& labels = snapshot.Labels(0);
  std::vector<uint32_t> rows;
  uint64_t bytes = 0;
  Samples stored;
  for (uint32_t row = 0; row < labels.rows(); ++row) {
    snapshot.ReadSamples(0, row, stored);
    if (std::ranges::all_of(stored.values, IsStale)) continue;
    bytes += sizeof(Samples) + stored.size() * (sizeof(int64_t) + sizeof(double));
    budget.Check(bytes, "the samples of the range selector");
    result.raw_samples.push_back(WithoutStaleMarkers(stored));
    rows.push_back(row);
  }
  result.labels = labels.Take(std::move(rows));
  result.order = LabelRows(result.labels).SortedRows();
}

ResultType ResultTypeOf(ValueType type, bool is_range_query) {
  if (is_range_query || type == ValueType::kRangeVector) return ResultType::kMatrix;
  if (type == ValueType::kVector) return ResultType::kVector;
  return type == ValueType::kScalar ? ResultType::kScalar : ResultType::kString;
}

}  // namespace

uint64_t QueryStats::samples() const {
  uint64_t total = 0;
  for (const compute::ScanStats& scan : scans) total = std::accumulate(scan.samples.begin(), scan.samples.end(), total);
  return total;
}

Result Evaluate(compute::Source& source, const Query& query) {
  const Stopwatch stopwatch;
  Plan plan = MakePlan(query);
  Result result;
  result.type = ResultTypeOf(plan.type, query.step_ms.has_value());
  result.start_ms = query.start_ms;
  result.step_ms = query.step_ms.value_or(0);
  if (plan.type == ValueType::kString) {
    result.text = std::move(plan.text);
  } else if (plan.type == ValueType::kScalar) {
    SetScalar(plan.scalar, plan.grid.steps, result);
  } else {
    const HostBudget budget(query.memory_bytes_max);
    const std::unique_ptr<compute::Snapshot> snapshot = source.Open(plan.selections, query.memory_bytes_max);
    if (plan.type == ValueType::kVector) {
      SetVector(snapshot->backend(), RunOperations(*snapshot, plan.operations, budget), result);
    } else {
      SetRawSamples(*snapshot, budget, result);
    }
    result.stats.scans = snapshot->stats();
  }
  result.stats.seconds = stopwatch.Seconds();
  return result;
}

ResultType CheckQuery(std::string_view text, const Features& /*features*/) {
  return ResultTypeOf(Parse(text)->type, false);
}

std::vector<Matcher> ParseSelector(std::string_view text) {
  TokenStream tokens(text);
  const Place place = tokens.Peek().place;
  if (!AtSelector(tokens)) tokens.FailUnexpected("series selector", R"(metric name or "{")");
  const ExprPtr selector = MakeExpr(place, Selector{ParseMatchers(tokens)});
  if (tokens.Peek().kind != TokenKind::kEnd) tokens.FailUnexpected("series selector");
  CheckSelective(*selector);
  return std::move(std::get<Selector>(selector->node).matchers);
}

}  // namespace kiln::promql
