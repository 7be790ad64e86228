#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "base/host_device.h"
#include "compute/cuda/fold_job.h"
#include "compute/jobs/map_jobs.h"
#include "compute/panes.h"
#include "compute/window_scan.h"

// Scans, as the work of single GPU threads. A thread streams through a few neighbouring windows of one series, and the
// threads of a warp take the same windows of different series. They then meet the edges of windows, chunks and blocks
// together, and the search for a series' chunks is paid once for all of its windows.
namespace kiln::compute {

inline constexpr uint32_t kScanThreads = 64;

// Samples scanned by one thread. A GPU sees only two tiers.
struct ThreadCounts {
  uint32_t head = 0;
  uint32_t hot = 0;

  KILN_HOST_DEVICE void Add(Tier tier, uint32_t samples) {
    head += tier == Tier::kHead ? samples : 0;
    hot += tier == Tier::kHead ? 0 : samples;
  }
};

// A block takes a band of kScanThreads rows and a tile of steps or panes.
struct ScanTiling {
  uint32_t rows;
  uint32_t steps;
  uint32_t tile_steps;
  uint32_t tiles;

  // `tile_steps` is as ScanSpec has it.
  static ScanTiling For(uint32_t rows, uint32_t steps, uint32_t tile_steps) {
    const uint32_t most = tile_steps == 0 ? TileStepsBySize(rows, steps) : std::min(tile_steps, +kTileStepsMax);
    const uint32_t tiles = CeilDiv(steps, most);
    return {rows, steps, CeilDiv(steps, tiles), tiles};
  }

  size_t blocks() const { return size_t{CeilDiv(rows, kScanThreads)} * tiles; }
  KILN_HOST_DEVICE uint32_t Band(uint32_t block) const { return block / tiles; }
  KILN_HOST_DEVICE uint32_t FirstStep(uint32_t block) const { return block % tiles * tile_steps; }
  KILN_HOST_DEVICE uint32_t EndStep(uint32_t block) const { return std::min(steps, FirstStep(block) + tile_steps); }
};

// A block's results in shared memory, by step and thread. The padding spreads a column over the banks.
struct CellTile {
  double cells[kTileStepsMax][kScanThreads + 1];
};

// Windows that need no sweeps: decodes, finishes each window and aggregates, with nothing but totals leaving the block.
template <typename State>
struct WindowJob {
  // All null if the rows are not grouped; each row is then a slice.
  struct Groups {
    const uint32_t* rows;          // By position.
    const uint32_t* slice_begins;  // No slice crosses from one band to the next.
    const uint32_t* first_slices;  // By band.
  };

  ScanView view;
  WindowCall call;
  ScanTiling tiling;
  Aggregation aggregation;
  Groups groups;
  SliceOutput output;
  uint32_t first_block;  // Of this launch.

  KILN_HOST_DEVICE void ScanRow(uint32_t block, uint32_t thread, CellTile& tile, ThreadCounts& counts) const {
    const uint32_t position = tiling.Band(block) * kScanThreads + thread;
    if (position >= tiling.rows) return;
    const uint32_t row = groups.rows == nullptr ? position : groups.rows[position];
    const uint32_t first = tiling.FirstStep(block);
    const uint32_t end = tiling.EndStep(block);
    if constexpr (std::is_same_v<State, NoState>) {
      for (uint32_t step = first; step < end; ++step) {
        tile.cells[step - first][thread] = WholeWindow<ScalarKernels>(view, row, call[step]).Scan(counts);
      }
    } else {
      // The rare recomputations wait until the end: a call inside the scan would cost it registers.
      uint32_t unsure = 0;
      const auto finish = [&](uint32_t step, const State& state) {
        tile.cells[step - first][thread] = state.Result(call[step]);
        if (NeedsSequence(state, call[step])) unsure |= 1U << (step - first);
      };
      ScanPanes<State, ScalarKernels>(view, row, call.function, call.windows, first, end, counts, finish);
      for (uint32_t i = 0; unsure != 0; ++i, unsure >>= 1) {
        if ((unsure & 1) != 0) tile.cells[i][thread] = ScanInSequence<State>(view, row, call[first + i]);
      }
    }
  }

  // Folds in row order and with no atomics, so that an answer repeats.
  KILN_HOST_DEVICE void FoldSlices(uint32_t block, uint32_t thread, const CellTile& tile) const {
    const uint32_t band = tiling.Band(block);
    const uint32_t base = band * kScanThreads;
    const bool grouped = groups.rows != nullptr;
    const uint32_t first_slice = grouped ? groups.first_slices[band] : base;
    const uint32_t end_slice = grouped ? groups.first_slices[band + 1] : std::min(tiling.rows, base + kScanThreads);
    const uint32_t steps = tiling.EndStep(block) - tiling.FirstStep(block);
    for (uint32_t i = thread; i < (end_slice - first_slice) * steps; i += kScanThreads) {
      const uint32_t slice = first_slice + i / steps;
      const uint32_t end = grouped ? groups.slice_begins[slice + 1] : slice + 1;
      Accumulator total;
      for (uint32_t at = grouped ? groups.slice_begins[slice] : slice; at < end; ++at) {
        total.Add(aggregation, tile.cells[i % steps][at - base]);
      }
      output.Put(aggregation, slice, tiling.FirstStep(block) + i % steps, total);
    }
  }
};

// Overlapping windows take two jobs: a state for each pane, then sweeps over those. States lie pane by pane, so that
// the threads of a warp, which take neighbouring rows, touch one stretch of memory.

template <typename State>
struct PaneJob {
  ScanView view;
  WindowFunction function;
  const TimeRange* panes;
  ScanTiling tiling;
  Table<State> states;
  GridStatus* status;

  KILN_HOST_DEVICE void ScanRow(uint32_t block, uint32_t thread, ThreadCounts& counts) const {
    const uint32_t row = tiling.Band(block) * kScanThreads + thread;
    if (row >= tiling.rows) return;
    ScanPanes<State, ScalarKernels>(view, row, function, panes, tiling.FirstStep(block), tiling.EndStep(block), counts,
                                    [&](uint32_t pane, const State& state) { states[pane][row] = state; });
  }
};

template <typename State>
struct SweepJob {
  struct StatesOfRow {
    Table<State> table;
    uint32_t row;

    KILN_HOST_DEVICE State& operator[](uint32_t index) const { return table[index][row]; }
  };

  ScanView view;
  WindowCall call;
  const PaneSpan* spans;
  const Sweep* sweeps;
  Table<State> states;
  Table<State> suffixes;
  Table<double> result;

  KILN_HOST_DEVICE void operator()(uint32_t sweep, uint32_t row) const {
    RunSweep(sweeps[sweep], spans, call.function, StatesOfRow{states, row}, StatesOfRow{suffixes, row},
             [&](uint32_t step, const State& state) {
               const Window window = call[step];
               result[row][step] =
                   NeedsSequence(state, window) ? ScanInSequence<State>(view, row, window) : state.Result(window);
             });
  }
};

}  // namespace kiln::compute
