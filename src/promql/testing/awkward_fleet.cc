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
    if (has_outliers && dice.OneIn(150)) value = dice.Pick({808334905.0, -1.0, 1.0 / 3, 1e-12});
    if (has_non_finite && dice.OneIn(500)) value = dice.Pick<double>({NAN, NAN, HUGE_VAL, -HUGE_VAL});
    if (has_markers && dice.OneIn(100)) value = StaleMarker();
    samples.Add(time_ms, value);
  }
  return samples;
}

void AddOwners(const FleetShape& shape, const std::string& host, Dice& dice, std::vector<Series>& fleet) {
  const size_t first = fleet.size();
  for (const char* team : {"a", "b", "c"}) fleet.push_back({{{"__name__", "owner"}, {"host", host}, {"team", team}}});
  size_t team = 0;
  for (int64_t time_ms = shape.times.min_ms; time_ms <= shape.times.max_ms; time_ms += kMinuteMs) {
    if (dice.OneIn(60)) {
      fleet[first + team].samples.Add(time_ms, StaleMarker());
      team = (team + 1) % 3;
    }
    fleet[first + team].samples.Add(time_ms, static_cast<double>(team + 1));
  }
}

}  // namespace

std::vector<Series> MakeAwkwardFleet(const FleetShape& shape, Dice& dice) {
  std::vector<Series> fleet;
  for (int host = 0; host < shape.hosts; ++host) {
    LabelSet labels = {{"host", fmt::format("h{}", host)}};
    AddOwners(shape, labels["host"], dice, fleet);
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
