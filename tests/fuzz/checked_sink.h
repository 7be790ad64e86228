#pragma once

#include <cstdint>

#include "ingest/testing.h"
#include "target.h"

namespace kiln::fuzz {

// What a body decompresses to, at most.
inline constexpr uint64_t kDecodedBytesMax = 1 << 20;

// Runs a decoder, and requires that its batches keep the contract of model/batch.h, that its report counts them, and
// that it has written nothing if it throws. The result is equal for equal samples, in whatever order and batches.
uint64_t DigestOfDecoded(const ingest::Decoder& decoder);

// `bytes` as two gzip members, cut at a place that follows from them.
std::string GzipInPieces(std::string_view bytes);

}  // namespace kiln::fuzz
