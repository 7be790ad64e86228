#include "promql/partial.h"

#include <algorithm>
#include <set>
#include <vector>

#include "base/error.h"
#include "compute/accumulator.h"
#include "model/column_builder.h"

namespace kiln::promql {
namespace {

using compute::Accumulator;
using compute::Aggregation;

void RequireWidth(const compute::HostMatrix& cells, size_t width) {
  if (cells.rows > 0 && cells.steps != width) throw Error(ErrorKind::kCorrupt, "a shard's answer has the wrong steps");
}

LabelTable LabelsOfAll(std::span<const Partial> parts) {
  size_t rows = 0;
  std::set<std::string> names;
  for (const Partial& part : parts) {
    rows += part.labels.rows();
    for (std::string& name : part.labels.Names()) names.insert(std::move(name));
  }
  LabelTable all(rows);
  for (const std::string& name : names) {
    ColumnBuilder builder;
    std::vector<uint32_t> codes;
    codes.reserve(rows);
    for (const Partial& part : parts) builder.Recode(part.labels.Column(name), codes, std::identity());
    if (std::ranges::any_of(codes, std::identity())) all.Set(name, builder.Column(std::move(codes)));
  }
  return all;
}

// Chan's formula. The first values are taken apart from the means, which would lose the digits that they differ in.
void MergeMoments(std::span<double> held, std::span<const double> later) {
  const size_t steps = held.size() / kMomentPlanes;
  for (size_t first = 0; first < steps; ++first) {
    const size_t mean = first + steps;
    const size_t variance = mean + steps;
    const size_t count = variance + steps;
    if (compute::IsAbsent(later[count])) continue;
    if (compute::IsAbsent(held[count])) {
      for (const size_t cell : {first, mean, variance, count}) held[cell] = later[cell];
      continue;
    }
    const double distance = (later[first] - held[first]) + (later[mean] - held[mean]);
    const double both = held[count] + later[count];
    const double held_share = held[count] / both;
    const double later_share = later[count] / both;
    held[mean] += distance * later_share;
    held[variance] = held[variance] * held_share + later[variance] * later_share +
                     (distance * held_share) * (distance * later_share);
    held[count] = both;
  }
}

void MergeTotals(std::span<double> held, std::span<const double> later) {
  for (size_t at = 0; at + compute::kTotalsCells <= held.size(); at += compute::kTotalsCells) {
    Accumulator total = Accumulator::FromTotals(&held[at]);
    total.Merge(Aggregation::kTotals, Accumulator::FromTotals(&later[at]));
    total.Put(Aggregation::kTotals, &held[at]);
  }
}

void MergeRow(Merging merging, std::span<double> held, std::span<const double> later) {
  if (merging == Merging::kTotals) return MergeTotals(held, later);
  if (merging == Merging::kMoments) return MergeMoments(held, later);
  for (size_t step = 0; step < held.size(); ++step) {
    if (compute::IsAbsent(later[step])) continue;
    if (compute::IsAbsent(held[step])) {
      held[step] = later[step];
    } else if (merging == Merging::kSum) {
      held[step] += later[step];
    } else if (merging != Merging::kFirst) {
      held[step] = compute::Displaces(later[step], held[step], merging == Merging::kMax) ? later[step] : held[step];
    }
  }
}

}  // namespace

Merging MergingOf(Aggregation aggregation) {
  switch (aggregation) {
    case Aggregation::kSum:
    case Aggregation::kAvg:
    case Aggregation::kTotals:
      return Merging::kTotals;
    case Aggregation::kMin:
      return Merging::kMin;
    case Aggregation::kMax:
      return Merging::kMax;
    case Aggregation::kCount:
      return Merging::kSum;
    case Aggregation::kFirst:
    case Aggregation::kGroup:
      break;
  }
  return Merging::kFirst;
}

Partial MergePartials(Merging merging, std::span<const Partial> parts, compute::MemoryBudget& budget) {
  Partial merged = {LabelsOfAll(parts)};
  std::vector<std::span<const double>> rows;
  uint32_t width = 0;
  for (const Partial& part : parts) {
    if (rows.empty()) width = part.cells.steps;
    RequireWidth(part.cells, width);
    for (size_t row = 0; row < part.cells.rows; ++row) rows.push_back(part.cells.Row(row));
    merged.annotations.Add(part.annotations);
  }
  std::optional<Grouping> grouping;
  if (merging != Merging::kRows) {
    KILN_CHECK(rows.size() == merged.labels.rows());
    grouping = merged.labels.GroupEqualRows();
    merged.labels = merged.labels.Take(grouping->FirstRows());
  }
  const size_t count = grouping ? grouping->groups() : rows.size();
  const auto cells = budget.Charge<double>(count * width, compute::AllocateRam);
  for (size_t row = 0; row < count; ++row) {
    const std::span<double> held(cells.get() + row * width, width);
    std::ranges::copy(rows[grouping ? grouping->RowsOf(row).front() : row], held.begin());
    if (!grouping) continue;
    for (const uint32_t later : grouping->RowsOf(row).subspan(1)) MergeRow(merging, held, rows[later]);
  }
  merged.cells = {cells, count, width};
  return merged;
}

compute::Matrix UploadMerged(compute::Backend& backend, const compute::HostMatrix& merged, uint32_t steps) {
  RequireWidth(merged, steps);
  return backend.Upload({merged.cells.get(), merged.rows * steps}, steps);
}

std::optional<compute::Matrix> FinishAggregation(compute::Backend& backend, Aggregation aggregation,
                                                 const compute::HostMatrix& merged, uint32_t steps) {
  if (compute::StateOf(aggregation) == aggregation) {
    return UploadMerged(backend, merged, steps * compute::CellsPerStep(aggregation));
  }
  RequireWidth(merged, size_t{steps} * compute::kTotalsCells);
  std::vector<double> cells(merged.rows * steps);
  for (size_t i = 0; i < cells.size(); ++i) {
    const Accumulator total = Accumulator::FromTotals(merged.cells.get() + i * compute::kTotalsCells);
    if (total.may_overflow != 0) return std::nullopt;
    cells[i] = total.Result(aggregation);
  }
  return backend.Upload(cells, steps);
}

compute::Matrix FinishVariance(compute::Backend& backend, const compute::HostMatrix& merged, uint32_t steps) {
  RequireWidth(merged, size_t{steps} * kMomentPlanes);
  std::vector<double> cells;
  cells.reserve(merged.rows * steps);
  for (size_t row = 0; row < merged.rows; ++row) {
    const std::span<const double> variances = merged.Row(row).subspan(size_t{2} * steps, steps);
    cells.insert(cells.end(), variances.begin(), variances.end());
  }
  return backend.Upload(cells, steps);
}

}  // namespace kiln::promql
