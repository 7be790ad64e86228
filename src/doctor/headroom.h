#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "doctor/doctor.h"

namespace kiln::doctor {

// The GPUs of one region and model. Demand is in busy GPUs, and unknown where none tells its activity.
struct Headroom {
  std::string region;
  std::string model;
  size_t gpus = 0;  // The most that were seen at once.
  double mean_demand = kUnknown;
  double p95_demand = kUnknown;
  double peak_demand = kUnknown;
  double latest_demand = kUnknown;  // At the end of the history.
  double gpus_needed = kUnknown;    // A whole number, with which the 95th percentile is at most the target load.
};

// By region and model.
std::vector<Headroom> MeasureHeadroom(const Diagnosis& diagnosis, double target_load, ThreadPool& pool);

}  // namespace kiln::doctor
