#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "compute/series_walk.h"
#include "compute/window_states.h"

// The passes over a window in which its quantile is found; see window_quantile.h. Each takes samples like a window
// state, and compares them with its pivots 64 at a time, still packed.
namespace kiln::compute {

inline constexpr int kPivots = 8;
inline constexpr uint32_t kCollectedMax = 32;

// Some values, none of them NaN, and bounds that hold them all.
struct ValueBin {
  uint64_t count = 0;
  double min = HUGE_VAL;
  double max = -HUGE_VAL;

  KILN_HOST_DEVICE void Add(uint64_t more, double at_least, double at_most) {
    *this = {count + more, std::min(min, at_least), std::max(max, at_most)};
  }
};

// The codes of a packed chunk, as values.
template <typename Reader>
struct CodeScale {
  KILN_HOST_DEVICE explicit CodeScale(const Reader& of)
      : reader(of), min(of.Scale(of.chunk().min)), max(of.Scale(of.chunk().max)) {}

  KILN_HOST_DEVICE int64_t CodeOf(int64_t decimal) const {
    return (decimal - reader.chunk().min) >> reader.chunk().shift;
  }
  KILN_HOST_DEVICE int64_t top() const { return CodeOf(reader.chunk().max); }
  KILN_HOST_DEVICE double ValueOf(int64_t code) const { return reader.Scale(reader.SumOf(1, code)); }

  // From -1 to top().
  KILN_HOST_DEVICE int64_t LargestThrough(double value) const {
    if (value < min) return -1;
    if (value >= max) return top();
    auto decimal = static_cast<int64_t>(std::floor(value * codec::PowerOfTen(reader.chunk().exponent)));
    while (reader.Scale(decimal) > value) --decimal;
    while (reader.Scale(decimal + 1) <= value) ++decimal;
    return CodeOf(decimal);
  }

  // For a chunk that never falls: the first of [begin, end) whose code is above `limit`, or `end`.
  KILN_HOST_DEVICE int FirstAbove(int64_t limit, int begin, int end) const {
    if (limit < 0 || limit >= top()) return limit < 0 ? begin : end;
    return static_cast<int>(
        FirstWhere(begin, end, [&](uint32_t i) { return CodeOf(reader.DecimalAt(static_cast<int>(i))) > limit; }));
  }

  const Reader& reader;
  double min;
  double max;
};

// Counts and bounds the values, mostly from directory entries.
struct SurveyPass {
  ValueBin numbers;
  uint64_t nans = 0;

  template <typename Reader>
  KILN_HOST_DEVICE void AddPacked(WindowFunction /*function*/, const Reader& reader, int begin, int end) {
    numbers.Add(end - begin, reader.Scale(reader.chunk().min), reader.Scale(reader.chunk().max));
  }

  template <typename Reader>
  KILN_HOST_DEVICE void AddFloats(WindowFunction /*function*/, const Reader& reader, codec::Floats floats, int begin,
                                  int end) {
    const codec::Chunk& chunk = reader.chunk();
    if (chunk.Has(codec::Chunk::kSummarized)) return numbers.Add(end - begin, FromBits(chunk.min), FromBits(chunk.max));
    KILN_NO_UNROLL
    for (int i = begin; i < end; ++i) {
      const double value = floats[i];
      if (!IsNan(value)) numbers.Add(1, value, value);
      nans += IsNan(value) && !IsStale(value) ? 1 : 0;
    }
  }
};

// Bin i takes the values above pivot i - 1 and up to pivot i. Its bounds lie there too.
struct BinningPass {
  double pivots[kPivots];  // They never fall.
  ValueBin bins[kPivots + 1];

  template <typename Kernels>
  KILN_HOST_DEVICE void AddPacked(WindowFunction /*function*/, const codec::ChunkReader<Kernels>& reader, int begin,
                                  int end) {
    const CodeScale scale(reader);
    int64_t limits[kPivots];
    int above[kPivots + 1] = {};
    KILN_NO_UNROLL
    for (int i = 0; i < kPivots; ++i) limits[i] = scale.LargestThrough(pivots[i]);
    if (reader.chunk().Has(codec::Chunk::kAscending) || limits[0] == scale.top() || limits[kPivots - 1] < 0) {
      KILN_NO_UNROLL
      for (int i = 0; i < kPivots; ++i) above[i] = end - scale.FirstAbove(limits[i], begin, end);
    } else {
      Kernels::template CountAbove<kPivots>(reader.column(), begin, end, limits, above);
    }
    KILN_NO_UNROLL
    for (int i = 0; i <= kPivots; ++i) {
      const int count = (i == 0 ? end - begin : above[i - 1]) - above[i];
      if (count == 0) continue;
      bins[i].Add(count, i == 0 ? scale.min : scale.ValueOf(limits[i - 1] + 1),
                  i == kPivots ? scale.max : scale.ValueOf(limits[i]));
    }
  }

  template <typename Reader>
  KILN_HOST_DEVICE void AddFloats(WindowFunction /*function*/, const Reader& /*reader*/, codec::Floats floats,
                                  int begin, int end) {
    const int times = floats.stride_bytes == 0 ? end - begin : 1;
    // Most values soon lie outside the pivots, and these two bins can stay in registers.
    ValueBin lowest = bins[0];
    ValueBin highest = bins[kPivots];
    KILN_NO_UNROLL
    for (int i = begin; i < end; i += times) {
      const double value = floats[i];
      if (value <= pivots[0]) {
        lowest.Add(times, value, value);
      } else if (value > pivots[kPivots - 1]) {
        highest.Add(times, value, value);
      } else if (!IsNan(value)) {
        int bin = 0;
        for (const double pivot : pivots) bin += value > pivot ? 1 : 0;
        bins[bin].Add(times, value, value);
      }
    }
    bins[0] = lowest;
    bins[kPivots] = highest;
  }
};

// Lists the values from `low` to `high`, and lowers `next` to the smallest beyond them.
struct CollectingPass {
  double low;
  double high;
  double next;
  uint32_t count = 0;
  double values[kCollectedMax];

  template <typename Kernels>
  KILN_HOST_DEVICE void AddPacked(WindowFunction /*function*/, const codec::ChunkReader<Kernels>& reader, int begin,
                                  int end) {
    const CodeScale scale(reader);
    const auto largest_below = [&](double value) { return scale.LargestThrough(std::nextafter(value, -HUGE_VAL)); };
    const int64_t last = scale.LargestThrough(high);
    int64_t limits[] = {std::min(largest_below(low), last), last, std::max(largest_below(next), last)};
    if (limits[0] == limits[2]) return;
    if (reader.chunk().Has(codec::Chunk::kAscending)) {
      const int stop = scale.FirstAbove(last, begin, end);
      KILN_NO_UNROLL
      for (int i = scale.FirstAbove(limits[0], begin, end); i <= stop && i < end; ++i) {
        Add(reader.Scale(reader.DecimalAt(i)));
      }
      return;
    }
    const int64_t known = limits[2];
    reader.column().ForEachGroup(begin, end, [&](const codec::Group& group, uint64_t mask) {
      uint64_t above[3];
      Kernels::template FindAbove<3>(group, limits, above);
      KILN_NO_UNROLL
      for (uint64_t within = above[0] & ~above[1] & mask; within != 0; within &= within - 1) {
        Add(scale.ValueOf(group.base + Kernels::Remainder(group, codec::CountBits(~within & (within - 1)))));
      }
      const uint64_t nearer = above[1] & ~above[2] & mask;
      if (nearer != 0) limits[2] = static_cast<int64_t>(group.base + Kernels::Extreme(group, nearer, false)) - 1;
    });
    if (limits[2] < known) next = std::min(next, scale.ValueOf(limits[2] + 1));
  }

  template <typename Reader>
  KILN_HOST_DEVICE void AddFloats(WindowFunction /*function*/, const Reader& /*reader*/, codec::Floats floats,
                                  int begin, int end) {
    KILN_NO_UNROLL
    for (int i = begin; i < end; ++i) Add(floats[i]);
  }

  // Only a chunk with a false summary can bring more values than were counted.
  KILN_HOST_DEVICE void Add(double value) {
    if (value > high) {
      next = std::min(next, value);
    } else if (value >= low && count < kCollectedMax) {
      values[count++] = value;
    }
  }

  KILN_HOST_DEVICE void Sort() {
    KILN_NO_UNROLL
    for (uint32_t sorted = 1; sorted < count; ++sorted) {
      const double value = values[sorted];
      uint32_t at = sorted;
      for (; at > 0 && values[at - 1] > value; --at) values[at] = values[at - 1];
      values[at] = value;
    }
  }
};

}  // namespace kiln::compute
