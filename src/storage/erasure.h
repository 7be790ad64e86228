#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "compute/source.h"
#include "index/series_index.h"
#include "storage/rewrite.h"

namespace kiln::storage {

// What deleting the samples of some selections does to the blocks. Where a selection covers a block's time, its series
// need only be hidden. The windows at its two ends are written anew.
struct Erasure {
  struct Hiding {
    std::shared_ptr<const Block> block;
    std::vector<uint32_t> series;  // Ascending.
  };

  std::vector<Rewrite> rewrites;
  std::vector<Hiding> hidings;
};

// The plan borrows `version`.
Erasure PlanErasure(const Version& version, const index::SeriesIndex& index,
                    std::span<const compute::Selection> selections);

}  // namespace kiln::storage
