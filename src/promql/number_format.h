#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace kiln::promql {

// Numbers as the HTTP API writes them. A Write function needs room for kNumberBytesMax, and returns the end.

inline constexpr size_t kNumberBytesMax = 25;  // "-0.0000012345678901234567"

// The shortest digits that read back the same, with an exponent if below 1e-6 or from 1e21; or NaN, +Inf or -Inf.
[[gnu::nonnull]] char* WriteValue(char* out, double value);
std::string ValueText(double value);
// The same digits as Go's %g has them, with an exponent if below 1e-4 or from 1e6.
std::string ShortText(double value);
// In seconds, with three decimals unless all are zero.
[[gnu::nonnull]] char* WriteTime(char* out, int64_t time_ms);

// A scalar result has neither an exponent in its value nor trailing zeros in its time.
std::string ScalarValueText(double value);
std::string ScalarTimeText(int64_t time_ms);

}  // namespace kiln::promql
