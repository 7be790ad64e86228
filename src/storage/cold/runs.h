#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "storage/cold/day_list.h"
#include "storage/label_filter.h"
#include "storage/manifest.h"

// Finds runs in a day list.
namespace kiln::storage {

// All that is needed to read one run.
struct RunRef {
  std::shared_ptr<const ColdGroup> group;
  uint32_t slot = 0;
  std::shared_ptr<const std::vector<TimeRange>> deleted;  // Null unless a tombstone reaches into the run.

  const ColdRun& run() const { return group->runs[slot]; }
  TimeRange times() const { return run().times; }
  // Whether one deleted range covers all that the run has in `range`.
  bool IsDeleted(TimeRange range = {}) const;
};

// Shows each run that is `wanted`, with the position of its file.
void ForEachRun(std::string_view metric, const MetricDay& day, std::span<const Tombstone> tombstones,
                const std::function<bool(const ColdRun&)>& wanted,
                const std::function<void(size_t file, RunRef)>& visit);

// By their first times.
void SortRuns(std::vector<RunRef>& runs);

}  // namespace kiln::storage
