#pragma once

#include <optional>
#include <vector>

#include "gpu/nvml.h"

namespace kiln::power {

// A card's limits and clocks at one moment. What it does not tell is empty.
struct Settings {
  gpu::CardIdentity identity;
  nvmlDevice_t handle = nullptr;

  std::optional<unsigned> draw_mw;
  std::optional<unsigned> limit_mw;
  std::optional<unsigned> default_limit_mw;
  std::optional<unsigned> min_limit_mw;
  std::optional<unsigned> max_limit_mw;

  std::optional<unsigned> sm_mhz;
  std::optional<unsigned> max_sm_mhz;
  std::optional<unsigned> memory_mhz;
  std::optional<unsigned> max_memory_mhz;
  std::optional<unsigned> application_sm_mhz;
  std::optional<unsigned> default_application_sm_mhz;
  std::optional<unsigned> application_memory_mhz;
  std::optional<unsigned> default_application_memory_mhz;
  std::vector<unsigned> sm_clocks_mhz;  // All that can be set, ascending.
};

// Throws kUnavailable if the card does not answer.
Settings ReadSettings(const gpu::Nvml& nvml, unsigned index);

}  // namespace kiln::power
