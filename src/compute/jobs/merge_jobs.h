#pragma once

#include <cstdint>

#include "base/host_device.h"
#include "compute/accumulator.h"
#include "compute/jobs/map_jobs.h"
#include "compute/shard_backend.h"

// The map jobs that put the shards' parts of a scan together.
namespace kiln::compute {

struct PutRowsJob {
  Table<const double> part;
  const uint32_t* places;
  Table<double> whole;

  KILN_HOST_DEVICE void operator()(uint32_t row, uint32_t step) const { whole[places[row]][step] = part[row][step]; }
};

// A group has at most a row from each shard, so one thread takes it.
struct MergeStatesJob {
  GroupedMatrix states;
  Aggregation aggregation;
  Table<double> result;
  uint8_t* order_shows;

  KILN_HOST_DEVICE Accumulator StateAt(uint32_t at, uint32_t step) const {
    const double* const row = states.table[states.rows[at]];
    if (StateOf(aggregation) == Aggregation::kTotals) return Accumulator::FromTotals(row + size_t{step} * kTotalsCells);
    if (IsAbsent(row[step])) return {};
    return {{row[step], 0}, aggregation == Aggregation::kCount ? static_cast<uint32_t>(row[step]) : 1U};
  }

  KILN_HOST_DEVICE void operator()(uint32_t group, uint32_t step) const {
    const bool picks = aggregation == Aggregation::kMin || aggregation == Aggregation::kMax;
    Accumulator total;
    for (uint32_t at = states.begins[group]; at < states.begins[group + 1]; ++at) {
      const Accumulator state = StateAt(at, step);
      const bool ties = picks && total.count > 0 && state.count > 0 && state.total.sum == total.total.sum;
      if (ties && BitsOf(state.total.sum) != BitsOf(total.total.sum)) Raise(order_shows);
      total.Merge(aggregation, state);
    }
    if (total.may_overflow != 0 && aggregation != Aggregation::kTotals) Raise(order_shows);
    total.Put(aggregation, result[group] + size_t{step} * CellsPerStep(aggregation));
  }
};

}  // namespace kiln::compute
