#pragma once

#include <algorithm>
#include <cstdint>

#include "base/host_device.h"
#include "compute/accumulator.h"

// Aggregation, as the work of single GPU threads. Jobs run on the host too, which is how they are tested without a GPU.
namespace kiln::compute {

inline constexpr uint32_t kBlockThreads = 256;
inline constexpr uint32_t kNoGroup = UINT32_MAX;

// Other threads of a GPU may move the same bound. The emulated grid has only one.
KILN_HOST_DEVICE inline void LowerTo(uint32_t* bound, uint32_t value) {
#ifdef __CUDA_ARCH__
  atomicMin(bound, value);
#else
  *bound = std::min(*bound, value);
#endif
}
KILN_HOST_DEVICE inline void RaiseTo(uint32_t* bound, uint32_t value) {
#ifdef __CUDA_ARCH__
  atomicMax(bound, value);
#else
  *bound = std::max(*bound, value);
#endif
}

// What kernels report to the host.
struct GridStatus {
  uint64_t head_samples = 0;
  uint64_t hot_samples = 0;
  uint32_t clashing_group = kNoGroup;
  uint32_t may_overflow = 0;
};

// Where the total of each slice goes at each step.
struct SliceOutput {
  uint32_t slices;
  uint32_t steps;
  Accumulator* partials;  // If null, each slice is a whole group and goes to `results`.
  double* results;
  GridStatus* status;

  KILN_HOST_DEVICE void Put(Aggregation aggregation, uint32_t slice, uint32_t step, const Accumulator& total) const {
    const size_t cell = size_t{slice} * steps + step;
    if (partials != nullptr) {
      partials[cell] = total;
      return;
    }
    total.Put(aggregation, results + cell * CellsPerStep(aggregation));
    if (total.may_overflow != 0 && aggregation != Aggregation::kTotals) status->may_overflow = 1;
    if (aggregation == Aggregation::kFirst && total.count > 1) LowerTo(&status->clashing_group, slice);
  }
};

// How a block's threads lie over steps and rows. Neighbouring threads take neighbouring steps of one row, so that a
// warp reads one stretch of memory. A team shares the rows of a slice.
struct FoldShape {
  uint32_t tile_steps;
  uint32_t tiles;
  uint32_t team_size;
  uint32_t teams;

  // The shape that leaves the fewest threads idle, for groups of about `group_rows` rows.
  static FoldShape For(uint32_t steps, uint32_t group_rows) {
    FoldShape best = {};
    double best_use = 0;
    for (uint32_t tile_steps = std::min(steps, 128U); tile_steps >= std::min(steps, 16U); --tile_steps) {
      const uint32_t rows = kBlockThreads / tile_steps;
      const uint32_t team_size = CeilDiv(group_rows, CeilDiv(group_rows, rows));
      const FoldShape shape = {tile_steps, CeilDiv(steps, tile_steps), team_size, rows / team_size};
      const double use = 1.0 * shape.teams * group_rows / CeilDiv(group_rows, team_size) / shape.tiles;
      if (use > best_use) {
        best = shape;
        best_use = use;
      }
    }
    return best;
  }
};

// The two things that can be folded: cells of a matrix, and the slices of an earlier fold.

struct MatrixCells {
  const double* cells;
  size_t steps;

  KILN_HOST_DEVICE void AddTo(Accumulator& total, Aggregation aggregation, uint32_t row, uint32_t step) const {
    total.Add(aggregation, cells[row * steps + step]);
  }
};

struct PartialCells {
  const Accumulator* partials;
  size_t steps;

  KILN_HOST_DEVICE void AddTo(Accumulator& total, Aggregation aggregation, uint32_t row, uint32_t step) const {
    total.Merge(aggregation, partials[row * steps + step]);
  }
};

// Folds each slice of rows at each step. Every thread folds a few rows in registers, then each team merges through
// shared memory, in row order and with no atomics, so that an answer repeats.
template <typename Cells>
struct FoldJob {
  Cells cells;
  Aggregation aggregation;
  FoldShape shape;
  const uint32_t* slice_begins;
  const uint32_t* rows;  // By position; null if positions are rows.
  SliceOutput output;

  struct Place {
    uint32_t slice;
    uint32_t step;
    uint32_t member;
    bool has_work;
  };

  size_t blocks() const { return size_t{CeilDiv(output.slices, shape.teams)} * shape.tiles; }

  KILN_HOST_DEVICE Place PlaceOf(uint32_t block, uint32_t thread) const {
    const uint32_t line = thread / shape.tile_steps;
    const uint32_t team = line / shape.team_size;
    const uint32_t slice = block / shape.tiles * shape.teams + team;
    const uint32_t step = block % shape.tiles * shape.tile_steps + thread % shape.tile_steps;
    return {slice, step, line % shape.team_size, team < shape.teams && slice < output.slices && step < output.steps};
  }

  KILN_HOST_DEVICE Accumulator FoldRows(uint32_t block, uint32_t thread) const {
    const Place place = PlaceOf(block, thread);
    Accumulator total;
    if (!place.has_work) return total;
    const uint32_t first = slice_begins[place.slice];
    const uint32_t length = slice_begins[place.slice + 1] - first;
    const uint32_t end = first + length * (place.member + 1) / shape.team_size;
    KILN_NO_UNROLL
    for (uint32_t at = first + length * place.member / shape.team_size; at < end; ++at) {
      cells.AddTo(total, aggregation, rows == nullptr ? at : rows[at], place.step);
    }
    return total;
  }

  // `totals` holds what FoldRows gave for each thread of the block.
  KILN_HOST_DEVICE void MergeTeam(uint32_t block, uint32_t thread, const Accumulator* totals) const {
    const Place place = PlaceOf(block, thread);
    if (!place.has_work || place.member != 0) return;
    Accumulator total = totals[thread];
    for (uint32_t i = 1; i < shape.team_size; ++i) total.Merge(aggregation, totals[thread + i * shape.tile_steps]);
    output.Put(aggregation, place.slice, place.step, total);
  }
};

}  // namespace kiln::compute
