#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "model/batch.h"
#include "model/history.h"
#include "model/labels.h"
#include "model/sample.h"
#include "sim/metric.h"
#include "sim/schedule.h"

namespace kiln::sim {

inline constexpr size_t kGpusPerHost = 8;
// Host n lies in region n mod 8.
inline constexpr std::array<std::string_view, 8> kRegions = {"ap-northeast", "ap-south",   "eu-central", "eu-north",
                                                             "eu-west",      "us-central", "us-east",    "us-west"};

struct FleetOptions {
  size_t gpus = 64;
  std::vector<Metric> metrics = AllMetrics();
  int64_t interval_ms = kSecondMs;
  int64_t jitter_ms = 0;  // Each scrape is early or late by up to this, which is under half the interval.
  TimeRange history = TimeRange::Empty();  // What the fleet holds as a History.
  uint64_t seed = 1;
};

// A simulated fleet of GPUs. A sample depends only on the options, its series and its time, so the past can be read in
// any order, and a live feed continues it without a seam. Each host is scraped on its own phase. Thread-safe.
class Fleet : public History {
 public:
  // Throws kBadInput if the options contradict themselves.
  explicit Fleet(FleetOptions options);

  const FleetOptions& options() const { return options_; }

  // Series `m * gpus + g` is `options().metrics[m]` of GPU g, which is on host g / kGpusPerHost.
  const std::vector<Series>& series() const override { return series_; }
  // Gives only what lies in `options().history`.
  void Read(size_t series, TimeRange range, Samples& samples) const override;
  // The same for any range.
  void Generate(size_t series, TimeRange range, Samples& samples) const;

  // Writes every scrape in `range` to `sink`, an event for each GPU, oldest first for each series, in batches of
  // bounded size. A live feed calls it with ranges that follow one another: {last_ms + 1, now_ms}.
  void Feed(TimeRange range, Sink& sink) const { Feed(range, 0, options_.gpus, sink); }
  // Only the GPUs from `gpu_begin` up to `gpu_end`, so that threads can share the work.
  void Feed(TimeRange range, size_t gpu_begin, size_t gpu_end, Sink& sink) const;

 private:
  FleetOptions options_;
  std::vector<Schedule> schedules_;
  std::vector<Series> series_;
};

// The value of the label `Hostname`.
std::string HostName(size_t host);
// The labels that dcgm-exporter gives a GPU. `labels` add to them, replace them or, with an empty value, remove them.
std::string LabelKeyOf(uint64_t seed, size_t gpu, std::vector<Label> labels = {});

}  // namespace kiln::sim
