#include "promql/engine.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <numeric>
#include <utility>

#include "base/log.h"
#include "gpu/device.h"
#include "gpu/trace.h"
#include "model/all_rows.h"
#include "promql/clauses.h"
#include "promql/evaluator.h"
#include "promql/host_budget.h"
#include "promql/parser.h"
#include "promql/plan.h"
#include "promql/sharding.h"
#include "promql/type_check.h"
#include "tuning/kinds.h"

namespace kiln::promql {
namespace {

// A time and a value of the usual length, with their punctuation.
constexpr uint64_t kJsonBytesPerPoint = 40;
// For scalars, arguments and the plan of overlapping windows.
constexpr uint64_t kBytesPerStep = 80;

std::vector<uint32_t> RowsWithValues(const compute::HostMatrix& values) {
  std::vector<uint32_t> rows;
  rows.reserve(values.rows);
  for (uint32_t row = 0; row < values.rows; ++row) {
    if (!std::ranges::all_of(values.Row(row), compute::IsAbsent)) rows.push_back(row);
  }
  return rows;
}

// Takes from the budget what the JSON of `rows` will need, and puts them in order.
void SetOrder(std::vector<uint32_t> rows, uint64_t points, bool sorts, HostBudget& budget, Result& result) {
  const LabelRows labels(result.labels.Take(rows));
  budget.Hold(points * kJsonBytesPerPoint + 2 * labels.TextBytes(), "the answer");
  result.order = sorts ? labels.SortedRows() : rows;
  if (!sorts) return;
  for (uint32_t& position : result.order) position = rows[position];
}

void SetScalar(Scalar scalar, Result& result) {
  const auto cells = std::make_shared<const Scalar>(std::move(scalar));
  result.values = {.cells = {cells, cells->data()}, .rows = 1, .steps = static_cast<uint32_t>(cells->size())};
  result.labels = LabelTable(1);
  result.order = {0};
}

uint64_t CountPoints(compute::Backend& backend, const compute::Matrix& values) {
  uint64_t points = 0;
  for (const double count : AggregateAll(backend, values, compute::Aggregation::kCount)) {
    if (!compute::IsAbsent(count)) points += static_cast<uint64_t>(count);
  }
  return points;
}

// Where the answer is one scan's rows, a part of them can show that it is too large, without a matrix for all. Rows may
// be sparse, so their number alone cannot.
void RefuseLargeAnswerEarly(const Context& context, const Plan& plan) {
  constexpr uint64_t kTileCells = 1 << 21;  // Counting their points takes up to as much memory again.
  const auto* scan = plan.operations.size() == 1 ? std::get_if<ScanOp>(plan.operations.data()) : nullptr;
  if (scan == nullptr || scan->aggregate || scan->subquery || scan->is_pinned) return;
  const uint64_t rows = context.snapshot.Labels(scan->request.selection).rows();
  const uint64_t steps = scan->steps.count;
  if (rows * steps <= kTileCells || !context.snapshot.CanSkipRows(scan->request.selection)) return;
  std::vector<uint32_t> tile;
  uint64_t points = 0;
  // For as long as the whole would be too large if the rest were like what has been seen.
  for (uint64_t seen = 0, likely = rows * steps; seen < rows && !context.budget.HasRoomFor(likely * kJsonBytesPerPoint);
       likely = points / seen * rows) {
    tile.resize(std::clamp<uint64_t>(kTileCells / steps, 1, rows - seen));
    std::iota(tile.begin(), tile.end(), static_cast<uint32_t>(seen));
    seen += tile.size();
    points += CountPoints(context.backend, context.snapshot.ScanSome(scan->request, tile));
    context.budget.Check(points * kJsonBytesPerPoint, "the answer");
  }
}

// The first `count` rows that the answer would show.
Vector FirstRows(compute::Backend& backend, const Vector& vector, size_t count, bool sorts) {
  std::vector<uint32_t> rows = backend.RowsWithValues(vector.values);
  if (sorts) {
    std::vector<uint32_t> sorted = LabelRows(vector.labels.Take(rows)).SortedRows();
    for (uint32_t& position : sorted) position = rows[position];
    rows = std::move(sorted);
  }
  rows.resize(std::min(rows.size(), count));
  return TakeRows(backend, vector, std::move(rows));
}

void SetVector(const Context& context, Vector vector, size_t series_max, Result& result) {
  const gpu::Trace trace("fetch and order the answer");
  const bool sorts = !vector.ranked || result.type != ResultType::kVector;
  if (series_max != 0 && vector.rows() > series_max) vector = FirstRows(context.backend, vector, series_max, sorts);
  const auto cells = [&] { return vector.rows() * vector.values.steps; };
  // Most answers would fit even with every cell filled, and then need not be counted.
  const bool fits_whole = context.budget.HasRoomFor(2 * cells() * kJsonBytesPerPoint);
  uint64_t points = cells();
  if (!fits_whole) {
    vector = WithoutAbsentRows(context.backend, vector);
    points = CountPoints(context.backend, vector.values);
    context.budget.Check(points * kJsonBytesPerPoint, "the answer");
  }
  context.budget.Hold(cells() * sizeof(double), "the answer");
  result.values = context.backend.Download(vector.values);
  result.labels = vector.labels;
  SetOrder(RowsWithValues(result.values), points, sorts, context.budget, result);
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

void SetRawSamples(const Context& context, size_t series_max, Result& result) {
  const gpu::Trace trace("read samples");
  constexpr uint64_t kBytesPerSample = sizeof(int64_t) + sizeof(double);
  constexpr uint64_t kUnheldBytesMax = 1 << 20;
  const LabelTable& labels = context.snapshot.Labels(0);
  std::vector<uint32_t> rows;
  uint64_t points = 0;
  uint64_t unheld_bytes = 0;
  Samples stored;
  const bool is_cut = series_max != 0 && labels.rows() > series_max;
  for (const uint32_t row : is_cut ? LabelRows(labels).SortedRows() : AllRows(labels.rows())) {
    if (is_cut && rows.size() == series_max) break;
    context.interrupt.Check();
    context.snapshot.ReadSamples(0, row, stored);
    if (std::ranges::all_of(stored.values, IsStale)) continue;
    points += stored.size();
    unheld_bytes += sizeof(Samples) + stored.size() * kBytesPerSample;
    context.budget.Check(unheld_bytes + points * kJsonBytesPerPoint, "the samples of the range selector");
    if (unheld_bytes > kUnheldBytesMax) context.budget.Hold(std::exchange(unheld_bytes, 0), "the answer");
    result.raw_samples.push_back(WithoutStaleMarkers(stored));
    rows.push_back(row);
  }
  result.labels = labels.Take(rows);
  std::iota(rows.begin(), rows.end(), 0);
  SetOrder(std::move(rows), points, /*sorts=*/true, context.budget, result);
}

ResultType ResultTypeOf(ValueType type, bool is_range_query) {
  if (is_range_query || type == ValueType::kRangeVector) return ResultType::kMatrix;
  if (type == ValueType::kVector) return ResultType::kVector;
  return type == ValueType::kScalar ? ResultType::kScalar : ResultType::kString;
}

// Leaves out what a dashboard changes from one refresh to the next: the times, and the values in matchers.
uint64_t KindOf(const Plan& plan) {
  tuning::Kind kind;
  for (const Operation& operation : plan.operations) {
    kind.Add(operation.index());
    if (const auto* call = std::get_if<CallOp>(&operation))
      kind.Add(std::hash<std::string_view>()(call->call->function->name));
    const auto* scan = std::get_if<ScanOp>(&operation);
    if (scan == nullptr) continue;
    const compute::Windows& windows = scan->request.windows;
    kind.Add(static_cast<uint64_t>(scan->request.function)).Add(scan->aggregate ? 1 : 0);
    kind.AddSize(windows.steps).AddSize(windows.range_ms).AddSize(windows.step_ms);
    if (scan->metric) kind.Add(std::hash<std::string>()(*scan->metric));
  }
  return plan.operations.empty() ? 0 : kind.hash();
}

Result EvaluateOnce(compute::Source& source, const Query& query, const Interrupt& interrupt, bool cpu_only) {
  std::optional<Explainer> explainer;
  if (query.explains) explainer.emplace();
  const auto in_stage = [&](const char* name, auto&& work) {
    const gpu::Trace trace(name);
    auto made = work();
    if (explainer) explainer->EndStage(name);
    return made;
  };
  Plan plan = in_stage("parse and plan", [&] { return MakePlan(query); });
  const ValueType type = plan.root->type;
  const auto budget = std::make_shared<HostBudget>(query.memory_bytes_max);
  budget->Hold(plan.steps_max * kBytesPerStep, "the steps of the query or a subquery");
  Result result;
  result.type = ResultTypeOf(type, query.step_ms.has_value());
  result.start_ms = plan.steps.first_ms;
  result.step_ms = plan.steps.step_ms;
  result.memory = budget;
  const auto snapshot = in_stage("select series", [&] {
    return source.Open(plan.selections, {query.memory_bytes_max, interrupt, cpu_only, KindOf(plan)});
  });
  const Context context = {*snapshot, snapshot->backend(), *budget, interrupt, plan.annotations, plan.span};
  auto* const sharded = dynamic_cast<ShardedSnapshot*>(snapshot.get());
  const auto run = [&] {
    return RunOperations(
        context, plan.operations, plan.selections, explainer ? &*explainer : nullptr,
        sharded != nullptr ? ReplaceFragments(context, *sharded, query, plan) : std::vector<Replacement>());
  };
  if (type == ValueType::kString) {
    result.text = std::get<String>(plan.root->node).value;
  } else if (type == ValueType::kScalar) {
    SetScalar(std::get<Scalar>(run()), result);
  } else if (!plan.operations.empty()) {
    if (query.series_max == 0 && sharded == nullptr) RefuseLargeAnswerEarly(context, plan);
    SetVector(context, std::get<Vector>(run()), query.series_max, result);
  } else if (std::holds_alternative<Selector>(plan.root->node)) {
    SetRawSamples(context, query.series_max, result);
  }
  result.warnings = plan.annotations.warnings.Texts();
  result.infos = plan.annotations.infos.Texts();
  if (explainer) result.explanation = explainer->Finish(context, result.order.size());
  result.stats.scans = snapshot->stats();
  return result;
}

std::atomic<uint64_t> queries_moved_to_cpu = 0;

Result EvaluateWherePossible(compute::Source& source, const Query& query) {
  const Interrupt interrupt(query.timeout_ms, query.is_abandoned);
  Result result;
  WithFailover([&](bool cpu_only) { result = EvaluateOnce(source, query, interrupt, cpu_only); });
  return result;
}

ExprPtr ParseLoneSelector(std::string_view text) {
  TokenStream tokens(text);
  const Place place = tokens.Peek().place;
  if (!AtSelector(tokens)) tokens.FailUnexpected("series selector", R"(metric name or "{")");
  ExprPtr selector = MakeExpr(place, Selector{ParseMatchers(tokens)});
  if (tokens.Peek().kind != TokenKind::kEnd) tokens.FailUnexpected("series selector");
  return selector;
}

}  // namespace

uint64_t QueryStats::samples() const {
  uint64_t total = 0;
  for (const compute::ScanStats& scan : scans) total = std::accumulate(scan.samples.begin(), scan.samples.end(), total);
  return total;
}

Result Evaluate(compute::Source& source, const Query& query) {
  const gpu::Trace trace("query");
  const Stopwatch stopwatch;
  Result result = EvaluateWherePossible(source, query);
  result.stats.seconds = query.explains ? result.explanation.front().seconds : stopwatch.Seconds();
  return result;
}

void WithFailover(const std::function<void(bool cpu_only)>& work) {
  constexpr int kLossesMax = 3;
  bool cpu_only = false;
  for (int losses = 0;;) {
    try {
      return work(cpu_only);
    } catch (const gpu::DeviceError& error) {
      if (std::exchange(cpu_only, true)) throw;
      static RareWarning warning;
      warning.Log(fmt::format("a query moves to the CPU: {}", error.what()));
      ++queries_moved_to_cpu;
    } catch (const compute::SnapshotLost&) {
      if (++losses > kLossesMax) throw;
    }
  }
}

uint64_t QueriesMovedToCpu() { return queries_moved_to_cpu; }

ResultType CheckQuery(std::string_view text, const Features& features) {
  const ExprPtr root = Parse(text, features);
  CheckSupported(*root);
  return ResultTypeOf(root->type, false);
}

std::vector<Matcher> ParseSelector(std::string_view text) {
  const ExprPtr selector = ParseLoneSelector(text);
  CheckSelective(*selector);
  return std::move(std::get<Selector>(selector->node).matchers);
}

std::vector<Matcher> ParseAnySelector(std::string_view text) {
  return std::move(std::get<Selector>(ParseLoneSelector(text)->node).matchers);
}

}  // namespace kiln::promql
