#pragma once

#include <cstdint>
#include <span>

#include "codec/chunk.h"

namespace kiln::codec {

// Whether a stored chunk is safe to read: all of it lies in `words`, which start its block, its numbers are within the
// format's limits, and its times ascend from its first to its last. It does not compare the values with their summary.
bool IsWellFormed(const Chunk& chunk, std::span<const uint64_t> words);

}  // namespace kiln::codec
