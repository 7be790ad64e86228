#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "compute/window_states.h"

// The window states that compare samples with their neighbours.
namespace kiln::compute {

// rate, increase and delta.
struct ChangeState {
  double first = 0;
  double last = 0;
  int64_t first_ms = 0;
  int64_t last_ms = 0;
  double resets = 0;       // The sum of the values after which a counter fell.
  double resets_size = 0;  // Bounds the sum of their sizes.
  uint64_t count = 0;

  template <typename Kernels>
  KILN_HOST_DEVICE void AddPacked(WindowFunction function, const codec::ChunkReader<Kernels>& reader, int begin,
                                  int end) {
    const codec::Chunk& chunk = reader.chunk();
    ChangeState part = {reader.Scale(reader.DecimalAt(begin)), reader.Scale(reader.DecimalAt(end - 1))};
    if (function != WindowFunction::kDelta && !chunk.Has(codec::Chunk::kAscending)) {
      int falls = 0;
      uint64_t codes = 0;
      uint64_t previous = 0;
      reader.column().ForEachGroup(begin, end, [&](const codec::Group& group, uint64_t mask) {
        const uint64_t before_fall = Kernels::Falls(group) & mask & (mask >> 1);
        falls += codec::CountBits(before_fall);
        if (before_fall != 0) codes += group.base * codec::CountBits(before_fall) + Kernels::Sum(group, before_fall);
        if (previous > group.base && previous > group.base + Kernels::Remainder(group, 0)) {
          ++falls;
          codes += previous;
        }
        previous = group.base + Kernels::Remainder(group, codec::kGroupSamples - 1);
      });
      part.resets = reader.Scale(reader.SumOf(falls, codes));
      part.resets_size = chunk.min < 0 ? reader.Scale(std::max(-chunk.min, chunk.max)) * falls : part.resets;
    }
    part.count = end - begin;
    AddPart(function, reader, part, begin, end - 1);
  }

  template <typename Reader>
  KILN_HOST_DEVICE void AddFloats(WindowFunction function, const Reader& reader, codec::Floats floats, int begin,
                                  int end) {
    ChangeState part;
    int first_index = 0;
    int last_index = 0;
    KILN_NO_UNROLL
    for (int i = begin; i < end; ++i) {
      const double value = floats[i];
      if (IsStale(value)) continue;
      if (part.count == 0) first_index = i;
      last_index = i;
      part.Merge(function, {.first = value, .last = value, .count = 1});
    }
    if (part.count != 0) AddPart(function, reader, part, first_index, last_index);
  }

  template <typename Reader>
  KILN_HOST_DEVICE void AddPart(WindowFunction function, const Reader& reader, ChangeState& part, int first_index,
                                int last_index) {
    if (count == 0) part.first_ms = reader.TimeAt(first_index);
    part.last_ms = reader.TimeAt(last_index);
    Merge(function, part);
  }

  KILN_HOST_DEVICE void Merge(WindowFunction function, const ChangeState& later) {
    if (later.count == 0) return;
    if (count == 0) {
      first = later.first;
      first_ms = later.first_ms;
    } else if (function != WindowFunction::kDelta && later.first < last) {
      resets += last;
      resets_size += std::fabs(last);
    }
    last = later.last;
    last_ms = later.last_ms;
    resets += later.resets;
    resets_size += later.resets_size;
    count += later.count;
  }

  KILN_HOST_DEVICE double change() const { return last - first + resets; }
  KILN_HOST_DEVICE bool NeedsSequence(const Window& /*window*/) const {
    return resets_size >= codec::kOrdinaryLimit || std::fabs(change()) < 1e2 * kCancellationLimit * resets_size;
  }

  KILN_HOST_DEVICE double Result(const Window& window) const {
    return Extrapolate(window.function, window.times, change());
  }

  // Stretches `change` toward the window's edges, by Prometheus's rule.
  KILN_HOST_DEVICE double Extrapolate(WindowFunction function, TimeRange window, double change) const {
    if (count < 2) return Absent();
    const int64_t start_ms = window.min_ms - 1;
    const double span = Seconds(last_ms - first_ms);
    const double interval = span / static_cast<double>(count - 1);
    double before = Seconds(first_ms - start_ms);
    double after = Seconds(window.max_ms - last_ms);
    if (before >= interval * 1.1) before = interval / 2;
    if (after >= interval * 1.1) after = interval / 2;
    if (function != WindowFunction::kDelta && change > 0 && first >= 0) {
      const double to_zero = span * (first / change);
      if (to_zero < before) before = to_zero;
    }
    double factor = (span + before + after) / span;
    if (function == WindowFunction::kRate) factor /= Seconds(window.max_ms - start_ms);
    return change * factor;
  }
};

// changes and resets.
struct TransitionState {
  double first = Absent();
  double last = Absent();
  uint64_t transitions = 0;

  template <typename Kernels>
  KILN_HOST_DEVICE void AddPacked(WindowFunction function, const codec::ChunkReader<Kernels>& reader, int begin,
                                  int end) {
    TransitionState part = {reader.Scale(reader.DecimalAt(begin)), reader.Scale(reader.DecimalAt(end - 1))};
    const bool resets = function == WindowFunction::kResets;
    if (!reader.flat() && !(resets && reader.chunk().Has(codec::Chunk::kAscending))) {
      reader.column().ForEachGroup(begin, end, [&](const codec::Group& group, uint64_t mask) {
        const uint64_t before = resets ? Kernels::Falls(group) : BeforeChanges(reader, group);
        part.transitions += codec::CountBits(before & mask & (mask >> 1));
      });
      KILN_NO_UNROLL
      for (int i = (begin | (codec::kGroupSamples - 1)) + 1; i < end; i += codec::kGroupSamples) {
        const int64_t rise = reader.DecimalAt(i) - reader.DecimalAt(i - 1);
        part.transitions += (resets ? rise < 0 : rise != 0) ? 1 : 0;
      }
    }
    Merge(function, part);
  }

  template <typename Reader>
  KILN_HOST_DEVICE void AddFloats(WindowFunction function, const Reader& /*reader*/, codec::Floats floats, int begin,
                                  int end) {
    if (floats.stride_bytes == 0) end = begin + 1;
    KILN_NO_UNROLL
    for (int i = begin; i < end; ++i) Merge(function, {floats[i], floats[i]});
  }

  // A stale marker is absent too, so it is passed over.
  KILN_HOST_DEVICE void Merge(WindowFunction function, const TransitionState& later) {
    if (IsAbsent(later.first)) return;
    if (IsAbsent(first)) {
      first = later.first;
    } else if (function == WindowFunction::kResets ? later.first < last
                                                   : later.first != last && !(IsNan(last) && IsNan(later.first))) {
      ++transitions;
    }
    last = later.last;
    transitions += later.transitions;
  }

  KILN_HOST_DEVICE double Result(const Window& /*window*/) const {
    return IsAbsent(first) ? Absent() : static_cast<double>(transitions);
  }
};

// The first sample of a window, or for irate and idelta its last two. Nothing else is read.
struct EndState {
  LastState outermost;
  LastState neighbour;

  KILN_HOST_DEVICE static bool TakesFirst(WindowFunction function) { return function <= WindowFunction::kFirstTime; }

  template <typename Reader>
  KILN_HOST_DEVICE void AddPacked(WindowFunction function, const Reader& reader, int begin, int end) {
    if (TakesFirst(function) && !IsAbsent(outermost.value)) return;
    const int stop = TakesFirst(function) ? begin + 1 : end;
    KILN_NO_UNROLL
    for (int i = std::max(begin, stop - 2); i < stop; ++i) {
      *this = {{reader.Scale(reader.DecimalAt(i)), reader.TimeAt(i)}, outermost};
    }
  }

  template <typename Reader>
  KILN_HOST_DEVICE void AddFloats(WindowFunction function, const Reader& reader, codec::Floats floats, int begin,
                                  int end) {
    const bool forward = TakesFirst(function);
    EndState part;
    KILN_NO_UNROLL
    for (int taken = 0; taken < end - begin && IsAbsent(part.neighbour.value); ++taken) {
      const int i = forward ? begin + taken : end - 1 - taken;
      const LastState sample = {floats[i], reader.TimeAt(i)};
      if (IsAbsent(part.outermost.value)) {
        part.outermost = sample;
      } else {
        part.neighbour = sample;
      }
    }
    Merge(function, part);
  }

  KILN_HOST_DEVICE void Merge(WindowFunction function, const EndState& later) {
    if (IsAbsent(later.outermost.value) || (TakesFirst(function) && !IsAbsent(outermost.value))) return;
    neighbour = IsAbsent(later.neighbour.value) ? outermost : later.neighbour;
    outermost = later.outermost;
  }

  KILN_HOST_DEVICE double Result(const Window& window) const {
    if (window.function == WindowFunction::kFirst || IsAbsent(outermost.value)) return outermost.value;
    if (window.function == WindowFunction::kFirstTime) return Seconds(outermost.time_ms);
    if (IsAbsent(neighbour.value)) return Absent();
    const double change = outermost.value - neighbour.value;
    if (window.function == WindowFunction::kInstantDelta) return change;
    return (outermost.value < neighbour.value ? outermost.value : change) /
           Seconds(outermost.time_ms - neighbour.time_ms);
  }
};

}  // namespace kiln::compute
