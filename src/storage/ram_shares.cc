#include "storage/ram_shares.h"

#include <algorithm>

#include "base/thread_pool.h"

namespace kiln::storage {

RamShares::RamShares(const Options& options) {
  constexpr uint64_t kDividedBytesMin = 128 << 20;
  // A merge reads a row group of each of its files in turn.
  constexpr uint64_t kSpillCacheBytesMin = 16 << 20;
  constexpr uint64_t kSpillCacheBytesMax = 1 << 30;
  // For each row of a group: a decoder has samples and inflated pages, and a writer also reads its file back.
  constexpr uint64_t kDecoderRowBytes = 32;
  constexpr uint64_t kWriterRowBytes = 80;

  const uint64_t warm_bytes = options.warm_bytes ? *options.warm_bytes : UsableMemoryBytes() / 2;
  warm_block_bytes = warm_bytes - warm_bytes / 4;

  // The other quarter, in eight parts.
  const uint64_t part = std::max(warm_bytes, kDividedBytesMin) / 32;
  const auto as_many_as_fit = [&](uint64_t row_bytes) {
    return std::max<uint64_t>(1, part / (row_bytes * options.row_group_rows));
  };
  queries = {.cache_bytes = 3 * part, .decoders = 1 + as_many_as_fit(kDecoderRowBytes), .tile_bytes = part};
  const size_t threads = options.threads == 0 ? UsableCores() : options.threads;
  spill_threads = std::min(threads, as_many_as_fit(kWriterRowBytes));
  spill = {.cache_bytes = std::clamp(part, kSpillCacheBytesMin, kSpillCacheBytesMax), .decoders = spill_threads};
  spill_block_bytes = part;
  kept_bytes = part / threads;
}

}  // namespace kiln::storage
