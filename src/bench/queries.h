#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "bench/fleet_query.h"

// The queries that are timed, by the kind of metric that they suit.
namespace kiln::bench {

std::span<const FleetQuery> GaugeQueries();
std::span<const FleetQuery> CounterQueries();
// Of the used memory, in a fleet that has the free memory too.
std::span<const FleetQuery> MemoryQueries();

std::vector<std::string_view> QueryNames();
// `name` is one of those.
const FleetQuery& QueryNamed(std::string_view name);

}  // namespace kiln::bench
