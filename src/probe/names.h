#pragma once

#include <string_view>

// The series of `kiln probe` and `kiln record`, as docs/probe.md describes them.
namespace kiln::probe {

inline constexpr std::string_view kMemoryReadSeries = "kiln_probe_memory_read_bytes_per_second";
inline constexpr std::string_view kToDeviceSeries = "kiln_probe_pcie_to_device_bytes_per_second";
inline constexpr std::string_view kToHostSeries = "kiln_probe_pcie_to_host_bytes_per_second";
inline constexpr std::string_view kFp32Series = "kiln_probe_fp32_flops";
inline constexpr std::string_view kTensorSeries = "kiln_probe_tensor_flops";
inline constexpr std::string_view kLaunchSeries = "kiln_probe_launch_latency_seconds";
inline constexpr std::string_view kEnergySeries = "kiln_probe_energy_joules";
inline constexpr std::string_view kDurationSeries = "kiln_probe_duration_seconds";

inline constexpr std::string_view kRunNameLabel = "name";
inline constexpr std::string_view kRunDurationSeries = "kiln_record_duration_seconds";
inline constexpr std::string_view kRunEnergySeries = "kiln_record_energy_joules";
inline constexpr std::string_view kRunStatusSeries = "kiln_record_exit_status";
inline constexpr std::string_view kRunGpusSeries = "kiln_record_gpus";

}  // namespace kiln::probe
