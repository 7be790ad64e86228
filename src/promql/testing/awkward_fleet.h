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

// Every series has the labels `instance` and `job`, and is in time order.
// - `gauge` and `counter` have `gpu` and, mostly, `region`. Between them they have jitter, gaps, stale markers, NaN,
//   infinities, both signs, decimals, binary floats, outliers, constants, counter resets and short lives.
// - `owner{team}`, `target_info{version}` and `build_info{commit}` have series that take turns.
// - `old_name` becomes `new_name`.
// - `latency_bucket{le}` is a classic histogram, now and then with a count out of line or a bucket amiss.
std::vector<Series> MakeAwkwardFleet(const FleetShape& shape, Dice& dice);

}  // namespace kiln::promql
