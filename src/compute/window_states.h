#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/compensated_sum.h"
#include "base/host_device.h"
#include "codec/chunk_reader.h"
#include "compute/accumulator.h"
#include "compute/operations.h"
#include "compute/scalar_kernels.h"

// The families of window functions, written once for the CPU and the GPU. A state starts empty and takes the samples of
// one series in time order, as ranges [begin, end) of a chunk that are never empty:
//
//   AddPacked(function, reader, begin, end)          decimals, with no exception among them
//   AddFloats(function, reader, floats, begin, end)  plain values, perhaps with stale markers
//   Merge(function, later)                           the state of the time that follows
//   Result(window)
//
// A state with NeedsSequence(window) may say that the order of additions would show in its result; see whole_windows.h.
// States have no padding: HBM must first read any 32 bytes that are only partly written.
namespace kiln::compute {

// A result this much smaller than its terms has lost enough digits to differ from Prometheus's by nearly 1e-9.
inline constexpr double kCancellationLimit = 1e-6;

KILN_HOST_DEVICE inline bool IsWholeSummarized(const codec::Chunk& chunk, int begin, int end) {
  return end - begin == chunk.count && chunk.Has(codec::Chunk::kSummarized);
}

// The positions of a packed chunk's group that another value follows. The last position's bit means nothing.
template <typename Kernels>
KILN_HOST_DEVICE uint64_t BeforeChanges(const codec::ChunkReader<Kernels>& reader, const codec::Group& group) {
  if (reader.chunk().encoding != codec::Encoding::kDelta) return Kernels::Differs(group);
  if (group.base != 0) return ~uint64_t{0};
  const int64_t zero = 0;
  uint64_t rises = 0;
  Kernels::template FindAbove<1>(group, &zero, &rises);
  return rises >> 1;
}

struct alignas(16) SumState {
  CompensatedSum total;
  double rounded = 0;  // Bounds the sizes of the terms that may have been rounded. Infinite after a huge, finite one.
  uint64_t count = 0;

  template <typename Kernels>
  KILN_HOST_DEVICE void AddPacked(WindowFunction /*function*/, const codec::ChunkReader<Kernels>& reader, int begin,
                                  int end) {
    const codec::Chunk& chunk = reader.chunk();
    const int samples = end - begin;
    count += samples;
    if (reader.flat()) return AddRepeated(reader.Scale(chunk.min), samples);
    const double scaled = reader.Scale(reader.SumDecimals(begin, end));
    total.Add(scaled);
    if (chunk.exponent == 0 && std::fabs(scaled) < codec::kDecimalLimit) return;
    rounded += std::fabs(scaled);
    if (chunk.min < 0) rounded -= 2 * samples * reader.Scale(chunk.min);
  }

  template <typename Kernels>
  KILN_HOST_DEVICE void AddFloats(WindowFunction /*function*/, const codec::ChunkReader<Kernels>& reader,
                                  codec::Floats floats, int begin, int end) {
    const codec::Chunk& chunk = reader.chunk();
    if (chunk.Has(codec::Chunk::kSummarized)) {
      const int samples = end - begin;
      count += samples;
      if (floats.stride_bytes == 0) return AddRepeated(floats[0], samples);
      const CompensatedSum sum =
          samples == chunk.count ? CompensatedSum{FromBits(chunk.sum)} : Kernels::SumFloats(floats, begin, end);
      total.Merge(sum);
      rounded += std::fabs(sum.sum) - 2 * samples * std::fmin(FromBits(chunk.min), 0.0);
      return;
    }
    KILN_NO_UNROLL
    for (int i = begin; i < end; ++i) {
      const double value = floats[i];
      if (IsStale(value)) continue;
      ++count;
      total.Add(value);
      // Infinities and NaN give the same result in any order.
      const double size = std::fabs(value);
      if (size < HUGE_VAL) rounded += size < codec::kOrdinaryLimit ? size : HUGE_VAL;
    }
  }

  KILN_HOST_DEVICE void AddRepeated(double value, double times) {
    total.AddProduct(value, times);
    if (value != std::trunc(value) || std::fabs(value) >= codec::kDecimalLimit) rounded += std::fabs(value * times);
  }

  KILN_HOST_DEVICE void Merge(WindowFunction /*function*/, const SumState& later) {
    total.Merge(later.total);
    rounded += later.rounded;
    count += later.count;
  }

  KILN_HOST_DEVICE bool NeedsSequence(const Window& /*window*/) const {
    return rounded == HUGE_VAL || std::fabs(total.sum) < kCancellationLimit * rounded;
  }

  KILN_HOST_DEVICE double Result(const Window& window) const {
    if (count == 0) return Absent();
    return window.function == WindowFunction::kAvg ? total.Mean(static_cast<double>(count)) : total.Total();
  }
};

struct CountState {
  uint32_t count = 0;

  template <typename Reader>
  KILN_HOST_DEVICE void AddPacked(WindowFunction /*function*/, const Reader& /*reader*/, int begin, int end) {
    count += end - begin;
  }

  template <typename Reader>
  KILN_HOST_DEVICE void AddFloats(WindowFunction /*function*/, const Reader& reader, codec::Floats floats, int begin,
                                  int end) {
    count += end - begin;
    if (reader.chunk().Has(codec::Chunk::kSummarized)) return;
    KILN_NO_UNROLL
    for (int i = begin; i < end; ++i) count -= IsStale(floats[i]) ? 1 : 0;
  }

  KILN_HOST_DEVICE void Merge(WindowFunction /*function*/, const CountState& later) { count += later.count; }
  KILN_HOST_DEVICE double Result(const Window& window) const {
    if (count == 0) return Absent();
    return window.function == WindowFunction::kPresent ? 1 : count;
  }
};

struct ExtremumState {
  double value = Absent();

  template <typename Kernels>
  KILN_HOST_DEVICE void AddPacked(WindowFunction function, const codec::ChunkReader<Kernels>& reader, int begin,
                                  int end) {
    const codec::Chunk& chunk = reader.chunk();
    const bool largest = function == WindowFunction::kMax;
    int64_t extreme = largest ? chunk.max : chunk.min;
    if (reader.flat() || IsWholeSummarized(chunk, begin, end)) return Merge(function, {reader.Scale(extreme)});
    if (!Displaces(reader.Scale(extreme), value, largest)) return;
    if (chunk.Has(codec::Chunk::kAscending)) {
      extreme = reader.DecimalAt(largest ? end - 1 : begin);
    } else {
      extreme = reader.SumOf(1, Kernels::ExtremeCode(chunk, reader.column(), begin, end, largest));
    }
    Merge(function, {reader.Scale(extreme)});
  }

  template <typename Kernels>
  KILN_HOST_DEVICE void AddFloats(WindowFunction function, const codec::ChunkReader<Kernels>& reader,
                                  codec::Floats floats, int begin, int end) {
    const codec::Chunk& chunk = reader.chunk();
    const bool largest = function == WindowFunction::kMax;
    if (chunk.Has(codec::Chunk::kSummarized)) {
      const bool summary_tells = floats.stride_bytes == 0 || end - begin == chunk.count;
      return Merge(function, {summary_tells ? FromBits(largest ? chunk.max : chunk.min)
                                            : Kernels::ExtremeFloat(floats, begin, end, largest)});
    }
    KILN_NO_UNROLL
    for (int i = begin; i < end; ++i) Merge(function, {floats[i]});
  }

  // A stale marker is absent too, so it is passed over.
  KILN_HOST_DEVICE void Merge(WindowFunction function, const ExtremumState& later) {
    if (!IsAbsent(later.value) && Displaces(later.value, value, function == WindowFunction::kMax)) value = later.value;
  }
  KILN_HOST_DEVICE double Result(const Window& /*window*/) const { return value; }
};

// It may reach back beyond its window, so that the state of one window can be carried on into the next.
struct alignas(16) LastState {
  double value = Absent();  // An instant selector stops at a stale marker, which leaves this absent.
  int64_t time_ms = INT64_MIN;

  template <typename Reader>
  KILN_HOST_DEVICE void AddPacked(WindowFunction /*function*/, const Reader& reader, int /*begin*/, int end) {
    *this = {reader.Scale(reader.DecimalAt(end - 1)), reader.TimeAt(end - 1)};
  }

  template <typename Reader>
  KILN_HOST_DEVICE void AddFloats(WindowFunction function, const Reader& reader, codec::Floats floats, int begin,
                                  int end) {
    while (function > WindowFunction::kInstantTime && end > begin && IsStale(floats[end - 1])) --end;
    if (end > begin) *this = {floats[end - 1], reader.TimeAt(end - 1)};
  }

  KILN_HOST_DEVICE void Merge(WindowFunction /*function*/, const LastState& later) {
    if (later.time_ms > time_ms) *this = later;
  }
  KILN_HOST_DEVICE double Result(const Window& window) const {
    if (time_ms < window.times.min_ms || IsAbsent(value)) return Absent();
    const bool timed = window.function == WindowFunction::kInstantTime || window.function == WindowFunction::kLastTime;
    return timed ? Seconds(time_ms) : value;
  }
};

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

}  // namespace kiln::compute
