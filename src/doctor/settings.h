#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/time.h"
#include "model/matcher.h"

namespace kiln::doctor {

// docs/doctor.md gives the reason for each. A share is of the time, from 0 to 1, unless it says otherwise.
struct Thresholds {
  double idle_busy_max = 0.015;
  double held_memory_mib_min = 1536;  // Or a twentieth of the card, if that is less.
  double starved_busy_max = 0.7;

  // While a kernel runs. Below these it leaves most of the card unused.
  double small_kernel_sm_max = 0.45;
  double small_kernel_work_max = 0.12;  // Tensor and DRAM activity together, where SM activity is not known.

  double hung_busy_min = 0.9;
  double hung_work_max = 0.005;
  double hung_power_max = 0.45;  // Of the card's rated power, or else of the most that it drew.

  double link_bytes_min = 2e9;  // A second.
  double memory_bound_dram_min = 0.55;
  double unused_tensor_max = 0.08;
  double leak_growth_min = 0.01;  // Of the card's memory.

  // Of the peers' median.
  double straggler_clock_max = 0.85;
  double straggler_work_max = 0.75;

  double throttled_share_min = 0.05;
  double hot_celsius_min = 83;
  double hot_memory_celsius_min = 95;

  // In one incident.
  double corrected_errors_min = 1000;
  double link_errors_min = 20;
  double repeat_incidents_min = 3;

  double regression_change_min = 0.05;
  double regression_confidence_min = 0.99;
};

struct Prices {
  std::string currency = "USD";
  double gpu_hour = 2;
  // For each model whose name has the words of a key, which wins over later ones.
  std::vector<std::pair<std::string, double>> gpu_hour_by_model;
  double kwh = 0.1;
  bool is_assumed = true;  // Nobody has given `gpu_hour`.

  double GpuHourOf(std::string_view model) const;
};

// The labels that may name a thing, the best first. Each is also looked for with "exported_" in front.
struct OwnerLabels {
  std::vector<std::string> tenant = {"tenant", "team", "account", "project", "namespace", "job_user", "user"};
  std::vector<std::string> job = {"hpc_job", "slurm_job_id", "slurm_job", "job_id", "jobid", "job_name", "workload"};
  std::vector<std::string> region = {"region", "cluster", "cluster_name", "datacenter", "zone"};
};

struct Settings {
  int64_t min_duration_ms = 10 * kMinuteMs;  // Positive.
  Thresholds thresholds;
  Prices prices;
  OwnerLabels labels;
  std::vector<int> fatal_xids = {48, 64, 74, 79, 95, 119, 120, 140};
  int64_t regression_lookback_ms = 30 * kDayMs;      // Positive.
  std::vector<std::vector<Matcher>> watched_series;  // For regressions, beside the results of probes and runs.
};

}  // namespace kiln::doctor
