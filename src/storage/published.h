#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "base/shared_mutex.h"
#include "compute/scan_input.h"
#include "index/series_index.h"
#include "model/sample.h"
#include "storage/arena.h"
#include "storage/status.h"
#include "storage/version.h"

namespace kiln::storage {

struct SeriesState {
  compute::SeriesView view;
  TimeRange times = TimeRange::Empty();  // Holds all of its samples that are not in Parquet.
};

// One publication of the head. Pages that it can point to are not reused while it has readers.
struct Epoch {
  uint64_t number = 0;
  std::atomic<uint32_t> readers = 0;
};

struct PublishedPartition {
  ArenaView pages;
  ArenaView overlay;
};

// What queries see. A write does its work first, out of their sight, and then copies its results here in one short
// step, so that a query sees all of a write or none of it, and waits for neither the disk nor the codec.
struct Published {
  mutable SharedMutex mutex;
  index::SeriesIndex index;         // Gives the ids below. It is replaced when series are shed.
  std::vector<SeriesState> series;  // By id.
  uint64_t series_with_samples = 0;
  std::vector<PublishedPartition> partitions;
  std::shared_ptr<const Version> version;
  std::shared_ptr<Epoch> epoch;
  Status status;  // Its head, times and counts of samples; the rest is found in `version`.
};

}  // namespace kiln::storage
