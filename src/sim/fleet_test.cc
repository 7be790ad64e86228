#include "sim/fleet.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "base/error.h"
#include "model/labels.h"
#include "sim/random.h"
#include "sim/troubled_fleet.h"

namespace kiln::sim {
namespace {

constexpr int64_t kStartMs = 1'780'000'000'123;
constexpr TimeRange kThreeDays = {kStartMs, kStartMs + 3 * kDayMs - 1};

Samples SamplesOf(const Fleet& fleet, size_t series, TimeRange range) {
  Samples samples;
  fleet.Generate(series, range, samples);
  return samples;
}

std::string LabelOf(const Fleet& fleet, size_t series, std::string_view name) {
  std::string value;
  ForEachLabel(fleet.series()[series].label_key, [&](Label label) {
    if (label.name == name) value = label.value;
  });
  return value;
}

struct SeriesSink : Sink {
  void Write(const Batch& batch) override {
    for (size_t event = 0, field = 0; event < batch.events(); ++event) {
      for (; field < batch.event_ends[event]; ++field) {
        series[{std::string(batch.metrics[batch.field_metrics[field]]),
                std::string(batch.label_keys[batch.event_labels[event]])}]
            .Add(batch.event_times_ms[event], batch.field_values[field]);
      }
    }
  }
  std::map<std::pair<std::string, std::string>, Samples> series;
};

TEST(FleetTest, LiveFeedInAnyPiecesEqualsHistory) {
  std::mt19937_64 random(1);
  for (const int64_t interval_ms : {100, 1000, 15'000, 600'000}) {
    const TimeRange history = {kStartMs, kStartMs + 900 * interval_ms};
    const Fleet fleet({.gpus = 20, .interval_ms = interval_ms, .jitter_ms = interval_ms * 2 / 5, .history = history});
    SeriesSink sink;
    for (int64_t from_ms = history.min_ms; from_ms <= history.max_ms;) {
      const int64_t to_ms = std::min<int64_t>(history.max_ms, from_ms + random() % (interval_ms << (random() % 9)));
      fleet.Feed({from_ms, to_ms}, 0, 11, sink);
      fleet.Feed({from_ms, to_ms}, 11, 20, sink);
      from_ms = to_ms + 1;
    }
    ASSERT_EQ(sink.series.size(), 20 * AllMetrics().size());
    Samples read;
    for (size_t i = 0; i < fleet.series().size(); ++i) {
      fleet.Read(i, {}, read);
      const Samples& fed = sink.series[{fleet.series()[i].metric, fleet.series()[i].label_key}];
      EXPECT_NEAR(read.size(), 900, 2);
      EXPECT_EQ(fed.times_ms, read.times_ms);
      EXPECT_EQ(fed.values, read.values) << fleet.series()[i].metric;
      EXPECT_EQ(std::ranges::adjacent_find(read.times_ms, std::greater_equal()), read.times_ms.end());
    }
  }
}

TEST(FleetTest, HostsHaveTheirOwnPhasesAndRegionsInterleave) {
  const Fleet fleet({.gpus = 800, .metrics = {Metric::kUtilization}});
  std::set<int64_t> phases;
  std::set<std::string> uuids;
  const TimeRange second = {kStartMs, kStartMs + 999};
  for (size_t gpu = 0; gpu < 800; ++gpu) {
    EXPECT_EQ(SamplesOf(fleet, gpu, second).times_ms, SamplesOf(fleet, gpu / 8 * 8, second).times_ms);
    phases.insert(SamplesOf(fleet, gpu, second).times_ms.at(0));
    uuids.insert(LabelOf(fleet, gpu, "UUID"));
    EXPECT_EQ(LabelOf(fleet, gpu, "region"), kRegions[gpu / 8 % 8]);
    EXPECT_EQ(LabelOf(fleet, gpu, "Hostname"), HostName(gpu / 8));
  }
  EXPECT_GT(phases.size(), 90);
  EXPECT_EQ(uuids.size(), 800);
}

TEST(FleetTest, JitterFillsItsBounds) {
  const TimeRange hour = {kStartMs, kStartMs + kHourMs};
  const int64_t due_ms = SamplesOf(Fleet({.gpus = 1}), 0, hour).times_ms[0] - kSecondMs;
  std::set<int64_t> offsets;
  for (const int64_t time_ms : SamplesOf(Fleet({.gpus = 1, .jitter_ms = 50}), 0, hour).times_ms) {
    offsets.insert((time_ms - due_ms + 500) % 1000 - 500);
  }
  EXPECT_EQ(offsets.size(), 101);
  EXPECT_EQ(*offsets.begin(), -50);
  EXPECT_EQ(*offsets.rbegin(), 50);
}

TEST(FleetTest, UtilizationIsNoisyAndInRange) {
  const Fleet fleet({.gpus = 64, .metrics = {Metric::kUtilization}});
  size_t changes = 0;
  size_t idle = 0;
  size_t total = 0;
  for (size_t gpu = 0; gpu < 64; gpu += 8) {
    const std::vector<double> values = SamplesOf(fleet, gpu, kThreeDays).values;
    EXPECT_EQ(std::ranges::min(values), 0);
    EXPECT_EQ(std::ranges::max(values), 100);
    for (size_t i = 1; i < values.size(); ++i) changes += values[i] != values[i - 1] ? 1 : 0;
    idle += std::ranges::count(values, 0);
    total += values.size();
  }
  EXPECT_GT(changes, total * 2 / 3);
  EXPECT_GT(idle, total / 20);
}

TEST(FleetTest, EnergyRisesAtTheRateOfPower) {
  const Fleet fleet({.gpus = 9, .metrics = {Metric::kPower, Metric::kEnergy}, .history = kThreeDays});
  for (const size_t gpu : {0, 8}) {
    const std::vector<double> watts = SamplesOf(fleet, gpu, kThreeDays).values;
    const std::vector<double> energy_mj = SamplesOf(fleet, 9 + gpu, kThreeDays).values;
    EXPECT_TRUE(
        std::ranges::all_of(watts, [](double w) { return w > 70 && w < 710 && std::round(w * 1000) / 1000 == w; }));
    EXPECT_GT(energy_mj.front(), 0);
    EXPECT_EQ(std::ranges::adjacent_find(energy_mj, std::greater_equal()), energy_mj.end());
    EXPECT_NEAR((energy_mj.back() - energy_mj.front()) / 1000 / std::reduce(watts.begin(), watts.end()), 1, 0.002);
  }
}

TEST(FleetTest, RefusesContradictoryOptions) {
  EXPECT_THROW(Fleet({.gpus = 0}), Error);
  EXPECT_THROW(Fleet({.metrics = {Metric::kPower, Metric::kPower}}), Error);
  EXPECT_THROW(Fleet({.interval_ms = 0}), Error);
  EXPECT_THROW(Fleet({.interval_ms = 100, .jitter_ms = 50}), Error);
}

TEST(TroubledFleetTest, GivesTheSameSamplesInAnyPiecesAndCountsEnergyUpwards) {
  const TroubledFleet fleet({.gpus = 200, .history = {0, 8 * kHourMs}}, 15 * kSecondMs, kMinuteMs);
  Samples whole, early, late;
  for (size_t i = 0; i < fleet.series().size(); ++i) {
    const auto cut_ms = Uniform(Draw(3, i), 0, 8 * kHourMs);
    fleet.Read(i, {}, whole);
    fleet.Read(i, {.max_ms = cut_ms}, early);
    fleet.Read(i, {.min_ms = cut_ms + 1}, late);
    for (size_t at = 0; at < late.size(); ++at) early.Add(late.times_ms[at], late.values[at]);
    ASSERT_TRUE(whole.times_ms == early.times_ms && whole.values == early.values) << i;
    ASSERT_TRUE(!fleet.series()[i].metric.ends_with("CONSUMPTION") || std::ranges::is_sorted(whole.values)) << i;
  }
}

}  // namespace
}  // namespace kiln::sim
