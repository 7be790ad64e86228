#pragma once

#include <algorithm>
#include <cstdint>

#include "base/host_device.h"
#include "base/time.h"
#include "model/sample.h"

namespace kiln::storage {

// Time is cut into windows of two hours, counted from 1970. No block, chunk or page crosses from one into the next.
inline constexpr int64_t kWindowMs = 2 * kHourMs;

constexpr int64_t WindowOf(int64_t time_ms) { return FloorDiv(time_ms, kWindowMs); }
constexpr TimeRange TimesOf(int64_t window) { return {window * kWindowMs, (window + 1) * kWindowMs - 1}; }

constexpr int64_t DayOf(int64_t time_ms) { return FloorDiv(time_ms, kDayMs); }

constexpr bool Covers(TimeRange outer, TimeRange inner) {
  return outer.min_ms <= inner.min_ms && inner.max_ms <= outer.max_ms;
}

}  // namespace kiln::storage
