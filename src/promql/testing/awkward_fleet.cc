#include "promql/testing/awkward_fleet.h"

#include <fmt/format.h>

#include <cmath>

namespace kiln::promql {
namespace {

std::vector<int64_t> MakeTimes(const FleetShape& shape, Dice& dice) {
  const int64_t interval_ms = shape.interval_ms_min * dice.Pick({1, 1, 2, 3, 5, 15});
  const int64_t jitter_ms = dice.Pick<int64_t>({0, 0, 50, interval_ms / 2 - 1});
  const bool has_gaps = dice.OneIn(2);
  TimeRange life = shape.times;
  if (dice.OneIn(5)) {
    life.min_ms = dice.Between(life.min_ms, life.max_ms);
    life.max_ms = std::min(life.max_ms, life.min_ms + interval_ms * dice.Pick({0, 1, 40, 700}));
  } else if (dice.OneIn(2)) {
    life.min_ms += dice.Between(0, interval_ms);
  }
  std::vector<int64_t> times_ms;
  for (int64_t time_ms = life.min_ms; time_ms <= life.max_ms; time_ms += interval_ms) {
    times_ms.push_back(time_ms + dice.Between(-jitter_ms, jitter_ms));
    if (has_gaps && dice.OneIn(400)) time_ms += interval_ms * dice.Pick({1, 2, 30, 200});
  }
  return times_ms;
}

enum class Texture { kIntegers, kDecimals, kSignedDecimals, kBinary, kConstant };

double Draw(Texture texture, Dice& dice) {
  switch (texture) {
    case Texture::kIntegers:
      return static_cast<double>(dice.Between(0, 100));
    case Texture::kDecimals:
      return static_cast<double>(dice.Between(60'000, 700'000)) / 1000;
    case Texture::kSignedDecimals:
      return static_cast<double>(dice.Between(-5, 5)) / 10;
    case Texture::kBinary:
      return (dice.Fraction() - 0.25) * 1000;
    case Texture::kConstant:
      break;
  }
  return 42.1;
}

Texture PickTexture(Dice& dice) {
  return dice.Pick(
      {Texture::kIntegers, Texture::kDecimals, Texture::kSignedDecimals, Texture::kBinary, Texture::kConstant});
}

Samples MakeSamples(const FleetShape& shape, bool counter, Dice& dice) {
  Texture texture = PickTexture(dice);
  const bool changes_texture = dice.OneIn(4);
  const bool has_markers = dice.OneIn(2);
  const bool has_outliers = dice.OneIn(3);
  const bool has_non_finite = dice.OneIn(8);
  const int64_t samples_per_reset = dice.Pick({20, 500, 1'000'000});
  double total = dice.Pick({0.0, 1e9});
  Samples samples;
  for (const int64_t time_ms : MakeTimes(shape, dice)) {
    if (changes_texture && dice.OneIn(700)) texture = PickTexture(dice);
    double value = Draw(texture, dice);
    if (counter) {
      total = (dice.OneIn(samples_per_reset) ? 0 : total) + std::abs(value);
      if (texture != Texture::kBinary) total = std::round(total * 1000) / 1000;
      value = total;
    }
    if (has_outliers && dice.OneIn(150)) value = dice.Pick({808334905.0, -1.0, 1.0 / 3, 1e-12, 1e18, -0.0});
    if (has_non_finite && dice.OneIn(500)) value = dice.Pick<double>({NAN, NAN, HUGE_VAL, -HUGE_VAL});
    if (has_markers && dice.OneIn(100)) value = StaleMarker();
    samples.Add(time_ms, value);
  }
  return samples;
}

// Series that differ in `label` take turns. Without markers, the lookback makes their turns overlap.
void AddTurns(const FleetShape& shape, LabelSet labels, const std::string& label,
              std::initializer_list<const char*> values, bool has_markers, Dice& dice, std::vector<Series>& fleet) {
  const size_t first = fleet.size();
  for (const char* value : values) {
    labels[label] = value;
    fleet.push_back({labels});
  }
  size_t turn = 0;
  for (int64_t time_ms = shape.times.min_ms; time_ms <= shape.times.max_ms; time_ms += kMinuteMs) {
    if (dice.OneIn(60)) {
      if (has_markers) fleet[first + turn].samples.Add(time_ms, StaleMarker());
      turn = (turn + 1) % values.size();
    }
    fleet[first + turn].samples.Add(time_ms, static_cast<double>(turn + 1));
  }
}

void AddHistogram(FleetShape shape, LabelSet labels, int host, Dice& dice, std::vector<Series>& fleet) {
  std::vector<std::string> bounds = {"0.1", "0.5", "1", "2.5", "1e1", "+Inf"};
  if (host % 4 == 1) bounds.insert(bounds.begin(), {"-1", "0"});
  if (host % 8 == 2) bounds.emplace_back("1.0");
  if (host % 8 == 3) bounds.back() = "many";
  const size_t first = fleet.size();
  labels["__name__"] = "latency_bucket";
  for (const std::string& bound : bounds) {
    labels["le"] = bound;
    fleet.push_back({labels});
  }
  shape.interval_ms_min = std::max(shape.interval_ms_min, 10 * kSecondMs);
  std::vector<double> counts(bounds.size());
  for (const int64_t time_ms : MakeTimes(shape, dice)) {
    if (dice.OneIn(300)) counts.assign(bounds.size(), 0);
    double observations = 0;
    for (size_t i = 0; i < bounds.size(); ++i) {
      if (i != 2) observations += static_cast<double>(dice.Between(0, 3));
      counts[i] += observations;
      const double awkward = dice.Pick<double>({StaleMarker(), counts[i] / 2, counts[i] / 2, NAN});
      fleet[first + i].samples.Add(time_ms, dice.OneIn(600) ? awkward : counts[i]);
    }
  }
}

}  // namespace

std::vector<Series> MakeAwkwardFleet(const FleetShape& shape, Dice& dice) {
  std::vector<Series> fleet;
  for (int host = 0; host < shape.hosts; ++host) {
    LabelSet labels = {{"instance", fmt::format("h{}", host)}, {"job", "gpus"}};
    AddTurns(shape, labels, "__name__", {"old_name", "new_name"}, /*has_markers=*/true, dice, fleet);
    if (host < 8) AddHistogram(shape, labels, host, dice, fleet);
    labels["__name__"] = "owner";
    AddTurns(shape, labels, "team", {"a", "b", "c"}, /*has_markers=*/true, dice, fleet);
    labels["__name__"] = "target_info";
    if (host % 4 != 2) AddTurns(shape, labels, "version", {"v9", "v10"}, host % 2 == 0, dice, fleet);
    labels["__name__"] = "build_info";
    if (host % 2 == 0) AddTurns(shape, labels, "commit", {"c0", "c1"}, /*has_markers=*/true, dice, fleet);
    if (host % 4 != 3) labels["region"] = fmt::format("r{}", host % 3);
    for (int gpu = 0; gpu < shape.gpus_per_host; ++gpu) {
      labels["gpu"] = std::to_string(gpu);
      for (const bool counter : {false, true}) {
        labels["__name__"] = counter ? "counter" : "gauge";
        fleet.push_back({labels, MakeSamples(shape, counter, dice)});
      }
    }
  }
  return fleet;
}

}  // namespace kiln::promql
