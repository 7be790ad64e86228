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

  KILN_HOST_DEVICE Group PlanesAbove(int plane) const { return {0, planes + plane + 1, width - plane - 1}; }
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

KILN_HOST_DEVICE inline void PrefetchAfter(const Group& group) {
#ifdef __CUDA_ARCH__
  // Or a warp waits at each narrow group for one of its threads to cross into a new line. L2 has no room for wide ones.
  if (group.width < 8) asm volatile("prefetch.global.L2 [%0];" ::"l"(group.planes + 20));
#else
  // A series is a few kilobytes, too short for the CPU's own prefetcher to get ahead.
  __builtin_prefetch(group.planes + 128);
#endif
}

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
      PrefetchAfter(group);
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

}  // namespace kiln::codec
