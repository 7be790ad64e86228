#pragma once

#include <cstdint>

#include "base/host_device.h"
#include "base/time.h"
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

// What a scan computes from the samples of one series in one window. Times are given in seconds. Functions that share a
// state stand together, in the order that WithState tries them.
enum class WindowFunction : uint8_t {
  // An instant selector takes the newest sample, unless it is a stale marker. All later functions skip stale markers.
  kInstant,
  kInstantTime,
  kLast,
  kLastTime,
  kFirst,
  kFirstTime,
  kInstantRate,
  kInstantDelta,
  kCount,
  kPresent,
  kSum,
  kAvg,
  kMin,
  kMax,
  kRate,
  kIncrease,
  kDelta,
  kChanges,
  kResets,
  // These pass over NaN, and values below `first` or above `second`. The first step's hold for all.
  kMeanWithin,
  kMinWithin,
  kMaxWithin,
  kLastWithin,
  kCountOutside,   // Counts them.
  kShareWithBits,  // Of the values from 0 to `second`, those that have one of the bits of `first`.
  kVariance,
  kDeviation,
  kSlope,
  kPrediction,  // Of the value `first` seconds after a time that lies `second` milliseconds after the window's end.
  kQuantile,    // Of rank `first`.
  kMedianDeviation,
  kSmoothing,  // With the smoothing factor `first` and the trend factor `second`.
  kMinTime,
  kMaxTime,
};

// Whether it passes over the values that its arguments rule out.
constexpr bool Sifts(WindowFunction function) {
  return function >= WindowFunction::kMeanWithin && function <= WindowFunction::kShareWithBits;
}

// A function's scalar arguments at one step.
struct Arguments {
  double first = 0;
  double second = 0;
};

// kFirst takes the value of the first row that has one, and kGroup is 1 wherever a row has one. kTotals is a sum or
// mean that is not finished, so that it can be merged with those of other rows: see Accumulator::Put.
enum class Aggregation : uint8_t { kSum, kAvg, kMin, kMax, kCount, kFirst, kGroup, kTotals };

inline constexpr uint32_t kTotalsCells = 3;

// The matrix that an aggregation gives has this many times the steps of its input.
KILN_HOST_DEVICE constexpr uint32_t CellsPerStep(Aggregation aggregation) {
  return aggregation == Aggregation::kTotals ? +kTotalsCells : 1;
}

// What is made of two cells. Unless said otherwise, it is absent where either is.
enum class Arithmetic : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kModulo,
  kPower,
  kAtan2,
  kMin,  // NaN wins, here and in kMax.
  kMax,
  kRound,  // To the nearest multiple of the right.
  // 1 or 0.
  kIsEqual,
  kIsNotEqual,
  kIsLess,
  kIsLessOrEqual,
  kIsGreater,
  kIsGreaterOrEqual,
  // The left, where the comparison holds. In the same order as those above.
  kIfEqual,
  kIfNotEqual,
  kIfLess,
  kIfLessOrEqual,
  kIfGreater,
  kIfGreaterOrEqual,
  kIfPresent,  // The left.
  kIfAbsent,   // The left, where the right is absent.
};

// What is made of one cell. From kMinute on, it is taken for seconds since 1970, in UTC.
// clang-format off
enum class CellFunction : uint8_t {
  kNegate, kAbs, kCeil, kFloor, kSqrt, kSign, kExp, kLn, kLog2, kLog10,
  kSin, kCos, kTan, kAsin, kAcos, kAtan, kSinh, kCosh, kTanh, kAsinh, kAcosh, kAtanh, kDegrees, kRadians,
  kMinute, kHour, kDayOfWeek, kDayOfMonth, kDayOfYear, kDaysInMonth, kMonth, kYear,
};
// clang-format on

enum class HistogramFunction : uint8_t {
  kQuantile,  // Of rank `first`.
  kFraction,  // Between `first` and `second`.
};

// Keeps sums of times and durations far from overflow.
inline constexpr int64_t kQueryMsMax = int64_t{1} << 60;

// The times at which something is evaluated.
struct Steps {
  int64_t first_ms = 0;
  int64_t step_ms = 1;
  uint32_t count = 1;

  KILN_HOST_DEVICE constexpr int64_t operator[](uint32_t step) const { return first_ms + step * step_ms; }
};

// Window i holds the samples with End(i) - range_ms < time <= End(i). All of these lie within kQueryMsMax of zero, and
// `step_ms`, `range_ms` and `steps` are positive. Only for a function of PromQL that takes arguments may `step_ms` be
// 0.
struct Windows {
  int64_t first_end_ms = 0;
  int64_t step_ms = 1;
  int64_t range_ms = 1;
  uint32_t steps = 1;

  KILN_HOST_DEVICE constexpr int64_t End(uint32_t step) const { return first_end_ms + step * step_ms; }
  KILN_HOST_DEVICE constexpr TimeRange operator[](uint32_t step) const { return {End(step) - range_ms + 1, End(step)}; }
  // The times that any of the windows holds.
  KILN_HOST_DEVICE constexpr TimeRange Extent() const { return {first_end_ms - range_ms + 1, End(steps - 1)}; }
};

// One step of a WindowCall.
struct Window {
  WindowFunction function;
  TimeRange times;
  const Arguments* arguments;
};

struct WindowCall {
  WindowFunction function;
  Windows windows;
  const Arguments* arguments;  // By step, in the memory of the back end; null if the function takes none.

  KILN_HOST_DEVICE Window operator[](uint32_t step) const {
    return {function, windows[step], arguments == nullptr ? nullptr : arguments + step};
  }
};

}  // namespace kiln::compute
