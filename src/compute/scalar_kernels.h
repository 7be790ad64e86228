#pragma once

#include <cmath>
#include <cstdint>

#include "base/compensated_sum.h"
#include "base/host_device.h"
#include "codec/chunk_reader.h"

namespace kiln::compute {

// Plain sums over a short run of points, each taken relative to the first so that the sums stay small.
struct RunSums {
  double count = 0, x = 0, y = 0, xx = 0, xy = 0, yy = 0;

  KILN_HOST_DEVICE void Add(double dx, double dy) {
    *this = {count + 1, x + dx, y + dy, xx + dx * dx, xy + dx * dy, yy + dy * dy};
  }
};

// Of some codes less an origin, and of their squares, modulo 2^64.
struct CodeSums {
  uint64_t sum = 0;
  uint64_t squares = 0;
};

KILN_HOST_DEVICE inline bool HasCodesWithin(int bits, const codec::Chunk& chunk) {
  return chunk.encoding == codec::Encoding::kDecimal && chunk.code_max() < uint64_t{1} << bits;
}

// The inner loops of the window states, as a GPU thread runs them. The SIMD back end overrides them.
struct ScalarKernels : codec::WordPlanes {
  // Codes up to this wide are squared on their planes. The sum of a chunk's squares then fits in 64 bits.
  static constexpr int kSquaredBitsMax = 26;

  // These two take the column of a kDecimal chunk that is not flat.
  KILN_HOST_DEVICE static uint64_t ExtremeCode(const codec::Chunk& /*chunk*/, const codec::Column& column, int begin,
                                               int end, bool largest) {
    uint64_t best = largest ? 0 : UINT64_MAX;
    column.ForEachGroup(begin, end, [&](const codec::Group& group, uint64_t mask) {
      // A group whose header shows that it cannot win is not read.
      if (largest ? group.base + (uint64_t{1} << group.width) - 1 <= best : group.base >= best) return;
      const uint64_t code = group.base + Extreme(group, mask, largest);
      if (largest == (code > best)) best = code;
    });
    return best;
  }

  KILN_HOST_DEVICE static CodeSums SquareCodes(const codec::Chunk& /*chunk*/, const codec::Column& column, int begin,
                                               int end, uint64_t origin) {
    uint64_t sum = 0;
    uint64_t squares = 0;
    column.ForEachGroup(begin, end, [&](const codec::Group& group, uint64_t mask) {
      const uint64_t base = group.base - origin;
      const uint64_t bases = base * codec::CountBits(mask);
      const uint64_t remainders = Sum(group, mask);
      sum += bases + remainders;
      squares += base * (bases + 2 * remainders) + SumSquares(group, mask);
    });
    return {sum, squares};
  }

  // These two take values of a summarized chunk.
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

  // Of the places [begin, end) of one unpacked group. If `times_ms` is null, x is 0.
  KILN_HOST_DEVICE static RunSums SumRun(const int64_t* times_ms, const int64_t* decimals, int begin, int end) {
    RunSums sums;
    for (int i = begin; i < end; ++i) {
      sums.Add(times_ms == nullptr ? 0 : static_cast<double>(times_ms[i] - times_ms[begin]),
               static_cast<double>(decimals[i] - decimals[begin]));
    }
    return sums;
  }
};

}  // namespace kiln::compute
