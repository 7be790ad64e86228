#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "compute/memory_budget.h"
#include "compute/shard_backend.h"
#include "model/label_table.h"
#include "promql/annotations.h"

namespace kiln::promql {

// What some shards of the data give towards a vector, in RAM.
struct Partial {
  LabelTable labels;
  compute::HostMatrix cells;
  Annotations annotations;
};

// How the rows of several partials become those of one. All but kRows join the rows that have equal labels.
enum class Merging : uint8_t {
  kRows,
  kTotals,  // As compute::Aggregation::kTotals.
  kSum,     // Of whole numbers.
  kMin,
  kMax,
  kFirst,
  // A row is kMomentPlanes stretches, each of all steps: a group's first value, the mean of the values less that, their
  // variance, and their number.
  kMoments,
};

inline constexpr uint32_t kMomentPlanes = 4;

// How the shards' compute::StateOf(aggregation) are merged.
Merging MergingOf(compute::Aggregation aggregation);

// The result borrows nothing, and its cells are charged to `budget`. Throws kCorrupt if the parts differ in width.
Partial MergePartials(Merging merging, std::span<const Partial> parts, compute::MemoryBudget& budget);

// The aggregation of all shards, in the memory of `backend`. Empty if a sum may overflow, so that only adding the rows
// in sequence gives Prometheus's result.
std::optional<compute::Matrix> FinishAggregation(compute::Backend& backend, compute::Aggregation aggregation,
                                                 const compute::HostMatrix& merged, uint32_t steps);
compute::Matrix FinishVariance(compute::Backend& backend, const compute::HostMatrix& merged, uint32_t steps);
// Throws kCorrupt unless its rows have `steps` cells.
compute::Matrix UploadMerged(compute::Backend& backend, const compute::HostMatrix& merged, uint32_t steps);

}  // namespace kiln::promql
