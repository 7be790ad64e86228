#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <vector>

namespace kiln::agent {

// Far below PromQL's look-back, so that no series seems to end between two readings.
inline constexpr int64_t kPeriodMsMax = 60'000;

// Something that is read again and again.
struct Demand {
  int64_t wanted_period_ms = 0;  // 0 for every interval.
  double weight = 1;
  double cost_ms = 0;  // The CPU time of one reading.
};

// For each demand, the time between its readings: whole intervals, no less than it wants, and in all within
// `core_share` of a core unless kPeriodMsMax stands in the way. The share is dealt by weight, and what a cheap demand
// leaves of its part goes to the others.
std::vector<int64_t> PeriodsWithin(double core_share, int64_t interval_ms, std::span<const Demand> demands);

// The time that the calling thread has worked. Where a sandbox counts that only in ticks, too coarse for one call, it
// is the time that has passed, which is never less.
std::chrono::nanoseconds WorkClock();

}  // namespace kiln::agent
