#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "gpu/nvml.h"

namespace kiln::cli {

// The energy that some cards use from now on, by their own counters. It does not wait long for a stuck one.
class EnergyMeter {
 public:
  // `cards` are NVML's indexes. `nvml` may be null if there are none.
  EnergyMeter(std::shared_ptr<const gpu::Nvml> nvml, std::vector<unsigned> cards);

  // Empty unless every card tells.
  std::optional<double> Joules() const;

 private:
  // Empty unless every card tells.
  std::vector<unsigned long long> ReadMillijoules() const;

  std::shared_ptr<const gpu::Nvml> nvml_;
  std::vector<unsigned> cards_;
  std::vector<unsigned long long> start_mj_;
};

}  // namespace kiln::cli
