#pragma once

#include <cstdint>
#include <functional>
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

// Whether --rows asks for the row of that name.
bool IsChosen(const Options& options, std::string_view row);

// With the ages and budgets of `tiers`, and the hardware of `options`.
storage::Options StoreOptionsFor(const Options& options, storage::Options tiers, const std::filesystem::path& folder);

// Throws kLimitExceeded if samples have been moved off the GPU or, without one, out of RAM.
void RequireFastestTier(const Options& options, const storage::Status& status);

// A store for the history of one simulated fleet.
class FleetStore {
 public:
  // Borrows `options` and `fleet`. No age moves its data to a slower tier.
  FleetStore(const Options& options, const sim::Fleet& fleet);
  // With the ages and budgets of `tiers`, and in its folder if it names one.
  FleetStore(const Options& options, const sim::Fleet& fleet, storage::Options tiers);

  storage::Store& store() { return store_; }
  uint64_t StoredSamples() const;
  uint64_t FolderBytes() const { return DirectoryBytes(folder_); }

  // Loads the history up to `until_ms` straight into blocks. A `lifetime_ms` is as Churn takes it, and holds from then
  // on.
  void Load(int64_t until_ms, int64_t lifetime_ms = 0);
  // Writes the history in `range` through the log and the head, `slice_ms` of it for the whole fleet at a time,
  // and waits for the background work. Throws kInternal if the store has not gained exactly those samples.
  void Write(TimeRange range, int64_t slice_ms);

  // Runs the query once over the history in `range`, and throws kInternal if its answer is wrong.
  promql::QueryStats Check(const FleetQuery& query, sim::Metric metric, TimeRange range = {});
  // Checks the query, and then times it from its text to its finished JSON. `prepare` precedes each run, untimed.
  Row Time(
      const FleetQuery& query, sim::Metric metric, TimeRange range = {}, const std::function<void()>& prepare = [] {});

  // Gives its row the bytes that the query has to read, and their rate as a share of what the memory can do.
  void AddShareOfCeiling(const FleetQuery& query, sim::Metric metric, Row& row);

 private:
  TimeRange HistoryIn(TimeRange range) const;

  const Options& options_;
  const sim::Fleet& fleet_;
  Churn churn_;
  ThreadPool pool_;
  TemporaryDirectory directory_;
  std::filesystem::path folder_;
  storage::Store store_;
};

}  // namespace kiln::bench
