#include "power/settings.h"

#include <fmt/format.h>

#include <algorithm>

namespace kiln::power {
namespace {

constexpr unsigned kClocksMax = 1024;

}  // namespace

Settings ReadSettings(const gpu::Nvml& nvml, unsigned index) {
  nvmlDevice_t card = nvml.Card(index);
  // Only a reading that the card never gives may be missing: a passing failure must not look like a changed setting.
  const auto is_known = [&](nvmlReturn_t status) {
    if (status == NVML_ERROR_GPU_IS_LOST || status == NVML_ERROR_UNKNOWN || status == NVML_ERROR_TIMEOUT) {
      nvml.Check(status, fmt::format("read the settings of GPU {}", index));
    }
    return status == NVML_SUCCESS;
  };
  const auto read = [&](const auto& function, auto... kind) {
    unsigned value = 0;
    return is_known(function(card, kind..., &value)) ? std::optional(value) : std::nullopt;
  };
  Settings settings = {
      .identity = nvml.Identify(index, card),
      .handle = card,
      .draw_mw = read(nvml.get_power_usage),
      .limit_mw = read(nvml.get_power_limit),
      .default_limit_mw = read(nvml.get_default_power_limit),
      .sm_mhz = read(nvml.get_clock_info, NVML_CLOCK_SM),
      .max_sm_mhz = read(nvml.get_max_clock_info, NVML_CLOCK_SM),
      .memory_mhz = read(nvml.get_clock_info, NVML_CLOCK_MEM),
      .max_memory_mhz = read(nvml.get_max_clock_info, NVML_CLOCK_MEM),
      .application_sm_mhz = read(nvml.get_applications_clock, NVML_CLOCK_GRAPHICS),
      .default_application_sm_mhz = read(nvml.get_default_applications_clock, NVML_CLOCK_GRAPHICS),
      .application_memory_mhz = read(nvml.get_applications_clock, NVML_CLOCK_MEM),
      .default_application_memory_mhz = read(nvml.get_default_applications_clock, NVML_CLOCK_MEM),
  };
  if (unsigned least = 0, most = 0; is_known(nvml.get_power_limit_constraints(card, &least, &most))) {
    settings.min_limit_mw = least;
    settings.max_limit_mw = most;
  }
  std::vector<unsigned> clocks(kClocksMax);
  const unsigned memory_mhz = settings.application_memory_mhz.value_or(settings.max_memory_mhz.value_or(0));
  if (unsigned count = kClocksMax;
      is_known(nvml.get_supported_graphics_clocks(card, memory_mhz, &count, clocks.data()))) {
    clocks.resize(count);
    std::ranges::sort(clocks);
    settings.sm_clocks_mhz = std::move(clocks);
  }
  return settings;
}

}  // namespace kiln::power
