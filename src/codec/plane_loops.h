#pragma once

#include <cstdint>

#include "base/host_device.h"
#include "codec/column.h"

// The loops over a group's planes, in the form that suits the host or a GPU's thread.
namespace kiln::codec {

#ifdef __CUDA_ARCH__
// Neighbouring planes in registers. A GPU thread reads memory of its own, so its loads must be few, wide and in flight
// together. A hint for more than their line would push out of L2 what other threads have yet to use.
template <int kWords>
class LoadedPlanes {
 public:
  // From plane `first` on, which is aligned to 16 bytes and may be -1. Those outside [0, end) are zero.
  __device__ LoadedPlanes(const uint64_t* planes, int first, int end) : count_(end - first) {
    KILN_UNROLL
    for (int k = 0; k < kWords; k += 2) {
      asm volatile("{.reg .pred p; setp.gt.s32 p, %3, %4; @p ld.global.nc.L2::128B.v2.u64 {%0, %1}, [%2];}"
                   : "+l"(words_[k]), "+l"(words_[k + 1])
                   : "l"(planes + first + k), "r"(count_), "r"(k));
    }
    if (first < 0) words_[0] = 0;
  }

  __device__ uint64_t operator[](int k) const { return k % 2 == 0 || k < count_ ? words_[k] : 0; }

  template <typename Digit>
  __device__ uint32_t Weigh(Digit&& digit) const {
    uint32_t sum = 0;
    KILN_UNROLL
    for (int k = kWords - 1; k >= 0; --k) sum = 2 * sum + digit((*this)[k]);
    return sum;
  }

 private:
  uint64_t words_[kWords] = {};
  int count_;
};

// From the last address that is aligned for a load, to the group's planes.
__device__ inline int WordsBelow(const Group& group) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(group.planes) >> 3) & 1;
}
#endif

// The sum of `digit(plane) << k` over the planes k, which it visits from the top down. It may also visit planes of
// zeros above and below them. The digits of those below are dropped.
template <typename Digit>
KILN_HOST_DEVICE uint64_t WeighPlanes(const Group& group, Digit&& digit) {
  uint64_t sum = 0;
#ifdef __CUDA_ARCH__
  // One wait for memory brings a whole group: of a percentage, or of up to 21 bits.
  constexpr int kNarrow = 8;
  constexpr int kWide = 22;
  const int below = WordsBelow(group);
  const int end = group.width == 0 ? 0 : below + group.width;
  if (end <= kNarrow) return LoadedPlanes<kNarrow>(group.planes, -below, end - below).Weigh(digit) >> below;
  KILN_NO_UNROLL
  for (int first = (end - 1U) / kWide * kWide; first >= 0; first -= kWide) {
    sum = (sum << kWide) + LoadedPlanes<kWide>(group.planes, first - below, group.width).Weigh(digit);
  }
  return sum >> below;
#else
  for (int k = group.width - 1; k >= 0; --k) sum = 2 * sum + digit(group.planes[k]);
  return sum;
#endif
}

// Calls `visit(plane, i, bit)` from the lowest plane up, for each of `numbers`, which are below 2^width. `bit` is a
// word full of that plane's bit of number i. It may also visit planes of zeros above and below.
template <int kNumbers, typename Visit>
KILN_HOST_DEVICE void ForEachPlane(const Group& group, const uint64_t (&numbers)[kNumbers], Visit&& visit) {
#ifdef __CUDA_ARCH__
  constexpr int kWords = 8;
  const int below = WordsBelow(group);
  KILN_NO_UNROLL
  for (int first = 0; first < below + group.width; first += kWords) {
    const LoadedPlanes<kWords> loaded(group.planes, first - below, group.width);
    KILN_UNROLL
    for (int i = 0; i < kNumbers; ++i) {
      const auto bits = static_cast<uint32_t>(numbers[i] << below >> first);
      KILN_UNROLL
      for (int k = 0; k < kWords; ++k) {
        // The compiler would make a bit for each half of a word.
        uint64_t bit;
        asm("{.reg .s32 b; bfe.s32 b, %1, %2, 1; mov.b64 %0, {b, b};}" : "=l"(bit) : "r"(bits), "r"(k));
        visit(loaded[k], i, bit);
      }
    }
  }
#else
  for (int k = 0; k < group.width; ++k) {
    KILN_UNROLL
    for (int i = 0; i < kNumbers; ++i) visit(group.planes[k], i, 0 - ((numbers[i] >> k) & 1));
  }
#endif
}

}  // namespace kiln::codec
