#pragma once

#include <cstdint>

#include "codec/chunk.h"
#include "model/sample.h"

namespace kiln::codec {

// Appends the chunk's samples that lie in `range`. `words` is the start of the block or arena that holds it.
void DecodeChunk(const Chunk& chunk, const uint64_t* words, TimeRange range, Samples& samples);

}  // namespace kiln::codec
