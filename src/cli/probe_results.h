#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "agent/series.h"
#include "model/batch.h"

namespace kiln::cli {

// What a probe of one card, or a recorded run, came to.
struct Measured {
  agent::LabelMap labels;
  int64_t time_ms = 0;
  std::vector<std::pair<std::string, double>> values;  // By metric.

  Batch ToBatch() const;
  friend bool operator==(const Measured&, const Measured&) = default;
};

std::string ProbeTable(std::span<const Measured> cards);
std::string ProbeJson(std::span<const Measured> cards);
// Throws kBadInput unless ProbeJson wrote it.
std::vector<Measured> ReadProbeJson(const std::string& json);

}  // namespace kiln::cli
