#include "codec/transpose.h"

#include "codec/chunk.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "codec/transpose.cc"
#include <hwy/foreach_target.h>  // Compiles this file again per target; keep it above highway.h.

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace kiln::codec::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<double> kDoubles;
constexpr hn::ScalableTag<int64_t> kIntegers;
constexpr hn::ScalableTag<uint64_t> kWords;
constexpr hn::ScalableTag<uint8_t> kBytes;
constexpr hn::Rebind<uint8_t, hn::ScalableTag<uint64_t>> kBytePerWord;
constexpr int kLanes = hn::MaxLanes(kWords);
constexpr int kByteLanes = hn::MaxLanes(kBytes);

bool ToDecimals(const double* values, int groups, double power, int64_t* decimals) {
  const auto scale = hn::Set(kDoubles, power);
  auto all_exact = hn::SetMask(kIntegers, true);
  for (int i = 0; i < groups * kGroupSamples; i += kLanes) {
    const auto value = hn::LoadU(kDoubles, values + i);
    // Adding zero turns -0 into 0, as the way through an integer does.
    const auto rounded = hn::Add(hn::Round(hn::Mul(value, scale)), hn::Zero(kDoubles));
    const auto back = power == 1 ? rounded : hn::Div(rounded, scale);
    const auto in_range = hn::Lt(hn::Abs(rounded), hn::Set(kDoubles, kDecimalLimit));
    const auto exact = hn::And(hn::RebindMask(kIntegers, in_range),
                               hn::Eq(hn::BitCast(kIntegers, back), hn::BitCast(kIntegers, value)));
    const auto decimal = hn::ConvertInRangeTo(kIntegers, hn::IfThenElseZero(in_range, rounded));
    hn::StoreU(hn::IfThenElse(exact, decimal, hn::Set(kIntegers, kNotDecimal)), kIntegers, decimals + i);
    all_exact = hn::And(all_exact, exact);
  }
  return hn::AllTrue(kIntegers, all_exact);
}

void FromDecimals(const int64_t* decimals, int groups, double power, double* values) {
  for (int i = 0; i < groups * kGroupSamples; i += kLanes) {
    const auto value = hn::ConvertTo(kDoubles, hn::LoadU(kIntegers, decimals + i));
    hn::StoreU(power == 1 ? value : hn::Div(value, hn::Set(kDoubles, power)), kDoubles, values + i);
  }
}

void FindBounds(const int64_t* numbers, int groups, Bounds* bounds) {
  for (int group = 0; group < groups; ++group, numbers += kGroupSamples) {
    auto min = hn::LoadU(kIntegers, numbers);
    auto max = min;
    for (int i = kLanes; i < kGroupSamples; i += kLanes) {
      const auto next = hn::LoadU(kIntegers, numbers + i);
      min = hn::Min(min, next);
      max = hn::Max(max, next);
    }
    bounds[group] = {hn::ReduceMin(kIntegers, min), hn::ReduceMax(kIntegers, max)};
  }
}

// Both directions go eight planes at a time through a byte per sample, where a plane is just a vector's mask.
void PackGroup(const int64_t* numbers, int64_t base, int shift, int width, uint64_t* planes) {
  HWY_ALIGN uint8_t bytes[kGroupSamples];
  for (int low = 0; low < width; low += 8) {
    for (int i = 0; i < kGroupSamples; i += kLanes) {
      const auto above = hn::BitCast(kWords, hn::Sub(hn::LoadU(kIntegers, numbers + i), hn::Set(kIntegers, base)));
      hn::StoreU(hn::TruncateTo(kBytePerWord, hn::ShiftRightSame(above, shift + low)), kBytePerWord, bytes + i);
    }
    for (int k = low; k < HWY_MIN(low + 8, width); ++k) {
      const auto bit = hn::Set(kBytes, static_cast<uint8_t>(1 << (k - low)));
      uint64_t plane = 0;
      for (int i = 0; i < kGroupSamples; i += kByteLanes) {
        plane |= hn::BitsFromMask(kBytes, hn::TestBit(hn::Load(kBytes, bytes + i), bit)) << i;
      }
      planes[k] = plane;
    }
  }
}

void UnpackGroup(const Group& group, int64_t* codes) {
  auto* const words = reinterpret_cast<uint64_t*>(codes);
  for (int i = 0; i < kGroupSamples; i += kLanes) hn::StoreU(hn::Set(kWords, group.base), kWords, words + i);
  HWY_ALIGN uint8_t bytes[kGroupSamples];
  for (int low = 0; low < group.width; low += 8) {
    for (int i = 0; i < kGroupSamples; i += kByteLanes) {
      auto byte = hn::Zero(kBytes);
      for (int k = HWY_MIN(low + 8, group.width) - 1; k >= low; --k) {
        const uint64_t bits = group.planes[k] >> i;
        const auto set = hn::VecFromMask(kBytes, hn::LoadMaskBits(kBytes, reinterpret_cast<const uint8_t*>(&bits)));
        byte = hn::Sub(hn::Add(byte, byte), set);
      }
      hn::Store(byte, kBytes, bytes + i);
    }
    for (int i = 0; i < kGroupSamples; i += kLanes) {
      const auto part = hn::ShiftLeftSame(hn::PromoteTo(kWords, hn::LoadU(kBytePerWord, bytes + i)), low);
      hn::StoreU(hn::Add(hn::LoadU(kWords, words + i), part), kWords, words + i);
    }
  }
}

}  // namespace kiln::codec::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kiln::codec {

HWY_EXPORT(ToDecimals);
HWY_EXPORT(FromDecimals);
HWY_EXPORT(FindBounds);
HWY_EXPORT(PackGroup);
HWY_EXPORT(UnpackGroup);

bool ToDecimals(const double* values, int groups, double power, int64_t* decimals) {
  return HWY_DYNAMIC_DISPATCH(ToDecimals)(values, groups, power, decimals);
}
void FromDecimals(const int64_t* decimals, int groups, double power, double* values) {
  HWY_DYNAMIC_DISPATCH(FromDecimals)(decimals, groups, power, values);
}
void FindBounds(const int64_t* numbers, int groups, Bounds* bounds) {
  HWY_DYNAMIC_DISPATCH(FindBounds)(numbers, groups, bounds);
}
void PackGroup(const int64_t* numbers, int64_t base, int shift, int width, uint64_t* planes) {
  HWY_DYNAMIC_DISPATCH(PackGroup)(numbers, base, shift, width, planes);
}
void UnpackGroup(const Group& group, int64_t* codes) { HWY_DYNAMIC_DISPATCH(UnpackGroup)(group, codes); }

}  // namespace kiln::codec
#endif
