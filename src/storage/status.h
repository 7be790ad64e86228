#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <vector>

#include "compute/tier.h"
#include "model/sample.h"
#include "storage/live/rule.h"

namespace kiln::storage {

struct TierUsage {
  uint64_t samples = 0;  // Each counts once, in its fastest tier.
  uint64_t bytes = 0;
};

// Counters run from when the store was opened.
struct Status {
  std::filesystem::path directory;
  std::array<TierUsage, compute::kTiers> tiers;  // By compute::Tier. Without Kiln's own series,
  TierUsage own;                                 // which are here, for all tiers.
  TimeRange user_times = TimeRange::Empty();     // As `times`, without them.
  TimeRange times = TimeRange::Empty();          // From the oldest sample to the newest.
  uint64_t series = 0;                           // In the index, which those leave that only the cold tier has.
  uint64_t active_series = 0;                    // With a sample in the head or from the last hour; 0 unless serving.
  uint64_t index_bytes = 0;
  uint64_t blocks = 0;
  uint64_t log_bytes = 0;
  uint64_t log_waiting_batches = 0;
  uint64_t cold_files = 0;
  uint64_t cold_cache_bytes = 0;
  uint64_t blocks_to_spill = 0;  // They count as cold, but are not Parquet yet.
  uint64_t deletions_to_purge = 0;
  std::vector<LiveRuleStatus> live_rules;

  uint64_t stored_samples_total = 0;       // Late ones included.
  uint64_t late_samples_total = 0;         // Stored, although their series had a newer sample.
  uint64_t repeated_samples_total = 0;     // Dropped, because their series had a sample at that time.
  uint64_t conflicting_samples_total = 0;  // The repeated ones whose value differed.
  uint64_t log_syncs_total = 0;
  uint64_t seals_total = 0;
  uint64_t merges_total = 0;
  uint64_t maintenance_failures_total = 0;
  uint64_t spilled_blocks_total = 0;
  uint64_t cold_failures_total = 0;  // Of background work on the cold tier.
  uint64_t cold_read_bytes_total = 0;
};

}  // namespace kiln::storage
