#pragma once

#include <string_view>

#include "bench/bench.h"
#include "bench/fleet_query.h"
#include "sim/fleet.h"
#include "storage/options.h"

// How soon a real `kiln serve` is ready again. A row's time runs from the start of the process to /-/ready.
namespace kiln::bench {

inline constexpr std::string_view kCleanRestartRow = "clean-restart";
inline constexpr std::string_view kCrashRestartRow = "crash-restart";

// A data folder that nobody has open. It borrows the fleet, whose history it holds.
struct ServedFolder {
  const sim::Fleet& fleet;
  storage::Options tiers;  // Its path and its ages.
  // Asked as soon as the server is ready.
  FleetQuery query;
  TimeRange query_range;
};

Row TimeCleanRestart(const Options& options, const ServedFolder& folder);
// First posts events until the log is nearly as long as it gets, and then kills the server.
Row TimeCrashRestart(const Options& options, const ServedFolder& folder);

}  // namespace kiln::bench
