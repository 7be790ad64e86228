#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "base/interrupt.h"
#include "base/thread_pool.h"
#include "compute/source.h"
#include "index/series_index.h"
#include "storage/cold/reader.h"
#include "storage/version.h"

namespace kiln::storage {

// Series that have samples in Parquet. They are in an index of their own, since the store's may have shed them, and
// stand roughly in the order of the files.
struct ColdSelection {
  index::SeriesIndex index;
  std::vector<std::vector<RunRef>> runs;  // By id, each sorted.
  TimeRange times = TimeRange::Empty();

  std::vector<uint32_t> Ids() const;
};

// Looks series up in the day lists; it does not need the cold store. It borrows what it is made of.
struct ColdSearch {
  ColdReader& reader;
  ThreadPool& pool;
  const ColdVersion& version;
  const Interrupt& interrupt;

  bool MayFind(const compute::Selection& selection) const;
  // Adds to `found` the series that `selection` picks, without their runs.
  void AddSeries(const compute::Selection& selection, ColdSelection& found) const;
  // With their runs. `on_runs` is told of each batch of those, and may throw to end the search.
  ColdSelection Select(const compute::Selection& selection, const std::function<void(uint64_t count)>& on_runs) const;
};

}  // namespace kiln::storage
