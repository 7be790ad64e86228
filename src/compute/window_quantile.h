#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "compute/quantile.h"
#include "compute/quantile_passes.h"

// The exact quantile of a window of any length, in constant memory. Each pass counts the values between eight pivots,
// and keeps the bin that holds the rank, until that has few enough values to list, or all are equal.
namespace kiln::compute {

// The values around one rank, which counts from 0.
class RankBracket {
 public:
  KILN_HOST_DEVICE RankBracket(const ValueBin& all, uint64_t rank)
      : rank_(rank), low_(all.min), high_(all.max), through_high_(all.count) {}

  // Only counts that contradict each other, as a chunk with a false summary gives, reach the limit on rounds.
  KILN_HOST_DEVICE bool is_narrow() const {
    return !(low_ < high_) || through_high_ - before_low_ <= kCollectedMax || rounds_ == kRoundsMax;
  }

  // They crowd around where evenly spread values would have the rank. Where that keeps failing they divide the doubles
  // of the range evenly, which bounds the rounds whatever the values are.
  KILN_HOST_DEVICE void PlacePivots(double (&pivots)[kPivots]) const {
    const double width = high_ - low_;
    const bool guesses = rounds_ < kGuessingRoundsMax && width < HUGE_VAL;
    const double share =
        (static_cast<double>(rank_ - before_low_) + 0.5) / static_cast<double>(through_high_ - before_low_);
    const uint64_t keys = (OrderKey(high_) - OrderKey(low_)) / (kPivots + 1);
    double previous = low_;
    KILN_NO_UNROLL
    for (int i = 0; i < kPivots; ++i) {
      const double place = (2.0 * i + 1 - kPivots) / (kPivots + 1);  // Within ±1.
      const double away = place * std::fabs(place);
      const double pivot = guesses ? low_ + width * (share + away * (away < 0 ? share : 1 - share))
                                   : FromOrderKey(OrderKey(low_) + keys * (i + 1));
      pivots[i] = previous = pivot > previous && pivot < high_ ? pivot : previous;
    }
  }

  KILN_HOST_DEVICE void Narrow(const ValueBin (&bins)[kPivots + 1]) {
    ++rounds_;
    int bin = 0;
    uint64_t before = 0;
    for (; bin < kPivots && before + bins[bin].count <= rank_; ++bin) before += bins[bin].count;
    before_low_ = std::max(before_low_, before);
    through_high_ = std::min(through_high_, before + bins[bin].count);
    low_ = std::max(low_, bins[bin].min);
    high_ = std::min(high_, bins[bin].max);
  }

  // Once it is narrow: the value of the rank, and that of the next if `has_next`.
  template <typename ReadAll>
  KILN_HOST_DEVICE Neighbours Finish(bool has_next, ReadAll&& read_all) const {
    const bool are_equal = !(low_ < high_);
    const bool next_is_beyond = has_next && rank_ + 1 == through_high_;
    if (are_equal && !next_is_beyond) return {low_, low_};
    CollectingPass pass;
    pass.low = are_equal ? HUGE_VAL : low_;
    pass.high = high_;
    pass.next = next_is_beyond ? HUGE_VAL : high_;
    read_all(pass);
    pass.Sort();
    const uint64_t at = rank_ - before_low_;
    const double value = at < pass.count ? pass.values[at] : low_;
    return {value, !has_next ? value : at + 1 < pass.count ? pass.values[at + 1] : pass.next};
  }

 private:
  static constexpr int kGuessingRoundsMax = 10;
  static constexpr int kRoundsMax = kGuessingRoundsMax + 64;

  uint64_t rank_;
  double low_;
  double high_;
  uint64_t before_low_ = 0;
  uint64_t through_high_;
  int rounds_ = 0;
};

// PromQL's quantile `q` of the values that `read_all(pass)` gives to a pass. Absent if there are none.
template <typename ReadAll>
KILN_HOST_DEVICE double WindowQuantile(double q, const SurveyPass& survey, ReadAll&& read_all) {
  const uint64_t count = survey.numbers.count + survey.nans;
  if (count == 0) return Absent();
  if (!(q >= 0 && q <= 1)) return q * HUGE_VAL;
  const double rank = q * static_cast<double>(count - 1);
  const auto lower = static_cast<uint64_t>(rank);
  if (lower < survey.nans) return NAN;
  RankBracket bracket(survey.numbers, lower - survey.nans);
  KILN_NO_UNROLL
  while (!bracket.is_narrow()) {
    BinningPass pass;
    bracket.PlacePivots(pass.pivots);
    read_all(pass);
    bracket.Narrow(pass.bins);
  }
  return bracket.Finish(lower + 1 < count, read_all).At(rank);
}

}  // namespace kiln::compute
