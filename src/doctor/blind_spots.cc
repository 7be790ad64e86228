#include "doctor/blind_spots.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/time.h"

namespace kiln::doctor {
namespace {

// Any one of these will do. The first is the one to turn on.
using Need = std::vector<Measure>;

std::vector<Need> NeedsOf(Kind kind, bool knows_rating) {
  using enum Measure;
  const Need busy = {kUtilization, kEngine, kSm};
  const Need traffic = {kDram, kMemoryBusy};
  switch (kind) {
    case Kind::kIdle:
    case Kind::kInputStarved:
      return {busy};
    case Kind::kIdleHoldingMemory:
      return {busy, {kMemoryUsed}};
    case Kind::kLaunchBound:
      return {busy, {kSm}};
    case Kind::kTransferBound:
      return {busy, {kPcieReceived, kPcieSent}, {kEngine, kSm, kDram, kMemoryBusy}};
    case Kind::kCommunicationBound:
      return {busy, {kNvlinkBoth, kNvlinkSent}, {kTensor, kSm}};
    case Kind::kMemoryBound:
      return {busy, traffic};
    case Kind::kNoTensorCores:
      return {busy, {kTensor}, knows_rating ? Need{kFp32, kSm, kPower} : Need{kFp32, kSm}};
    case Kind::kMemoryLeak:
      return {{kMemoryUsed}};
    case Kind::kHung:
      return {busy, knows_rating ? Need{kDram, kMemoryBusy, kPower} : traffic};
    case Kind::kStraggler:
      return {{kClock}};
    case Kind::kThrottled:
      return {{kHardwareSlowdown}, {kPowerLimit}};
    case Kind::kFrozenTelemetry:
      return {{kPower}, {kEnergy}};
    case Kind::kXid:
      return {{kXid, kXidCount, kHealthy}};
    case Kind::kMemoryErrors:
      return {{kUncorrectedErrors, kRemappedRows, kUncorrectedErrorsEver}};
    case Kind::kLinkErrors:
      return {{kPcieReplays}, {kNvlinkFlitErrors, kNvlinkDataErrors, kNvlinkReplays, kNvlinkRecoveries}};
    default:
      return {};
  }
}

void AddFieldsLacking(const History& history, Kind kind, std::vector<BlindSpot>& spots) {
  const std::array<std::vector<Need>, 2> needs = {NeedsOf(kind, false), NeedsOf(kind, true)};
  BlindSpot spot = {kind};
  for (const Gpu& gpu : history.gpus) {
    bool is_blind = false;
    const bool knows_rating = gpu.card != nullptr || gpu[Measure::kPowerLimit] || gpu[Measure::kDefaultPowerLimit];
    for (const Need& need : needs[knows_rating ? 1 : 0]) {
      if (std::ranges::any_of(need, [&](Measure measure) { return static_cast<bool>(gpu[measure]); })) continue;
      is_blind = true;
      // Under MIG there is no utilization to turn on.
      for (const Measure measure : std::span(need).first(need[0] == Measure::kUtilization ? 2 : 1)) {
        const std::string_view field = catalogue::FieldOf(measure);
        if (std::ranges::count(spot.fields, field) == 0) spot.fields.push_back(field);
      }
    }
    spot.gpus += is_blind ? 1 : 0;
  }
  spot.reason = fmt::format("Turn on {}.", fmt::join(spot.fields, ", "));
  if (spot.gpus > 0) spots.push_back(std::move(spot));
}

}  // namespace

std::vector<BlindSpot> FindBlindSpots(const Case& of) {
  const History& history = of.history;
  const size_t too_short =
      std::ranges::count_if(history.gpus, [&](const Gpu& gpu) { return !of.Lasts(gpu, gpu.span); });
  const size_t too_coarse = std::ranges::count_if(history.gpus, [&](const Gpu& gpu) {
    return of.Lasts(gpu, gpu.span) && 2 * gpu.spacing * history.grid.bin_ms > of.settings.min_duration_ms;
  });
  const std::string least = FormatDuration(of.settings.min_duration_ms);
  std::vector<BlindSpot> spots;
  for (size_t i = 0; i < kKindNames.size(); ++i) {
    const auto kind = static_cast<Kind>(i);
    if (kind == Kind::kRegression || kind == Kind::kBadSamples) continue;
    if (history.gpus.empty()) {
      spots.push_back({kind, 0, {}, "No series of a GPU exporter lies in this range and selection."});
      continue;
    }
    AddFieldsLacking(history, kind, spots);
    if (!MustLast(kind)) continue;
    if (too_short > 0) {
      spots.push_back({kind, too_short, {}, fmt::format("Seen for less than the least duration, {}.", least)});
    }
    if (too_coarse > 0) {
      spots.push_back(
          {kind,
           too_coarse,
           {},
           fmt::format("The samples are too far apart, or the range is too long, to show all that lasts {}.", least)});
    }
  }
  return spots;
}

}  // namespace kiln::doctor
