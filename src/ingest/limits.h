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

// A batch goes to the sink once it holds this many samples, or this much text.
inline constexpr size_t kBatchSamples = 1 << 17;
inline constexpr size_t kBatchTextBytes = 4 << 20;

}  // namespace kiln::ingest
