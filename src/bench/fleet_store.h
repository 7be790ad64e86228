#pragma once

#include <cstdint>
#include <string>

#include "base/env.h"
#include "base/thread_pool.h"
#include "bench/bench.h"
#include "bench/fleet_query.h"
#include "sim/fleet.h"
#include "storage/store.h"

namespace kiln::bench {

// The last `length_ms` before a fixed moment that is on no block's edge, so that every run stores the same samples.
TimeRange HistoryOf(int64_t length_ms);

// The sizes of all the files under `directory`.
uint64_t DirectoryBytes(const std::filesystem::path& directory);

// A store in a folder of its own, for the history of one simulated fleet.
class FleetStore {
 public:
  // Borrows both.
  FleetStore(const Options& options, const sim::Fleet& fleet);

  storage::Store& store() { return store_; }
  uint64_t StoredSamples() const;
  uint64_t FolderBytes() const { return DirectoryBytes(directory_.path()); }

  // Loads the history up to `until_ms` straight into blocks.
  void Load(int64_t until_ms);
  // Writes the history from `from_ms` on through the log and the head, `slice_ms` of it for the whole fleet at a time,
  // and waits for the background work. Throws kInternal if the store has not gained exactly those samples.
  void Write(int64_t from_ms, int64_t slice_ms);

  // Runs the query once over the whole history, and throws kInternal if its answer is wrong.
  void Check(const FleetQuery& query, sim::Metric metric);
  // Checks the query, and then times it from its text to its finished JSON.
  Row Time(const FleetQuery& query, sim::Metric metric);

 private:
  const Options& options_;
  const sim::Fleet& fleet_;
  ThreadPool pool_;
  TemporaryDirectory directory_;
  storage::Store store_;
};

}  // namespace kiln::bench
