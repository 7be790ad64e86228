#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "gpu/nvml.h"

// Which calls of NVML give which of dcgm-exporter's signals.
namespace kiln::agent {

struct Value {
  std::string_view metric;  // A constant.
  double value = 0;
  bool is_fresh = true;  // Read in this interval.
};
using Values = std::vector<Value>;

// Signals that are read together.
struct Field {
  std::string_view name;     // For the log.
  int64_t wanted_period_ms;  // 0 for every interval.
  double weight;             // Its claim on the CPU, where that is short.
  // Adds those that the card has, and fails only if it has none. NVML_ERROR_NOT_READY says that there is nothing new.
  // It may keep state between calls.
  std::function<nvmlReturn_t(Values&)> read;
};

// The fields borrow `nvml`. A card that is split into GPU instances leaves its memory and its activity to them.
std::vector<Field> CardFields(const gpu::Nvml& nvml, nvmlDevice_t card, bool has_instances);
std::vector<Field> InstanceFields(const gpu::Nvml& nvml, nvmlDevice_t card, unsigned id, nvmlDevice_t instance);

}  // namespace kiln::agent
