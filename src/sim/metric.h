#pragma once

#include <string_view>
#include <vector>

namespace kiln::sim {

enum class Metric { kUtilization, kPower, kEnergy, kTemperature, kMemoryUsed, kMemoryFree, kClock, kTensor, kDram };

// As dcgm-exporter calls it, such as DCGM_FI_DEV_GPU_UTIL.
std::string_view MetricName(Metric metric);
std::vector<Metric> AllMetrics();

}  // namespace kiln::sim
