#include "promql/testing/store_subject.h"

#include <algorithm>
#include <array>
#include <set>
#include <vector>

#include "base/error.h"

namespace kiln::promql {
namespace {

// The samples for which `wanted(series, sample, time_ms, value)` holds. It may change the value.
template <typename Wanted>
std::vector<Series> PartOf(std::span<const Series> all, Wanted&& wanted) {
  std::vector<Series> part;
  for (size_t series = 0; series < all.size(); ++series) {
    const auto& [labels, samples] = all[series];
    Samples& picked = part.emplace_back(Series{labels}).samples;
    for (size_t i = 0; i < samples.size(); ++i) {
      double value = samples.values[i];
      if (wanted(series, i, samples.times_ms[i], value)) picked.Add(samples.times_ms[i], value);
    }
  }
  return part;
}

}  // namespace

StoreSubject::StoreSubject(std::shared_ptr<compute::Accelerator> accelerator, Placement placement, std::string cold)
    : accelerator_(std::move(accelerator)), placement_(placement), cold_(std::move(cold)) {}

TestStore& StoreSubject::store() {
  if (!store_) {
    store_.emplace(accelerator_, storage::Options{.cold = cold_, .row_group_rows = 32, .works_in_background = false});
  }
  return *store_;
}

Answer StoreSubject::Ask(const Query& query) { return AnswerOf(Evaluate(*store(), query)); }

void StoreSubject::Load(std::span<const Series> series) {
  const auto half = [&](bool first) {
    return PartOf(series, [&](size_t i, size_t sample, int64_t, double&) {
      // Lone samples take turns.
      return (sample < (series[i].samples.size() + i % 2) / 2) == first;
    });
  };
  switch (placement_) {
    case Placement::kHead:
      return WriteSeries(*store(), series);
    case Placement::kBlocks:
      WriteSeries(*store(), series);
      return store()->Flush();
    case Placement::kMixed:
      WriteSeries(*store(), half(true));
      store()->Flush();
      return WriteSeries(*store(), half(false));
    case Placement::kCold:
      return LoadCold(series);
    case Placement::kAllTiers:
      return LoadAcrossTiers(series);
  }
}

void StoreSubject::LoadCold(std::span<const Series> series) {
  WriteSeries(*store(), series);
  store().MakeAllCold();
  KILN_CHECK(store()->status().blocks == 0);
}

void StoreSubject::LoadAcrossTiers(std::span<const Series> series) {
  std::set<int64_t> times_ms;
  for (const auto& [labels, samples] : series) times_ms.insert(samples.times_ms.begin(), samples.times_ms.end());
  if (times_ms.empty()) return;
  const auto end_of = [&](size_t quarters) {
    return *std::next(times_ms.begin(), (times_ms.size() * quarters - 1) / 4);
  };
  const std::array<int64_t, 4> ends_ms = {end_of(1), end_of(2), end_of(3), end_of(4)};
  const auto is_late = [](size_t i, size_t sample) { return (i + sample) % 4 == 1; };

  LoadCold(PartOf(series, [&](size_t i, size_t sample, int64_t time_ms, double&) {
    return time_ms <= ends_ms[0] && !is_late(i, sample);
  }));
  storage::Options& options = store().options();
  options.hot_bytes.reset();
  options.warm_bytes.reset();
  options.hot_age_ms = ends_ms[3] - ends_ms[1];
  store().Reopen();
  for (size_t part = 1; part < ends_ms.size(); ++part) {
    store()->Checkpoint();
    WriteSeries(*store(), PartOf(series, [&](size_t, size_t, int64_t time_ms, double&) {
      return time_ms > ends_ms[part - 1] && time_ms <= ends_ms[part];
    }));
  }
  store()->Settle();
  loads_in_all_tiers_ += store().HasSamplesInEveryTier();
  WriteSeries(*store(), PartOf(series, [&](size_t i, size_t sample, int64_t time_ms, double& value) {
    if (!is_late(i, sample)) value = 12345;
    return time_ms <= ends_ms[0] && (is_late(i, sample) || (i + sample) % 7 == 0);
  }));
}

}  // namespace kiln::promql
