#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/host_device.h"
#include "compute/accumulator.h"

// Exact quantiles that sort nothing and need no memory: the values are only counted against one pivot after another,
// which many threads can do at once.
namespace kiln::compute {

// A number that ascends with `value`, which is not NaN. The zeros are equal.
KILN_HOST_DEVICE inline uint64_t OrderKey(double value) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  const uint64_t bits = BitsOf(value + 0.0);
  return (bits & kSign) != 0 ? ~bits : bits | kSign;
}

KILN_HOST_DEVICE inline double FromOrderKey(uint64_t key) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  return FromBits((key & kSign) != 0 ? key ^ kSign : ~key);
}

// The values of two ranks in a row.
struct Neighbours {
  double lower;
  double upper;

  KILN_HOST_DEVICE double At(double rank) const {
    const double weight = rank - std::floor(rank);
    return lower * (1 - weight) + upper * weight;
  }
};

// How some values lie about a pivot. NaN is below everything.
struct Split {
  uint64_t count = 0;
  uint64_t nans = 0;
  uint64_t at_most = 0;
  double below = -HUGE_VAL;    // The largest value that is at most the pivot.
  double above = HUGE_VAL;     // The smallest value beyond it.
  double ceiling = -HUGE_VAL;  // No value is larger.

  KILN_HOST_DEVICE void Add(double cell, double pivot) {
    if (IsAbsent(cell)) return;
    ++count;
    nans += IsNan(cell) ? 1 : 0;
    at_most += cell > pivot ? 0 : 1;
    below = std::max(below, cell <= pivot ? cell : below);
    above = std::min(above, cell > pivot ? cell : above);
    ceiling = cell > ceiling ? cell : ceiling;
  }

  KILN_HOST_DEVICE void Merge(const Split& other) {
    *this = {count + other.count,          nans + other.nans,
             at_most + other.at_most,      std::max(below, other.below),
             std::min(above, other.above), std::max(ceiling, other.ceiling)};
  }
};

// Closes in on the value of one rank, and the one after it.
class RankSearch {
 public:
  // `all` is the split about -Inf, and `rank` counts from 0.
  KILN_HOST_DEVICE RankSearch(const Split& all, uint64_t rank)
      : rank_(rank), low_(all.above), high_(all.ceiling), before_low_(all.at_most), through_high_(all.count) {
    if (rank >= all.at_most) return;
    low_ = high_ = rank < all.nans ? NAN : -HUGE_VAL;
    next_ = rank + 1 < all.nans ? NAN : rank + 1 < all.at_most ? -HUGE_VAL : all.above;
    through_high_ = rank + 1;
  }

  KILN_HOST_DEVICE bool done() const { return !(low_ < high_); }
  KILN_HOST_DEVICE double value() const { return low_; }
  // Meaningless for the last rank.
  KILN_HOST_DEVICE double successor() const { return rank_ + 1 < through_high_ ? low_ : next_; }

  // Mostly where evenly spread values would have the rank. Every third round halves the range instead, and in the end
  // the number of doubles in it, which bounds the rounds whatever the values are.
  KILN_HOST_DEVICE double Pivot() const {
    const double share = rounds_ % 3 == 2 ? 0.5
                                          : static_cast<double>(rank_ - before_low_ + 1) /
                                                static_cast<double>(through_high_ - before_low_ + 1);
    const double guess = low_ + (high_ - low_) * share;
    if (rounds_ < kGuessingRoundsMax && guess >= low_ && guess < high_) return guess;
    const double middle = FromOrderKey(OrderKey(low_) + (OrderKey(high_) - OrderKey(low_)) / 2);
    return middle < high_ ? middle : low_;
  }

  // Takes the split about Pivot().
  KILN_HOST_DEVICE void Narrow(const Split& split) {
    ++rounds_;
    if (split.at_most <= rank_) {
      low_ = split.above;
      before_low_ = split.at_most;
      return;
    }
    high_ = split.below;
    next_ = split.above;
    through_high_ = split.at_most;
    if (through_high_ == rank_ + 1) low_ = high_;
  }

 private:
  static constexpr int kGuessingRoundsMax = 24;

  uint64_t rank_;
  double low_;
  double high_;
  double next_ = HUGE_VAL;  // The smallest value beyond `high_`.
  uint64_t before_low_;
  uint64_t through_high_;
  int rounds_ = 0;
};

// PromQL's quantile `q` of the values that `split_at(pivot)` counts. Absent if there are none.
template <typename SplitAt>
KILN_HOST_DEVICE double QuantileOf(double q, SplitAt&& split_at) {
  RankSearch search({}, 0);
  double rank = 0;
  bool is_last = false;
  // One call of `split_at` serves all rounds, since all of a scan is inlined there.
  KILN_NO_UNROLL
  for (bool first = true; first || !search.done(); first = false) {
    const Split split = split_at(first ? -HUGE_VAL : search.Pivot());
    if (!first) {
      search.Narrow(split);
      continue;
    }
    if (split.count == 0) return Absent();
    if (!(q >= 0 && q <= 1)) return q * HUGE_VAL;
    rank = q * static_cast<double>(split.count - 1);
    is_last = static_cast<uint64_t>(rank) + 1 == split.count;
    search = RankSearch(split, static_cast<uint64_t>(rank));
  }
  return Neighbours{search.value(), is_last ? search.value() : search.successor()}.At(rank);
}

}  // namespace kiln::compute
