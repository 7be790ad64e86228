#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "compute/accelerator.h"
#include "compute/scan_input.h"
#include "model/grouping.h"

namespace kiln::compute {

// One shard's rows of a scan, as the input of a scan of its own.
struct ShardRows {
  std::span<const SeriesView> series() const { return {views.get(), rows}; }

  std::shared_ptr<SeriesView> views;
  uint32_t rows = 0;
  Grouping grouping;  // Only if the whole scan has one. It lacks the groups that the shard has no row of.
  // For each row of that scan's result, the row or group of the whole that it stands for. Ascending.
  std::vector<uint32_t> places;
};

// Deals the rows of a scan to the shards. Thread-safe.
class RowDealer {
 public:
  // Borrows both. The series' partitions are below `partitions`.
  RowDealer(std::span<const SeriesView> series, size_t partitions, Accelerator& accelerator);

  size_t rows() const { return series_.size(); }
  uint32_t RowsOf(uint32_t shard) const { return counts_[shard]; }
  // `grouping` is the whole scan's, or null.
  ShardRows Deal(uint32_t shard, const Grouping* grouping) const;

 private:
  std::span<const SeriesView> series_;
  Accelerator& accelerator_;
  std::vector<uint8_t> shard_of_row_;
  std::vector<uint32_t> counts_;
};

// A long list is gathered where `device` can fetch it, which saves CUDA a copy. `device` may be null.
std::shared_ptr<SeriesView> AllocateViews(gpu::Device* device, size_t count);

}  // namespace kiln::compute
