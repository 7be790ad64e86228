// The inner loops of the window states, on vectors. Compiled for each instruction set.
#if defined(KILN_VECTOR_KERNELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_VECTOR_KERNELS_INL_H
#undef KILN_VECTOR_KERNELS_INL_H
#else
#define KILN_VECTOR_KERNELS_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "codec/transpose.h"
#include "compute/quantile.h"
#include "compute/scalar_kernels.h"
#include "compute/simd/lane_codes-inl.h"
#include "compute/simd/lane_totals-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kiln::compute::HWY_NAMESPACE {

inline constexpr hn::ScalableTag<double> kDoubles;

using Doubles = hn::Vec<decltype(kDoubles)>;

inline hn::Mask<hn::ScalableTag<double>> IsAbsentLane(Doubles cells) {
  return hn::RebindMask(kDoubles, hn::Eq(hn::BitCast(kWords, cells), hn::Set(kWords, kStaleBits)));
}

struct VectorKernels : ScalarKernels {
  // The baseline's two lanes are slower at counting bits than the scalar instruction.
#if HWY_TARGET != HWY_STATIC_TARGET
  static constexpr int kSquaredBitsMax = kLaneBitsMax;

  static uint64_t Sum(const codec::Group& group, uint64_t mask) {
    auto sums = hn::Zero(kWords);
    for (int k = 0; k < group.width; k += kLanes) {
      const auto counts = hn::PopulationCount(hn::And(LoadPlanes(group, k), hn::Set(kWords, mask)));
      sums = hn::Add(sums, hn::Shl(counts, hn::Iota(kWords, k)));
    }
    return hn::ReduceSum(kWords, sums);
  }

  static uint64_t SumCodes(const codec::Column& column, int begin, int end) { return SumOfCodes(column, begin, end); }

  static uint64_t Remainder(const codec::Group& group, int position) {
    const auto bit = hn::Set(kWords, uint64_t{1} << position);
    uint64_t remainder = 0;
    for (int k = 0; k < group.width; k += kLanes) {
      remainder |= hn::BitsFromMask(kWords, hn::TestBit(LoadPlanes(group, k), bit)) << k;
    }
    return remainder;
  }

  static uint64_t ExtremeCode(const codec::Chunk& chunk, const codec::Column& column, int begin, int end,
                              bool largest) {
    if (!HasCodesWithin(kLaneBitsMax, chunk)) return ScalarKernels::ExtremeCode(chunk, column, begin, end, largest);
    return WithDigits(chunk, [&](auto digits) HWY_ATTR {
      return largest ? ExtremeOfCodes<digits, true>(column, begin, end)
                     : ExtremeOfCodes<digits, false>(column, begin, end);
    });
  }

  static CodeSums SquareCodes(const codec::Chunk& chunk, const codec::Column& column, int begin, int end,
                              uint64_t origin) {
    const CodeSums sums =
        WithDigits(chunk, [&](auto digits) HWY_ATTR { return SquaresOfCodes<digits>(column, begin, end); });
    const uint64_t origins = origin * (end - begin);
    return {sums.sum - origins, sums.squares + origin * (origins - 2 * sums.sum)};
  }

  // Here a vector holds limits, and each plane is compared with all of them.
  template <int kLimits>
  static void CountAbove(const codec::Column& column, int begin, int end, const int64_t* limits, int* counts) {
    constexpr hn::ScalableTag<int64_t> kCodes;
    constexpr int kVectors = kLimits / kLanes;
    static_assert(kLimits % kLanes == 0);
    using Codes = hn::Vec<decltype(kCodes)>;
    Codes totals[kVectors];
    for (Codes& total : totals) total = hn::Zero(kCodes);
    column.ForEachGroup(begin, end, [&](const codec::Group& group, uint64_t mask) HWY_ATTR {
      const auto base = static_cast<int64_t>(group.base);
      const int64_t top = (int64_t{1} << group.width) - 1;
      if (limits[0] - base >= top) return;
      Codes above[kVectors];
      Codes rests[kVectors];
      KILN_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        const Codes rest = hn::Sub(hn::LoadU(kCodes, limits + i * kLanes), hn::Set(kCodes, base));
        above[i] = hn::BroadcastSignBit(rest);
        rests[i] = hn::AndNot(above[i], hn::Min(rest, hn::Set(kCodes, top)));
      }
      for (int k = 0, width = limits[kLimits - 1] < base ? 0 : group.width; k < width; ++k) {
        const Codes plane = hn::Set(kCodes, static_cast<int64_t>(group.planes[k]));
        KILN_UNROLL
        for (int i = 0; i < kVectors; ++i) {
          above[i] = hn::IfNegativeThenElse(hn::ShiftLeftSame(rests[i], 63 - k), hn::And(above[i], plane),
                                            hn::Or(above[i], plane));
        }
      }
      KILN_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        const Codes counted = hn::And(above[i], hn::Set(kCodes, static_cast<int64_t>(mask)));
        totals[i] = hn::Add(totals[i], hn::BitCast(kCodes, hn::PopulationCount(hn::BitCast(kWords, counted))));
      }
    });
    int64_t lanes[kLimits];
    for (int i = 0; i < kVectors; ++i) hn::StoreU(totals[i], kCodes, lanes + i * kLanes);
    for (int i = 0; i < kLimits; ++i) counts[i] = static_cast<int>(lanes[i]);
  }
#endif

  static void Unpack(const codec::Group& group, int64_t* codes) { codec::UnpackGroup(group, codes); }

  static RunSums SumRun(const int64_t* times_ms, const int64_t* decimals, int begin, int end) {
    const hn::RebindToSigned<hn::ScalableTag<double>> integers;
    Doubles x = hn::Zero(kDoubles), y = x, xx = x, xy = x, yy = x;
    for (int at = begin / kLanes * kLanes; at < end; at += kLanes) {
      const auto places = hn::Iota(integers, at);
      const auto within = hn::And(hn::Ge(places, hn::Set(integers, begin)), hn::Lt(places, hn::Set(integers, end)));
      const auto offsets = [&](const int64_t* numbers) HWY_ATTR {
        return hn::ConvertTo(
            kDoubles, hn::MaskedSub(within, hn::LoadU(integers, numbers + at), hn::Set(integers, numbers[begin])));
      };
      const Doubles dy = offsets(decimals);
      y = hn::Add(y, dy);
      yy = hn::Add(yy, hn::Mul(dy, dy));
      if (times_ms == nullptr) continue;
      const Doubles dx = offsets(times_ms);
      x = hn::Add(x, dx);
      xx = hn::Add(xx, hn::Mul(dx, dx));
      xy = hn::Add(xy, hn::Mul(dx, dy));
    }
    const auto total = [](Doubles lanes) HWY_ATTR { return hn::ReduceSum(kDoubles, lanes); };
    return {static_cast<double>(end - begin), total(x), total(y), total(xx), total(xy), total(yy)};
  }

  static Doubles LoadFloats(codec::Floats floats, int index) {
    if (floats.stride_bytes == 8) return hn::LoadU(kDoubles, static_cast<const double*>(floats.data) + index);
    const hn::Rebind<float, hn::ScalableTag<double>> narrow;
    return hn::PromoteTo(kDoubles, hn::LoadU(narrow, static_cast<const float*>(floats.data) + index));
  }

  static CompensatedSum SumFloats(codec::Floats floats, int begin, int end) {
    auto sums = hn::Zero(kDoubles);
    auto errors = hn::Zero(kDoubles);
    for (; begin + kLanes <= end; begin += kLanes) {  // Knuth's two-sum in each lane.
      const auto values = LoadFloats(floats, begin);
      const auto next = hn::Add(sums, values);
      const auto taken = hn::Sub(next, sums);
      errors = hn::Add(errors, hn::Add(hn::Sub(sums, hn::Sub(next, taken)), hn::Sub(values, taken)));
      sums = next;
    }
    HWY_ALIGN double lanes[kLanes];
    hn::Store(sums, kDoubles, lanes);
    CompensatedSum total = ScalarKernels::SumFloats(floats, begin, end);
    for (const double lane : lanes) total.Add(lane);
    total.error += hn::ReduceSum(kDoubles, errors);
    return total;
  }

  static double ExtremeFloat(codec::Floats floats, int begin, int end, bool largest) {
    if (end - begin < kLanes) return ScalarKernels::ExtremeFloat(floats, begin, end, largest);
    auto extremes = LoadFloats(floats, end - kLanes);
    for (; begin + kLanes < end; begin += kLanes) {
      const auto values = LoadFloats(floats, begin);
      extremes = largest ? hn::Max(extremes, values) : hn::Min(extremes, values);
    }
    return largest ? hn::ReduceMax(kDoubles, extremes) : hn::ReduceMin(kDoubles, extremes);
  }

  static Split SplitFloats(codec::Floats floats, int begin, int end, double pivot) {
    Split split;
    if (end - begin >= 2 * kLanes) {
      const auto lowest = hn::Set(kDoubles, -HUGE_VAL);
      auto below = lowest;
      auto above = hn::Set(kDoubles, HUGE_VAL);
      auto ceiling = lowest;
      for (; begin + kLanes <= end; begin += kLanes) {
        const auto values = LoadFloats(floats, begin);
        const auto is_above = hn::Gt(values, hn::Set(kDoubles, pivot));
        const auto is_below = hn::Le(values, hn::Set(kDoubles, pivot));
        const size_t absent = hn::CountTrue(kDoubles, IsAbsentLane(values));
        split.count += kLanes - absent;
        split.nans += hn::CountTrue(kDoubles, hn::IsNaN(values)) - absent;
        split.at_most += kLanes - absent - hn::CountTrue(kDoubles, is_above);
        below = hn::Max(below, hn::IfThenElse(is_below, values, below));
        above = hn::Min(above, hn::IfThenElse(is_above, values, above));
        ceiling = hn::Max(ceiling, hn::IfThenElse(is_above, values, below));
      }
      split.below = hn::ReduceMax(kDoubles, below);
      split.above = hn::ReduceMin(kDoubles, above);
      split.ceiling = hn::ReduceMax(kDoubles, ceiling);
    }
    for (; begin < end; ++begin) split.Add(floats[begin], pivot);
    return split;
  }
};

}  // namespace kiln::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
