// The functions of the stand-in libnvidia-ml.so.1. gpu/test_nvml.h says how a test drives them.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <map>
#include <mutex>
#include <sstream>
#include <thread>
#include <utility>
#include <vector>

#include "gpu/fake_nvml/state.h"

using kiln::fake_nvml::Device;
using Clock = std::chrono::steady_clock;

// NOLINTBEGIN(readability-identifier-naming): these are NVML's names.
struct nvmlGpmSample_st {
  Device device;
  Clock::time_point time;
};

struct nvmlEventSet_st {
  std::mutex mutex;
  std::map<unsigned, size_t> first_xids;  // For each registered card, the number of the first that it may report.
  size_t next_xid = 0;
};
// NOLINTEND(readability-identifier-naming)

namespace {

constexpr unsigned kHandlesPerCard = 64;
constexpr unsigned kInstancesMax = 7;
constexpr unsigned kNoInstance = 0xffffffff;

// A handle points at a place in this array, which tells its card and its instance.
std::array<char, 256 * kHandlesPerCard> handles;

nvmlDevice_t HandleOf(const Device& device) {
  return reinterpret_cast<nvmlDevice_t>(
      &handles.at(device.card * kHandlesPerCard + (device.instance ? *device.instance + 1 : 0)));
}

Device DeviceOf(nvmlDevice_t handle) {
  const auto place = static_cast<unsigned>(reinterpret_cast<char*>(handle) - handles.data());
  const unsigned part = place % kHandlesPerCard;
  return {place / kHandlesPerCard, part == 0 ? std::nullopt : std::optional(part - 1)};
}

#define RETURN_IF_FAILED(call) \
  if (const nvmlReturn_t failure = (call); failure != NVML_SUCCESS) return failure

nvmlReturn_t Text(nvmlDevice_t handle, const std::string& key, std::string& text) {
  return kiln::fake_nvml::ReadText(DeviceOf(handle), key, text);
}

nvmlReturn_t Fate(nvmlDevice_t handle, const std::string& key) {
  std::string text;
  return Text(handle, key, text);
}

template <typename T>
nvmlReturn_t Number(nvmlDevice_t handle, const std::string& key, T* number) {
  static const Clock::time_point start = Clock::now();
  std::string text;
  RETURN_IF_FAILED(Text(handle, key, text));
  double value = 0;
  double rise = 0;
  std::istringstream(text) >> value >> rise;
  *number = static_cast<T>(value + rise * std::chrono::duration<double>(Clock::now() - start).count());
  return NVML_SUCCESS;
}

nvmlReturn_t CopyText(const std::string& text, char* out, unsigned bytes) {
  if (text.size() >= bytes) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::copy_n(text.c_str(), text.size() + 1, out);
  return NVML_SUCCESS;
}

// The words of the form "number:text", or just "number".
using Pairs = std::vector<std::pair<unsigned, std::string>>;
nvmlReturn_t List(nvmlDevice_t handle, const std::string& key, Pairs& pairs) {
  std::string text;
  RETURN_IF_FAILED(Text(handle, key, text));
  std::istringstream words(text == "none" || text == "off" ? "" : text);
  for (std::string word; words >> word;) pairs.emplace_back(std::stoul(word), word.substr(word.find(':') + 1));
  return NVML_SUCCESS;
}

template <typename T, typename Convert>
nvmlReturn_t CopyList(nvmlDevice_t handle, const std::string& key, unsigned* count, T* out, Convert convert) {
  Pairs pairs;
  RETURN_IF_FAILED(List(handle, key, pairs));
  if (std::exchange(*count, pairs.size()) < pairs.size()) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::ranges::transform(pairs, out, convert);
  return NVML_SUCCESS;
}

nvmlReturn_t Clocks(nvmlDevice_t handle, const std::string& key, unsigned* count, unsigned* clocks) {
  return CopyList(handle, key, count, clocks, [](const auto& pair) { return pair.first; });
}

nvmlReturn_t Processes(nvmlDevice_t handle, const std::string& key, unsigned* count, nvmlProcessInfo_t* infos) {
  return CopyList(handle, key, count, infos, [&](const auto& pair) {
    const unsigned long long bytes = pair.second == "unknown" ? ~0ULL : std::stoull(pair.second) << 20;
    return nvmlProcessInfo_t{pair.first, bytes, DeviceOf(handle).instance.value_or(kNoInstance), kNoInstance};
  });
}

bool HasMig(nvmlDevice_t handle) {
  Pairs instances;
  return List(handle, "mig", instances) == NVML_SUCCESS && !instances.empty();
}

bool Lists(nvmlDevice_t handle, const std::string& key, unsigned number) {
  Pairs pairs;
  List(handle, key, pairs);
  return std::ranges::any_of(pairs, [&](const auto& pair) { return pair.first == number; });
}

nvmlReturn_t ClockOf(nvmlDevice_t handle, const std::string& prefix, nvmlClockType_t type, unsigned* clock) {
  const char* name = type == NVML_CLOCK_MEM ? "memory_clock" : type == NVML_CLOCK_VIDEO ? "video_clock" : "sm_clock";
  return Number(handle, prefix + name, clock);
}

nvmlReturn_t Change(nvmlDevice_t handle, std::string call, const std::vector<unsigned>& arguments,
                    const std::map<std::string, unsigned>& settings) {
  RETURN_IF_FAILED(Fate(handle, "set"));
  const std::string card = std::to_string(DeviceOf(handle).card);
  for (const unsigned argument : arguments) call.append(" ").append(std::to_string(argument));
  std::ostringstream lines;
  lines << card << " called " << call << '\n';
  for (const auto& [key, value] : settings) lines << card << ' ' << key << ' ' << value << '\n';
  kiln::fake_nvml::AppendLines(lines.str());
  return NVML_SUCCESS;
}

}  // namespace

extern "C" {

void FakeNvmlUse(const char* path) { kiln::fake_nvml::UseFile(path); }

const char* nvmlErrorString(nvmlReturn_t result) {
  if (result == NVML_ERROR_NOT_SUPPORTED) return "Not Supported";
  if (result == NVML_ERROR_NO_PERMISSION) return "Insufficient Permissions";
  if (result == NVML_ERROR_GPU_IS_LOST) return "GPU is lost";
  if (result == NVML_ERROR_DRIVER_NOT_LOADED) return "Driver Not Loaded";
  return result == NVML_ERROR_INVALID_ARGUMENT ? "Invalid Argument" : "Unknown Error";
}

nvmlReturn_t nvmlInit_v2() { return Fate(HandleOf({}), "init"); }
nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) { return Number(HandleOf({}), "count", count); }

nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned length) {
  std::string text;
  RETURN_IF_FAILED(Text(HandleOf({}), "driver", text));
  return CopyText(text, version, length);
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  unsigned count = 0;
  RETURN_IF_FAILED(nvmlDeviceGetCount_v2(&count));
  if (index >= count) return NVML_ERROR_INVALID_ARGUMENT;
  RETURN_IF_FAILED(Fate(HandleOf({index}), "all"));
  *device = HandleOf({index});
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  std::string text;
  RETURN_IF_FAILED(Text(device, "uuid", text));
  if (text != "auto") return CopyText(text, uuid, length);
  std::snprintf(uuid, length, "GPU-00000000-0000-0000-0000-%012u", DeviceOf(device).card);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
  std::string text;
  Pairs instances;
  RETURN_IF_FAILED(Text(device, "name", text));
  List(device, "mig", instances);
  for (const auto& [id, profile] : instances) {
    if (id == DeviceOf(device).instance) text += " MIG " + profile;
  }
  return CopyText(text, name, length);
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  std::string text;
  RETURN_IF_FAILED(Text(device, "bus_id", text));
  *pci = {.bus = 0x10 + DeviceOf(device).card};
  std::snprintf(pci->busId, sizeof pci->busId, "00000000:%02X:00.0", pci->bus);
  return text == "auto" ? NVML_SUCCESS : CopyText(text, pci->busId, sizeof pci->busId);
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned* minor) {
  *minor = DeviceOf(device).card;
  return Fate(device, "all");
}

#define READING(name, type, key) \
  nvmlReturn_t name(nvmlDevice_t device, std::add_pointer_t<type> value) { return Number(device, key, value); }
READING(nvmlDeviceGetMemoryBusWidth, unsigned, "memory_bus_width")
READING(nvmlDeviceGetFanSpeed, unsigned, "fan")
READING(nvmlDeviceGetPerformanceState, nvmlPstates_t, "pstate")
READING(nvmlDeviceGetPcieReplayCounter, unsigned, "pcie_replays")
READING(nvmlDeviceGetCurrPcieLinkGeneration, unsigned, "pcie_generation")
READING(nvmlDeviceGetCurrPcieLinkWidth, unsigned, "pcie_width")
READING(nvmlDeviceGetMaxPcieLinkGeneration, unsigned, "max_pcie_generation")
READING(nvmlDeviceGetMaxPcieLinkWidth, unsigned, "max_pcie_width")
READING(nvmlDeviceGetPowerUsage, unsigned, "power")
READING(nvmlDeviceGetTotalEnergyConsumption, unsigned long long, "energy")
READING(nvmlDeviceGetPowerManagementLimit, unsigned, "power_limit")
READING(nvmlDeviceGetEnforcedPowerLimit, unsigned, "power_limit")
READING(nvmlDeviceGetPowerManagementDefaultLimit, unsigned, "power_limit_default")
// Under its older name only, so that the loader's second choice is tested.
READING(nvmlDeviceGetCurrentClocksThrottleReasons, unsigned long long, "clock_events")

nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t* values) {
  RETURN_IF_FAILED(Fate(device, "all"));
  std::for_each_n(values, count, [&](nvmlFieldValue_t& field) {
    field.valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG;
    field.nvmlReturn = Number(device, "field_" + std::to_string(field.fieldId), &field.value.ullVal);
  });
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* utilization) {
  if (HasMig(device)) return NVML_ERROR_NOT_SUPPORTED;
  RETURN_IF_FAILED(Number(device, "gpu_util", &utilization->gpu));
  return Number(device, "memory_util", &utilization->memory);
}

nvmlReturn_t nvmlDeviceGetEncoderUtilization(nvmlDevice_t device, unsigned* utilization, unsigned* period_us) {
  *period_us = 200'000;
  return HasMig(device) ? NVML_ERROR_NOT_SUPPORTED : Number(device, "encoder_util", utilization);
}

nvmlReturn_t nvmlDeviceGetDecoderUtilization(nvmlDevice_t device, unsigned* utilization, unsigned* period_us) {
  *period_us = 200'000;
  return HasMig(device) ? NVML_ERROR_NOT_SUPPORTED : Number(device, "decoder_util", utilization);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  unsigned long long reserved = 0;
  Number(device, "memory_reserved", &reserved);
  RETURN_IF_FAILED(Number(device, "memory_total", &memory->total));
  RETURN_IF_FAILED(Number(device, "memory_used", &memory->used));
  memory->used += reserved;
  memory->free = memory->total - memory->used;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t* memory) {
  if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  RETURN_IF_FAILED(Number(device, "memory_reserved", &memory->reserved));
  RETURN_IF_FAILED(Number(device, "memory_total", &memory->total));
  RETURN_IF_FAILED(Number(device, "memory_used", &memory->used));
  memory->free = memory->total - memory->reserved - memory->used;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t, unsigned* temperature) {
  return Number(device, "temperature", temperature);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t type, nvmlEccCounterType_t counter,
                                         unsigned long long* count) {
  const std::string key = type == NVML_MEMORY_ERROR_TYPE_CORRECTED ? "ecc_sbe" : "ecc_dbe";
  return Number(device, key + (counter == NVML_VOLATILE_ECC ? "_volatile" : "_aggregate"), count);
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned* correctable, unsigned* uncorrectable,
                                       unsigned* pending, unsigned* failure_occurred) {
  RETURN_IF_FAILED(Number(device, "remapped_correctable", correctable));
  RETURN_IF_FAILED(Number(device, "remapped_uncorrectable", uncorrectable));
  RETURN_IF_FAILED(Number(device, "remap_pending", pending));
  return Number(device, "remap_failure", failure_occurred);
}

nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t device, nvmlPcieUtilCounter_t counter, unsigned* value) {
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  return Number(device, counter == NVML_PCIE_UTIL_TX_BYTES ? "pcie_tx" : "pcie_rx", value);
}

nvmlReturn_t nvmlDeviceGetViolationStatus(nvmlDevice_t device, nvmlPerfPolicyType_t type, nvmlViolationTime_t* time) {
  return Number(device, "violation_" + std::to_string(type), &time->violationTime);
}

nvmlReturn_t nvmlDeviceGetPowerManagementLimitConstraints(nvmlDevice_t device, unsigned* least, unsigned* most) {
  RETURN_IF_FAILED(Number(device, "power_limit_min", least));
  return Number(device, "power_limit_max", most);
}

#define CLOCK(name, prefix)                                                       \
  nvmlReturn_t name(nvmlDevice_t device, nvmlClockType_t type, unsigned* clock) { \
    return ClockOf(device, prefix, type, clock);                                  \
  }
CLOCK(nvmlDeviceGetClockInfo, "")
CLOCK(nvmlDeviceGetMaxClockInfo, "max_")
CLOCK(nvmlDeviceGetApplicationsClock, "app_")
CLOCK(nvmlDeviceGetDefaultApplicationsClock, "default_app_")

nvmlReturn_t nvmlDeviceGetSupportedMemoryClocks(nvmlDevice_t device, unsigned* count, unsigned* clocks) {
  return Clocks(device, "supported_memory_clocks", count, clocks);
}

nvmlReturn_t nvmlDeviceGetSupportedGraphicsClocks(nvmlDevice_t device, unsigned memory_clock, unsigned* count,
                                                  unsigned* clocks) {
  RETURN_IF_FAILED(Fate(device, "supported_memory_clocks"));
  if (!Lists(device, "supported_memory_clocks", memory_clock)) return NVML_ERROR_NOT_FOUND;
  return Clocks(device, "supported_sm_clocks", count, clocks);
}

nvmlReturn_t nvmlDeviceSetPowerManagementLimit(nvmlDevice_t device, unsigned limit) {
  unsigned least = 0;
  unsigned most = 0;
  RETURN_IF_FAILED(nvmlDeviceGetPowerManagementLimitConstraints(device, &least, &most));
  if (limit < least || limit > most) return NVML_ERROR_INVALID_ARGUMENT;
  return Change(device, __func__, {limit}, {{"power_limit", limit}});
}

nvmlReturn_t nvmlDeviceSetApplicationsClocks(nvmlDevice_t device, unsigned memory, unsigned sm) {
  RETURN_IF_FAILED(Fate(device, "app_sm_clock"));
  if (!Lists(device, "supported_memory_clocks", memory) || !Lists(device, "supported_sm_clocks", sm)) {
    return NVML_ERROR_INVALID_ARGUMENT;
  }
  return Change(device, __func__, {memory, sm}, {{"app_memory_clock", memory}, {"app_sm_clock", sm}});
}

nvmlReturn_t nvmlDeviceResetApplicationsClocks(nvmlDevice_t device) {
  unsigned memory = 0;
  unsigned sm = 0;
  RETURN_IF_FAILED(Number(device, "default_app_memory_clock", &memory));
  RETURN_IF_FAILED(Number(device, "default_app_sm_clock", &sm));
  return Change(device, __func__, {}, {{"app_memory_clock", memory}, {"app_sm_clock", sm}});
}

nvmlReturn_t nvmlDeviceSetGpuLockedClocks(nvmlDevice_t device, unsigned least, unsigned most) {
  return least > most ? NVML_ERROR_INVALID_ARGUMENT : Change(device, __func__, {least, most}, {{"sm_clock", most}});
}

nvmlReturn_t nvmlDeviceResetGpuLockedClocks(nvmlDevice_t device) {
  unsigned most = 0;
  RETURN_IF_FAILED(Number(device, "max_sm_clock", &most));
  return Change(device, __func__, {}, {{"sm_clock", most}});
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* infos) {
  return Processes(device, "processes", count, infos);
}

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v3(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* infos) {
  return Processes(device, "graphics_processes", count, infos);
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* current, unsigned* pending) {
  *current = *pending = HasMig(device) ? NVML_DEVICE_MIG_ENABLE : NVML_DEVICE_MIG_DISABLE;
  return Fate(device, "mig");
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned* count) {
  *count = kInstancesMax;
  return Fate(device, "mig");
}

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t* instance) {
  Pairs instances;
  RETURN_IF_FAILED(List(device, "mig", instances));
  if (index >= instances.size()) return NVML_ERROR_NOT_FOUND;
  *instance = HandleOf({DeviceOf(device).card, instances[index].first});
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned* id) {
  *id = DeviceOf(device).instance.value_or(kNoInstance);
  return *id == kNoInstance ? NVML_ERROR_NOT_SUPPORTED : Fate(device, "all");
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t* support) {
  if (support->version != NVML_GPM_SUPPORT_VERSION) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  return Number(device, "gpm", &support->isSupportedDevice);
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t* sample) {
  *sample = new nvmlGpmSample_st;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleFree(nvmlGpmSample_t sample) {
  delete sample;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t sample) {
  unsigned supported = 0;
  RETURN_IF_FAILED(Number(device, "gpm", &supported));
  *sample = {DeviceOf(device), Clock::now()};
  return supported != 0 ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned instance, nvmlGpmSample_t sample) {
  return nvmlGpmSampleGet(HandleOf({DeviceOf(device).card, instance}), sample);
}

nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t* request) {
  if (request->version != NVML_GPM_METRICS_GET_VERSION) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  if (request->sample2->time - request->sample1->time <= std::chrono::milliseconds(100)) {
    return NVML_ERROR_INVALID_ARGUMENT;
  }
  std::for_each_n(request->metrics, request->numMetrics, [&](nvmlGpmMetric_t& metric) {
    metric.nvmlReturn =
        Number(HandleOf(request->sample2->device), "gpm_" + std::to_string(metric.metricId), &metric.value);
  });
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t* set) {
  *set = new nvmlEventSet_st;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetFree(nvmlEventSet_t set) {
  delete set;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long types, nvmlEventSet_t set) {
  RETURN_IF_FAILED(Fate(device, "events"));
  const std::lock_guard lock(set->mutex);
  if ((types & nvmlEventTypeXidCriticalError) != 0) {
    set->first_xids.try_emplace(DeviceOf(device).card, kiln::fake_nvml::XidCount());
  }
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t* data, unsigned timeout_ms) {
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(timeout_ms);
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    const std::lock_guard lock(set->mutex);
    while (set->next_xid < kiln::fake_nvml::XidCount()) {
      const size_t number = set->next_xid++;
      const kiln::fake_nvml::Xid xid = kiln::fake_nvml::XidAt(number);
      if (!set->first_xids.contains(xid.card) || number < set->first_xids[xid.card]) continue;
      *data = {HandleOf({xid.card}), nvmlEventTypeXidCriticalError, xid.code, kNoInstance, kNoInstance};
      return NVML_SUCCESS;
    }
    if (Clock::now() >= deadline) return NVML_ERROR_TIMEOUT;
  }
}

}  // extern "C"
