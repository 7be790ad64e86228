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

// Adds the samples [begin, end) of a chunk, cutting the range at exceptions. Returns how many count as scanned.
template <typename State, typename Kernels>
KILN_HOST_DEVICE int AddSamples(State& state, WindowFunction function, const codec::ChunkReader<Kernels>& reader,
                                int begin, int end) {
  const int scanned = std::is_same_v<State, LastState> ? 1 : end - begin;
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
  return scanned;
}

// The state of one series over `range`, found with no knowledge of its neighbours: one GPU thread's work.
template <typename State, typename Counts>
KILN_HOST_DEVICE State ScanRange(const ScanView& view, uint32_t row, WindowFunction function, TimeRange range,
                                 Counts& counts) {
  State state;
  ForEachChunk(view, row, range, [&](const codec::Chunk& chunk, const uint64_t* words, TimeRange part, Tier tier) {
    const codec::ChunkReader<ScalarKernels> reader(chunk, words);
    const int begin = reader.CountThrough(part.min_ms - 1);
    const int end = reader.CountThrough(part.max_ms);
    if (begin < end) counts.Add(tier, AddSamples(state, function, reader, begin, end));
  });
  return state;
}

// Adds up a window one value at a time, as Prometheus does: its sum, its mean or, for a counter, `start` and the values
// before each fall.
KILN_HOST_DEVICE __attribute__((noinline)) inline double AddInSequence(ScanView view, uint32_t row,
                                                                       WindowFunction function, TimeRange window,
                                                                       double start) {
  const bool counter = function == WindowFunction::kRate || function == WindowFunction::kIncrease;
  SequentialSum sum(function == WindowFunction::kAvg);
  double previous = -HUGE_VAL;
  ForEachChunk(view, row, window, [&](const codec::Chunk& chunk, const uint64_t* words, TimeRange part, Tier /*tier*/) {
    const codec::ChunkReader<codec::WordPlanes> reader(chunk, words);
    const int end = reader.CountThrough(part.max_ms);
    KILN_NO_UNROLL
    for (int i = reader.CountThrough(part.min_ms - 1); i < end; ++i) {
      const double value = reader.ValueAt(i);
      if (IsStale(value)) continue;
      sum.Add(value);
      if (value < previous) start += previous;
      previous = value;
    }
  });
  return counter ? start : sum.Result();
}

template <typename State>
KILN_HOST_DEVICE double FinishWindow(const State& state, const ScanView& view, uint32_t row, WindowFunction function,
                                     TimeRange window) {
  if constexpr (std::is_same_v<State, SumState>) {
    if (state.NeedsSequence()) return AddInSequence(view, row, function, window, 0);
  } else if constexpr (std::is_same_v<State, ChangeState>) {
    if (state.NeedsSequence()) {
      return state.Extrapolate(function, window, AddInSequence(view, row, function, window, state.last - state.first));
    }
  }
  return state.Result(function, window);
}

}  // namespace kiln::compute
