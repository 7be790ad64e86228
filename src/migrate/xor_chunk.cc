#include "migrate/xor_chunk.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/error.h"

namespace kiln::migrate {
namespace {

[[noreturn]] void FailChunk() { throw Error(ErrorKind::kBadInput, "the server sent a malformed chunk"); }

// The highest bit of each byte comes first.
class ChunkBits {
 public:
  explicit ChunkBits(std::string_view bytes) : bytes_(bytes) {}

  uint64_t Take(size_t count) {
    if (at_ + count > bytes_.size() * 8) FailChunk();
    uint64_t bits = 0;
    while (count > 0) {
      const size_t left = 8 - at_ % 8;
      const size_t taken = std::min(left, count);
      bits = bits << taken | (static_cast<uint8_t>(bytes_[at_ / 8]) >> (left - taken) & ((1U << taken) - 1));
      at_ += taken;
      count -= taken;
    }
    return bits;
  }

  uint64_t TakeVarint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = Take(8);
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    FailChunk();
  }

  // How much an interval differs from the one before, modulo 2^64. A run of ones chooses its width.
  uint64_t TakeIntervalChange() {
    constexpr std::array<size_t, 5> kWidths = {0, 14, 17, 20, 64};
    size_t ones = 0;
    while (ones + 1 < kWidths.size() && Take(1) == 1) ++ones;
    const size_t width = kWidths[ones];
    const uint64_t change = Take(width);
    // Unlike in two's complement, the value at the middle of the range is positive.
    const bool is_negative = width > 0 && width < 64 && change > uint64_t{1} << (width - 1);
    return is_negative ? change - (uint64_t{1} << width) : change;
  }

  // The bits in which a value differs from the one before. They lie in a window, which stays until it is given anew.
  uint64_t TakeValueChange() {
    if (Take(1) == 0) return 0;
    if (Take(1) == 1) {
      const size_t leading = Take(5);
      window_width_ = Take(6);
      if (window_width_ == 0) window_width_ = 64;
      if (leading + window_width_ > 64) FailChunk();
      window_shift_ = 64 - leading - window_width_;
    }
    return Take(window_width_) << window_shift_;
  }

 private:
  std::string_view bytes_;
  size_t at_ = 0;
  size_t window_width_ = 64;
  size_t window_shift_ = 0;
};

}  // namespace

void DecodeXorChunk(std::string_view chunk, Samples& samples) {
  ChunkBits bits(chunk);
  samples.Clear();
  const uint64_t count = bits.Take(16);
  if (count == 0) return;
  const uint64_t zigzag = bits.TakeVarint();
  uint64_t time_ms = zigzag >> 1 ^ (0 - (zigzag & 1));
  uint64_t value = bits.Take(64);
  samples.Add(static_cast<int64_t>(time_ms), FromBits(value));
  for (uint64_t interval_ms = 0; samples.size() < count;) {
    interval_ms += samples.size() == 1 ? bits.TakeVarint() : bits.TakeIntervalChange();
    time_ms += interval_ms;
    value ^= bits.TakeValueChange();
    samples.Add(static_cast<int64_t>(time_ms), FromBits(value));
  }
}

}  // namespace kiln::migrate
