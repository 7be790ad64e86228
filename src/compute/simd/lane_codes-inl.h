// Turns a group's planes into vectors with a code in each lane. Compiled for each instruction set with vectors.
#if defined(KILN_LANE_CODES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_LANE_CODES_INL_H
#undef KILN_LANE_CODES_INL_H
#else
#define KILN_LANE_CODES_INL_H
#endif

#include <hwy/highway.h>

#include <cstdint>

#include "codec/chunk.h"
#include "codec/column.h"

namespace kiln::compute::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<uint64_t> kWords;
inline constexpr int kLanes = hn::MaxLanes(kWords);

}  // namespace kiln::compute::HWY_NAMESPACE

#if HWY_TARGET != HWY_STATIC_TARGET
HWY_BEFORE_NAMESPACE();
namespace kiln::compute::HWY_NAMESPACE {

// A digit is eight planes, and so a byte of each code.
inline constexpr int kDigitBits = 8;
inline constexpr int kDigitsMax = 3;
inline constexpr int kLaneBitsMax = kDigitsMax * kDigitBits;

inline constexpr hn::ScalableTag<uint8_t> kBytes;
inline constexpr int kDigitVectors = kDigitBits / kLanes;

using Planes = hn::Vec<decltype(kWords)>;
using Bytes = hn::Vec<decltype(kBytes)>;

// From plane `first` on. Those that the group lacks are zero, and are not read.
HWY_INLINE Planes LoadPlanes(const codec::Group& group, int first) {
  const hn::RebindToSigned<hn::ScalableTag<uint64_t>> numbers;
  const auto exist = hn::Gt(hn::Set(numbers, group.width), hn::Iota(numbers, first));
  return hn::MaskedLoad(hn::RebindMask(kWords, exist), kWords, group.planes + first);
}

#if HWY_TARGET <= HWY_AVX3_DL
// Gathers the same byte of all eight planes in each word. GFNI then transposes that square of bits.
HWY_INLINE void Transpose(Planes (&digit)[kDigitVectors]) {
  const Planes places =
      hn::Add(hn::Set(kWords, 0x0008101820283038), hn::Mul(hn::Iota(kWords, 0), hn::Set(kWords, 0x0101010101010101)));
  const auto squares = _mm512_maskz_permutexvar_epi8(~uint64_t{0}, places.raw, digit[0].raw);
  digit[0].raw = _mm512_gf2p8affine_epi64_epi8(hn::Set(kWords, 0x8040201008040201).raw, squares, 0);
}
#else
// Exchanges the bits of `high` that `mask` has with those of `low` that lie `kDistance` above them.
template <int kDistance>
HWY_INLINE void SwapBits(Planes& low, Planes& high, uint64_t mask) {
  const Planes differing = hn::And(hn::Xor(hn::ShiftRight<kDistance>(low), high), hn::Set(kWords, mask));
  high = hn::Xor(high, differing);
  low = hn::Xor(low, hn::ShiftLeft<kDistance>(differing));
}

// Each bit of a plane's number in turn chooses between the two vectors, and changes places with one of a byte's.
HWY_INLINE void Transpose(Planes (&digit)[kDigitVectors]) {
  SwapBits<4>(digit[0], digit[1], 0x0f0f0f0f0f0f0f0f);
  Planes low = hn::ConcatLowerLower(kWords, digit[1], digit[0]);
  Planes high = hn::ConcatUpperUpper(kWords, digit[1], digit[0]);
  SwapBits<2>(low, high, 0x3333333333333333);
  digit[0] = hn::InterleaveLower(kWords, low, high);
  digit[1] = hn::InterleaveUpper(kWords, low, high);
  SwapBits<1>(digit[0], digit[1], 0x5555555555555555);
}
#endif

template <typename Lane>
using Lanes = hn::Vec<hn::ScalableTag<Lane>>;

// The 64 remainders of a group. Their order is not that of the samples, but is the same for all groups.
template <typename Lane>
struct LaneCodes {
  static constexpr int kVectors = kDigitVectors * sizeof(Lane);
  Lanes<Lane> vectors[kVectors];
};

// Of the lowest `kDigits` digits. `planes_from(first)` gives their planes, and may set or clear some positions.
template <typename Lane, int kDigits, typename PlanesFrom>
HWY_INLINE LaneCodes<Lane> ToLanes(PlanesFrom&& planes_from) {
  static_assert(kDigits <= sizeof(Lane) && kDigits <= kDigitsMax);
  Planes digits[kDigitsMax][kDigitVectors];
  KILN_UNROLL
  for (int digit = 0; digit < kDigitsMax; ++digit) {
    KILN_UNROLL
    for (int i = 0; i < kDigitVectors; ++i) {
      digits[digit][i] = digit < kDigits ? planes_from(digit * kDigitBits + i * kLanes) : hn::Zero(kWords);
    }
    if (digit < kDigits) Transpose(digits[digit]);
  }
  constexpr hn::ScalableTag<uint16_t> kPairs;
  constexpr hn::ScalableTag<uint32_t> kQuads;
  LaneCodes<Lane> codes;
  KILN_UNROLL
  for (int i = 0; i < kDigitVectors; ++i) {
    Lanes<Lane>* const out = codes.vectors + i * sizeof(Lane);
    const Bytes low = hn::BitCast(kBytes, digits[0][i]);
    const Bytes middle = hn::BitCast(kBytes, digits[1][i]);
    const Bytes high = hn::BitCast(kBytes, digits[2][i]);
    if constexpr (sizeof(Lane) == 1) {
      out[0] = low;
    } else if constexpr (sizeof(Lane) == 2) {
      out[0] = hn::ZipLower(kPairs, low, middle);
      out[1] = hn::ZipUpper(kPairs, low, middle);
    } else {
      const Bytes zero = hn::Zero(kBytes);
      out[0] = hn::ZipLower(kQuads, hn::ZipLower(kPairs, low, middle), hn::ZipLower(kPairs, high, zero));
      out[1] = hn::ZipUpper(kQuads, hn::ZipLower(kPairs, low, middle), hn::ZipLower(kPairs, high, zero));
      out[2] = hn::ZipLower(kQuads, hn::ZipUpper(kPairs, low, middle), hn::ZipUpper(kPairs, high, zero));
      out[3] = hn::ZipUpper(kQuads, hn::ZipUpper(kPairs, low, middle), hn::ZipUpper(kPairs, high, zero));
    }
  }
  return codes;
}

// Calls `use` with a chunk's digits, at most kDigitsMax, as a constant. Then no branch depends on a group's width.
template <typename Use>
HWY_INLINE auto WithDigits(const codec::Chunk& chunk, Use&& use) {
  const uint64_t top = chunk.code_max();
  if (top >> kDigitBits == 0) return use(std::integral_constant<int, 1>());
  if (top >> (2 * kDigitBits) == 0) return use(std::integral_constant<int, 2>());
  return use(std::integral_constant<int, kDigitsMax>());
}

}  // namespace kiln::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
#endif
