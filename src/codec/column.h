#pragma once

#include <bit>
#include <cstdint>

#include "base/host_device.h"

namespace kiln::codec {

// A column holds unsigned codes in groups of 64. A group stores its smallest code and, for each bit of the remainders,
// a plane: a word with that bit of all 64. Any subset of a group is then a mask, and its sum, its extrema and its falls
// take a few instructions per plane, with nothing unpacked and no code per bit width.
inline constexpr int kGroupSamples = 64;

// A group's header is its base above the number of planes up to its end: 32 bits in all, or 64 in a wide column.
inline constexpr int kPlaneEndBits = 10;
inline constexpr uint64_t kNarrowBaseLimit = uint64_t{1} << (32 - kPlaneEndBits);

struct Group {
  uint64_t base;
  const uint64_t* planes;  // Lowest bit first.
  int width;
};

KILN_HOST_DEVICE constexpr int GroupsFor(int samples) { return (samples + kGroupSamples - 1) >> 6; }
KILN_HOST_DEVICE constexpr int HeaderWords(int groups, bool wide) { return wide ? groups : (groups + 1) >> 1; }

KILN_HOST_DEVICE inline int CountBits(uint64_t word) {
#ifdef __CUDA_ARCH__
  return __popcll(word);
#else
  return std::popcount(word);
#endif
}

// The positions of a group up to and including that of sample `index`.
KILN_HOST_DEVICE constexpr uint64_t MaskThrough(int index) { return ~uint64_t{0} >> (~index & 63); }

class Column {
 public:
  KILN_HOST_DEVICE Column(const uint64_t* words, int samples, bool wide)
      : headers_(words), planes_(words + HeaderWords(GroupsFor(samples), wide)), wide_(wide) {}

  KILN_HOST_DEVICE Group GroupAt(int group) const { return GroupFrom(Header(group), PlanesBefore(group)); }

  // Calls `visit(group, mask)` for each group that holds some of the samples in [begin, end), which is not empty.
  template <typename Visit>
  KILN_HOST_DEVICE void ForEachGroup(int begin, int end, Visit&& visit) const {
    const int last = (end - 1) >> 6;
    int first_plane = PlanesBefore(begin >> 6);
    uint64_t mask = ~uint64_t{0} << (begin & 63);
    uint64_t header = Header(begin >> 6);
    KILN_NO_UNROLL
    for (int index = begin >> 6; index <= last; ++index) {
      const Group group = GroupFrom(header, first_plane);
      // The next header is fetched together with these planes, so that the two waits overlap.
      if (index < last) {
        header = Header(index + 1);
      } else {
        mask &= MaskThrough(end - 1);
      }
#ifndef __CUDA_ARCH__
      // A series is a few kilobytes, too short for the CPU's own prefetcher to get ahead.
      __builtin_prefetch(group.planes + 128);
#endif
      visit(group, mask);
      first_plane += group.width;
      mask = ~uint64_t{0};
    }
  }

 private:
  KILN_HOST_DEVICE uint64_t Header(int group) const {
    return wide_ ? headers_[group] : reinterpret_cast<const uint32_t*>(headers_)[group];
  }
  KILN_HOST_DEVICE static int PlaneEnd(uint64_t header) {
    return static_cast<int>(header) & ((1 << kPlaneEndBits) - 1);
  }
  KILN_HOST_DEVICE int PlanesBefore(int group) const { return group == 0 ? 0 : PlaneEnd(Header(group - 1)); }
  KILN_HOST_DEVICE Group GroupFrom(uint64_t header, int first_plane) const {
    return {header >> kPlaneEndBits, planes_ + first_plane, PlaneEnd(header) - first_plane};
  }

  const uint64_t* headers_;
  const uint64_t* planes_;
  bool wide_;
};

#ifdef __CUDA_ARCH__
// Loads the first `count` of eight words, which are aligned to 16 bytes, and zeroes the rest. A GPU thread reads memory
// of its own, so its loads must be few, wide and in flight together. The hint brings the next groups into L2.
__device__ inline void LoadWords(const uint64_t* from, int count, uint64_t (&words)[8]) {
#pragma unroll
  for (int k = 0; k < 8; k += 2) {
    words[k] = words[k + 1] = 0;
    asm volatile("{.reg .pred p; setp.gt.s32 p, %3, 0; @p ld.global.nc.L2::256B.v2.u64 {%0, %1}, [%2];}"
                 : "+l"(words[k]), "+l"(words[k + 1])
                 : "l"(from + k), "r"(count - k));
  }
#pragma unroll
  for (int k = 1; k < 8; k += 2) words[k] = k < count ? words[k] : 0;
}
#endif

// The sum of `digit(plane) << k` over the planes k, which it visits from the top down. It may also visit planes of
// zeros above and below them, whose digit must be zero.
template <typename Digit>
KILN_HOST_DEVICE uint64_t WeighPlanes(const Group& group, Digit&& digit) {
  uint64_t sum = 0;
#ifdef __CUDA_ARCH__
  const int below = static_cast<int>(reinterpret_cast<uintptr_t>(group.planes) >> 3) & 1;
  const int end = below + group.width;
  KILN_NO_UNROLL
  for (int low = group.width == 0 ? -1 : (end - 1) & ~7; low >= 0; low -= 8) {
    uint64_t planes[8];
    LoadWords(group.planes + (low - below), end - low, planes);
    if (low < below) planes[0] = 0;
    uint32_t part = 0;
#pragma unroll
    for (int k = 7; k >= 0; --k) part = 2 * part + digit(planes[k]);
    sum = (sum << 8) + part;
  }
  return sum >> below;
#else
  for (int k = group.width - 1; k >= 0; --k) sum = 2 * sum + digit(group.planes[k]);
  return sum;
#endif
}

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

  // The largest or smallest masked remainder. At each bit, it keeps the candidates that have the better one.
  KILN_HOST_DEVICE static uint64_t Extreme(const Group& group, uint64_t mask, bool largest) {
    const uint64_t flip = largest ? 0 : ~uint64_t{0};
    return WeighPlanes(group, [&](uint64_t plane) -> uint32_t {
      const uint64_t better = (plane ^ flip) & mask;
      if (better != 0) mask = better;
      return (better != 0) == largest ? 1 : 0;
    });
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

  struct Comparison {
    uint64_t at_most;      // The masked positions whose remainder is at most the limit.
    uint64_t below_bound;  // None of their remainders is larger than this,
    uint64_t above_bound;  // and none of the others' is smaller than this.
  };
  // `limit` is below 2^width. It goes down the planes only while some remainder has agreed with the limit so far.
  KILN_HOST_DEVICE static Comparison Compare(const Group& group, uint64_t mask, uint64_t limit) {
    uint64_t less = 0;
    int last_below = 0;
    int last_above = 0;
    KILN_NO_UNROLL
    for (int k = group.width - 1; k >= 0 && mask != 0; --k) {
      const uint64_t ones = 0 - ((limit >> k) & 1);
      const uint64_t parting = mask & (group.planes[k] ^ ones);
      less |= parting & ones;
      last_below = (parting & ones) != 0 ? k : last_below;
      last_above = (parting & ~ones) != 0 ? k : last_above;
      mask ^= parting;
    }
    return {less | mask, mask != 0 ? limit : (limit >> last_below << last_below) - 1,
            ((limit >> last_above) | 1) << last_above};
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
