#include "catalogue/signals.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>

namespace kiln::catalogue {
namespace {

// The columns are those of nvidia-smi --query-gpu, nvidia-smi dmon, dcgmi dmon and amd-smi.
constexpr auto kSignals = std::to_array<Signal>({
    {"DCGM_FI_DEV_GPU_UTIL", "%", {"utilization.gpu", "sm", "GPUTL", "gfx_activity gfx_usage gfx_util gfx"}},
    {"DCGM_FI_DEV_MEM_COPY_UTIL", "%", {"utilization.memory", "mem", "MCUTL", "umc_activity mem_usage mem_util"}},
    {"DCGM_FI_DEV_ENC_UTIL", "%", {"utilization.encoder", "enc", "ECUTL", "encoder"}},
    {"DCGM_FI_DEV_DEC_UTIL", "%", {"utilization.decoder", "dec", "DCUTL", "decoder"}},
    {"DCGM_FI_DEV_FB_USED", "MiB", {"memory.used", "fb", "FBUSD", "used_vram vram_used fb_used"}},
    {"DCGM_FI_DEV_FB_FREE", "MiB", {"memory.free", "", "FBFRE", "free_vram vram_free"}},
    {"DCGM_FI_DEV_FB_RESERVED", "MiB", {"memory.reserved", "", "FBRSV"}},
    {"DCGM_FI_DEV_FB_TOTAL", "MiB", {"memory.total", "", "FBTTL", "total_vram vram_total fb_total"}},
    {"DCGM_FI_DEV_BAR1_USED", "MiB", {"", "bar1", "B1USE"}},
    {"DCGM_FI_DEV_POWER_USAGE",
     "W",
     {"power.draw power.draw.average power.draw.instant", "pwr", "POWER",
      "socket_power current_socket_power average_socket_power power_usage"}},
    {"DCGM_FI_DEV_POWER_USAGE_INSTANT", "W", {"power.draw.instant"}},
    {"DCGM_FI_DEV_POWER_MGMT_LIMIT", "W", {"power.limit", "", "PMLMT"}},
    {"DCGM_FI_DEV_POWER_MGMT_LIMIT_DEF", "W", {"power.default_limit", "", "PMDEF"}},
    {"DCGM_FI_DEV_POWER_MGMT_LIMIT_MIN", "W", {"power.min_limit", "", "PMMIN"}},
    {"DCGM_FI_DEV_POWER_MGMT_LIMIT_MAX", "W", {"power.max_limit", "", "PMMAX"}},
    {"DCGM_FI_DEV_ENFORCED_POWER_LIMIT", "W", {"enforced.power.limit", "", "EPLMT"}},
    {"DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "mJ", {"", "", "TOTEC", "total_energy_consumption[J]"}},
    {"DCGM_FI_DEV_GPU_TEMP", "C", {"temperature.gpu", "gtemp temp", "TMPTR", "hotspot_temperature hotspot edge"}},
    {"DCGM_FI_DEV_MEMORY_TEMP", "C", {"temperature.memory", "mtemp", "MMTMP", "memory_temperature"}},
    {"DCGM_FI_DEV_FAN_SPEED", "%", {"fan.speed", "", "FANSP"}},
    {"DCGM_FI_DEV_SM_CLOCK",
     "MHz",
     {"clocks.current.sm clocks.sm", "pclk", "SMCLK", "gfx_clock gfx_clk gfx_cur_clk gfx_0_clk"}},
    {"DCGM_FI_DEV_MEM_CLOCK",
     "MHz",
     {"clocks.current.memory clocks.mem", "mclk", "MMCLK", "mem_clock mem_cur_clk mem_0_clk"}},
    {"DCGM_FI_DEV_VIDEO_CLOCK", "MHz", {"clocks.current.video clocks.video", "", "VICLK"}},
    {"DCGM_FI_DEV_MAX_SM_CLOCK", "MHz", {"clocks.max.sm", "", "SMMAX"}},
    {"DCGM_FI_DEV_MAX_MEM_CLOCK", "MHz", {"clocks.max.memory clocks.max.mem", "", "MMMAX"}},
    {"DCGM_FI_DEV_APP_SM_CLOCK", "MHz", {"clocks.applications.graphics clocks.applications.gr", "", "SACLK"}},
    {"DCGM_FI_DEV_APP_MEM_CLOCK", "MHz", {"clocks.applications.memory clocks.applications.mem", "", "MACLK"}},
    {"DCGM_FI_DEV_PSTATE", "", {"pstate", "", "PSTAT"}},
    {kClockEventsSignal, "", {"clocks_event_reasons.active", "", "DVCCTR"}},
    {"DCGM_FI_DEV_POWER_VIOLATION", "ns", {"clocks_event_reasons_counters.sw_power_cap[us]", "", "PVIOL"}},
    {"DCGM_FI_DEV_THERMAL_VIOLATION", "ns", {"", "", "TVIOL"}},
    {kXidSignal, "", {"", "", "XIDER"}},
    {"DCGM_FI_DEV_ECC_SBE_VOL_TOTAL", "", {"ecc.errors.corrected.volatile.total", "", "ESVTL"}},
    {"DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", "", {"ecc.errors.uncorrected.volatile.total", "", "EDVTL"}},
    {"DCGM_FI_DEV_ECC_SBE_AGG_TOTAL", "", {"ecc.errors.corrected.aggregate.total", "sbecc", "ESATL"}},
    {"DCGM_FI_DEV_ECC_DBE_AGG_TOTAL", "", {"ecc.errors.uncorrected.aggregate.total", "dbecc", "EDATL"}},
    {"DCGM_FI_DEV_RETIRED_SBE", "", {"retired_pages.single_bit_ecc.count retired_pages.sbe", "", "RPSBE"}},
    {"DCGM_FI_DEV_RETIRED_DBE", "", {"retired_pages.double_bit.count retired_pages.dbe", "", "RPDBE"}},
    {"DCGM_FI_DEV_RETIRED_PENDING", "", {"retired_pages.pending", "", "RPPEN"}},
    {"DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", "", {"remapped_rows.correctable", "", "CRMPS"}},
    {"DCGM_FI_DEV_UNCORRECTABLE_REMAPPED_ROWS", "", {"remapped_rows.uncorrectable", "", "URMPS"}},
    {"DCGM_FI_DEV_ROW_REMAP_PENDING", "", {"remapped_rows.pending"}},
    {"DCGM_FI_DEV_ROW_REMAP_FAILURE", "", {"remapped_rows.failure", "", "RRMPF"}},
    {"DCGM_FI_DEV_PCIE_LINK_GEN", "", {"pcie.link.gen.gpucurrent pcie.link.gen.current"}},
    {"DCGM_FI_DEV_PCIE_LINK_WIDTH", "", {"pcie.link.width.current"}},
    {"DCGM_FI_DEV_PCIE_MAX_LINK_GEN", "", {"pcie.link.gen.max"}},
    {"DCGM_FI_DEV_PCIE_MAX_LINK_WIDTH", "", {"pcie.link.width.max"}},
    {"DCGM_FI_DEV_PCIE_REPLAY_COUNTER", "", {"", "pci", "RPCTR", "pcie_replay replay_count"}},
    {"DCGM_FI_DEV_NVLINK_BANDWIDTH_TOTAL", "MB/s", {"", "", "NBWLT"}},
    {"DCGM_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL", "", {}},
    {"DCGM_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL", "", {}},
    {"DCGM_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL", "", {}},
    {"DCGM_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL", "", {}},
    {"DCGM_FI_PROF_GR_ENGINE_ACTIVE", "ratio", {"", "gract[%]", "GRACT"}},
    {"DCGM_FI_PROF_SM_ACTIVE", "ratio", {"", "smutil[%]", "SMACT"}},
    {"DCGM_FI_PROF_SM_OCCUPANCY", "ratio", {"", "smocc[%]", "SMOCC"}},
    {"DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", "ratio", {"", "mmaact[%]", "TENSO"}},
    {"DCGM_FI_PROF_DRAM_ACTIVE", "ratio", {"", "dram[%]", "DRAMA"}},
    {"DCGM_FI_PROF_PIPE_FP64_ACTIVE", "ratio", {"", "fp64[%]", "FP64A"}},
    {"DCGM_FI_PROF_PIPE_FP32_ACTIVE", "ratio", {"", "fp32[%]", "FP32A"}},
    {"DCGM_FI_PROF_PIPE_FP16_ACTIVE", "ratio", {"", "fp16[%]", "FP16A"}},
    {"DCGM_FI_PROF_PCIE_TX_BYTES", "B/s", {"", "pcitx[MiB/s] txpci[MB/s]", "PCITX"}},
    {"DCGM_FI_PROF_PCIE_RX_BYTES", "B/s", {"", "pcirx[MiB/s] rxpci[MB/s]", "PCIRX"}},
    {"DCGM_FI_PROF_NVLINK_TX_BYTES", "B/s", {"", "nvltx[MiB/s]", "NVLTX"}},
    {"DCGM_FI_PROF_NVLINK_RX_BYTES", "B/s", {"", "nvlrx[MiB/s]", "NVLRX"}},
});

constexpr auto kIdentityLabels = std::to_array<IdentityLabel>({
    {kGpuLabel, {"index gpu", "gpu", "Entity GPU", "gpu"}},
    {kUuidLabel, {"uuid gpu_uuid", "", "", "uuid gpu_uuid"}},
    {kBusLabel, {"pci.bus_id gpu_bus_id", "", "", "bdf gpu_bdf"}},
    {kSerialLabel, {"serial gpu_serial"}},
    {kModelLabel, {"name gpu_name", "", "", "market_name"}},
    {kDriverLabel, {"driver_version"}},
    {kHostLabel, {"hostname", "", "", "hostname"}},
});

constexpr auto kClockEvents = std::to_array<ClockEvent>({
    {1, "gpu_idle"},
    {2, "applications_clocks_setting"},
    {4, "sw_power_cap"},
    {8, "hw_slowdown"},
    {16, "sync_boost"},
    {32, "sw_thermal_slowdown"},
    {64, "hw_thermal_slowdown"},
    {128, "hw_power_brake_slowdown"},
    {256, "display_clock_setting"},
});

struct KnownColumn {
  std::vector<Reading> readings;
  std::string_view label;
};
using KnownColumns = absl::flat_hash_map<std::string, KnownColumn>;

KnownColumns ColumnsOfTool(Tool tool) {
  const auto spellings = [&](const Spellings& columns) {
    return absl::StrSplit(columns[static_cast<size_t>(tool)], ' ', absl::SkipEmpty());
  };
  KnownColumns known;
  for (const Signal& signal : kSignals) {
    size_t rank = 0;
    for (const std::string_view spelling : spellings(signal.columns)) {
      const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(spelling, absl::ByAnyChar("[]"));
      known[CleanName(parts.first)].readings.push_back(
          {&signal, parts.second.empty() ? signal.unit : parts.second, rank++});
    }
  }
  for (const IdentityLabel& label : kIdentityLabels) {
    for (const std::string_view spelling : spellings(label.columns)) known[CleanName(spelling)].label = label.name;
  }
  return known;
}

const KnownColumn& FindColumn(Tool tool, std::string_view column) {
  static const KnownColumn unknown;
  static const std::array<KnownColumns, kTools.size()> by_tool = [] {
    std::array<KnownColumns, kTools.size()> all;
    std::ranges::transform(kTools, all.begin(), ColumnsOfTool);
    return all;
  }();
  const KnownColumns& known = by_tool[static_cast<size_t>(tool)];
  const auto found = known.find(column);
  return found == known.end() ? unknown : found->second;
}

}  // namespace

std::string_view NameOf(Tool tool) {
  constexpr Spellings kNames = {"nvidia-smi --query-gpu", "nvidia-smi dmon", "dcgmi dmon", "amd-smi"};
  return kNames[static_cast<size_t>(tool)];
}

std::span<const Signal> Signals() { return kSignals; }
std::span<const IdentityLabel> IdentityLabels() { return kIdentityLabels; }
std::span<const ClockEvent> ClockEvents() { return kClockEvents; }

std::string CleanName(std::string_view column) {
  std::string name;
  for (const char c : column) {
    if (absl::ascii_isalnum(c) || !absl::ascii_isascii(c)) {
      name += absl::ascii_tolower(c);
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.ends_with('_')) name.pop_back();
  return absl::StrReplaceAll(name, {{"clocks_throttle_reasons", "clocks_event_reasons"}});
}

std::span<const Reading> ReadingsOf(Tool tool, std::string_view column) { return FindColumn(tool, column).readings; }

std::string_view IdentityLabelOf(Tool tool, std::string_view column) { return FindColumn(tool, column).label; }

std::optional<uint32_t> ClockEventBitOf(std::string_view column) {
  if (!absl::ConsumePrefix(&column, "clocks_event_reasons_")) return std::nullopt;
  const auto* event = std::ranges::find(kClockEvents, column, &ClockEvent::reason);
  return event == kClockEvents.end() ? std::nullopt : std::optional(event->bit);
}

bool IsInventory(std::string_view column) {
  const auto starts = [&](std::string_view word) { return column.starts_with(word); };
  const auto ends = [&](std::string_view word) { return column.ends_with(word); };
  return std::ranges::any_of(std::array{"pci_", "inforom_"}, starts) ||
         std::ranges::any_of(std::array{"_version", "serial_number", "guid", "uuid"}, ends);
}

}  // namespace kiln::catalogue
