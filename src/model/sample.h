#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

#include "base/host_device.h"

namespace kiln {

// A sample's time lies within this many milliseconds of 1970, about 35,000 years.
inline constexpr int64_t kTimeMsMax = int64_t{1} << 50;

// Prometheus's stale marker. It is a signalling NaN, so it is told by its bits.
inline constexpr uint64_t kStaleBits = 0x7ff0000000000002;

KILN_HOST_DEVICE constexpr uint64_t BitsOf(double value) { return std::bit_cast<uint64_t>(value); }
KILN_HOST_DEVICE constexpr double FromBits(uint64_t bits) { return std::bit_cast<double>(bits); }
constexpr double StaleMarker() { return FromBits(kStaleBits); }
KILN_HOST_DEVICE constexpr bool IsStale(double value) { return BitsOf(value) == kStaleBits; }

// Both ends are included. The default holds every sample.
struct TimeRange {
  int64_t min_ms = -kTimeMsMax;
  int64_t max_ms = kTimeMsMax;

  // Holds nothing until Include is called.
  static constexpr TimeRange Empty() { return {INT64_MAX, INT64_MIN}; }
  constexpr bool empty() const { return min_ms > max_ms; }
  constexpr bool Overlaps(TimeRange other) const {
    return min_ms <= other.max_ms && other.min_ms <= max_ms && !empty();
  }
  constexpr void Include(TimeRange other) {
    if (other.min_ms < min_ms) min_ms = other.min_ms;
    if (other.max_ms > max_ms) max_ms = other.max_ms;
  }
};

constexpr TimeRange Intersection(TimeRange a, TimeRange b) {
  const TimeRange common = {std::max(a.min_ms, b.min_ms), std::min(a.max_ms, b.max_ms)};
  return common.empty() ? TimeRange::Empty() : common;
}

// Samples of one series, as two columns of equal length.
struct Samples {
  std::vector<int64_t> times_ms;
  std::vector<double> values;

  size_t size() const { return times_ms.size(); }
  bool empty() const { return times_ms.empty(); }
  void Add(int64_t time_ms, double value) {
    times_ms.push_back(time_ms);
    values.push_back(value);
  }
  void Resize(size_t count) {
    times_ms.resize(count);
    values.resize(count);
  }
  void Clear() { Resize(0); }
};

}  // namespace kiln
