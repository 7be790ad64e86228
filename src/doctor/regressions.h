#pragma once

#include <vector>

#include "doctor/doctor.h"

namespace kiln::doctor {

struct Regressions {
  std::vector<Finding> findings;
  std::vector<BlindSpot> blind_spots;
};

// Lasting steps in the results of probes and recorded runs, and in the watched series. It looks back before the range,
// by binned scans, and needs no series of a GPU exporter. Throws what a scan throws.
Regressions FindRegressions(compute::Source& source, const Request& request, const compute::QueryLimits& limits,
                            ThreadPool& pool);

}  // namespace kiln::doctor
