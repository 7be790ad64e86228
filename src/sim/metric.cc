#include "sim/metric.h"

#include <array>

namespace kiln::sim {
namespace {

// By Metric.
constexpr std::array<std::string_view, 9> kNames = {
    "DCGM_FI_DEV_GPU_UTIL",
    "DCGM_FI_DEV_POWER_USAGE",
    "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION",
    "DCGM_FI_DEV_GPU_TEMP",
    "DCGM_FI_DEV_FB_USED",
    "DCGM_FI_DEV_FB_FREE",
    "DCGM_FI_DEV_SM_CLOCK",
    "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE",
    "DCGM_FI_PROF_DRAM_ACTIVE",
};

}  // namespace

std::string_view MetricName(Metric metric) { return kNames[static_cast<size_t>(metric)]; }

std::vector<Metric> AllMetrics() {
  std::vector<Metric> metrics(kNames.size());
  for (size_t i = 0; i < metrics.size(); ++i) metrics[i] = static_cast<Metric>(i);
  return metrics;
}

}  // namespace kiln::sim
