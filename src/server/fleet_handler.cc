#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "doctor/fleet_map.h"
#include "server/examination.h"
#include "server/handlers.h"

namespace kiln::server {
namespace {

constexpr int64_t kFleetRangeMs = 2 * kHourMs;
constexpr uint32_t kFleetStepsMax = 1000;
constexpr uint32_t kFleetCellsMax = 16'384;
constexpr uint32_t kFleetValuesMax = 2'000'000;

template <typename Choice>
std::optional<Choice> ChoiceOf(const Parameters& parameters, std::string_view name,
                               std::span<const std::string_view> choices) {
  const std::optional<std::string_view> text = parameters.Text(name);
  if (!text) return std::nullopt;
  const auto found = std::ranges::find(choices, *text);
  if (found == choices.end()) Parameters::Reject(name, fmt::format("it must be one of {}", fmt::join(choices, ", ")));
  return static_cast<Choice>(found - choices.begin());
}

uint32_t CountOf(const Parameters& parameters, std::string_view name, uint32_t usual, uint32_t max) {
  const int64_t count = parameters.Integer(name).value_or(usual);
  if (count < 1 || count > max) Parameters::Reject(name, fmt::format("it must be from 1 to {}", max));
  return static_cast<uint32_t>(count);
}

TimeRange FleetRangeOf(const Call& call, const Parameters& parameters) {
  const std::optional<int64_t> given_end_ms = parameters.Time("end");
  const int64_t end_ms = given_end_ms ? *given_end_ms : call.LatestTimeMs(call.services.options.env->NowMs());
  if (end_ms < -kTimeMsMax || end_ms > kTimeMsMax) Parameters::Reject("end", "it is out of range; the unit is seconds");
  const int64_t range_ms = parameters.Duration("range").value_or(kFleetRangeMs);
  if (range_ms <= 0 || range_ms > kTimeMsMax)
    Parameters::Reject("range", "it must be a duration above zero, such as 2h");
  return {std::max(end_ms - range_ms + 1, -kTimeMsMax), end_ms};
}

std::vector<doctor::FacetFilter> FacetFiltersOf(const Parameters& parameters) {
  std::vector<doctor::FacetFilter> filters;
  for (size_t facet = 0; facet < doctor::kFacetNames.size(); ++facet) {
    const std::string_view name = doctor::kFacetNames[facet];
    const std::vector<std::string_view> names = parameters.All(name);
    if (names.empty()) continue;
    if (names.size() > 2) Parameters::Reject(name, "give it once for a name, or twice for the first and the last");
    filters.push_back({static_cast<doctor::Facet>(facet), std::string(names.front()), std::string(names.back())});
  }
  return filters;
}

}  // namespace

Response HandleFleet(const Call& call) {
  const Parameters parameters = Parameters::OfUrlAndForm(call.request);
  const int64_t timeout_ms = TimeLimitMs(call, parameters);
  const Interrupt interrupt(timeout_ms, call.request.is_abandoned);
  const auto slot = call.AwaitQuerySlot(timeout_ms);
  doctor::FleetRequest request = {.scope = {FleetRangeOf(call, parameters), GpuSelectorOf(parameters)},
                                  .filters = FacetFiltersOf(parameters),
                                  .labels = SettingsOf(call, parameters).labels,
                                  .limits = {call.services.options.query_memory_bytes_max, interrupt}};
  request.signal = parameters.Text("signal").value_or(request.signal);
  request.steps_max = CountOf(parameters, "steps", request.steps_max, kFleetStepsMax);
  request.owners_at_ms = parameters.Time("at").value_or(request.owners_at_ms);
  doctor::MapOptions options = {.group = ChoiceOf<doctor::Facet>(parameters, "group", doctor::kFacetNames)};
  options.cells_max = CountOf(parameters, "cells", options.cells_max, kFleetCellsMax);
  options.merge = ChoiceOf<doctor::Merge>(parameters, "merge", doctor::kMergeNames).value_or(options.merge);
  if (options.cells_max * request.steps_max > kFleetValuesMax) {
    Parameters::Reject("steps", fmt::format("`steps` times `cells` must be at most {}", kFleetValuesMax));
  }

  ThreadPool pool(call.services.options.threads);
  const doctor::FleetReading fleet = doctor::ReadFleet(call.source(), request, pool);
  return SuccessResponse(call, doctor::FleetJson(fleet, doctor::MapFleet(fleet, options)));
}

}  // namespace kiln::server
