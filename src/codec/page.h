#pragma once

#include <cstddef>
#include <cstdint>

#include "base/host_device.h"
#include "codec/chunk.h"
#include "codec/column.h"

namespace kiln::codec {

// The newest samples of a series, unpacked so that they can be appended to. Whoever points to it knows how many it has.
struct Page {
  static constexpr uint32_t kSamples = kGroupSamples;

  int64_t first_ms;
  int32_t offsets_ms[kSamples];
  double values[kSamples];
};

inline constexpr uint32_t kPageWords = sizeof(Page) / sizeof(uint64_t);
inline constexpr uint32_t kPageOffsetsAt = offsetof(Page, offsets_ms) / sizeof(uint64_t);
inline constexpr uint32_t kPageValuesAt = offsetof(Page, values) / sizeof(uint64_t);

// The first `count` samples of the page at word `at`, so that they read like any chunk.
KILN_HOST_DEVICE inline Chunk PageAsChunk(const uint64_t* words, uint32_t at, uint32_t count) {
  const Page& page = *reinterpret_cast<const Page*>(words + at);
  Chunk chunk = {};
  chunk.first_ms = page.first_ms;
  chunk.span_ms = page.offsets_ms[count - 1];
  chunk.payload = at + kPageOffsetsAt;
  chunk.count = static_cast<uint16_t>(count);
  chunk.values_at = kPageValuesAt - kPageOffsetsAt;
  chunk.encoding = Encoding::kFloat64;
  chunk.flags = Chunk::kPlainTimes;
  return chunk;
}

}  // namespace kiln::codec
