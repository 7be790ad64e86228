#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// What Kiln knows of GPU telemetry: dcgm-exporter's names, units and labels, and what other tools call them.
// docs/gpu-logs.md shows the same tables. Thread-safe.
namespace kiln::catalogue {

enum class Tool { kNvidiaSmi, kDmon, kDcgmi, kAmdSmi };
inline constexpr std::array kTools = {Tool::kNvidiaSmi, Tool::kDmon, Tool::kDcgmi, Tool::kAmdSmi};

// The command that writes its logs.
std::string_view NameOf(Tool tool);

// For each tool, the names of the columns that hold a thing, with blanks between them and the best first. A name ends
// with its unit, as in "rxpci[MB/s]", where that is not the signal's.
using Spellings = std::array<std::string_view, kTools.size()>;

struct Signal {
  std::string_view name;
  std::string_view unit;  // Empty for a count or a code.
  Spellings columns;
};
std::span<const Signal> Signals();

// The labels that say which GPU a sample is of.
inline constexpr std::string_view kGpuLabel = "gpu";
inline constexpr std::string_view kUuidLabel = "UUID";
inline constexpr std::string_view kBusLabel = "pci_bus_id";
inline constexpr std::string_view kSerialLabel = "DCGM_FI_DEV_SERIAL";
inline constexpr std::string_view kModelLabel = "modelName";
inline constexpr std::string_view kDriverLabel = "DCGM_FI_DRIVER_VERSION";
inline constexpr std::string_view kHostLabel = "Hostname";
inline constexpr std::string_view kDeviceLabel = "device";
// Which of its MIG instances, and who uses it.
inline constexpr std::string_view kInstanceLabel = "GPU_I_ID";
inline constexpr std::string_view kProfileLabel = "GPU_I_PROFILE";
inline constexpr std::string_view kJobLabel = "hpc_job";
inline constexpr std::string_view kPodLabel = "pod";
inline constexpr std::string_view kPodUidLabel = "pod_uid";
inline constexpr std::string_view kNamespaceLabel = "namespace";
inline constexpr std::string_view kContainerLabel = "container";

// The code of the last XID.
inline constexpr std::string_view kXidSignal = "DCGM_FI_DEV_XID_ERRORS";

// What the agent writes besides Signals(), each with the labels that it adds. docs/agent.md describes them.
inline constexpr std::string_view kXidCountMetric = "DCGM_EXP_XID_ERRORS_TOTAL";
inline constexpr std::string_view kXidLabel = "xid";
inline constexpr std::string_view kUpMetric = "kiln_gpu_up";
inline constexpr std::string_view kFaultMetric = "kiln_gpu_fault";
inline constexpr std::string_view kReasonLabel = "reason";
inline constexpr std::string_view kProcessMemoryMetric = "kiln_gpu_process_memory_bytes";
inline constexpr std::string_view kPidLabel = "pid";
inline constexpr std::string_view kProcessLabel = "process";

struct IdentityLabel {
  std::string_view name;
  Spellings columns;
};
std::span<const IdentityLabel> IdentityLabels();

// Why the clocks are held down: a sum of the bits below.
inline constexpr std::string_view kClockEventsSignal = "DCGM_FI_DEV_CLOCKS_EVENT_REASONS";

struct ClockEvent {
  uint32_t bit = 0;
  std::string_view reason;  // As it ends nvidia-smi's column.
};
std::span<const ClockEvent> ClockEvents();

// A column's name, without its unit, as a metric's: in lower case, with one "_" for each run of punctuation, and with
// nvidia-smi's older word for clock events replaced. The look-ups below take such names.
std::string CleanName(std::string_view column);

// One signal that a column holds.
struct Reading {
  const Signal* signal = nullptr;
  std::string_view unit;  // Where the log names none.
  size_t rank = 0;        // Among the tool's columns for that signal; the lowest is the best.
};
std::span<const Reading> ReadingsOf(Tool tool, std::string_view column);

// Empty if the column holds none of IdentityLabels().
std::string_view IdentityLabelOf(Tool tool, std::string_view column);
// For nvidia-smi's columns that say whether one reason is active.
std::optional<uint32_t> ClockEventBitOf(std::string_view column);
// Whether the column holds a version or an address, which may look like a number but measures nothing.
bool IsInventory(std::string_view column);

}  // namespace kiln::catalogue
