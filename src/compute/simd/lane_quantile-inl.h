// A window's quantile, selected among its unpacked keys. Compiled for each instruction set with vectors.
#if defined(KILN_LANE_QUANTILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KILN_LANE_QUANTILE_INL_H
#undef KILN_LANE_QUANTILE_INL_H
#else
#define KILN_LANE_QUANTILE_INL_H
#endif

#include <algorithm>
#include <cstdint>
#include <utility>

#include "compute/quantile.h"
#include "compute/simd/keyed_window.h"
#include "compute/simd/lane_codes-inl.h"

#if HWY_TARGET != HWY_STATIC_TARGET
HWY_BEFORE_NAMESPACE();
namespace kiln::compute::HWY_NAMESPACE {

inline constexpr hn::ScalableTag<int32_t> kKeys;
inline constexpr uint32_t kKeyLanes = hn::MaxLanes(kKeys);
inline constexpr int32_t kNoKey = KeyedWindow::kNoKey;
using Keys = Lanes<int32_t>;
using KeyPair = std::pair<int32_t, int32_t>;
static_assert(KeyedWindow::kCodeBitsMax <= kLaneBitsMax);

// Writes 64 keys for each group of the part, kNoKey for those outside it, and returns their end.
template <int kDigits>
HWY_INLINE int32_t* UnpackKeys(const KeyedWindow::PackedPart& part, int32_t* keys) {
  part.column.ForEachGroup(part.begin, part.end, [&](const codec::Group& group, uint64_t mask) HWY_ATTR {
    const auto remainders = ToLanes<uint32_t, kDigits>([&](int first) HWY_ATTR { return LoadPlanes(group, first); });
    const Keys base = hn::Set(kKeys, static_cast<int32_t>(part.first_key + group.base * part.key_step));
    Keys own[remainders.kVectors];
    KILN_UNROLL
    for (int i = 0; i < remainders.kVectors; ++i) {
      own[i] = hn::BitCast(kKeys, remainders.vectors[i]);
      if (part.key_step != 1) own[i] = hn::Mul(own[i], hn::Set(kKeys, static_cast<int32_t>(part.key_step)));
      own[i] = hn::Add(own[i], base);
    }
    if (mask != ~uint64_t{0}) {
      const auto within = ToLanes<uint32_t, 1>([&](int /*first*/) HWY_ATTR { return hn::Set(kWords, mask); });
      KILN_UNROLL
      for (int i = 0; i < remainders.kVectors; ++i) {
        own[i] = hn::IfThenElse(hn::Eq(hn::BitCast(kKeys, within.vectors[i]), hn::Zero(kKeys)), hn::Set(kKeys, kNoKey),
                                own[i]);
      }
    }
    KILN_UNROLL
    for (const Keys vector : own) {
      hn::StoreU(vector, kKeys, keys);
      keys += kKeyLanes;
    }
  });
  return keys;
}

// Finds the key of a rank and the next. Each round counts the keys up to two limits, and drops all but the third that
// has the rank.
class KeySelection {
 public:
  // Reorders `keys`, which lie in [0, top] or are kNoKey, and writes KeyedWindow::kSpareKeys beyond them.
  KeySelection(int32_t* keys, uint32_t count, int32_t top, uint32_t rank)
      : keys_(keys), count_(count), rank_(rank), high_(top) {}

  HWY_INLINE KeyPair Run() {
    for (int round = 0; low_ < high_; ++round) {
      for (uint32_t at = 0; at < kSampled; at += kKeyLanes)
        hn::StoreU(hn::Set(kKeys, kNoKey), kKeys, keys_ + count_ + at);
      // Where samples keep misleading, thirds of the range bound the rounds whatever the keys are.
      const int32_t third = (high_ - low_) / 3;
      auto [first, second] = round < kSampledRoundsMax ? SampledLimits() : KeyPair(low_ + third, high_ - third);
      first = std::clamp(first, low_, high_ - 1);
      second = std::clamp(second, first, high_ - 1);
      const auto [through_first, through_second] = CountThrough(first, second);
      if (through_first == rank_ + 1) return Around(first);
      if (through_second == rank_ + 1) return Around(second);
      if (rank_ < through_first) {
        Keep(low_, first, 0);
      } else if (rank_ < through_second) {
        Keep(first + 1, second, through_first);
      } else {
        Keep(second + 1, high_, through_second);
      }
    }
    return {low_, low_};
  }

 private:
  static constexpr uint32_t kSampled = KeyedWindow::kSpareKeys;
  static constexpr int kSampledRoundsMax = 12;
  static constexpr int kSampleMargin = 2;  // On each side of the rank's place in the sample.

  HWY_INLINE KeyPair SampledLimits() const {
    const uint32_t spread = std::max(count_, kSampled);
    HWY_ALIGN int32_t sample[kSampled];
    for (uint32_t i = 0; i < kSampled; ++i) sample[i] = keys_[(2 * i + 1) * spread / (2 * kSampled)];
    const auto place = static_cast<int32_t>(rank_ * kSampled / spread);
    const int32_t margin = count_ > kSampled ? kSampleMargin : 0;
    Keys first = hn::Zero(kKeys);
    Keys second = first;
    for (uint32_t at = 0; at < kSampled; at += kKeyLanes) {
      const Keys keys = hn::Load(kKeys, sample + at);
      Keys smaller = hn::Zero(kKeys);
      for (const int32_t key : sample)
        smaller = hn::Sub(smaller, hn::VecFromMask(kKeys, hn::Gt(keys, hn::Set(kKeys, key))));
      first = hn::Max(first, hn::IfThenElseZero(hn::Le(smaller, hn::Set(kKeys, place - margin)), keys));
      second = hn::Max(second, hn::IfThenElseZero(hn::Le(smaller, hn::Set(kKeys, place + margin)), keys));
    }
    return {hn::ReduceMax(kKeys, first) - 1, place + margin < int32_t{kSampled} ? hn::ReduceMax(kKeys, second) : high_};
  }

  HWY_INLINE std::pair<uint32_t, uint32_t> CountThrough(int32_t first, int32_t second) const {
    Keys through_first = hn::Zero(kKeys);
    Keys through_second = through_first;
    for (uint32_t at = 0; at < count_; at += kKeyLanes) {
      const Keys keys = hn::LoadU(kKeys, keys_ + at);
      through_first = hn::Sub(through_first, hn::VecFromMask(kKeys, hn::Lt(keys, hn::Set(kKeys, first + 1))));
      through_second = hn::Sub(through_second, hn::VecFromMask(kKeys, hn::Lt(keys, hn::Set(kKeys, second + 1))));
    }
    return {hn::ReduceSum(kKeys, through_first), hn::ReduceSum(kKeys, through_second)};
  }

  // `before` keys lie below `low`.
  HWY_INLINE void Keep(int32_t low, int32_t high, uint32_t before) {
    low_ = low;
    high_ = high;
    rank_ -= before;
    if (low == high) return;
    int32_t* kept = keys_;
    for (const int32_t *from = keys_, *end = keys_ + count_; from < end; from += kKeyLanes) {
      const Keys keys = hn::LoadU(kKeys, from);
      const auto within = hn::And(hn::Gt(keys, hn::Set(kKeys, low - 1)), hn::Lt(keys, hn::Set(kKeys, high + 1)));
      hn::StoreU(hn::Compress(keys, within), kKeys, kept);
      kept += hn::CountTrue(kKeys, within);
    }
    count_ = static_cast<uint32_t>(kept - keys_);
  }

  // The largest key up to `limit`, and the smallest beyond.
  HWY_INLINE KeyPair Around(int32_t limit) const {
    Keys below = hn::Zero(kKeys);
    Keys above = hn::Set(kKeys, kNoKey);
    for (uint32_t at = 0; at < count_; at += kKeyLanes) {
      const Keys keys = hn::LoadU(kKeys, keys_ + at);
      const auto is_above = hn::Gt(keys, hn::Set(kKeys, limit));
      below = hn::Max(below, hn::IfThenZeroElse(is_above, keys));
      above = hn::Min(above, hn::IfThenElse(is_above, keys, hn::Set(kKeys, kNoKey)));
    }
    return {hn::ReduceMax(kKeys, below), hn::ReduceMin(kKeys, above)};
  }

  int32_t* keys_;
  uint32_t count_;
  uint32_t rank_;
  int32_t low_ = 0;
  int32_t high_;
};

// PromQL's quantile `q`, from 0 to 1, of a window that was just surveyed.
HWY_INLINE double QuantileOfKeys(double q, KeyedWindow& window) {
  const double rank = q * static_cast<double>(window.samples() - 1);
  const auto lower = static_cast<uint32_t>(rank);
  KeyPair found = {0, 0};
  if (window.top_key() > 0) {
    const std::span<int32_t> plain = window.PutPlainKeys();
    int32_t* end = plain.data() + plain.size();
    for (const KeyedWindow::PackedPart& part : window.packed_parts()) {
      end = WithDigits(part.chunk, [&](auto digits) HWY_ATTR { return UnpackKeys<digits>(part, end); });
    }
    found = KeySelection(plain.data(), static_cast<uint32_t>(end - plain.data()), window.top_key(), lower).Run();
  }
  return Neighbours{window.ValueOf(found.first),
                    window.ValueOf(lower + 1 < window.samples() ? found.second : found.first)}
      .At(rank);
}

}  // namespace kiln::compute::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif
#endif
