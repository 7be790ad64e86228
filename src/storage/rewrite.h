#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "index/series_index.h"
#include "model/history.h"
#include "storage/block_writer.h"
#include "storage/sample_merge.h"
#include "storage/version.h"

// Decides which blocks to write. Within a window, a series' samples must ascend from each block to the next, so new
// samples get a block of their own only if they come after all that their series has there. Otherwise, and to merge,
// the window's blocks are replaced by one. The plans borrow the arguments that they were made from.
namespace kiln::storage {

struct Rewrite {
  BlockPlan plan;
  BlockList replaced;
};

// For the partition's frozen head.
void PlanSeal(const Version& version, uint32_t partition, std::vector<Rewrite>& rewrites);
// `blocks` are the last of one window, or all.
Rewrite PlanMerge(std::span<const PlacedBlock> blocks);

// Plans for a history, and counts what becomes of its samples as the plans are carried out.
class LoadPlanner {
 public:
  // Adds the history's series to `index`. Throws kBadInput for a time beyond kTimeMsMax.
  LoadPlanner(const History& history, index::SeriesIndex& index);

  // No series may have samples outside the blocks of `version`.
  std::vector<Rewrite> Plan(const Version& version);
  const MergeCounts& counts() const { return counts_; }

 private:
  static constexpr uint32_t kNotLoaded = UINT32_MAX;

  Rewrite PlanWindow(const Version& version, uint32_t partition, int64_t window, std::vector<uint32_t> series);

  const History& history_;
  std::vector<uint32_t> ids_;        // By position in the history.
  std::vector<uint32_t> positions_;  // By id.
  std::mutex counts_mutex_;
  MergeCounts counts_;
};

}  // namespace kiln::storage
