#include "agent/gpm.h"

#include <array>
#include <cmath>
#include <utility>

namespace kiln::agent {
namespace {

struct Activity {
  nvmlGpmMetricId_t id;
  std::string_view metric;
};

constexpr auto kActivities = std::to_array<Activity>({
    {NVML_GPM_METRIC_GRAPHICS_UTIL, "DCGM_FI_PROF_GR_ENGINE_ACTIVE"},
    {NVML_GPM_METRIC_SM_UTIL, "DCGM_FI_PROF_SM_ACTIVE"},
    {NVML_GPM_METRIC_SM_OCCUPANCY, "DCGM_FI_PROF_SM_OCCUPANCY"},
    {NVML_GPM_METRIC_ANY_TENSOR_UTIL, "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE"},
    {NVML_GPM_METRIC_DRAM_BW_UTIL, "DCGM_FI_PROF_DRAM_ACTIVE"},
    {NVML_GPM_METRIC_FP64_UTIL, "DCGM_FI_PROF_PIPE_FP64_ACTIVE"},
    {NVML_GPM_METRIC_FP32_UTIL, "DCGM_FI_PROF_PIPE_FP32_ACTIVE"},
    {NVML_GPM_METRIC_FP16_UTIL, "DCGM_FI_PROF_PIPE_FP16_ACTIVE"},
});

// In MiB a second.
constexpr std::array kTraffic = {NVML_GPM_METRIC_PCIE_TX_PER_SEC, NVML_GPM_METRIC_PCIE_RX_PER_SEC,
                                 NVML_GPM_METRIC_NVLINK_TOTAL_TX_PER_SEC, NVML_GPM_METRIC_NVLINK_TOTAL_RX_PER_SEC};

bool IsKnown(const nvmlGpmMetric_t& metric) {
  return metric.nvmlReturn == NVML_SUCCESS && std::isfinite(metric.value) && metric.value >= 0;
}

void AddTraffic(const nvmlGpmMetric_t* traffic, Values& values) {
  const auto bytes = [&](size_t i) { return std::round(traffic[i].value * (1 << 20)); };
  if (IsKnown(traffic[0])) values.push_back({"DCGM_FI_PROF_PCIE_TX_BYTES", bytes(0)});
  if (IsKnown(traffic[1])) values.push_back({"DCGM_FI_PROF_PCIE_RX_BYTES", bytes(1)});
  if (IsKnown(traffic[2]) && IsKnown(traffic[3])) AddNvlinkRates(bytes(2), bytes(3), values);
}

}  // namespace

void AddNvlinkRates(double sent_bytes_per_s, double received_bytes_per_s, Values& values) {
  values.push_back({"DCGM_FI_PROF_NVLINK_TX_BYTES", std::round(sent_bytes_per_s)});
  values.push_back({"DCGM_FI_PROF_NVLINK_RX_BYTES", std::round(received_bytes_per_s)});
  values.push_back({"DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", std::round((sent_bytes_per_s + received_bytes_per_s) / 1e6)});
}

Gpm::~Gpm() {
  for (nvmlGpmSample_t sample : {older_, newer_}) {
    if (sample != nullptr) nvml_.gpm_sample_free(sample);
  }
}

nvmlReturn_t Gpm::Sample() {
  if (!sampled_at_) {
    nvmlGpmSupport_t support{.version = NVML_GPM_SUPPORT_VERSION};
    if (const nvmlReturn_t status = nvml_.gpm_query_device_support(card_, &support)) return status;
    if (support.isSupportedDevice == 0) return NVML_ERROR_NOT_SUPPORTED;
  }
  std::swap(older_, newer_);
  if (newer_ == nullptr) {
    if (const nvmlReturn_t status = nvml_.gpm_sample_alloc(&newer_)) return status;
  }
  return instance_ ? nvml_.gpm_mig_sample_get(card_, *instance_, newer_) : nvml_.gpm_sample_get(card_, newer_);
}

nvmlReturn_t Gpm::Read(Values& values) {
  using std::chrono::steady_clock;
  if (sampled_at_ && steady_clock::now() - *sampled_at_ <= std::chrono::milliseconds(100)) return NVML_ERROR_NOT_READY;
  if (const nvmlReturn_t status = Sample()) {
    sampled_at_.reset();
    return status;
  }
  if (!std::exchange(sampled_at_, steady_clock::now())) return NVML_ERROR_NOT_READY;

  nvmlGpmMetricsGet_t request{.version = NVML_GPM_METRICS_GET_VERSION, .sample1 = older_, .sample2 = newer_};
  for (const Activity& activity : kActivities) request.metrics[request.numMetrics++].metricId = activity.id;
  if (!instance_) {
    for (const nvmlGpmMetricId_t id : kTraffic) request.metrics[request.numMetrics++].metricId = id;
  }
  if (const nvmlReturn_t status = nvml_.gpm_metrics_get(&request)) return status;
  for (size_t i = 0; i < kActivities.size(); ++i) {
    // From a percentage to six decimals, as dcgm-exporter prints them. More would be noise that does not compress.
    const nvmlGpmMetric_t& percent = request.metrics[i];
    if (IsKnown(percent)) values.push_back({kActivities[i].metric, std::round(percent.value * 1e4) / 1e6});
  }
  if (!instance_) AddTraffic(&request.metrics[kActivities.size()], values);
  return NVML_SUCCESS;
}

}  // namespace kiln::agent
