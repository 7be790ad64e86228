#pragma once

#include <algorithm>
#include <cstdint>

#include "base/host_device.h"
#include "compute/cuda/scan_jobs.h"
#include "compute/panes.h"

// Overlapping windows take three jobs for each batch of positions: a state for each pane, sweeps over those, and a
// TileJob for the cells. What they hand on lies pane by pane, so that the threads of a warp touch one stretch of
// memory.
namespace kiln::compute {

template <typename State>
struct PaneJob {
  ScanView view;
  WindowCall call;
  const TimeRange* panes;
  ScanTiling tiling;
  uint32_t first_position;  // Of the batch. It begins a band.
  Table<State> states;
  GridStatus* status;
  uint32_t first_block = 0;  // Of this launch.

  KILN_HOST_DEVICE void ScanRow(uint32_t block, uint32_t thread, ThreadCounts& counts) const {
    const Tile tile = tiling.TileOf(first_block + block);
    const uint32_t place = tile.band * kScanThreads + thread - first_position;
    if (first_position + place >= tiling.positions) return;
    ScanPanes<State, ScalarKernels>(view, tiling.RowAt(first_position + place), call, panes, tile.first_step,
                                    tile.end_step, counts,
                                    [&](uint32_t pane, const State& state) { states[pane][place] = state; });
  }
};

template <typename State>
struct SweepJob {
  struct StatesOfRow {
    Table<State> table;
    uint32_t place;

    KILN_HOST_DEVICE State& operator[](uint32_t index) const { return table[index][place]; }
  };

  ScanView view;
  WindowCall call;
  const PaneSpan* spans;
  const Sweep* sweeps;
  const StepSpan* lives;  // By band; null if all steps are wanted.
  ScanTiling tiling;
  uint32_t first_position;
  Table<State> states;
  Table<State> suffixes;
  Table<double> cells;

  KILN_HOST_DEVICE void operator()(uint32_t sweep, uint32_t place) const {
    if (lives != nullptr) {
      const StepSpan life = lives[(first_position + place) / kScanThreads];
      if (std::max(life.first, sweeps[sweep].first_step) >= std::min(life.end, sweeps[sweep].end_step)) return;
    }
    RunSweep(sweeps[sweep], spans, call.function, StatesOfRow{states, place}, StatesOfRow{suffixes, place},
             [&](uint32_t step, const State& state) {
               const Window window = call[step];
               cells[step][place] = NeedsSequence(state, window)
                                        ? ScanInSequence<State>(view, tiling.RowAt(first_position + place), window)
                                        : state.Result(window);
             });
  }
};

struct SweptCells {
  static constexpr int kBlocksPerSm = 16;
  static constexpr uint32_t kStepsMax = 16;

  Table<double> cells;
  uint32_t first_position;

  KILN_HOST_DEVICE void Fill(const ScanTiling& /*tiling*/, uint32_t position, TileColumn column,
                             ThreadCounts& /*counts*/) const {
    double loaded[kStepsMax];  // So that the loads are in flight together.
    KILN_UNROLL
    for (uint32_t i = 0; i < kStepsMax; ++i) {
      loaded[i] = cells[std::min(column.first_step + i, column.end_step - 1)][position - first_position];
    }
    KILN_UNROLL
    for (uint32_t i = 0; i < kStepsMax; ++i) column[column.first_step + i] = loaded[i];
  }
};

}  // namespace kiln::compute
