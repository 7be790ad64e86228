#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/interrupt.h"
#include "base/thread_pool.h"
#include "objects/object_store.h"
#include "storage/cold/cache.h"
#include "storage/cold/runs.h"
#include "storage/layout.h"
#include "storage/packed_run.h"

namespace kiln::storage {

using PackedRuns = std::vector<std::shared_ptr<const PackedRun>>;

// Reads day lists and row groups through a cache, where row groups lie as chunks. Thread-safe.
// It throws kCorrupt, naming the file, and kUnavailable.
class ColdReader {
 public:
  // Borrows `env` and `objects`.
  ColdReader(Env& env, Layout layout, objects::ObjectStore& objects, uint64_t cache_bytes)
      : env_(env), layout_(std::move(layout)), objects_(objects), cache_(cache_bytes) {}

  std::shared_ptr<const DayContents> Contents(const ColdDay& day);
  std::shared_ptr<const MetricDay> Read(const ColdDay& day, const DayContents::Metric& metric);
  // Whole, whatever is deleted.
  std::shared_ptr<const PackedRun> Fetch(const RunRef& ref);
  // The same for many, with one request for each row group.
  PackedRuns Fetch(std::span<const RunRef* const> refs, ThreadPool& pool, const Interrupt& interrupt);

  Cache& cache() { return cache_; }
  uint64_t read_bytes() const { return read_bytes_; }

 private:
  struct PackedGroup;
  std::shared_ptr<const PackedGroup> Fetch(const ColdGroup& group);

  Env& env_;
  Layout layout_;
  objects::ObjectStore& objects_;
  Cache cache_;
  std::atomic<uint64_t> read_bytes_ = 0;
};

// Replaces `samples` with the rows of a group, given its bytes, and checks them against its runs. Throws kCorrupt,
// naming the file.
void DecodeGroup(const objects::ObjectStore& objects, const ColdGroup& group, std::string_view bytes, Samples& samples);

// Merges into `samples` those of a fetched run that lie in `range` and are not deleted.
void MergeRun(const RunRef& ref, const PackedRun& packed, TimeRange range, Samples& samples);

}  // namespace kiln::storage
