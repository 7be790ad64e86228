#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/compensated_sum.h"
#include "base/host_device.h"
#include "codec/chunk_reader.h"
#include "compute/accumulator.h"
#include "compute/operations.h"

// The families of window functions, written once for the CPU and the GPU. A state starts empty and takes the samples of
// one series in time order, as ranges [begin, end) of a chunk that are never empty:
//
//   AddPacked(function, reader, begin, end)          decimals, with no exception among them
//   AddFloats(function, reader, floats, begin, end)  plain values, perhaps with stale markers
//   Merge(function, later)                           the state of the time that follows
//   Result(function, window)
//
// A state with NeedsSequence() may say that the order of additions would show in its result; see window_scan.h.
// States have no padding: HBM must first read any 32 bytes that are only partly written.
namespace kiln::compute {

// A result this much smaller than its terms has lost enough digits to differ from Prometheus's by nearly 1e-9.
inline constexpr double kCancellationLimit = 1e-6;

KILN_HOST_DEVICE inline bool IsWholeSummarized(const codec::Chunk& chunk, int begin, int end) {
  return end - begin == chunk.count && chunk.Has(codec::Chunk::kSummarized);
}

// Reducers for values of a summarized chunk. The SIMD back end overrides them.
struct ScalarKernels : codec::WordPlanes {
  KILN_HOST_DEVICE static CompensatedSum SumFloats(codec::Floats floats, int begin, int end) {
    CompensatedSum total;
    KILN_NO_UNROLL
    for (int i = begin; i < end; ++i) total.Add(floats[i]);
    return total;
  }

  KILN_HOST_DEVICE static double ExtremeFloat(codec::Floats floats, int begin, int end, bool largest) {
    double extreme = floats[begin];
    KILN_NO_UNROLL
    for (int i = begin + 1; i < end; ++i) {
      extreme = largest ? std::fmax(extreme, floats[i]) : std::fmin(extreme, floats[i]);
    }
    return extreme;
  }
};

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
    int64_t sum = 0;
    if (IsWholeSummarized(chunk, begin, end)) {
      sum = chunk.sum;
    } else if (chunk.encoding == codec::Encoding::kDecimal) {
      sum = reader.SumOf(samples, Kernels::SumCodes(reader.column(), begin, end));
    } else {
      KILN_NO_UNROLL
      for (int i = begin; i < end; ++i) sum += reader.DecimalAt(i);
    }
    const double scaled = reader.Scale(sum);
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

  // Exactly, so that the mean of a constant is that constant.
  KILN_HOST_DEVICE void AddRepeated(double value, double times) {
    const double product = value * times;
    total.Merge({product, std::fma(value, times, -product)});
    if (value != std::trunc(value) || std::fabs(value) >= codec::kDecimalLimit) rounded += std::fabs(product);
  }

  KILN_HOST_DEVICE void Merge(WindowFunction /*function*/, const SumState& later) {
    total.Merge(later.total);
    rounded += later.rounded;
    count += later.count;
  }

  KILN_HOST_DEVICE bool NeedsSequence() const {
    return rounded == HUGE_VAL || std::fabs(total.sum) < kCancellationLimit * rounded;
  }

  KILN_HOST_DEVICE double Result(WindowFunction function, TimeRange /*window*/) const {
    if (count == 0) return Absent();
    return function == WindowFunction::kAvg ? total.Mean(static_cast<double>(count)) : total.Total();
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
  KILN_HOST_DEVICE double Result(WindowFunction /*function*/, TimeRange /*window*/) const {
    return count == 0 ? Absent() : count;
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
      uint64_t best = largest ? 0 : UINT64_MAX;
      reader.column().ForEachGroup(begin, end, [&](const codec::Group& group, uint64_t mask) {
        // A group whose header shows that it cannot win is not read.
        if (largest ? group.base + (uint64_t{1} << group.width) - 1 <= best : group.base >= best) return;
        const uint64_t code = group.base + Kernels::Extreme(group, mask, largest);
        if (largest == (code > best)) best = code;
      });
      extreme = reader.SumOf(1, best);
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
  KILN_HOST_DEVICE double Result(WindowFunction /*function*/, TimeRange /*window*/) const { return value; }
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
    while (function != WindowFunction::kInstant && end > begin && IsStale(floats[end - 1])) --end;
    if (end > begin) *this = {floats[end - 1], reader.TimeAt(end - 1)};
  }

  KILN_HOST_DEVICE void Merge(WindowFunction /*function*/, const LastState& later) {
    if (later.time_ms > time_ms) *this = later;
  }
  KILN_HOST_DEVICE double Result(WindowFunction /*function*/, TimeRange window) const {
    return time_ms >= window.min_ms ? value : Absent();
  }
};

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
  KILN_HOST_DEVICE bool NeedsSequence() const {
    return resets_size >= codec::kOrdinaryLimit || std::fabs(change()) < 1e2 * kCancellationLimit * resets_size;
  }

  KILN_HOST_DEVICE double Result(WindowFunction function, TimeRange window) const {
    return Extrapolate(function, window, change());
  }

  // Stretches `change` toward the window's edges, by Prometheus's rule.
  KILN_HOST_DEVICE double Extrapolate(WindowFunction function, TimeRange window, double change) const {
    if (count < 2) return Absent();
    const int64_t start_ms = window.min_ms - 1;
    const double span = static_cast<double>(last_ms - first_ms) / 1000;
    const double interval = span / static_cast<double>(count - 1);
    double before = static_cast<double>(first_ms - start_ms) / 1000;
    double after = static_cast<double>(window.max_ms - last_ms) / 1000;
    if (before >= interval * 1.1) before = interval / 2;
    if (after >= interval * 1.1) after = interval / 2;
    if (function != WindowFunction::kDelta && change > 0 && first >= 0) {
      const double to_zero = span * (first / change);
      if (to_zero < before) before = to_zero;
    }
    double factor = (span + before + after) / span;
    if (function == WindowFunction::kRate) factor /= static_cast<double>(window.max_ms - start_ms) / 1000;
    return change * factor;
  }
};

// Calls `use` with an empty state of the family that computes `function`.
template <typename Use>
decltype(auto) WithState(WindowFunction function, Use&& use) {
  switch (function) {
    case WindowFunction::kInstant:
    case WindowFunction::kLast:
      return use(LastState{});
    case WindowFunction::kCount:
      return use(CountState{});
    case WindowFunction::kSum:
    case WindowFunction::kAvg:
      return use(SumState{});
    case WindowFunction::kMin:
    case WindowFunction::kMax:
      return use(ExtremumState{});
    case WindowFunction::kRate:
    case WindowFunction::kIncrease:
    case WindowFunction::kDelta:
      break;
  }
  return use(ChangeState{});
}

}  // namespace kiln::compute
