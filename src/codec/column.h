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

  KILN_HOST_DEVICE Group GroupAt(int group) const { return GroupFrom(group, PlanesBefore(group)); }

  // Calls `visit(group, mask)` for each group that holds some of the samples in [begin, end), which is not empty.
  template <typename Visit>
  KILN_HOST_DEVICE void ForEachGroup(int begin, int end, Visit&& visit) const {
    const int last = (end - 1) >> 6;
    int first_plane = PlanesBefore(begin >> 6);
    uint64_t mask = ~uint64_t{0} << (begin & 63);
    KILN_NO_UNROLL
    for (int index = begin >> 6; index <= last; ++index) {
      const Group group = GroupFrom(index, first_plane);
      visit(group, index == last ? mask & MaskThrough(end - 1) : mask);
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
  KILN_HOST_DEVICE Group GroupFrom(int group, int first_plane) const {
    const uint64_t header = Header(group);
    return {header >> kPlaneEndBits, planes_ + first_plane, PlaneEnd(header) - first_plane};
  }

  const uint64_t* headers_;
  const uint64_t* planes_;
  bool wide_;
};

// Calls `visit(plane)` from the top plane down. Planes of zeros may be added above, and the number returned below.
template <typename Visit>
KILN_HOST_DEVICE int ForEachPlane(const Group& group, Visit&& visit) {
#ifdef __CUDA_ARCH__
  // Each thread reads memory of its own, so loads are few, wide and in flight together: eight planes as four aligned
  // pairs. The hint brings the neighbouring groups into L2 on the way.
  const int below = static_cast<int>(reinterpret_cast<uintptr_t>(group.planes) >> 3) & 1;
  const int end = group.width == 0 ? 0 : below + group.width;
  KILN_NO_UNROLL
  for (int low = (end - 1) & ~7; low >= 0; low -= 8) {
    uint64_t planes[8] = {};
#pragma unroll
    for (int k = 0; k < 8; k += 2) {
      if (low + k >= end) continue;
      asm("ld.global.nc.L2::256B.v2.u64 {%0, %1}, [%2];"
          : "=l"(planes[k]), "=l"(planes[k + 1])
          : "l"(group.planes - below + low + k));
    }
#pragma unroll
    for (int k = 7; k >= 0; --k) visit((k == 0 ? low >= below : k % 2 == 0 || low + k < end) ? planes[k] : 0);
  }
  return below;
#else
  for (int k = group.width - 1; k >= 0; --k) visit(group.planes[k]);
  return 0;
#endif
}

// Arithmetic on planes, a word at a time: what a GPU thread runs. The SIMD back end overrides the parts that gain from
// vectors, so readers of chunks take this type as a parameter.
struct WordPlanes {
  // The sum of the masked remainders.
  KILN_HOST_DEVICE static uint64_t Sum(const Group& group, uint64_t mask) {
    uint64_t sum = 0;
    const int below =
        ForEachPlane(group, [&](uint64_t plane) { sum = 2 * sum + static_cast<uint32_t>(CountBits(plane & mask)); });
    return sum >> below;
  }

  KILN_HOST_DEVICE static uint64_t Remainder(const Group& group, int position) {
    uint64_t remainder = 0;
    const int below =
        ForEachPlane(group, [&](uint64_t plane) { remainder = 2 * remainder + ((plane >> position) & 1); });
    return remainder >> below;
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
    uint64_t remainder = 0;
    const int below = ForEachPlane(group, [&](uint64_t plane) {
      const uint64_t better = (plane ^ flip) & mask;
      remainder = 2 * remainder + ((better != 0) == largest ? 1 : 0);
      if (better != 0) mask = better;
    });
    return remainder >> below;
  }

  // The positions whose code is above that of the next position. The last position's bit means nothing.
  KILN_HOST_DEVICE static uint64_t Falls(const Group& group) {
    uint64_t above = 0;
    uint64_t decided = 0;
    ForEachPlane(group, [&](uint64_t plane) {
      const uint64_t differs = plane ^ (plane >> 1);
      above |= differs & plane & ~decided;
      decided |= differs;
    });
    return above;
  }
};

}  // namespace kiln::codec
