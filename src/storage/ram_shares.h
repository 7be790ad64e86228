#pragma once

#include <cstddef>
#include <cstdint>

#include "storage/options.h"

namespace kiln::storage {

// What a ColdReader may hold.
struct ReaderShares {
  uint64_t cache_bytes = 0;
  size_t decoders = 1;
  uint64_t tile_bytes = 0;  // Fetched samples that all running scans hold together.
};

// How `warm_bytes` is divided. It covers the work on the cold tier too, so that more threads or queries take no more.
// Each share of that work has a floor, without which it would crawl.
struct RamShares {
  explicit RamShares(const Options& options);

  uint64_t warm_block_bytes;
  ReaderShares queries;
  ReaderShares spill;
  uint64_t spill_block_bytes;  // Mapped in at once.
  uint64_t kept_bytes;         // For KeepFreedMemoryForReuse.
  size_t spill_threads;        // 1 or more.
};

}  // namespace kiln::storage
