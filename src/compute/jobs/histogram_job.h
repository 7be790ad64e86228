#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>

#include "base/host_device.h"
#include "compute/jobs/map_jobs.h"

namespace kiln::compute {

// Reads one classic histogram at one step, from the buckets that have a value then.
struct HistogramJob {
  HistogramFunction function;
  GroupedMatrix source;
  const double* bounds;
  const Arguments* arguments;
  Table<double> result;
  uint8_t* mended;

  // Walks up the buckets. Those with equal bounds are one.
  struct Cursor {
    uint32_t at;
    uint32_t passed = 0;
    double bound = 0;
    double count = 0;
    double previous_bound = 0;
    double previous_count = 0;
    double highest_count = 0;
    bool mended = false;
  };

  KILN_HOST_DEVICE void operator()(uint32_t histogram, uint32_t step) const {
    const Cursor start = {source.begins[histogram]};
    const uint32_t end = source.begins[histogram + 1];
    Cursor last = start;
    while (Advance(last, end, step)) {
    }
    const auto [first, second] = arguments[step];
    const bool is_quantile = function == HistogramFunction::kQuantile;
    const bool is_bad_rank = is_quantile && !(first >= 0 && first <= 1);
    const bool is_whole = last.bound == HUGE_VAL;
    if (is_quantile && !is_bad_rank && is_whole && last.mended) Raise(mended + histogram);
    double& cell = result[histogram][step];
    if (last.passed == 0) {
      cell = Absent();
    } else if (is_bad_rank) {
      cell = first * HUGE_VAL;
    } else if (!is_whole || last.count == 0 || (is_quantile ? last.passed < 2 : IsNan(first) || IsNan(second))) {
      cell = NAN;
    } else if (is_quantile) {
      cell = Quantile(start, last, end, step);
    } else if (first >= second) {
      cell = 0;
    } else {
      cell = (CountBelow(second, start, last, end, step) - CountBelow(first, start, last, end, step)) / last.count;
    }
  }

  KILN_HOST_DEVICE bool Advance(Cursor& cursor, uint32_t end, uint32_t step) const {
    const auto count_at = [&](uint32_t at) { return source.table[source.rows[at]][step]; };
    while (cursor.at < end && IsAbsent(count_at(cursor.at))) ++cursor.at;
    if (cursor.at == end) return false;
    cursor.previous_bound = cursor.bound;
    cursor.previous_count = cursor.count;
    cursor.bound = bounds[cursor.at];
    cursor.count = count_at(cursor.at);
    for (++cursor.at; cursor.at < end && bounds[cursor.at] == cursor.bound; ++cursor.at) {
      if (!IsAbsent(count_at(cursor.at))) cursor.count += count_at(cursor.at);
    }
    // For a quantile, a count that falls is held up, and one that moves by mere rounding is held still.
    if (cursor.passed++ > 0 && function == HistogramFunction::kQuantile) {
      const bool is_rounding = AlmostEqual(cursor.count, cursor.highest_count);
      const bool falls = !is_rounding && cursor.count < cursor.highest_count;
      cursor.mended = cursor.mended || falls;
      if (is_rounding || falls) cursor.count = cursor.highest_count;
    }
    cursor.highest_count = cursor.count;
    return true;
  }

  KILN_HOST_DEVICE static bool AlmostEqual(double left, double right) {
    constexpr double kTolerance = 1e-12;
    const double size = std::fabs(left) + std::fabs(right);
    const double difference = std::fabs(left - right);
    if (left == 0 || right == 0 || size < DBL_MIN) return difference < kTolerance * DBL_MIN;
    return difference / std::fmin(size, DBL_MAX) < kTolerance;
  }

  // It bisects, as Prometheus does, since with a NaN among the counts a plain walk would find another bucket.
  KILN_HOST_DEVICE double Quantile(Cursor below, const Cursor& last, uint32_t end, uint32_t step) const {
    const double rank = arguments[step].first * last.count;
    for (uint32_t high = last.passed - 1; below.passed < high;) {
      const uint32_t middle = (below.passed + high) / 2;
      Cursor probe = below;
      while (probe.passed <= middle) Advance(probe, end, step);
      if (probe.count >= rank) {
        high = middle;
      } else {
        below = probe;
      }
    }
    Cursor found = below;
    Advance(found, end, step);
    if (found.passed == last.passed) return found.previous_bound;
    if (found.passed == 1 && found.bound <= 0) return found.bound;
    const double share = (rank - found.previous_count) / (found.count - found.previous_count);
    return found.previous_bound + (found.bound - found.previous_bound) * share;
  }

  // The first bucket starts at 0 if its bound is positive. One of infinite width is not interpolated.
  KILN_HOST_DEVICE double CountBelow(double value, Cursor cursor, const Cursor& last, uint32_t end,
                                     uint32_t step) const {
    double count = last.count;
    while (Advance(cursor, end, step)) {
      const double low = cursor.passed == 1 && cursor.bound <= 0 ? -HUGE_VAL : cursor.previous_bound;
      if (low >= value) {
        count = cursor.previous_count;
        break;
      }
      if (cursor.bound > value) {
        const double within = (cursor.count - cursor.previous_count) * (value - low) / (cursor.bound - low);
        count = low == -HUGE_VAL ? cursor.count : cursor.previous_count + within;
        break;
      }
    }
    return count > last.count ? last.count : count;
  }
};

}  // namespace kiln::compute
