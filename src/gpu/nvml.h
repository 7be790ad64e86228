#pragma once

#include <nvml.h>

#include <memory>
#include <string>
#include <string_view>

namespace kiln::gpu {

// One of NVML's functions. Where the driver lacks it, a call returns NVML_ERROR_FUNCTION_NOT_FOUND.
template <typename Signature>
class NvmlFunction;

template <typename... Parameters>
class NvmlFunction<nvmlReturn_t(Parameters...)> {
 public:
  explicit NvmlFunction(void* address) : function_(reinterpret_cast<nvmlReturn_t (*)(Parameters...)>(address)) {}

  nvmlReturn_t operator()(Parameters... parameters) const {
    return function_ == nullptr ? NVML_ERROR_FUNCTION_NOT_FOUND : function_(parameters...);
  }

 private:
  nvmlReturn_t (*function_)(Parameters...);
};

// What tells one card from another. A text that NVML does not give is empty.
struct CardIdentity {
  unsigned index = 0;  // As nvidia-smi counts.
  std::string uuid;
  std::string model;
  std::string bus_id;
  std::string device;  // Its name under /dev.
};

// NVIDIA's management library, loaded at run time. It opens no CUDA context. Thread-safe.
// A call may never return if its card hangs, so the library is never shut down or unloaded.
class Nvml {
 public:
  static constexpr const char* kLibrary = "libnvidia-ml.so.1";

  // Throws kUnavailable, with one line that says why, if there is no driver or it does not start.
  static std::shared_ptr<const Nvml> Open(const char* library = kLibrary);

  // NVML's own words.
  std::string Describe(nvmlReturn_t status) const;
  // Throws kUnavailable, as "cannot `action`: why", unless `status` is a success.
  void Check(nvmlReturn_t status, std::string_view action) const;

  // Throws kUnavailable.
  unsigned CardCount() const;
  // Throws kUnavailable, as for a card that is lost, or that this process may not use.
  nvmlDevice_t Card(unsigned index) const;
  CardIdentity Identify(unsigned index, nvmlDevice_t card) const;
  // Empty if unknown.
  std::string DriverVersion() const;

 private:
  explicit Nvml(void* library) : library_(library) {}
  // `older` takes the same parameters.
  void* Find(const char* name, const char* older = nullptr) const;

  void* library_;

 public:
// `member` calls the function `name`, or else the older one that follows it.
#define KILN_NVML(member, name, ...) \
  const NvmlFunction<decltype(name)> member { Find(#name __VA_OPT__(, #__VA_ARGS__)) }
  KILN_NVML(init, nvmlInit_v2, nvmlInit);
  KILN_NVML(get_driver_version, nvmlSystemGetDriverVersion);
  KILN_NVML(get_count, nvmlDeviceGetCount_v2, nvmlDeviceGetCount);
  KILN_NVML(get_handle_by_index, nvmlDeviceGetHandleByIndex_v2, nvmlDeviceGetHandleByIndex);
  KILN_NVML(get_uuid, nvmlDeviceGetUUID);
  KILN_NVML(get_name, nvmlDeviceGetName);
  KILN_NVML(get_minor_number, nvmlDeviceGetMinorNumber);
  KILN_NVML(get_pci_info, nvmlDeviceGetPciInfo_v3, nvmlDeviceGetPciInfo_v2);

  KILN_NVML(get_field_values, nvmlDeviceGetFieldValues);
  KILN_NVML(get_utilization_rates, nvmlDeviceGetUtilizationRates);
  KILN_NVML(get_encoder_utilization, nvmlDeviceGetEncoderUtilization);
  KILN_NVML(get_decoder_utilization, nvmlDeviceGetDecoderUtilization);
  KILN_NVML(get_memory_info_v2, nvmlDeviceGetMemoryInfo_v2);
  KILN_NVML(get_memory_info, nvmlDeviceGetMemoryInfo);
  KILN_NVML(get_memory_bus_width, nvmlDeviceGetMemoryBusWidth);
  KILN_NVML(get_temperature, nvmlDeviceGetTemperature);
  KILN_NVML(get_fan_speed, nvmlDeviceGetFanSpeed);
  KILN_NVML(get_performance_state, nvmlDeviceGetPerformanceState);
  KILN_NVML(get_total_ecc_errors, nvmlDeviceGetTotalEccErrors);
  KILN_NVML(get_remapped_rows, nvmlDeviceGetRemappedRows);
  KILN_NVML(get_pcie_throughput, nvmlDeviceGetPcieThroughput);
  KILN_NVML(get_pcie_replay_counter, nvmlDeviceGetPcieReplayCounter);
  KILN_NVML(get_pcie_generation, nvmlDeviceGetCurrPcieLinkGeneration);
  KILN_NVML(get_pcie_width, nvmlDeviceGetCurrPcieLinkWidth);
  KILN_NVML(get_max_pcie_generation, nvmlDeviceGetMaxPcieLinkGeneration);
  KILN_NVML(get_max_pcie_width, nvmlDeviceGetMaxPcieLinkWidth);

  // In milliwatts and millijoules.
  KILN_NVML(get_power_usage, nvmlDeviceGetPowerUsage);
  KILN_NVML(get_total_energy_consumption, nvmlDeviceGetTotalEnergyConsumption);
  KILN_NVML(get_power_limit, nvmlDeviceGetPowerManagementLimit);
  KILN_NVML(get_default_power_limit, nvmlDeviceGetPowerManagementDefaultLimit);
  KILN_NVML(get_power_limit_constraints, nvmlDeviceGetPowerManagementLimitConstraints);
  KILN_NVML(get_enforced_power_limit, nvmlDeviceGetEnforcedPowerLimit);
  KILN_NVML(set_power_limit, nvmlDeviceSetPowerManagementLimit);

  // In MHz.
  KILN_NVML(get_clock_info, nvmlDeviceGetClockInfo);
  KILN_NVML(get_max_clock_info, nvmlDeviceGetMaxClockInfo);
  KILN_NVML(get_applications_clock, nvmlDeviceGetApplicationsClock);
  KILN_NVML(get_default_applications_clock, nvmlDeviceGetDefaultApplicationsClock);
  KILN_NVML(get_supported_memory_clocks, nvmlDeviceGetSupportedMemoryClocks);
  KILN_NVML(get_supported_graphics_clocks, nvmlDeviceGetSupportedGraphicsClocks);
  KILN_NVML(get_clocks_event_reasons, nvmlDeviceGetCurrentClocksEventReasons,
            nvmlDeviceGetCurrentClocksThrottleReasons);
  KILN_NVML(get_violation_status, nvmlDeviceGetViolationStatus);
  KILN_NVML(set_applications_clocks, nvmlDeviceSetApplicationsClocks);
  KILN_NVML(reset_applications_clocks, nvmlDeviceResetApplicationsClocks);
  KILN_NVML(set_gpu_locked_clocks, nvmlDeviceSetGpuLockedClocks);
  KILN_NVML(reset_gpu_locked_clocks, nvmlDeviceResetGpuLockedClocks);

  KILN_NVML(get_compute_processes, nvmlDeviceGetComputeRunningProcesses_v3, nvmlDeviceGetComputeRunningProcesses_v2);
  KILN_NVML(get_graphics_processes, nvmlDeviceGetGraphicsRunningProcesses_v3, nvmlDeviceGetGraphicsRunningProcesses_v2);
  const NvmlFunction<nvmlReturn_t(nvmlDevice_t, unsigned*, nvmlProcessInfo_v1_t*)> get_compute_processes_v1{
      Find("nvmlDeviceGetComputeRunningProcesses")};

  KILN_NVML(get_mig_mode, nvmlDeviceGetMigMode);
  KILN_NVML(get_max_mig_device_count, nvmlDeviceGetMaxMigDeviceCount);
  KILN_NVML(get_mig_device_handle_by_index, nvmlDeviceGetMigDeviceHandleByIndex);
  KILN_NVML(get_gpu_instance_id, nvmlDeviceGetGpuInstanceId);
  KILN_NVML(get_attributes, nvmlDeviceGetAttributes_v2);

  KILN_NVML(gpm_query_device_support, nvmlGpmQueryDeviceSupport);
  KILN_NVML(gpm_sample_alloc, nvmlGpmSampleAlloc);
  KILN_NVML(gpm_sample_free, nvmlGpmSampleFree);
  KILN_NVML(gpm_sample_get, nvmlGpmSampleGet);
  KILN_NVML(gpm_mig_sample_get, nvmlGpmMigSampleGet);
  KILN_NVML(gpm_metrics_get, nvmlGpmMetricsGet);

  KILN_NVML(event_set_create, nvmlEventSetCreate);
  KILN_NVML(event_set_free, nvmlEventSetFree);
  KILN_NVML(event_set_wait, nvmlEventSetWait_v2, nvmlEventSetWait);
  KILN_NVML(register_events, nvmlDeviceRegisterEvents);
#undef KILN_NVML
};

}  // namespace kiln::gpu
