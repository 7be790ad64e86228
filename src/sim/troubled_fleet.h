#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "model/batch.h"
#include "model/history.h"
#include "sim/story.h"

namespace kiln::sim {

// A story as dcgm-exporter tells it: its default fields, the reasons of clock events, the power limit and two error
// counters, under the labels of jobs and tenants. Beside them stand the results of probes. A sample depends only on the
// options, its series and its time. Thread-safe.
class TroubledFleet : public History {
 public:
  static constexpr size_t kFields = 28;

  // The fields that tell of activity are read every `interval_ms`, and the others every `slow_interval_ms`.
  // Throws kBadInput without GPUs, a history or positive intervals.
  TroubledFleet(const StoryOptions& options, int64_t interval_ms, int64_t slow_interval_ms);

  // GPU g is number g % kGpusPerHost of the host HostName(g / kGpusPerHost).
  const std::vector<Trouble>& troubles() const { return story_.troubles; }

  const std::vector<Series>& series() const override { return series_; }
  void Read(size_t series, TimeRange range, Samples& samples) const override;
  int64_t SkipGap(size_t series, int64_t from_ms) const override;

  // Writes what follows the history, which a live feed asks for in ranges that follow one another.
  void Feed(TimeRange range, Sink& sink) const;

 private:
  // One GPU under one job's labels, or under none. It has kFields series.
  struct Posting {
    uint32_t gpu;
    uint32_t job;
  };

  void Generate(size_t series, TimeRange range, Samples& samples) const;
  const Probes& ProbesOf(size_t series) const;

  StoryOptions options_;
  int64_t interval_ms_;
  int64_t slow_interval_ms_;
  Story story_;
  std::vector<Posting> postings_;
  std::vector<Series> series_;  // Those of the postings, and then those of the probes.
};

}  // namespace kiln::sim
