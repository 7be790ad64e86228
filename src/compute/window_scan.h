#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "base/host_device.h"
#include "codec/chunk_reader.h"
#include "compute/change_states.h"
#include "compute/moment_state.h"
#include "compute/series_walk.h"
#include "compute/sifted_state.h"
#include "compute/whole_windows.h"
#include "compute/window_states.h"

// Feeds stored samples to window states, and turns the states into cells. Shared by the CPU and the GPU.
namespace kiln::compute {

// Stands for the state of the functions that have none, and whose windows are each read by a WholeWindow.
struct NoState {};

// Calls `use` with an empty state of the family that computes `function`.
template <typename Use>
decltype(auto) WithState(WindowFunction function, const Windows& windows, Use&& use) {
  using enum WindowFunction;
  if (function <= kLastTime) return use(LastState{});
  if (function <= kInstantDelta) return use(EndState{});
  if (function <= kPresent) return use(CountState{});
  if (function <= kAvg) return use(SumState{});
  if (function <= kMax) return use(ExtremumState{});
  if (function <= kDelta) return use(ChangeState{});
  if (function <= kResets) return use(TransitionState{});
  if (function <= kShareWithBits) return use(SiftedState{});
  if (function <= kPrediction && windows.step_ms > 0) return use(MomentState{});
  return use(NoState{});
}

// Whether the windows must be cut into panes, and put together again by sweeps. Carrying a LastState needs none of
// that, but each thread then walks back over a whole window, which is cheap only while that is short.
inline bool NeedsSweeps(WindowFunction function, const Windows& windows) {
  constexpr int64_t kCarriedRangeMsMax = 3'600'000;
  return WithState(function, windows, [&]<typename State>(State /*empty*/) {
    const bool is_carried = std::is_same_v<State, LastState> && windows.range_ms <= kCarriedRangeMsMax;
    return windows.steps > 1 && windows.range_ms > windows.step_ms && !is_carried && !std::is_same_v<State, NoState>;
  });
}

template <typename State>
KILN_HOST_DEVICE State EmptyState(const WindowCall& call) {
  if constexpr (std::is_same_v<State, SiftedState>) return {.arguments = *call.arguments};
  return {};
}

// Walks one series once, dealing its chunks out to `panes[first]` up to `panes[end]`, which ascend, and calls
// `emit(pane, state)` for each in turn. This is the work of one CPU task or one GPU thread. A sample goes only to the
// first pane that holds it, so panes must be disjoint, except for LastState, which is carried from one to the next.
template <typename State, typename Kernels, typename Panes, typename Counts, typename Emit>
KILN_HOST_DEVICE void ScanPanes(const ScanView& view, uint32_t row, const WindowCall& call, const Panes& panes,
                                uint32_t first, uint32_t end, Counts& counts, Emit&& emit) {
  const WindowFunction function = call.function;
  State state = EmptyState<State>(call);
  uint32_t pane = first;
  constexpr bool kLooksUp = std::is_same_v<State, LastState>;
  bool looked_up = false;  // A look-up counts as one sample, however many chunks its pane has.
  const auto close_pane = [&] {
    emit(pane, state);
    looked_up = false;
    if constexpr (!kLooksUp) state = EmptyState<State>(call);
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

template <typename State>
KILN_HOST_DEVICE bool NeedsSequence(const State& state, const Window& window) {
  if constexpr (requires { state.NeedsSequence(window); }) {
    return state.NeedsSequence(window);
  } else {
    return false;
  }
}

// Computes a window one sample at a time, as Prometheus does, for a state that NeedsSequence.
template <typename State>
KILN_HOST_DEVICE __attribute__((noinline)) double ScanInSequence(ScanView view, uint32_t row, Window window) {
  const WholeWindow<codec::WordPlanes> whole(view, row, window);
  if constexpr (std::is_same_v<State, SumState>) return whole.Sum();
  if constexpr (std::is_same_v<State, ChangeState>) return whole.Increase();
  if constexpr (std::is_same_v<State, MomentState>) return whole.Moments();
  return Absent();
}

}  // namespace kiln::compute
