#pragma once

#include <cstddef>
#include <cstdint>

namespace kiln::ingest {

// The size of a request's body once decompressed.
inline constexpr uint64_t kDecodedBytesMaxDefault = 128 << 20;
// Throws kLimitExceeded.
[[noreturn]] void FailDecodedLimit(uint64_t decoded_bytes_max);

// One JSON event, one CSV row, or the labels of one series. It bounds the memory that streaming needs.
inline constexpr size_t kEventBytesMax = 4 << 20;

// Counts the names and labels of a request as they are once spelt out. Some formats let a few bytes stand for a long
// text any number of times, so a body's size alone does not bound the work.
class TextBudget {
 public:
  static constexpr uint64_t kTimesDecodedLimit = 4;

  explicit TextBudget(uint64_t decoded_bytes_max) : bytes_max_(decoded_bytes_max * kTimesDecodedLimit) {}
  // Throws kLimitExceeded.
  void Charge(uint64_t bytes) {
    bytes_ += bytes;
    if (bytes_ > bytes_max_) Fail();
  }

 private:
  [[noreturn]] void Fail() const;

  uint64_t bytes_max_;
  uint64_t bytes_ = 0;
};

// A batch goes to the sink once it holds this many samples, or this much text.
inline constexpr size_t kBatchSamples = 1 << 17;
inline constexpr size_t kBatchTextBytes = 4 << 20;

}  // namespace kiln::ingest
