#include "promql/aggregate.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "compute/cell_math.h"
#include "promql/number_format.h"

namespace kiln::promql {
namespace {

uint32_t RowsToKeep(double k, size_t rows) {
  if (std::isnan(k)) throw Error(ErrorKind::kExecution, "Parameter value is NaN");
  if (k >= 0x1p63) throw Error(ErrorKind::kExecution, fmt::format("Scalar value {} overflows int64", ValueText(k)));
  return static_cast<uint32_t>(std::clamp(k, 0.0, static_cast<double>(rows)));
}

// `chosen` has one step, and a value in every row.
Vector InRankOrder(compute::Backend& backend, const RankOp& op, const Vector& chosen) {
  const compute::HostMatrix values = backend.Download(chosen.values);
  const auto rank_of = [&](uint32_t row) {
    return compute::RankOf(values.Row(row)[0], row, op.ranking == Ranking::kLargest);
  };
  const LabelTable group_labels = ApplyFilter(chosen.labels, op.grouping);
  const Grouping grouping = group_labels.GroupEqualRows();
  std::vector<uint32_t> order;
  order.reserve(chosen.rows());
  for (const uint32_t group : LabelRows(group_labels.Take(grouping.FirstRows())).SortedRows()) {
    const std::span<const uint32_t> rows = grouping.RowsOf(group);
    const auto first = order.insert(order.end(), rows.begin(), rows.end());
    std::ranges::sort(first, order.end(), {}, rank_of);
  }
  Vector ranked = TakeRows(backend, chosen, std::move(order));
  ranked.ranked = true;
  return ranked;
}

}  // namespace

Vector Aggregate(compute::Backend& backend, const AggregateOp& op, const Vector& input) {
  const LabelTable labels = ApplyFilter(input.labels, op.grouping);
  const Grouping grouping = labels.GroupEqualRows();
  return {labels.Take(grouping.FirstRows()), backend.Aggregate(input.values, grouping, op.aggregation)};
}

Vector Rank(compute::Backend& backend, const RankOp& op, const Vector& input) {
  const std::vector<uint32_t> k(input.values.steps, RowsToKeep(op.k, input.rows()));
  const Grouping grouping = ApplyFilter(input.labels, op.grouping).GroupEqualRows();
  const Vector chosen = WithoutAbsentRows(
      backend, {input.labels, backend.TopK(input.values, grouping, k, op.ranking == Ranking::kLargest)});
  return input.values.steps == 1 ? InRankOrder(backend, op, chosen) : chosen;
}

}  // namespace kiln::promql
