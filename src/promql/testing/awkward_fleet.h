#pragma once

#include <cstdint>
#include <vector>

#include "promql/testing/dice.h"
#include "promql/testing/series.h"

namespace kiln::promql {

struct FleetShape {
  int hosts = 0;
  int gpus_per_host = 0;
  TimeRange times;
  int64_t interval_ms_min = 0;  // Each series is sampled at a multiple of this.
};

// The metrics `gauge` and `counter`, with the labels `host`, `gpu` and, mostly, `region`; and `owner{host, team}`,
// whose series take turns. Between them they have jitter, gaps, stale markers, NaN, infinities, both signs, decimals,
// binary floats, outliers, constants, counter resets and short lives. Each series is in time order.
std::vector<Series> MakeAwkwardFleet(const FleetShape& shape, Dice& dice);

}  // namespace kiln::promql
