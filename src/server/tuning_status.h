#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tuning/stages.h"
#include "tuning/tuner.h"

namespace kiln::server {

// The `data` of /api/v1/status/tuning. `clock_events` holds the card's reasons as NVML's bits, if they are known.
std::string TuningJson(const tuning::Tuner& tuner, const tuning::StageLoads& loads,
                       std::optional<uint64_t> clock_events);
// In Prometheus's text format.
std::string TuningMetricsText(const tuning::Tuner& tuner, const tuning::StageLoads& loads);

}  // namespace kiln::server
