// The sum, the extrema and the squares of a range of codes. Compiled for each instruction set with vectors.
#if defined(KILN_LANE_TOTALS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_LANE_TOTALS_INL_H
#undef KILN_LANE_TOTALS_INL_H
#else
#define KILN_LANE_TOTALS_INL_H
#endif

#include <cstdint>

#include "compute/scalar_kernels.h"
#include "compute/simd/lane_codes-inl.h"

#if HWY_TARGET != HWY_STATIC_TARGET
HWY_BEFORE_NAMESPACE();
namespace kiln::compute::HWY_NAMESPACE {

// Counts the bits of each plane in bytes, which hold a chunk's, and weighs the counts only at the end.
HWY_INLINE uint64_t SumOfCodes(const codec::Column& column, int begin, int end) {
  static_assert(codec::kChunkSamplesMax / codec::kGroupSamples * 8 <= UINT8_MAX);
  Bytes counts[kDigitsMax * kDigitVectors];
  for (Bytes& count : counts) count = hn::Zero(kBytes);
  uint64_t sum = 0;
  column.ForEachGroup(begin, end, [&](const codec::Group& group, uint64_t mask) HWY_ATTR {
    sum += group.base * codec::CountBits(mask);
    KILN_UNROLL
    for (int i = 0; i < kDigitsMax * kDigitVectors; ++i) {
      if (i >= kDigitVectors && group.width <= i * kLanes) return;
      const Planes planes = hn::And(LoadPlanes(group, i * kLanes), hn::Set(kWords, mask));
      counts[i] = hn::Add(counts[i], hn::PopulationCount(hn::BitCast(kBytes, planes)));
    }
    if (group.width <= kLaneBitsMax) return;
    sum += codec::WordPlanes::Sum(group.PlanesAbove(kLaneBitsMax - 1), mask) << kLaneBitsMax;
  });
  Planes weighed = hn::Zero(kWords);
  KILN_UNROLL
  for (int i = 0; i < kDigitsMax * kDigitVectors; ++i) {
    weighed = hn::Add(weighed, hn::Shl(hn::SumsOf8(counts[i]), hn::Iota(kWords, i * kLanes)));
  }
  return sum + hn::ReduceSum(kWords, weighed);
}

// A position outside the range gets a remainder that cannot win: no bits, or all.
template <int kDigits, bool kLargest>
HWY_INLINE uint64_t ExtremeOfCodes(const codec::Column& column, int begin, int end) {
  using Lane = hwy::UnsignedFromSize<std::bit_ceil(unsigned{kDigits})>;
  constexpr hn::ScalableTag<Lane> kCodes;
  const auto better = [](Lanes<Lane> a, Lanes<Lane> b) HWY_ATTR { return kLargest ? hn::Max(a, b) : hn::Min(a, b); };
  Lanes<Lane> best = hn::Set(kCodes, kLargest ? Lane{0} : hwy::LimitsMax<Lane>());
  column.ForEachGroup(begin, end, [&](const codec::Group& group, uint64_t mask) HWY_ATTR {
    const auto remainders = ToLanes<Lane, kDigits>([&](int first) HWY_ATTR {
      const Planes planes = LoadPlanes(group, first);
      return kLargest ? hn::And(planes, hn::Set(kWords, mask)) : hn::Or(planes, hn::Set(kWords, ~mask));
    });
    Lanes<Lane> own = remainders.vectors[0];
    KILN_UNROLL
    for (const Lanes<Lane> vector : remainders.vectors) own = better(own, vector);
    const Lanes<Lane> base = hn::Set(kCodes, static_cast<Lane>(group.base));
    if constexpr (sizeof(Lane) == kDigits) {
      best = better(best, hn::SaturatedAdd(own, base));
    } else {
      best = better(best, hn::Add(own, base));
    }
  });
  return kLargest ? hn::ReduceMax(kCodes, best) : hn::ReduceMin(kCodes, best);
}

// A position outside the range counts as its group's base, and is taken out again.
template <int kDigits>
HWY_INLINE CodeSums SquaresOfCodes(const codec::Column& column, int begin, int end) {
  constexpr hn::ScalableTag<uint32_t> kCodes;
  Lanes<uint32_t> sums = hn::Zero(kCodes);
  Planes squares = hn::Zero(kWords);
  CodeSums outside;
  column.ForEachGroup(begin, end, [&](const codec::Group& group, uint64_t mask) HWY_ATTR {
    const auto remainders = ToLanes<uint32_t, kDigits>(
        [&](int first) HWY_ATTR { return hn::And(LoadPlanes(group, first), hn::Set(kWords, mask)); });
    KILN_UNROLL
    for (const Lanes<uint32_t> vector : remainders.vectors) {
      const Lanes<uint32_t> codes = hn::Add(vector, hn::Set(kCodes, static_cast<uint32_t>(group.base)));
      sums = hn::Add(sums, codes);
      squares = hn::Add(squares, hn::Add(hn::MulEven(codes, codes), hn::MulOdd(codes, codes)));
    }
    const uint64_t bases = group.base * codec::CountBits(~mask);
    outside = {outside.sum + bases, outside.squares + bases * group.base};
  });
  return {hn::ReduceSum(kWords, hn::SumsOf2(sums)) - outside.sum, hn::ReduceSum(kWords, squares) - outside.squares};
}

}  // namespace kiln::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
#endif
