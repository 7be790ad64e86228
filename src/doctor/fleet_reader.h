#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "compute/source.h"
#include "doctor/census.h"
#include "doctor/history_reader.h"

// One signal of every GPU over time, with GPUs and owners as the doctor knows them.
namespace kiln::doctor {

// What GPUs are picked and grouped by.
enum class Facet : uint8_t { kRegion, kHost, kJob, kTenant, kModel, kGpu, kUuid };
inline constexpr auto kFacetNames =
    std::to_array<std::string_view>({"region", "host", "job", "tenant", "model", "gpu", "uuid"});

const std::string& FacetOf(Facet facet, const Identity& gpu, const Owner& owner);

// Keeps the names from `first` to `last`, in the order of their bytes. By job or tenant, it keeps only their time.
struct FacetFilter {
  Facet facet;
  std::string first;
  std::string last;
};

struct FleetRequest {
  Scope scope;
  std::vector<FacetFilter> filters;
  std::string signal = "utilization";  // One that docs/web.md lists, or else a metric's name.
  uint32_t steps_max = 120;            // Positive. A large fleet gets fewer.
  int64_t owners_at_ms = kTimeMsMax;
  OwnerLabels labels;
  compute::QueryLimits limits;
};

// Needs nothing of its source.
struct FleetReading {
  struct Member {
    uint32_t gpu = 0;  // In the roster, as is `owner`.
    uint32_t owner = kNobody;
    const Address* address = nullptr;  // Of the series that tell the signal; null if none does.
    uint32_t metric = 0;               // Theirs, in `metrics`.
  };
  struct Totals {
    uint32_t gpus = 0;  // That report.
    uint32_t telling_utilization = 0;
    uint32_t telling_power = 0;
    double busy_gpus = 0;
    double watts = 0;

    void operator+=(const Totals& other) {
      gpus += other.gpus;
      telling_utilization += other.telling_utilization;
      telling_power += other.telling_power;
      busy_gpus += other.busy_gpus;
      watts += other.watts;
    }
  };

  Grid grid;  // It ends with the newest sample, and begins about with the oldest.
  Roster roster;
  std::vector<catalogue::Metric> metrics;
  std::string field;            // The metric to turn on for the signal.
  std::vector<Member> members;  // By host and index.
  std::vector<float> values;    // Members × bins: means, or unknown.
  std::vector<Totals> totals;   // By bin.
  Effort effort;

  std::span<const float> ValuesOf(size_t member) const { return {&values[member * grid.bins], grid.bins}; }
  const Identity& GpuOf(size_t member) const { return roster.gpus[members[member].gpu]; }
  const Owner& OwnerOf(size_t member) const;
};

// Thread-safe. Throws what the source's scans throw; work that the GPU cannot finish is done again on the CPU.
FleetReading ReadFleet(compute::Source& source, const FleetRequest& request, ThreadPool& pool);

}  // namespace kiln::doctor
