#pragma once

#include <cstdint>

#include "base/host_device.h"
#include "model/sample.h"

namespace kiln::compute {

// Marks a cell of a matrix that has no value. No query yields the stale marker, so its bits are free for this.
KILN_HOST_DEVICE inline double Absent() {
#ifdef __CUDA_ARCH__
  // nvcc turns a constant signalling NaN into a quiet one, so it must not see this constant.
  double marker;
  asm("mov.b64 %0, %1;" : "=d"(marker) : "l"(kStaleBits));
  return marker;
#else
  return StaleMarker();
#endif
}
KILN_HOST_DEVICE constexpr bool IsAbsent(double cell) { return IsStale(cell); }

// What a scan computes from the samples of one series in one window.
enum class WindowFunction : uint8_t {
  kInstant,  // An instant selector: the newest sample, unless it is a stale marker. The others skip stale markers.
  kLast,
  kCount,
  kSum,
  kAvg,
  kMin,
  kMax,
  kRate,
  kIncrease,
  kDelta,
};

// kFirst takes the value of the first row that has one.
enum class Aggregation : uint8_t { kSum, kAvg, kMin, kMax, kCount, kFirst };

enum class Arithmetic : uint8_t { kAdd, kSubtract, kMultiply, kDivide, kModulo, kPower, kAtan2 };

// Keeps sums of times and durations far from overflow.
inline constexpr int64_t kQueryMsMax = int64_t{1} << 60;

// Window i holds the samples with End(i) - range_ms < time <= End(i). All of these lie within kQueryMsMax of zero, and
// `step_ms`, `range_ms` and `steps` are positive.
struct Windows {
  int64_t first_end_ms = 0;
  int64_t step_ms = 1;
  int64_t range_ms = 1;
  uint32_t steps = 1;

  KILN_HOST_DEVICE constexpr int64_t End(uint32_t step) const { return first_end_ms + step * step_ms; }
  KILN_HOST_DEVICE constexpr TimeRange operator[](uint32_t step) const { return {End(step) - range_ms + 1, End(step)}; }
  // The times that any of the windows holds.
  constexpr TimeRange Extent() const { return {first_end_ms - range_ms + 1, End(steps - 1)}; }
};

}  // namespace kiln::compute
