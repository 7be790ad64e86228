#pragma once

#include <cstddef>
#include <cstdint>
#include <random>

#include "model/sample.h"

namespace kiln::codec {

// Awkward samples for property tests, in stretches of differing shape: even, jittered and gapped times; decimals of
// every width, counters with resets, constants and binary floats; sprinkled with stale markers, NaNs, infinities, -0
// and outliers. They start at `first_ms`, and lie about `period_ms` apart.
Samples RandomSamples(std::mt19937_64& random, size_t count, int64_t first_ms, int64_t period_ms);

}  // namespace kiln::codec
