#pragma once

#include <algorithm>
#include <cstdint>

#include "base/host_device.h"
#include "codec/column.h"
#include "codec/plane_loops.h"

namespace kiln::codec {

// Arithmetic on planes, a word at a time: what a GPU thread runs. The SIMD back end overrides the parts that gain from
// vectors, so readers of chunks take this type as a parameter.
struct WordPlanes {
  // The sum of the masked remainders.
  KILN_HOST_DEVICE static uint64_t Sum(const Group& group, uint64_t mask) {
    return WeighPlanes(group, [&](uint64_t plane) -> uint32_t { return CountBits(plane & mask); });
  }

  KILN_HOST_DEVICE static uint64_t Remainder(const Group& group, int position) {
    return WeighPlanes(group, [&](uint64_t plane) -> uint32_t { return (plane >> position) & 1; });
  }

  // The sum of the codes in [begin, end).
  KILN_HOST_DEVICE static uint64_t SumCodes(const Column& column, int begin, int end) {
    uint64_t sum = 0;
    column.ForEachGroup(begin, end, [&](const Group& group, uint64_t mask) {
      sum += group.base * static_cast<uint32_t>(CountBits(mask)) + Sum(group, mask);
    });
    return sum;
  }

  // The sum of the squares of the masked remainders, modulo 2^64. Each plane is multiplied by itself and those above.
  KILN_HOST_DEVICE static uint64_t SumSquares(const Group& group, uint64_t mask) {
    uint64_t sum = 0;
    KILN_NO_UNROLL
    for (int k = group.width - 1; k >= 0; --k) {
      const uint64_t ones = group.planes[k] & mask;
      sum = 4 * (sum + Sum(group.PlanesAbove(k), ones)) + CountBits(ones);
    }
    return sum;
  }

  // The largest or smallest masked remainder. At each bit, it keeps the candidates that have the better one.
  KILN_HOST_DEVICE static uint64_t Extreme(const Group& group, uint64_t mask, bool largest) {
    const uint64_t flip = largest ? 0 : ~uint64_t{0};
    const uint64_t flipped = WeighPlanes(group, [&](uint64_t plane) -> uint32_t {
      const uint64_t better = (plane ^ flip) & mask;
      // Given two tests of `better`, GCC makes a branch that no CPU can predict.
      const auto digit = static_cast<uint32_t>(std::min<uint64_t>(better, 1));
      mask = better != 0 ? better : mask;
      return digit;
    });
    return (flipped ^ flip) & ((uint64_t{1} << group.width) - 1);
  }

  // The positions whose code is above that of the next position. The last position's bit means nothing.
  KILN_HOST_DEVICE static uint64_t Falls(const Group& group) {
    uint64_t above = 0;
    uint64_t decided = 0;
    WeighPlanes(group, [&](uint64_t plane) {
      const uint64_t differs = plane ^ (plane >> 1);
      above |= differs & plane & ~decided;
      decided |= differs;
      return 0U;
    });
    return above;
  }

  // The positions whose code differs from that of the next position. The last position's bit means nothing.
  KILN_HOST_DEVICE static uint64_t Differs(const Group& group) {
    uint64_t differs = 0;
    WeighPlanes(group, [&](uint64_t plane) {
      differs |= plane ^ (plane >> 1);
      return 0U;
    });
    return differs;
  }

  // For each of some limits, which never fall, the positions whose code is above it.
  template <int kLimits>
  KILN_HOST_DEVICE static void FindAbove(const Group& group, const int64_t* limits, uint64_t* above) {
    const auto base = static_cast<int64_t>(group.base);
    const int64_t top = (int64_t{1} << group.width) - 1;
    uint64_t rests[kLimits];
    KILN_UNROLL
    for (int i = 0; i < kLimits; ++i) {
      above[i] = limits[i] < base ? ~uint64_t{0} : 0;
      rests[i] = std::clamp<int64_t>(limits[i] - base, 0, top);
    }
    if (top == 0 || limits[kLimits - 1] < base || limits[0] - base >= top) return;
    // From the bottom up, a bit that differs from the limit's overrules all before.
    ForEachPlane(group, rests, [&](uint64_t plane, int i, uint64_t limit_bit) {
      above[i] = (above[i] & plane) | ((above[i] | plane) & ~limit_bit);
    });
  }

  // How many of the codes in [begin, end) are above each.
  template <int kLimits>
  KILN_HOST_DEVICE static void CountAbove(const Column& column, int begin, int end, const int64_t* limits,
                                          int* counts) {
    int totals[kLimits] = {};
    column.ForEachGroup(begin, end, [&](const Group& group, uint64_t mask) {
      uint64_t above[kLimits];
      FindAbove<kLimits>(group, limits, above);
      KILN_UNROLL
      for (int i = 0; i < kLimits; ++i) totals[i] += CountBits(above[i] & mask);
    });
    KILN_UNROLL
    for (int i = 0; i < kLimits; ++i) counts[i] = totals[i];
  }

  // Gives the 64 codes, base included. Eight planes and eight positions make a square of bits, which is transposed.
  KILN_HOST_DEVICE static void Unpack(const Group& group, int64_t* codes) {
    KILN_NO_UNROLL
    for (int i = 0; i < kGroupSamples; ++i) codes[i] = static_cast<int64_t>(group.base);
    KILN_NO_UNROLL
    for (int low = 0; low < group.width; low += 8) {
      uint64_t planes[8];
      for (int k = 0; k < 8; ++k) planes[k] = low + k < group.width ? group.planes[low + k] : 0;
      KILN_NO_UNROLL
      for (int first = 0; first < kGroupSamples; first += 8) {
        uint64_t square = 0;
        for (int k = 0; k < 8; ++k) square |= ((planes[k] >> first) & 0xff) << (8 * k);
        square = SwapBits(SwapBits(SwapBits(square, 0x00aa00aa00aa00aa, 7), 0x0000cccc0000cccc, 14), 0xf0f0f0f0, 28);
        for (int i = 0; i < 8; ++i) codes[first + i] += static_cast<int64_t>(((square >> (8 * i)) & 0xff) << low);
      }
    }
  }

 private:
  // Exchanges the bits of `mask` with those `distance` above them.
  KILN_HOST_DEVICE static uint64_t SwapBits(uint64_t word, uint64_t mask, int distance) {
    const uint64_t differing = (word ^ (word >> distance)) & mask;
    return word ^ differing ^ (differing << distance);
  }
};

}  // namespace kiln::codec
