#include "catalogue/measures.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <initializer_list>
#include <vector>

#include "catalogue/signals.h"

namespace kiln::catalogue {
namespace {

using enum Measure;

constexpr double kPercent = 0.01;
constexpr double kByteInMib = 1.0 / (1 << 20);
// Below the smallest blank, which is 0x7ffffff0.
constexpr double kCountMax = 2e9;

// The prefix "DEV_", "PROF_", "smi_" or "gpu_" stands for the exporter's.
struct Spelling {
  std::string_view name;
  double scale = 1;
};

class MetricTable {
 public:
  MetricTable() {
    AddActivity();
    AddSlowdowns();
    AddSensors();
    AddFaults();
    std::ranges::stable_sort(metrics, {}, &Metric::measure);
  }

  std::vector<Metric> metrics;

 private:
  // `max` is in the measure's unit.
  void Add(Measure measure, Summary summary, double max, std::initializer_list<Spelling> spellings, uint32_t bits = 0) {
    for (const auto& [name, scale] : spellings) {
      const auto add = [&](std::string_view prefix) {
        metrics.push_back({absl::StrCat(prefix, name), measure, summary, scale, 0, max / scale, bits});
      };
      if (name.starts_with("gpu_") || name.starts_with("pcie_")) add("amd_");
      const bool is_dcgm = name.starts_with("DEV_") || name.starts_with("PROF_");
      add(is_dcgm ? "DCGM_FI_" : name.starts_with("smi_") ? "nvidia_" : "");
    }
  }

  void AddActivity() {
    const auto share = [this](Measure measure, std::initializer_list<Spelling> spellings) {
      Add(measure, Summary::kMean, 1.05, spellings);  // Profiling ratios overshoot a little.
    };
    share(kUtilization, {{"DEV_GPU_UTIL", kPercent}, {"smi_utilization_gpu_ratio"}, {"gpu_gfx_activity", kPercent}});
    share(kEngine, {{"PROF_GR_ENGINE_ACTIVE"}});
    share(kSm, {{"PROF_SM_ACTIVE"}});
    share(kTensor, {{"PROF_PIPE_TENSOR_ACTIVE"}});
    share(kFp64, {{"PROF_PIPE_FP64_ACTIVE"}});
    share(kFp32, {{"PROF_PIPE_FP32_ACTIVE"}});
    share(kFp16, {{"PROF_PIPE_FP16_ACTIVE"}});
    share(kDram, {{"PROF_DRAM_ACTIVE"}});
    share(kMemoryBusy,
          {{"DEV_MEM_COPY_UTIL", kPercent}, {"smi_utilization_memory_ratio"}, {"gpu_umc_activity", kPercent}});
    share(kEncoder, {{"DEV_ENC_UTIL", kPercent}, {"smi_utilization_encoder_ratio"}});
    share(kDecoder, {{"DEV_DEC_UTIL", kPercent}, {"smi_utilization_decoder_ratio"}});
    Add(kPcieSent, Summary::kMean, 1e12, {{"PROF_PCIE_TX_BYTES"}});
    Add(kPcieReceived, Summary::kMean, 1e12, {{"PROF_PCIE_RX_BYTES"}});
    Add(kNvlinkSent, Summary::kMean, 1e13, {{"PROF_NVLINK_TX_BYTES"}});
    // dcgm-exporter types it as a counter, but it is a rate.
    Add(kNvlinkBoth, Summary::kMean, 2e13, {{"DEV_NVLINK_BANDWIDTH_TOTAL", 1e6}});
  }

  void AddSlowdowns() {
    const auto reasons = [this](Measure measure, uint32_t bits) {
      Add(measure, Summary::kBits, 0xffff,
          {{"DEV_CLOCKS_EVENT_REASONS"},
           {"DEV_CLOCK_THROTTLE_REASONS"},
           {"smi_clocks_event_reasons_active"},
           {"smi_clocks_throttle_reasons_active"}},
          bits);
    };
    // True counters of nanoseconds pass two of the three blanks.
    constexpr double kSecondsMax = 9e9;
    reasons(kCapped, 4);
    Add(kCapped, Summary::kTimeShare, kSecondsMax, {{"DEV_POWER_VIOLATION", 1e-9}});
    reasons(kHeatSlowdown, 32 | 64);
    Add(kHeatSlowdown, Summary::kTimeShare, kSecondsMax, {{"DEV_THERMAL_VIOLATION", 1e-9}});
    reasons(kHardwareSlowdown, 8 | 128);
  }

  void AddSensors() {
    constexpr double kWattsMax = 1e4;
    Add(kPower, Summary::kMean, kWattsMax,
        {{"DEV_POWER_USAGE"},
         {"DEV_POWER_USAGE_INSTANT"},
         {"smi_power_draw_watts"},
         {"gpu_package_power"},
         {"gpu_average_package_power"},
         {"gpu_power_usage"}});
    Add(kPowerLimit, Summary::kMean, kWattsMax,
        {{"DEV_POWER_MGMT_LIMIT"},
         {"DEV_ENFORCED_POWER_LIMIT"},
         {"smi_enforced_power_limit_watts"},
         {"smi_power_limit_watts"}});
    Add(kDefaultPowerLimit, Summary::kMean, kWattsMax,
        {{"DEV_POWER_MGMT_LIMIT_DEF"}, {"smi_power_default_limit_watts"}});
    // Just below the blank of 2^47 mJ, which is six years at 700 W.
    Add(kEnergy, Summary::kRise, 1.4e11,
        {{"DEV_TOTAL_ENERGY_CONSUMPTION", 1e-3}, {"gpu_energy_consumed", 1e-6}, {"smi_energy_joules_total"}});
    Add(kTemperature, Summary::kMean, 150,
        {{"DEV_GPU_TEMP"}, {"smi_temperature_gpu"}, {"gpu_junction_temperature"}, {"gpu_edge_temperature"}});
    Add(kMemoryTemperature, Summary::kMean, 150,
        {{"DEV_MEMORY_TEMP"}, {"smi_temperature_memory"}, {"gpu_memory_temperature"}});
    Add(kClock, Summary::kMean, 2e4, {{"DEV_SM_CLOCK"}, {"smi_clocks_current_sm_clock_hz", 1e-6}});
    constexpr double kMibMax = 1e7;
    Add(kMemoryUsed, Summary::kMean, kMibMax,
        {{"DEV_FB_USED"}, {"smi_memory_used_bytes", kByteInMib}, {"gpu_used_vram"}});
    Add(kMemoryFree, Summary::kMean, kMibMax,
        {{"DEV_FB_FREE"}, {"smi_memory_free_bytes", kByteInMib}, {"gpu_free_vram"}});
    Add(kMemoryTotal, Summary::kMean, kMibMax,
        {{"DEV_FB_TOTAL"}, {"smi_memory_total_bytes", kByteInMib}, {"gpu_total_vram"}});
  }

  void AddFaults() {
    const auto count = [this](Measure measure, std::initializer_list<Spelling> spellings) {
      Add(measure, Summary::kLevel, kCountMax, spellings);
    };
    count(kUncorrectedErrors,
          {{"DEV_ECC_DBE_VOL_TOTAL"}, {"smi_ecc_errors_uncorrected_volatile_total"}, {"gpu_ecc_uncorrect_total"}});
    count(kUncorrectedErrorsEver, {{"DEV_ECC_DBE_AGG_TOTAL"}, {"smi_ecc_errors_uncorrected_aggregate_total"}});
    count(kCorrectedErrors,
          {{"DEV_ECC_SBE_VOL_TOTAL"}, {"smi_ecc_errors_corrected_volatile_total"}, {"gpu_ecc_correct_total"}});
    count(kRemappedRows,
          {{"DEV_UNCORRECTABLE_REMAPPED_ROWS"}, {"DEV_RETIRED_DBE"}, {"smi_remapped_rows_uncorrectable"}});
    count(kRemapPending, {{"DEV_ROW_REMAP_PENDING"}, {"DEV_RETIRED_PENDING"}, {"smi_remapped_rows_pending"}});
    count(kRemapFailed, {{"DEV_ROW_REMAP_FAILURE"}, {"smi_remapped_rows_failure"}});
    count(kPcieReplays, {{"DEV_PCIE_REPLAY_COUNTER"}, {"pcie_replay_count"}});
    count(kNvlinkFlitErrors, {{"DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL"}});
    count(kNvlinkDataErrors, {{"DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL"}});
    count(kNvlinkReplays, {{"DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL"}});
    count(kNvlinkRecoveries, {{"DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL"}});
    count(kLinkWidth, {{"DEV_PCIE_LINK_WIDTH"}, {"smi_pcie_link_width_current"}});
    count(kLinkWidthMax, {{"DEV_PCIE_MAX_LINK_WIDTH"}, {"smi_pcie_link_width_max"}});
    count(kLinkGeneration, {{"DEV_PCIE_LINK_GEN"}, {"smi_pcie_link_gen_current"}});
    count(kLinkGenerationMax, {{"DEV_PCIE_MAX_LINK_GEN"}, {"smi_pcie_link_gen_max"}});
    count(kReachable, {{kUpMetric}});
    count(kHealthy, {{"gpu_health"}});
    Add(kXid, Summary::kCodes, 999, {{"DEV_XID_ERRORS"}});
    count(kXidCount, {{kXidCountMetric}, {"DCGM_EXP_XID_ERRORS_COUNT"}});
    count(kIdentity, {{"smi_gpu_info"}});
  }
};

}  // namespace

std::span<const Metric> Metrics() {
  static const MetricTable table;
  return table.metrics;
}

std::string_view FieldOf(Measure measure) { return std::ranges::find(Metrics(), measure, &Metric::measure)->name; }

OverSlices OverSlicesOf(Measure measure) {
  if (measure <= kDecoder) return OverSlices::kWeightedMean;
  return measure >= kMemoryUsed && measure <= kMemoryTotal ? OverSlices::kSum : OverSlices::kSame;
}

}  // namespace kiln::catalogue
