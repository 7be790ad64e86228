#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "base/host_device.h"
#include "compute/cuda/fold_job.h"
#include "compute/jobs/map_jobs.h"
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

// A block takes a band of kScanThreads positions, and some steps or panes.
struct Tile {
  uint32_t band;
  uint32_t first_step;
  uint32_t end_step;
};

struct ScanTiling {
  uint32_t positions;
  uint32_t steps;
  uint32_t tile_steps;
  uint32_t tiles;                  // Of each band.
  const uint32_t* rows = nullptr;  // By position; null if positions are rows.
  const Tile* listed = nullptr;    // By block; null if there is a block for every tile.

  // `tile_steps` is as ScanSpec has it.
  static ScanTiling For(uint32_t positions, uint32_t steps, uint32_t tile_steps, uint32_t tile_steps_max) {
    const uint32_t most = std::min(tile_steps == 0 ? TileStepsBySize(positions, steps) : tile_steps, tile_steps_max);
    const uint32_t tiles = CeilDiv(steps, most);
    return {positions, steps, CeilDiv(steps, tiles), tiles};
  }

  uint32_t bands() const { return CeilDiv(positions, kScanThreads); }
  KILN_HOST_DEVICE uint32_t RowAt(uint32_t position) const { return rows == nullptr ? position : rows[position]; }
  KILN_HOST_DEVICE Tile TileOf(uint32_t block) const {
    if (listed != nullptr) return listed[block];
    const uint32_t first_step = block % tiles * tile_steps;
    return {block / tiles, first_step, std::min(steps, first_step + tile_steps)};
  }
};

// A block's results in shared memory, by step and thread. The padding spreads a column over the banks.
using TileLine = double[kScanThreads + 1];

// One thread's cells of a tile.
struct TileColumn {
  TileLine* tile;
  uint32_t thread;
  uint32_t first_step;
  uint32_t end_step;

  KILN_HOST_DEVICE double& operator[](uint32_t step) const { return tile[step - first_step][thread]; }
};

// Has `Cells` fill each tile, and aggregates it, with nothing but totals leaving the block.
template <typename Cells>
struct TileJob {
  // No slice crosses a multiple of this. Short ones give more of a block's threads something to fold.
  static constexpr uint32_t kSliceRows = kScanThreads / 2;

  Cells cells;
  ScanTiling tiling;
  Aggregation aggregation = Aggregation::kFirst;
  const uint32_t* slice_begins = nullptr;  // Null if the rows are not grouped; each is then a slice.
  const uint32_t* first_slices = nullptr;  // By band.
  SliceOutput output = {};
  uint32_t first_block = 0;  // Of this launch.

  KILN_HOST_DEVICE void FillColumn(uint32_t block, uint32_t thread, TileLine* tile, ThreadCounts& counts) const {
    const auto [band, first_step, end_step] = tiling.TileOf(block);
    const uint32_t position = band * kScanThreads + thread;
    if (position < tiling.positions) cells.Fill(tiling, position, {tile, thread, first_step, end_step}, counts);
  }

  // Folds in row order and with no atomics, so that an answer repeats.
  KILN_HOST_DEVICE void FoldSlices(uint32_t block, uint32_t thread, const TileLine* tile) const {
    const auto [band, first_step, end_step] = tiling.TileOf(block);
    const uint32_t base = band * kScanThreads;
    const bool grouped = slice_begins != nullptr;
    const uint32_t first_slice = grouped ? first_slices[band] : base;
    const uint32_t end_slice = grouped ? first_slices[band + 1] : std::min(tiling.positions, base + kScanThreads);
    const uint32_t steps = end_step - first_step;
    for (uint32_t i = thread; i < (end_slice - first_slice) * steps; i += kScanThreads) {
      const uint32_t slice = first_slice + i / steps;
      const uint32_t begin = grouped ? slice_begins[slice] : slice;
      const uint32_t count = grouped ? slice_begins[slice + 1] - begin : 1;
      output.Put(aggregation, slice, first_step + i % steps,
                 Accumulator::Of(aggregation, &tile[i % steps][begin - base], count));
    }
  }
};

// The cells of windows that need no sweeps, straight from the chunks.
template <typename State>
struct ScannedCells {
  static constexpr bool kSums = std::is_same_v<State, SumState> || std::is_same_v<State, SiftedState>;
  // A scan gains more from keeping its state in registers than from more warps. The tiles of a multiprocessor's blocks
  // share 64 KiB, since a scan needs all the rest as its L1.
  static constexpr int kBlocksPerSm = std::is_same_v<State, MomentState> ? 4 : kSums ? 6 : 8;
  static constexpr uint32_t kStepsMax = std::is_same_v<State, NoState> ? 1 : kBlocksPerSm < 8 ? kTileStepsMax : 12;

  ScanView view;
  WindowCall call;

  KILN_HOST_DEVICE void Fill(const ScanTiling& tiling, uint32_t position, TileColumn column,
                             ThreadCounts& counts) const {
    const uint32_t row = tiling.RowAt(position);
    const uint32_t first = column.first_step;
    if constexpr (std::is_same_v<State, NoState>) {
      column[first] = WholeWindow<ScalarKernels>(view, row, call[first]).Scan(counts);
    } else {
      // The rare recomputations wait until the end: a call inside the scan would cost it registers.
      uint32_t unsure = 0;
      const auto finish = [&](uint32_t step, const State& state) {
        column[step] = state.Result(call[step]);
        if (NeedsSequence(state, call[step])) unsure |= 1U << (step - first);
      };
      ScanPanes<State, ScalarKernels>(view, row, call, call.windows, first, column.end_step, counts, finish);
      for (uint32_t step = first; unsure != 0; ++step, unsure >>= 1) {
        if ((unsure & 1) != 0) column[step] = ScanInSequence<State>(view, row, call[step]);
      }
    }
  }
};

// The steps [first, end).
struct StepSpan {
  uint32_t first;
  uint32_t end;
};

// Widens the span of each band to the steps at which its rows may have a value, so that other tiles need no block.
struct LifeJob {
  ScanView view;
  Windows windows;  // With a positive step.
  ScanTiling tiling;
  StepSpan* lives;

  KILN_HOST_DEVICE void operator()(uint32_t position, uint32_t /*column*/) const {
    TimeRange times = TimeRange::Empty();
    ForEachChunk(view, tiling.RowAt(position), windows.Extent(), [&](const codec::Chunk& chunk, auto... /*place*/) {
      times.Include({chunk.first_ms, chunk.last_ms()});
    });
    if (times.empty()) return;
    const auto steps_before = [&](int64_t end_ms) {
      const int64_t steps = FloorDiv(end_ms - 1 - windows.first_end_ms, windows.step_ms) + 1;
      return static_cast<uint32_t>(std::clamp<int64_t>(steps, 0, windows.steps));
    };
    StepSpan& life = lives[position / kScanThreads];
    LowerTo(&life.first, steps_before(times.min_ms));
    RaiseTo(&life.end, steps_before(times.max_ms + windows.range_ms));
  }
};

}  // namespace kiln::compute
