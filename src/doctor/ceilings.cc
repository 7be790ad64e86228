#include "doctor/ceilings.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "probe/names.h"

namespace kiln::doctor {
namespace {

constexpr int64_t kProbeAgeMsMax = 30 * kDayMs;

// Exporters differ in its prefix.
std::string BareUuid(std::string_view uuid) {
  return std::string(absl::StripPrefix(absl::AsciiStrToLower(uuid), "gpu-"));
}

}  // namespace

std::vector<Probe> ReadProbes(compute::Source& source, const Request& request) {
  const TimeRange range = {std::max(request.scope.range.min_ms, kProbeAgeMsMax - kTimeMsMax) - kProbeAgeMsMax,
                           std::min(request.scope.range.max_ms, kTimeMsMax)};
  if (range.empty()) return {};
  std::vector<compute::Selection> selections;
  for (const std::string_view name : {probe::kTensorSeries, probe::kFp32Series, probe::kMemoryReadSeries}) {
    selections.push_back({{Matcher(std::string(kMetricNameLabel), MatchOp::kEqual, std::string(name))}, range});
  }
  compute::QueryLimits limits = request.limits;
  limits.cpu_only = true;  // A card has a sample a day.
  const std::unique_ptr<compute::Snapshot> snapshot = source.Open(selections, limits);

  struct Latest {
    Probe probe;
    std::array<double, kEachCeiling.size()> times = {kUnknown, kUnknown, kUnknown};
  };
  std::map<std::pair<std::string, std::string>, Latest> cards;
  for (size_t i = 0; i < selections.size(); ++i) {
    const LabelTable& labels = snapshot->Labels(i);
    if (labels.rows() == 0) continue;
    const auto scan = [&](compute::WindowFunction function) {
      const compute::Windows whole = {.first_end_ms = range.max_ms, .range_ms = range.max_ms - range.min_ms + 1};
      return snapshot->backend().Download(snapshot->Scan({i, function, whole}).values);
    };
    const compute::HostMatrix values = scan(compute::WindowFunction::kLast);
    const compute::HostMatrix times = scan(compute::WindowFunction::kLastTime);
    const LabelColumn uuids = labels.Column("UUID");
    const LabelColumn models = labels.Column("modelName");
    for (size_t row = 0; row < labels.rows(); ++row) {
      const double value = values.Row(row)[0];
      if (!(std::isfinite(value) && value > 0) || absl::StrContains(models[row], "MIG ")) continue;
      const std::pair key = {std::string(uuids[row]), std::string(models[row])};
      Latest& latest = cards.try_emplace(key, Latest{{key.first, key.second}}).first->second;
      if (times.Row(row)[0] <= latest.times[i]) continue;
      latest.times[i] = times.Row(row)[0];
      latest.probe.ceilings.*kEachCeiling[i] = value;
    }
  }
  std::vector<Probe> probes;
  for (auto& [key, latest] : cards) {
    if (std::ranges::all_of(latest.times, IsKnown)) probes.push_back(std::move(latest.probe));
  }
  return probes;
}

ProbedCeilings::ProbedCeilings(std::span<const Probe> probes) {
  absl::flat_hash_map<std::string_view, const catalogue::Card*> cards;
  std::map<const catalogue::Card*, std::vector<Ceilings>> alike;
  for (const Probe& probe : probes) {
    if (!probe.uuid.empty()) by_uuid_[BareUuid(probe.uuid)] = probe.ceilings;
    const auto [card, is_new] = cards.try_emplace(probe.model);
    if (is_new) card->second = catalogue::FindCard(probe.model);
    if (card->second != nullptr) alike[card->second].push_back(probe.ceilings);
  }
  for (auto& [card, all] : alike) {
    for (const auto ceiling : kEachCeiling) {
      const auto median = all.begin() + all.size() / 2;
      std::ranges::nth_element(all, median, {}, ceiling);
      by_card_[card].*ceiling = (*median).*ceiling;
    }
  }
}

const Ceilings* ProbedCeilings::Of(const catalogue::Card* card) const {
  const auto found = by_card_.find(card);
  return found == by_card_.end() ? nullptr : &found->second;
}

const Ceilings* ProbedCeilings::Of(const Gpu& gpu) const {
  const auto found = by_uuid_.find(BareUuid(gpu.uuid));
  return found == by_uuid_.end() ? Of(gpu.card) : &found->second;
}

}  // namespace kiln::doctor
