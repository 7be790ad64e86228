#include "doctor/headroom.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "doctor/stretches.h"

namespace kiln::doctor {
namespace {

// Some GPUs of a pool, in one bin.
struct PoolLoad {
  double busy = 0;
  uint32_t telling = 0;  // Those whose activity is known.
  uint32_t seen = 0;
};

void AddLoad(const Diagnosis& diagnosis, size_t number, std::vector<PoolLoad>& loads) {
  const Gpu& gpu = diagnosis.history.gpus[number];
  const uint32_t bins = diagnosis.history.grid.bins;
  // GPUs are not scraped at one moment, so a first or last sample near an end of the history stands up to that end.
  const Span reach = {gpu.span.begin <= gpu.spacing ? 0 : gpu.span.begin,
                      bins - gpu.span.end <= 3 * gpu.spacing ? bins : gpu.span.end};
  for (const Stretch& stretch : StretchesOf(diagnosis, number)) {
    const uint32_t end = stretch.span.end == gpu.span.end ? reach.end : stretch.span.end;
    for (uint32_t bin = stretch.span.begin == gpu.span.begin ? reach.begin : stretch.span.begin; bin < end; ++bin) {
      const uint32_t nearest = std::clamp(bin, gpu.span.begin, gpu.span.end - 1);
      if (!gpu.seen[nearest]) continue;
      ++loads[bin].seen;
      const float busy = gpu.Busy(nearest);
      if (IsKnown(busy) && !stretch.Is(Kind::kFrozenTelemetry)) loads[bin].busy += busy, ++loads[bin].telling;
    }
  }
}

void SumUpDemand(const std::vector<PoolLoad>& loads, double target_load, Headroom& headroom) {
  std::vector<double> demands;
  Mean mean;
  for (const PoolLoad& load : loads) {
    headroom.gpus = std::max<size_t>(headroom.gpus, load.seen);
    // One that does not tell is taken to be as busy as the others.
    headroom.latest_demand = load.telling == 0 ? kUnknown : load.busy * load.seen / load.telling;
    mean.Add(headroom.latest_demand);
    if (load.telling > 0) demands.push_back(headroom.latest_demand);
  }
  if (demands.empty()) return;
  const auto p95 = demands.begin() + (CeilDiv<size_t>(demands.size() * 95, 100) - 1);
  std::ranges::nth_element(demands, p95);
  headroom.mean_demand = mean.value();
  headroom.p95_demand = *p95;
  headroom.peak_demand = *std::max_element(p95, demands.end());
  // A track has seven digits, whose rounding must not ask for one more GPU.
  headroom.gpus_needed = std::ceil(*p95 / target_load * (1 - 1e-6));
}

}  // namespace

std::vector<Headroom> MeasureHeadroom(const Diagnosis& diagnosis, double target_load, ThreadPool& pool) {
  constexpr size_t kGpusPerPart = 64;
  const History& history = diagnosis.history;
  std::map<std::pair<std::string_view, std::string_view>, std::vector<size_t>> members;
  for (size_t i = 0; i < history.gpus.size(); ++i)
    members[{history.gpus[i].region, history.gpus[i].model}].push_back(i);
  std::vector<Headroom> pools;
  pools.reserve(members.size());
  for (const auto& [key, gpus] : members) pools.push_back({std::string(key.first), std::string(key.second)});

  pool.ParallelFor(pools.size(), [&](size_t i) {
    const std::vector<size_t>& gpus = members.at({pools[i].region, pools[i].model});
    std::vector<std::vector<PoolLoad>> parts(CeilDiv(gpus.size(), kGpusPerPart));
    pool.ParallelFor(parts.size(), [&](size_t part) {
      parts[part].resize(history.grid.bins);
      for (size_t member = part * kGpusPerPart; member < std::min(gpus.size(), (part + 1) * kGpusPerPart); ++member) {
        AddLoad(diagnosis, gpus[member], parts[part]);
      }
    });
    for (const std::vector<PoolLoad>& part : std::span(parts).subspan(1)) {
      for (size_t bin = 0; bin < part.size(); ++bin) {
        PoolLoad& sum = parts[0][bin];
        sum = {sum.busy + part[bin].busy, sum.telling + part[bin].telling, sum.seen + part[bin].seen};
      }
    }
    SumUpDemand(parts[0], target_load, pools[i]);
  });
  return pools;
}

}  // namespace kiln::doctor
