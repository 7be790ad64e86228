#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "storage/layout.h"
#include "storage/revision.h"
#include "storage/rewrite.h"

// Brings many blocks into being at once, on all cores.
namespace kiln::storage {

// What making blocks needs of a store. It borrows all of them.
struct BlockTools {
  Env& env;
  const Layout& layout;
  index::SeriesIndex& index;
  ThreadPool& pool;
  const OwnSeries& own;
};

// All that `manifest` lists, without what its tombstones hide. Series get the same ids, and so sums the same order, at
// every start. Throws kCorrupt.
Revision OpenListed(const BlockTools& tools, const Manifest& manifest);

struct WrittenBlocks {
  BlockList blocks;
  std::vector<SeriesTimes> series_times;  // Only of a bulk load.
};

// Writes, syncs and verifies a block for each rewrite that has samples. If it throws, it has removed them again.
WrittenBlocks WriteBlocks(const BlockTools& tools, std::span<const Rewrite> rewrites, std::span<const uint64_t> numbers,
                          bool is_bulk);

}  // namespace kiln::storage
