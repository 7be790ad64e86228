#pragma once

#include <chrono>
#include <optional>

#include "agent/fields.h"

namespace kiln::agent {

// The activity of a card or of one GPU instance, from the performance counters of Hopper and later cards.
class Gpm {
 public:
  // NVML wants two samples to lie more than 100 ms apart.
  static constexpr int64_t kPeriodMs = 150;

  // Borrows `nvml`.
  Gpm(const gpu::Nvml& nvml, nvmlDevice_t card, std::optional<unsigned> instance)
      : nvml_(nvml), card_(card), instance_(instance) {}
  Gpm(const Gpm&) = delete;
  Gpm& operator=(const Gpm&) = delete;
  ~Gpm();

  // As Field::read: the means since the last call. Those of a whole card include PCIe and NVLink.
  nvmlReturn_t Read(Values& values);
  // Whether the last call got a sample.
  bool works() const { return sampled_at_.has_value(); }

 private:
  nvmlReturn_t Sample();

  const gpu::Nvml& nvml_;
  nvmlDevice_t card_;
  const std::optional<unsigned> instance_;
  nvmlGpmSample_t older_ = nullptr;
  nvmlGpmSample_t newer_ = nullptr;
  std::optional<std::chrono::steady_clock::time_point> sampled_at_;
};

// Adds the three signals of NVLink's traffic.
void AddNvlinkRates(double sent_bytes_per_s, double received_bytes_per_s, Values& values);

}  // namespace kiln::agent
