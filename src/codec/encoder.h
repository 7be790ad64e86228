#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "codec/chunk.h"

namespace kiln::codec {

// Encodes 1 to kChunkSamplesMax samples in strictly ascending time, which span less than kChunkSpanMsMax.
// Appends the payload to `words`; the entry's `payload` is where it starts there. Every value keeps its bits.
Chunk EncodeChunk(std::span<const int64_t> times_ms, std::span<const double> values, std::vector<uint64_t>& words);

}  // namespace kiln::codec
