#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "doctor/history.h"

namespace kiln::doctor {

enum class Kind : uint8_t {
  // A GPU has at most one of these at a time.
  kIdle,
  kIdleHoldingMemory,
  kInputStarved,
  kLaunchBound,
  kTransferBound,
  kCommunicationBound,
  kMemoryBound,
  kNoTensorCores,
  kMemoryLeak,
  kHung,

  kStraggler,
  kThrottled,
  kFrozenTelemetry,
  kRegression,
  // For these, one snapshot is enough.
  kXid,
  kMemoryErrors,
  kLinkErrors,
  kMissingGpu,
  kBadSamples,
};
// clang-format off
inline constexpr auto kKindNames = std::to_array<std::string_view>({
    "idle", "idle_holding_memory", "input_starved", "launch_bound", "transfer_bound", "communication_bound",
    "memory_bound", "no_tensor_cores", "memory_leak", "hung", "straggler", "throttled", "frozen_telemetry",
    "regression", "xid", "memory_errors", "link_errors", "missing_gpu", "bad_samples"});
// clang-format on
constexpr std::string_view NameOf(Kind kind) { return kKindNames[static_cast<size_t>(kind)]; }
constexpr bool IsWorkload(Kind kind) { return kind <= Kind::kHung; }
constexpr bool MustLast(Kind kind) { return kind <= Kind::kRegression; }

enum class Severity : uint8_t { kInfo, kWarning, kCritical };
inline constexpr auto kSeverityNames = std::to_array<std::string_view>({"info", "warning", "critical"});
constexpr std::string_view NameOf(Severity severity) { return kSeverityNames[static_cast<size_t>(severity)]; }

// The figures that a verdict rests on. A name is a literal, and ends in its unit unless it is a share or a count.
class Evidence {
 public:
  using Figure = std::pair<std::string_view, double>;

  Evidence() = default;
  Evidence(std::initializer_list<Figure> figures) {
    for (const auto& [name, value] : figures) Add(name, value);
  }

  // Leaves an unknown value out.
  void Add(std::string_view name, double value) {
    if (std::isfinite(value) && !IsKnown((*this)[name])) figures_.emplace_back(name, value);
  }
  double operator[](std::string_view name) const {
    const auto found = std::ranges::find(figures_, name, &Figure::first);
    return found == figures_.end() ? kUnknown : found->second;
  }
  const std::vector<Figure>& figures() const { return figures_; }

 private:
  std::vector<Figure> figures_;
};

// What is wrong, wherever and whenever.
struct Verdict {
  Kind kind = Kind::kIdle;
  Severity severity = Severity::kWarning;
  std::string cause;    // One word where a kind has several, such as "heat".
  std::string summary;  // A sentence.
  std::string action;
  Evidence evidence;
  std::optional<bool> is_resolved;  // For a fault that can be seen to end.
};

// As the JSON gives a GPU. It need not be in the history: a missing one may never have been seen.
struct GpuName {
  std::string host;
  std::string index;
  std::string uuid;
};
inline GpuName NameOf(const Gpu& gpu) { return {gpu.host, gpu.index, gpu.uuid}; }

struct Finding {
  Verdict verdict;
  std::vector<GpuName> gpus;
  std::vector<GpuName> suspects;
  std::vector<Owner> owners;  // The largest part first.
  TimeRange times;
  bool is_ongoing = false;  // It reaches the newest samples in the range.
  bool is_repeat_offender = false;
  std::string query;  // PromQL.
  double lost_gpu_hours = 0;
  double cost = 0;
  // For a regression: each label that changed with it, before and after.
  std::vector<std::array<std::string, 3>> changed_labels;
};

// A kind of finding that some GPUs may have unnoticed.
struct BlindSpot {
  Kind kind;
  size_t gpus = 0;
  std::vector<std::string_view> fields;  // To turn on.
  std::string reason;
};

}  // namespace kiln::doctor
