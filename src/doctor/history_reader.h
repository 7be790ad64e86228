#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "base/thread_pool.h"
#include "compute/source.h"
#include "doctor/history.h"
#include "doctor/settings.h"

namespace kiln::doctor {

// Which GPU series to look at. Whatever they have beyond `range` is not seen.
struct Scope {
  TimeRange range;
  std::vector<Matcher> selector;  // For labels other than the metric's name.
};

// What the scans took.
struct Effort {
  uint64_t series = 0;
  uint64_t samples = 0;  // In the scope, each counted once.
  std::string backend;
  double seconds = 0;  // Until the history was ready.
};

// Bins the series by the source's scans, and fetches no raw sample. Bins are about a tenth of the least duration, and
// wider where the fleet and the range would need too many. Throws what a scan throws.
History ReadHistory(compute::Source& source, const Scope& scope, const Settings& settings,
                    const compute::QueryLimits& limits, ThreadPool& pool, Effort& effort);

}  // namespace kiln::doctor
