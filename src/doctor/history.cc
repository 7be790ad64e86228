#include "doctor/history.h"

#include <algorithm>
#include <map>

#include "base/time.h"

namespace kiln::doctor {

float Gpu::Busy(uint32_t bin) const {
  using enum Measure;
  float busy = (*this)[kUtilization][bin];
  const float engine = (*this)[kEngine][bin];
  if (!(busy > engine) && IsKnown(engine)) busy = engine;
  if (!IsKnown(busy)) busy = (*this)[kSm][bin];
  for (const Measure video : {kEncoder, kDecoder}) {
    if (const float share = (*this)[video][bin]; share > busy) busy = share;
  }
  return busy > 1 ? 1 : busy;
}

double Gpu::MemoryMib() const {
  using enum Measure;
  if ((*this)[kMemoryTotal]) return (*this)[kMemoryTotal].Max(span);
  const double both = (*this)[kMemoryUsed].Mean(span) + (*this)[kMemoryFree].Mean(span);
  return KnownOr(both, card == nullptr ? kUnknown : card->memory_gb * 1024);
}

double Gpu::RatedWatts() const {
  const double nominal = card == nullptr ? kUnknown : card->watts;
  return KnownOr((*this)[Measure::kDefaultPowerLimit].Max(span),
                 KnownOr(nominal, (*this)[Measure::kPowerLimit].Max(span)));
}

std::vector<uint32_t> Gpu::OwnersIn(Span within) const {
  std::map<uint32_t, double> bins_by_owner;
  const auto first = std::ranges::partition_point(tenures, [&](const Tenure& t) { return t.span.end <= within.begin; });
  for (auto tenure = first; tenure != tenures.end() && tenure->span.begin < within.end; ++tenure) {
    for (const Tenure::Share share : tenure->shares) bins_by_owner[share.owner] += tenure->span.Within(within).size();
  }
  std::vector<uint32_t> owners;
  for (const auto& [owner, bins] : bins_by_owner) {
    if (bins * 10 >= within.size()) owners.push_back(owner);
  }
  std::ranges::stable_sort(owners, std::greater(), [&](uint32_t owner) { return bins_by_owner[owner]; });
  return owners;
}

TimeRange History::TimesOf(const Gpu& gpu, Span span) const {
  const auto clamped = [&](uint32_t bin) { return std::clamp(grid.StartOf(bin), gpu.times.min_ms, gpu.times.max_ms); };
  return {clamped(span.begin), clamped(span.end)};
}

double History::Hours(const Gpu& gpu, Span span) const {
  int64_t seen_ms = 0;
  for (const Span run : RunsWhere(span.Within(gpu.span), 0, [&](uint32_t bin) { return gpu.seen[bin]; })) {
    const TimeRange seen = TimesOf(gpu, run);
    seen_ms += seen.max_ms - seen.min_ms;
  }
  return static_cast<double>(seen_ms) / kHourMs;
}

double History::Joules(const Gpu& gpu, Span span) const {
  double joules = 0;
  span = span.Within(gpu.span);
  for (uint32_t bin = span.begin; bin < span.end; ++bin) {
    if (const float counted = gpu[Measure::kEnergy][bin]; IsKnown(counted)) {
      joules += counted;
    } else if (const float watts = gpu[Measure::kPower][bin]; IsKnown(watts)) {
      const TimeRange part = TimesOf(gpu, {bin, bin + 1});
      joules += watts * Seconds(part.max_ms - part.min_ms);
    }
  }
  return joules;
}

}  // namespace kiln::doctor
