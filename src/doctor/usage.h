#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "doctor/doctor.h"

// Where the fleet's time, energy and money went.
namespace kiln::doctor {

struct Usage {
  double gpu_hours = 0;
  double energy_kwh = 0;
  double cost = 0;  // Of the hours. That of the energy is apart, since a rented GPU's price includes it.
  double energy_cost = 0;
  double wasted_gpu_hours = 0;
  double wasted_cost = 0;

  void Add(const Usage& other, double fraction = 1);
};

struct Totals : Usage {
  double mean_utilization_percent = kUnknown;
  double mean_power_watts = kUnknown;  // Of one GPU.
  double unmetered_gpu_hours = 0;      // Of GPUs that tell neither power nor energy.
  uint64_t samples_set_aside = 0;
  std::string currency;
  double assumed_gpu_hour_price = kUnknown;  // If some GPU has it because nobody gave one.
};

inline constexpr double kJoulesPerKwh = 3.6e6;

enum class Dimension : uint8_t { kTenant, kJob, kRegion, kModel };
inline constexpr auto kDimensionNames = std::to_array<std::string_view>({"tenant", "job", "region", "model"});

struct UsageRow : Usage {
  std::string name;    // Empty for what has none, such as the time that nobody owned.
  std::string tenant;  // Of a job.
};

struct UsageReport {
  Totals totals;
  // By Dimension, the dearest first. Each list adds up to `totals`.
  std::array<std::vector<UsageRow>, kDimensionNames.size()> rows;

  const std::vector<UsageRow>& By(Dimension dimension) const { return rows[static_cast<size_t>(dimension)]; }
};

UsageReport AccountUsage(const Diagnosis& diagnosis, const Prices& prices, ThreadPool& pool);

}  // namespace kiln::doctor
