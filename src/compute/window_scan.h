#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "base/host_device.h"
#include "codec/chunk_reader.h"
#include "compute/series_walk.h"
#include "compute/window_states.h"

// Feeds stored samples to window states, and turns the states into cells. Shared by the CPU and the GPU.
namespace kiln::compute {

// Whether the windows must be cut into panes, and put together again by sweeps. Carrying a LastState needs none of
// that, but each thread then walks back over a whole window, which is cheap only while that is short.
inline bool NeedsSweeps(WindowFunction function, const Windows& windows) {
  constexpr int64_t kCarriedRangeMsMax = 3'600'000;
  const bool is_carried = function == WindowFunction::kInstant || function == WindowFunction::kLast;
  return windows.steps > 1 && windows.range_ms > windows.step_ms &&
         !(is_carried && windows.range_ms <= kCarriedRangeMsMax);
}

// Adds the samples [begin, end) of a chunk, cutting the range at exceptions.
template <typename State, typename Kernels>
KILN_HOST_DEVICE void AddSamples(State& state, WindowFunction function, const codec::ChunkReader<Kernels>& reader,
                                 int begin, int end) {
  KILN_NO_UNROLL
  while (begin < end) {
    codec::Floats floats = reader.floats();
    int stop = end;
    if (reader.chunk().packed()) {
      if (reader.chunk().Has(codec::Chunk::kExceptions)) {
        const codec::Exceptions exceptions = reader.exceptions();
        const int slot = exceptions.FirstFrom(begin);
        if (slot < exceptions.count) stop = std::min<int>(end, exceptions.indexes[slot]);
        floats = {exceptions.values + slot, 0};
      }
      if (stop > begin) {
        state.AddPacked(function, reader, begin, stop);
        begin = stop;
        continue;
      }
      ++stop;
    }
    state.AddFloats(function, reader, floats, begin, stop);
    begin = stop;
  }
}

// Walks one series once, dealing its chunks out to `panes[first]` up to `panes[end]`, which ascend, and calls
// `emit(pane, state)` for each in turn. This is the work of one CPU task or one GPU thread. A sample goes only to the
// first pane that holds it, so panes must be disjoint, except for LastState, which is carried from one to the next.
template <typename State, typename Kernels, typename Panes, typename Counts, typename Emit>
KILN_HOST_DEVICE void ScanPanes(const ScanView& view, uint32_t row, WindowFunction function, const Panes& panes,
                                uint32_t first, uint32_t end, Counts& counts, Emit&& emit) {
  State state;
  uint32_t pane = first;
  constexpr bool kLooksUp = std::is_same_v<State, LastState>;
  bool looked_up = false;  // A look-up counts as one sample, however many chunks its pane has.
  const auto close_pane = [&] {
    emit(pane, state);
    looked_up = false;
    if constexpr (!kLooksUp) state = {};
  };
  const auto deal = [&](const codec::Chunk& chunk, const uint64_t* words, TimeRange part, Tier tier) {
    const codec::ChunkReader<Kernels> reader(chunk, words);
    // From here on, times are offsets in the chunk, which take half the registers.
    const auto offset_of = [&](int64_t time_ms) {
      return static_cast<int32_t>(std::clamp<int64_t>(time_ms - chunk.first_ms, -1, chunk.span_ms + 1));
    };
    const int32_t last_ms = std::min<int32_t>(offset_of(part.max_ms), chunk.span_ms);
    int32_t edge_ms = offset_of(part.min_ms - 1);
    int edge = reader.CountThroughOffset(edge_ms);
    int scanned = 0;
    KILN_NO_UNROLL
    for (; pane < end; ++pane) {
      const TimeRange times = panes[pane];
      const int32_t before_ms = offset_of(times.min_ms - 1);
      const int32_t through_ms = offset_of(times.max_ms);
      if (before_ms >= last_ms) break;
      if (through_ms > edge_ms) {
        const int begin = before_ms > edge_ms ? reader.CountThroughOffset(before_ms) : edge;
        edge_ms = std::min(through_ms, last_ms);
        edge = reader.CountThroughOffset(edge_ms);
        if (begin < edge) {
          AddSamples(state, function, reader, begin, edge);
          scanned += !kLooksUp ? edge - begin : looked_up ? 0 : 1;
          looked_up = true;
        }
      }
      if (through_ms > last_ms) break;
      close_pane();
    }
    counts.Add(tier, scanned);
  };
  ForEachChunk(view, row, {panes[first].min_ms, panes[end - 1].max_ms}, deal);
  KILN_NO_UNROLL
  for (; pane < end; ++pane) close_pane();
}

// Computes a sum, a mean or a counter's increase one value at a time, as Prometheus does.
KILN_HOST_DEVICE __attribute__((noinline)) inline double ScanInSequence(ScanView view, uint32_t row,
                                                                        WindowFunction function, TimeRange window) {
  const bool counter = function == WindowFunction::kRate || function == WindowFunction::kIncrease;
  SequentialSum sum(function == WindowFunction::kAvg);
  ChangeState ends;
  double change = 0;
  // A counter needs a second pass, since its falls are added to the difference of its ends.
  KILN_NO_UNROLL
  for (int pass = 0; pass < (counter ? 2 : 1); ++pass) {
    change = ends.last - ends.first;
    double previous = -HUGE_VAL;
    ForEachChunk(view, row, window,
                 [&](const codec::Chunk& chunk, const uint64_t* words, TimeRange part, Tier /*tier*/) {
                   const codec::ChunkReader<codec::WordPlanes> reader(chunk, words);
                   const int end = reader.CountThrough(part.max_ms);
                   KILN_NO_UNROLL
                   for (int i = reader.CountThrough(part.min_ms - 1); i < end; ++i) {
                     const double value = reader.ValueAt(i);
                     if (IsStale(value)) continue;
                     if (!counter) {
                       sum.Add(value);
                     } else if (pass == 0) {
                       const int64_t time_ms = reader.TimeAt(i);
                       ends.Merge(WindowFunction::kDelta, {value, value, time_ms, time_ms, 0, 0, 1});
                     } else if (value < previous) {
                       change += previous;
                     }
                     previous = value;
                   }
                 });
  }
  return counter ? ends.Extrapolate(function, window, change) : sum.Result();
}

template <typename State>
KILN_HOST_DEVICE bool NeedsSequence(const State& state) {
  if constexpr (requires { state.NeedsSequence(); }) {
    return state.NeedsSequence();
  } else {
    return false;
  }
}

template <typename State>
KILN_HOST_DEVICE double FinishWindow(const State& state, const ScanView& view, uint32_t row, WindowFunction function,
                                     TimeRange window) {
  return NeedsSequence(state) ? ScanInSequence(view, row, function, window) : state.Result(function, window);
}

}  // namespace kiln::compute
