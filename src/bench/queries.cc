#include "bench/queries.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace kiln::bench {
namespace {

using Function = FleetQuery::Function;
using Shape = FleetQuery::Shape;

constexpr auto kGaugeQueries = std::to_array<FleetQuery>({
    {.name = "headline"},
    {.name = "one-region", .region = sim::kRegions[0]},
    {.name = "host-regex", .by_host_regex = true},
    {.name = "by-host", .by = "Hostname", .timed_with_json = false},
    {.name = "plain-sum", .function = Function::kLatest, .shape = Shape::kSumBy},
    {.name = "one-device", .function = Function::kLatest, .step_ms = 15 * kSecondMs, .shape = Shape::kOneDevice},
    {.name = "max", .function = Function::kMax},
    {.name = "short-windows", .window_ms = kMinuteMs, .step_ms = kMinuteMs},
    {.name = "sliding-hour", .window_ms = kHourMs, .step_ms = kMinuteMs},
    {.name = "sliding-max", .function = Function::kMax, .window_ms = kHourMs, .step_ms = kMinuteMs},
    {.name = "topk", .window_ms = 0, .step_ms = 0, .shape = Shape::kTopTen},
    {.name = "topk-max", .function = Function::kMax, .window_ms = 0, .step_ms = 0, .shape = Shape::kTopTen},
    {.name = "changes", .function = Function::kChanges},
    {.name = "stddev", .function = Function::kDeviation},
    {.name = "quantile", .function = Function::kQuantile, .window_ms = kHourMs, .step_ms = kHourMs},
    {.name = "subquery", .function = Function::kSubquery, .window_ms = kHourMs, .step_ms = kHourMs},
    {.name = "quantile-by", .function = Function::kLatest, .shape = Shape::kQuantileBy},
    {.name = "compare", .function = Function::kLatest, .shape = Shape::kCountAboveBy},
    {.name = "join", .function = Function::kLatest, .shape = Shape::kJoinBy},
    {.name = "job-join", .function = Function::kLatest, .shape = Shape::kTrainingBy},
});
constexpr auto kCounterQueries = std::to_array<FleetQuery>({
    {.name = "rate", .function = Function::kRate, .shape = Shape::kSumBy},
    {.name = "irate", .function = Function::kInstantRate, .shape = Shape::kSumBy},
    {.name = "deriv", .function = Function::kSlope, .shape = Shape::kSumBy},
});
constexpr auto kMemoryQueries = std::to_array<FleetQuery>({
    {.name = "used-share", .function = Function::kLatest, .shape = Shape::kUsedShareBy},
});
constexpr std::array<std::span<const FleetQuery>, 3> kQueryLists = {kGaugeQueries, kCounterQueries, kMemoryQueries};

}  // namespace

std::span<const FleetQuery> GaugeQueries() { return kGaugeQueries; }
std::span<const FleetQuery> CounterQueries() { return kCounterQueries; }
std::span<const FleetQuery> MemoryQueries() { return kMemoryQueries; }

std::vector<std::string_view> QueryNames() {
  std::vector<std::string_view> names;
  for (const std::span<const FleetQuery> queries : kQueryLists) {
    for (const FleetQuery& query : queries) names.push_back(query.name);
  }
  return names;
}

const FleetQuery& QueryNamed(std::string_view name) {
  for (const std::span<const FleetQuery> queries : kQueryLists) {
    if (const auto found = std::ranges::find(queries, name, &FleetQuery::name); found != queries.end()) return *found;
  }
  throw Error(ErrorKind::kInternal, "there is no query " + std::string(name));
}

}  // namespace kiln::bench
