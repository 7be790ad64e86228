#include "bench/job_info.h"

#include <fmt/format.h>

#include <algorithm>

namespace kiln::bench {
namespace {

constexpr size_t kGpusPerJob = 16;
constexpr int64_t kJobInfoIntervalMs = 30 * kSecondMs;

}  // namespace

bool JobInfo::Trains(size_t gpu) { return gpu / kGpusPerJob % 4 != 3; }

JobInfo::JobInfo(const sim::Fleet& fleet) {
  const sim::FleetOptions& options = fleet.options();
  for (size_t gpu = 0; gpu < options.gpus; ++gpu) {
    const std::string job = fmt::format("{}-{}", Trains(gpu) ? "train" : "serve", gpu / kGpusPerJob);
    series_.push_back(
        {"gpu_job_info", sim::LabelKeyOf(options.seed, gpu, {{"job", "scheduler"}, {kLabel, job}}), options.history});
  }
}

void JobInfo::Read(size_t series, TimeRange range, Samples& samples) const {
  const TimeRange held = series_[series].range;
  const int64_t skipped = CeilDiv(std::max(range.min_ms, held.min_ms) - held.min_ms, kJobInfoIntervalMs);
  samples.Clear();
  for (int64_t time_ms = held.min_ms + skipped * kJobInfoIntervalMs; time_ms <= std::min(range.max_ms, held.max_ms);
       time_ms += kJobInfoIntervalMs) {
    samples.Add(time_ms, 1);
  }
}

}  // namespace kiln::bench
