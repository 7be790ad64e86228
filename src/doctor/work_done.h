#pragma once

#include <set>
#include <string>

#include "compute/source.h"
#include "doctor/track.h"

// Work as the user's own series tell it. Each function throws what the source's scans throw.
namespace kiln::doctor {

// The sum of the series' increase(). Unknown if none has two samples in the range.
double IncreaseOf(compute::Source& source, const compute::Selection& counters, const compute::QueryLimits& limits);

// The sum of the series' areas, in seconds, without their gaps. Unknown if none has two samples in the range.
double IntegralOf(compute::Source& source, const compute::Selection& rates, const compute::QueryLimits& limits);

// Sums over the runs of `kiln record` that ended well.
struct RecordedRuns {
  double count = 0;
  size_t failed = 0;  // These are in no sum.
  double seconds = 0;
  double gpu_seconds = 0;  // Unknown unless each had a GPU.
  double joules = 0;       // Unknown unless each has its energy.
  TimeRange times = TimeRange::Empty();
  std::set<std::string> names;
};
// Of those that have the selection's labels, and ended in its range.
RecordedRuns ReadRuns(compute::Source& source, const compute::Selection& runs, const compute::QueryLimits& limits);

}  // namespace kiln::doctor
