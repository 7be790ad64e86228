#pragma once

#include <cmath>
#include <cstdint>

#include "base/compensated_sum.h"
#include "base/host_device.h"
#include "codec/chunk.h"
#include "compute/operations.h"

namespace kiln::compute {

KILN_HOST_DEVICE inline bool IsNan(double value) { return value != value; }

// Whether `value` takes the place of `held` in a minimum or maximum. NaN yields to anything.
KILN_HOST_DEVICE inline bool Displaces(double value, double held, bool largest) {
  return (largest ? value > held : value < held) || IsNan(held);
}

// A sum or mean in Prometheus's very steps, for the rare inputs on which the order of additions shows.
class SequentialSum {
 public:
  KILN_HOST_DEVICE explicit SequentialSum(bool mean) : mean_(mean) {}

  KILN_HOST_DEVICE void Add(double value) {
    ++count_;
    if (!running_mean_) {
      CompensatedSum next = total_;
      next.Add(value);
      running_mean_ = mean_ && count_ > 1 && std::fabs(next.sum) == HUGE_VAL;
      total_ = running_mean_ ? CompensatedSum{total_.sum / (count_ - 1), total_.error / (count_ - 1)} : next;
      if (!running_mean_) return;
    }
    const double kept = (count_ - 1) / count_;
    total_ = {total_.sum * kept, total_.error * kept};
    total_.Add(value / count_);
  }

  KILN_HOST_DEVICE double Result() const {
    if (count_ == 0) return Absent();
    return mean_ && !running_mean_ ? total_.Mean(count_) : total_.Total();
  }

 private:
  CompensatedSum total_;
  double count_ = 0;
  bool mean_;
  bool running_mean_ = false;
};

// The state of one group at one step. Merging in row order makes an answer repeat exactly.
struct Accumulator {
  CompensatedSum total;  // Aggregations that pick a value keep it in `total.sum`.
  uint32_t count = 0;
  uint32_t may_overflow = 0;  // If so, the result must come from a SequentialSum.

  KILN_HOST_DEVICE void Add(Aggregation aggregation, double cell) {
    if (IsAbsent(cell)) return;
    const double size = std::fabs(cell);
    Merge(aggregation, {{cell, 0}, 1, size >= codec::kOrdinaryLimit && size != HUGE_VAL ? 1U : 0U});
  }

  KILN_HOST_DEVICE static bool Sums(Aggregation aggregation) {
    return aggregation == Aggregation::kSum || aggregation == Aggregation::kAvg || aggregation == Aggregation::kTotals;
  }

  // Sums get a loop of their own, with no choice of aggregation in it.
  KILN_HOST_DEVICE static Accumulator Of(Aggregation aggregation, const double* cells, uint32_t count) {
    Accumulator total;
    if (Sums(aggregation)) {
      for (uint32_t i = 0; i < count; ++i) total.Add(Aggregation::kSum, cells[i]);
    } else {
      for (uint32_t i = 0; i < count; ++i) total.Add(aggregation, cells[i]);
    }
    return total;
  }

  KILN_HOST_DEVICE void Merge(Aggregation aggregation, const Accumulator& later) {
    if (later.count == 0) return;
    if (Sums(aggregation)) {
      total.Merge(later.total);
      may_overflow |= later.may_overflow;
    } else if (count == 0 || (aggregation != Aggregation::kFirst &&
                              Displaces(later.total.sum, total.sum, aggregation == Aggregation::kMax))) {
      total.sum = later.total.sum;
    }
    count += later.count;
  }

  KILN_HOST_DEVICE double Result(Aggregation aggregation) const {
    if (count == 0) return Absent();
    if (aggregation == Aggregation::kSum) return total.Total();
    if (aggregation == Aggregation::kAvg) return total.Mean(count);
    if (aggregation == Aggregation::kGroup) return 1;
    return aggregation == Aggregation::kCount ? count : total.sum;
  }

  // Writes CellsPerStep cells. Those of kTotals are the sum, its error and the count, which is negative if the sum may
  // overflow; or all absent.
  KILN_HOST_DEVICE void Put(Aggregation aggregation, double* cells) const {
    if (aggregation != Aggregation::kTotals) {
      *cells = Result(aggregation);
    } else if (count == 0) {
      cells[0] = cells[1] = cells[2] = Absent();
    } else {
      cells[0] = total.sum;
      cells[1] = total.error;
      cells[2] = may_overflow != 0 ? -1.0 * count : count;
    }
  }

  KILN_HOST_DEVICE static Accumulator FromTotals(const double* cells) {
    if (IsAbsent(cells[2])) return {};
    return {{cells[0], cells[1]}, static_cast<uint32_t>(std::fabs(cells[2])), cells[2] < 0 ? 1U : 0U};
  }
};

}  // namespace kiln::compute
