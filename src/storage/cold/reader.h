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
#include "storage/cold/decoders.h"
#include "storage/cold/runs.h"
#include "storage/layout.h"
#include "storage/packed_run.h"
#include "storage/ram_shares.h"

namespace kiln::storage {

using PackedRuns = std::vector<std::shared_ptr<const PackedRun>>;

// What reading the cold tier may hold. Readers can share it if their files have distinct numbers.
struct ColdMemory {
  explicit ColdMemory(const ReaderShares& shares)
      : cache(shares.cache_bytes), decoders(shares.decoders), tile_bytes(shares.tile_bytes) {}

  Cache cache;
  Decoders decoders;
  Slots tile_bytes;
};

// Reads day lists and row groups through a cache, where row groups lie as chunks. Thread-safe.
// It throws kCorrupt, naming the file, and kUnavailable.
class ColdReader {
 public:
  // Borrows `env` and `objects`.
  ColdReader(Env& env, Layout layout, objects::ObjectStore& objects, std::shared_ptr<ColdMemory> memory)
      : env_(env), layout_(std::move(layout)), objects_(objects), memory_(std::move(memory)) {}

  std::shared_ptr<const DayContents> Contents(const ColdDay& day);
  std::shared_ptr<const MetricDay> Read(const ColdDay& day, const DayContents::Metric& metric);
  // Whole, whatever is deleted.
  std::shared_ptr<const PackedRun> Fetch(const RunRef& ref);
  // The same for many, with one request for each row group.
  PackedRuns Fetch(std::span<const RunRef* const> refs, ThreadPool& pool, const Interrupt& interrupt);

  Cache& cache() { return memory_->cache; }
  // A scan holds a slot for each byte that it has fetched.
  Slots& tile_bytes() { return memory_->tile_bytes; }
  uint64_t read_bytes() const { return read_bytes_; }

 private:
  struct PackedGroup;
  std::shared_ptr<const PackedGroup> Fetch(const ColdGroup& group);

  Env& env_;
  Layout layout_;
  objects::ObjectStore& objects_;
  std::shared_ptr<ColdMemory> memory_;
  std::atomic<uint64_t> read_bytes_ = 0;
};

// Decodes a group, given its bytes, and checks the rows against its runs. Throws kCorrupt, naming the file.
const Samples& DecodeGroup(const objects::ObjectStore& objects, const ColdGroup& group, std::string_view bytes,
                           columnar::RowGroupDecoder& decoder);

// Merges into `samples` those of a fetched run that lie in `range` and are not deleted.
void MergeRun(const RunRef& ref, const PackedRun& packed, TimeRange range, Samples& samples);

}  // namespace kiln::storage
