#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "compute/quantile.h"
#include "compute/series_walk.h"
#include "compute/window_states.h"

namespace kiln::compute {

// Takes samples like a window state, and counts them against a pivot, 64 at a time.
struct SplitState {
  double pivot;
  Split split;

  template <typename Kernels>
  KILN_HOST_DEVICE void AddPacked(WindowFunction /*function*/, const codec::ChunkReader<Kernels>& reader, int begin,
                                  int end) {
    const codec::Chunk& chunk = reader.chunk();
    split.count += end - begin;
    split.ceiling = std::max(split.ceiling, reader.Scale(chunk.max));
    if (!reader.flat() && !chunk.Has(codec::Chunk::kAscending)) return AddGroups(reader, begin, end);
    const int64_t limit = LargestDecimalThrough(pivot, reader);
    const auto cut = static_cast<int>(
        FirstWhere(begin, end, [&](uint32_t i) { return reader.DecimalAt(static_cast<int>(i)) > limit; }));
    split.at_most += cut - begin;
    if (cut > begin) split.below = std::max(split.below, reader.Scale(reader.DecimalAt(cut - 1)));
    if (cut < end) split.above = std::min(split.above, reader.Scale(reader.DecimalAt(cut)));
  }

  // A group is searched for the values nearest to the pivot only if its bounds allow a nearer one than is known.
  template <typename Kernels>
  KILN_HOST_DEVICE void AddGroups(const codec::ChunkReader<Kernels>& reader, int begin, int end) {
    const codec::Chunk& chunk = reader.chunk();
    const auto code_of = [&](int64_t decimal) { return (decimal - chunk.min) >> chunk.shift; };
    const int64_t limit = code_of(LargestDecimalThrough(pivot, reader));
    const int64_t known_below = code_of(LargestDecimalThrough(split.below, reader));
    const int64_t known_above = code_of(LargestDecimalThrough(split.above, reader)) + 1;
    int64_t below = known_below;
    int64_t above = known_above;
    int at_most = 0;
    reader.column().ForEachGroup(begin, end, [&](const codec::Group& group, uint64_t mask) {
      const auto base = static_cast<int64_t>(group.base);
      const uint64_t top = std::min<uint64_t>((uint64_t{1} << group.width) - 1, code_of(chunk.max) - base);
      typename Kernels::Comparison sides = {limit < base ? 0 : mask, top, 0};
      if (static_cast<uint64_t>(limit - base) < top) sides = Kernels::Compare(group, mask, limit - base);
      at_most += codec::CountBits(sides.at_most);
      if (sides.at_most != 0 && base + static_cast<int64_t>(sides.below_bound) > below) {
        below = std::max(below, base + static_cast<int64_t>(Kernels::Extreme(group, sides.at_most, true)));
      }
      if (sides.at_most != mask && base + static_cast<int64_t>(sides.above_bound) < above) {
        above = std::min(above, base + static_cast<int64_t>(Kernels::Extreme(group, mask ^ sides.at_most, false)));
      }
    });
    split.at_most += at_most;
    if (below > known_below) split.below = reader.Scale(reader.SumOf(1, below));
    if (above < known_above) split.above = reader.Scale(reader.SumOf(1, above));
  }

  template <typename Kernels>
  KILN_HOST_DEVICE void AddFloats(WindowFunction /*function*/, const codec::ChunkReader<Kernels>& /*reader*/,
                                  codec::Floats floats, int begin, int end) {
    if (floats.stride_bytes == 0) return split.Add(floats[0], pivot, end - begin);
    split.Merge(Kernels::SplitFloats(floats, begin, end, pivot));
  }

  // From one below the chunk's smallest decimal to its largest.
  template <typename Reader>
  KILN_HOST_DEVICE static int64_t LargestDecimalThrough(double value, const Reader& reader) {
    const codec::Chunk& chunk = reader.chunk();
    if (value < reader.Scale(chunk.min)) return chunk.min - 1;
    if (value >= reader.Scale(chunk.max)) return chunk.max;
    auto decimal = static_cast<int64_t>(std::floor(value * codec::PowerOfTen(chunk.exponent)));
    while (reader.Scale(decimal) > value) --decimal;
    while (reader.Scale(decimal + 1) <= value) ++decimal;
    return decimal;
  }
};

}  // namespace kiln::compute
