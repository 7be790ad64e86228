#pragma once

#include <cstdint>

#include "base/host_device.h"

// The chunk format, laid out in docs/format/chunk.md. The same bytes lie on disk, in RAM and in HBM.
namespace kiln::codec {

inline constexpr int kChunkSamplesMax = 1024;
inline constexpr int64_t kChunkSpanMsMax = int64_t{1} << 28;
inline constexpr int kExponentMax = 18;

// Decimals stay below this, so that they are exact as doubles and a chunk's sum fits in 64 bits.
inline constexpr int64_t kDecimalLimit = int64_t{1} << 52;
// No sum of values below this can overflow, in whatever order they are added.
inline constexpr double kOrdinaryLimit = 1e290;

// Further numbers are free for other sample types, such as native histograms.
enum class Encoding : uint8_t {
  kDecimal = 0,  // (min + (code << shift)) / 10^exponent, with the codes in a column.
  kDelta = 1,    // The same for codes that never fall; the column holds their differences.
  kConstant = 2,
  kFloat32 = 3,
  kFloat64 = 4,
};

// A directory entry. It describes up to 1,024 samples of one series, in strictly ascending time.
struct alignas(16) Chunk {
  static constexpr uint8_t kPackedTimes = 1;  // Without this or kPlainTimes, the times are evenly spaced.
  static constexpr uint8_t kPlainTimes = 2;   // Only in open pages, never on disk.
  static constexpr uint8_t kWideTimes = 4;
  static constexpr uint8_t kWideValues = 8;
  static constexpr uint8_t kExceptions = 16;
  static constexpr uint8_t kAscending = 32;  // The decimals never fall.
  // Every value is below kOrdinaryLimit in size and none is -0 or an exception, so min, max and sum tell the truth.
  static constexpr uint8_t kSummarized = 64;

  int64_t first_ms;
  uint32_t span_ms;  // From the first sample to the last.
  uint32_t payload;  // In 8-byte words from the start of the block or arena.
  uint16_t count;
  uint16_t values_at;  // In words from `payload`.
  Encoding encoding;
  uint8_t flags;
  uint8_t exponent;
  uint8_t shift;
  // Decimals before scaling if the chunk is packed, else the bits of doubles.
  int64_t min;
  int64_t max;
  int64_t sum;

  KILN_HOST_DEVICE int64_t last_ms() const { return first_ms + span_ms; }
  KILN_HOST_DEVICE bool Has(uint8_t flag) const { return (flags & flag) != 0; }
  KILN_HOST_DEVICE bool packed() const { return encoding <= Encoding::kDelta; }
  // The largest code of a packed chunk.
  KILN_HOST_DEVICE uint64_t code_max() const { return static_cast<uint64_t>(max - min) >> shift; }
};

static_assert(sizeof(Chunk) == 48);
inline constexpr uint32_t kChunkWords = sizeof(Chunk) / sizeof(uint64_t);

// Starts the payload of a chunk with kPackedTimes: time i is first_ms + period_ms * i + floor_ms + code i.
struct alignas(8) TimeLine {
  int32_t period_ms;
  int32_t floor_ms;
};

// Exact, since every power of ten up to 10^22 is a double.
KILN_HOST_DEVICE constexpr double PowerOfTen(int exponent) {
  double power = (exponent & 1) != 0 ? 10 : 1;
  if ((exponent & 2) != 0) power *= 1e2;
  if ((exponent & 4) != 0) power *= 1e4;
  if ((exponent & 8) != 0) power *= 1e8;
  if ((exponent & 16) != 0) power *= 1e16;
  return power;
}

}  // namespace kiln::codec
