#pragma once

#include <string_view>
#include <vector>

#include "model/history.h"
#include "sim/fleet.h"

namespace kiln::bench {

// What a scheduler's exporter would say of a fleet: a 1 every 30 s for each GPU, labelled with its job.
class JobInfo : public History {
 public:
  static constexpr std::string_view kLabel = "workload";
  static constexpr std::string_view kTrainingSelector = R"(gpu_job_info{workload=~"train-.*"})";
  // Whether that selects the GPU, as it does three in four.
  static bool Trains(size_t gpu);

  explicit JobInfo(const sim::Fleet& fleet);

  const std::vector<Series>& series() const override { return series_; }
  void Read(size_t series, TimeRange range, Samples& samples) const override;

 private:
  std::vector<Series> series_;
};

}  // namespace kiln::bench
