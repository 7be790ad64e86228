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
    const int64_t limit = LargestDecimalAtMostPivot(reader);
    int at_most = 0;
    int64_t below = INT64_MIN;
    int64_t above = INT64_MAX;
    if (reader.flat() || chunk.Has(codec::Chunk::kAscending)) {
      const int cut = static_cast<int>(
          FirstWhere(begin, end, [&](uint32_t i) { return reader.DecimalAt(static_cast<int>(i)) > limit; }));
      at_most = cut - begin;
      if (cut > begin) below = reader.DecimalAt(cut - 1);
      if (cut < end) above = reader.DecimalAt(cut);
    } else {
      const int64_t code_limit = (limit - chunk.min) >> chunk.shift;
      int64_t code_below = -1;
      int64_t code_above = INT64_MAX;
      reader.column().ForEachGroup(begin, end, [&](const codec::Group& group, uint64_t mask) {
        const auto base = static_cast<int64_t>(group.base);
        const int64_t top = base + (int64_t{1} << group.width) - 1;
        const uint64_t low = code_limit < base   ? 0
                             : code_limit >= top ? mask
                                                 : mask & Kernels::AtMost(group, code_limit - base);
        at_most += codec::CountBits(low);
        // A group whose header shows that it holds nothing nearer to the pivot is not searched.
        if (low != 0 && std::min(top, code_limit) > code_below) {
          code_below = std::max(code_below, base + static_cast<int64_t>(Kernels::Extreme(group, low, true)));
        }
        if (low != mask && std::max(base, code_limit + 1) < code_above) {
          code_above = std::min(code_above, base + static_cast<int64_t>(Kernels::Extreme(group, mask ^ low, false)));
        }
      });
      if (at_most > 0) below = reader.SumOf(1, code_below);
      if (at_most < end - begin) above = reader.SumOf(1, code_above);
    }
    split.Merge({.count = static_cast<uint64_t>(end - begin),
                 .at_most = static_cast<uint64_t>(at_most),
                 .below = below == INT64_MIN ? -HUGE_VAL : reader.Scale(below),
                 .above = above == INT64_MAX ? HUGE_VAL : reader.Scale(above),
                 .ceiling = reader.Scale(chunk.max)});
  }

  template <typename Kernels>
  KILN_HOST_DEVICE void AddFloats(WindowFunction /*function*/, const codec::ChunkReader<Kernels>& /*reader*/,
                                  codec::Floats floats, int begin, int end) {
    if (floats.stride_bytes == 0) return split.Add(floats[0], pivot, end - begin);
    split.Merge(Kernels::SplitFloats(floats, begin, end, pivot));
  }

  // From one below the chunk's smallest decimal to its largest.
  template <typename Reader>
  KILN_HOST_DEVICE int64_t LargestDecimalAtMostPivot(const Reader& reader) const {
    const codec::Chunk& chunk = reader.chunk();
    if (pivot < reader.Scale(chunk.min)) return chunk.min - 1;
    if (pivot >= reader.Scale(chunk.max)) return chunk.max;
    auto decimal = static_cast<int64_t>(std::floor(pivot * codec::PowerOfTen(chunk.exponent)));
    while (reader.Scale(decimal) > pivot) --decimal;
    while (reader.Scale(decimal + 1) <= pivot) ++decimal;
    return decimal;
  }
};

}  // namespace kiln::compute
