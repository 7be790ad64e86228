#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/host_device.h"

namespace kiln {

inline constexpr int64_t kMillisecondNs = 1'000'000;
inline constexpr int64_t kSecondMs = 1000;
inline constexpr int64_t kMinuteMs = 60 * kSecondMs;
inline constexpr int64_t kHourMs = 60 * kMinuteMs;
inline constexpr int64_t kDayMs = 24 * kHourMs;

KILN_HOST_DEVICE constexpr double Seconds(int64_t time_ms) { return static_cast<double>(time_ms) / kSecondMs; }

// Prometheus's form, such as "1h30m": whole numbers with the units y, w, d, h, m, s, ms, each once and in that order.
// Empty if malformed or longer than 292 years, Prometheus's own limit.
std::optional<int64_t> ParseDuration(std::string_view text);
std::string FormatDuration(int64_t duration_ms);

// "2026-12-25T10:00:00.5Z" or with an offset, to epoch milliseconds, rounded down.
std::optional<int64_t> ParseRfc3339(std::string_view text);
// In UTC, with milliseconds unless they are zero.
std::string FormatRfc3339(int64_t time_ms);

class Stopwatch {
 public:
  double Seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace kiln
