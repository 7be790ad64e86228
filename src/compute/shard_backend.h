#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "compute/backend.h"
#include "compute/scan_input.h"

namespace kiln::compute {

// What each shard computes of its own rows of a group, so that `aggregation` can be finished over all shards. There is
// nothing of the kind for kFirst.
KILN_HOST_DEVICE constexpr Aggregation StateOf(Aggregation aggregation) {
  return aggregation == Aggregation::kSum || aggregation == Aggregation::kAvg ? Aggregation::kTotals : aggregation;
}

// A back end as storage sees it: it can also put together what several shards have scanned.
class ShardBackend : public Backend {
 public:
  // A hint that the next scan is of these, which stay until then. Their copy can so overlap the host's work.
  virtual void SendAhead(std::span<const SeriesView> /*series*/) {}

  // Its cells are undefined. PutRows may fill them; so may another stream, after Wait.
  virtual Matrix Reserve(size_t rows, uint32_t steps) = 0;
  // Copies row i of `part` to row `places[i]` of `whole`.
  virtual void PutRows(const Matrix& part, std::span<const uint32_t> places, const Matrix& whole) = 0;
  // Returns once all work so far is done, and what was uploaded may be let go.
  virtual void Wait() = 0;

  // A row for each group, from rows of `StateOf(aggregation)`, which are merged in their order. Empty if the result
  // depends on the order of the series behind them: a sum may overflow, or 0 and -0 tie for an extreme.
  virtual std::optional<Matrix> MergeStates(const Matrix& states, const Grouping& grouping,
                                            Aggregation aggregation) = 0;
};

}  // namespace kiln::compute
