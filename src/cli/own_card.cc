#include "cli/own_card.h"

#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>
#include <vector>

#include "agent/exposition.h"
#include "base/error.h"
#include "catalogue/signals.h"
#include "gpu/find_gpus.h"
#include "model/labels.h"

namespace kiln::cli {
namespace {

struct OwnReading {
  std::string_view signal;
  std::string_view metric;
  double scale = 1;
};

constexpr auto kOwnReadings = std::to_array<OwnReading>({
    {catalogue::kUpMetric, "kiln_device_up"},
    {"DCGM_FI_DEV_GPU_UTIL", "kiln_device_utilization_ratio", 0.01},
    {"DCGM_FI_PROF_SM_ACTIVE", "kiln_device_sm_active_ratio"},
    {"DCGM_FI_PROF_DRAM_ACTIVE", "kiln_device_dram_active_ratio"},
    {"DCGM_FI_DEV_FB_USED", "kiln_device_memory_used_bytes", 1 << 20},
    {"DCGM_FI_DEV_FB_FREE", "kiln_device_memory_free_bytes", 1 << 20},
    {"DCGM_FI_DEV_POWER_USAGE", "kiln_device_power_watts"},
    {"DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "kiln_device_energy_joules_total", 0.001},
    {"DCGM_FI_DEV_GPU_TEMP", "kiln_device_temperature_celsius"},
    {"DCGM_FI_DEV_SM_CLOCK", "kiln_device_sm_clock_hertz", 1e6},
    {"DCGM_FI_DEV_MEM_CLOCK", "kiln_device_memory_clock_hertz", 1e6},
    {catalogue::kClockEventsSignal, "kiln_device_clock_event_reasons"},
});

agent::SamplerOptions SamplingOf(const gpu::Nvml& nvml, const std::vector<std::string>& bus_ids) {
  std::set<unsigned> indexes;
  for (const std::string& bus_id : bus_ids) {
    const std::optional<unsigned> index = IndexOfCardAt(nvml, bus_id);
    if (!index) throw Error(ErrorKind::kUnavailable, fmt::format("NVML shows no card at {}", bus_id));
    indexes.insert(*index);
  }
  return {.cards = {indexes.begin(), indexes.end()}, .finds_owners = false};
}

// Keeps the labels that tell its series apart.
std::string OwnLabelKey(std::string_view label_key) {
  std::vector<Label> labels;
  ForEachLabel(label_key, [&](const Label& label) {
    if (label.name == catalogue::kUuidLabel) labels.push_back({"card", label.value});
    if (label.name == catalogue::kInstanceLabel) labels.push_back({"mig_instance", label.value});
  });
  std::string key;
  AppendLabelKey(labels, key);
  return key;
}

}  // namespace

std::vector<std::string> OwnBusIds(compute::Accelerator& accelerator) {
  std::vector<std::string> bus_ids(accelerator.shards());
  for (uint32_t shard = 0; shard < bus_ids.size(); ++shard) {
    const cudaDeviceProp card = gpu::FindGpu(accelerator.shard(shard).card());
    bus_ids[shard] = fmt::format("{:08X}:{:02X}:{:02X}.0", card.pciDomainID, card.pciBusID, card.pciDeviceID);
  }
  return bus_ids;
}

std::optional<unsigned> IndexOfCardAt(const gpu::Nvml& nvml, std::string_view bus_id) {
  for (unsigned index = 0, count = nvml.CardCount(); index < count; ++index) {
    nvmlDevice_t card = nullptr;
    if (nvml.get_handle_by_index(index, &card) != NVML_SUCCESS) continue;
    if (count == 1 || absl::EqualsIgnoreCase(nvml.Identify(index, card).bus_id, bus_id)) return index;
  }
  return std::nullopt;
}

OwnCard::OwnCard(const std::shared_ptr<const gpu::Nvml>& nvml, const std::vector<std::string>& bus_ids)
    : sampler_(nvml, SamplingOf(*nvml, bus_ids), nullptr) {}

std::string OwnCard::MetricsText() const {
  const Batch latest = sampler_.Latest();
  Batch own;
  for (size_t event = 0, field = 0; event < latest.events(); ++event) {
    for (; field < latest.event_ends[event]; ++field) {
      const auto reading =
          std::ranges::find(kOwnReadings, latest.metrics[latest.field_metrics[field]], &OwnReading::signal);
      if (reading == kOwnReadings.end()) continue;
      own.AddField(own.metrics.Add(reading->metric), latest.field_values[field] * reading->scale);
    }
    own.EndEvent(own.label_keys.Add(OwnLabelKey(latest.label_keys[latest.event_labels[event]])), 0);
  }
  return agent::ExpositionOf(own);
}

std::optional<uint64_t> OwnCard::ClockEvents() const {
  const Batch latest = sampler_.Latest();
  std::optional<uint64_t> all;
  for (size_t field = 0; field < latest.samples(); ++field) {
    const double bits = latest.field_values[field];
    if (latest.metrics[latest.field_metrics[field]] == catalogue::kClockEventsSignal && bits >= 0) {
      all = all.value_or(0) | static_cast<uint64_t>(bits);
    }
  }
  return all;
}

}  // namespace kiln::cli
