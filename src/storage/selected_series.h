#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "compute/source.h"
#include "index/series_index.h"
#include "storage/cold/selection.h"
#include "storage/live/live_windows.h"
#include "storage/options.h"
#include "storage/published.h"

namespace kiln::storage {

// What reading needs of a store. It borrows all of them.
struct Reading {
  const Options& options;
  const Published& published;
  ThreadPool& pool;
  ColdReader& cold;
  ThreadPool& cold_pool;  // For requests to the cold store.
  LiveWindows& live;
};

// The rows of one selection: first the series that have samples in Parquet or in live windows, then the others.
struct SelectedSeries {
  // Only once, since the table takes over `series`.
  LabelTable TakeLabels(const index::SeriesIndex& index);

  TimeRange range;
  std::optional<ColdSelection> cold;
  std::vector<uint32_t> series;                // The others.
  std::shared_ptr<compute::SeriesView> views;  // One for each row.
  size_t rows = 0;
  // The overlay of the rows with open samples, which only the CPU has. Their views name their partition's number plus
  // the number of partitions.
  std::vector<uint64_t> open_patches;
  bool are_of_one_metric = false;  // Whether the selector names it.
  bool are_brief = false;          // Whether most have samples in only a small part of the range.
};

// What some selections pick at one moment, which includes every acknowledged write.
struct Moment {
  // Throws kLimitExceeded if the lists would pass the memory budget.
  Moment(const Reading& store, std::span<const compute::Selection> selections, const compute::QueryLimits& limits);

  // With the heads and overlays that `words` names.
  template <typename Words>
  std::vector<compute::PartitionView> PartitionsIn(const SegmentList& list, Words ArenaView::* words) const {
    std::vector<compute::PartitionView> partitions = list.partitions();
    for (size_t i = 0; i < partitions.size(); ++i) {
      partitions[i].head = (arenas[i].pages.*words).get();
      partitions[i].overlay = (arenas[i].overlay.*words).get();
    }
    return partitions;
  }

  index::SeriesIndex index;
  std::vector<SelectedSeries> selected;
  std::shared_ptr<const Version> version;
  std::vector<PublishedPartition> arenas;
  std::shared_ptr<const void> pin;  // Counts as a reader of the epoch.
};

// As compute::Source's Series.
LabelTable SelectSeries(const Reading& store, std::span<const compute::Selection> selections);

}  // namespace kiln::storage
