#pragma once

#include <memory>
#include <span>

#include "base/thread_pool.h"
#include "compute/source.h"
#include "index/series_index.h"
#include "storage/options.h"
#include "storage/published.h"

namespace kiln::storage {

// What reading needs of a store. It borrows all of them.
struct Reading {
  const Options& options;
  const index::SeriesIndex& index;
  const Published& published;
  ThreadPool& pool;
};

// As compute::Source's Open and Series.
std::unique_ptr<compute::Snapshot> OpenSnapshot(const Reading& store, std::span<const compute::Selection> selections,
                                                const compute::QueryLimits& limits);
LabelTable SelectSeries(const Reading& store, std::span<const compute::Selection> selections);

}  // namespace kiln::storage
