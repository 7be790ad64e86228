#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "agent/sampler.h"
#include "gpu/nvml.h"

namespace kiln::cli {

// Of the GPU that queries run on, as NVML spells it. There must be such a GPU.
std::string OwnBusId();
// NVML's number for that card. CUDA may number the cards differently, and a MIG instance has a UUID of its own.
std::optional<unsigned> IndexOfCardAt(const gpu::Nvml& nvml, std::string_view bus_id);

// NVML's readings of one card, for /metrics. Their names are not dcgm-exporter's, or once stored they would count the
// card twice in a fleet that watches it too. A card that hangs holds up no caller. Thread-safe.
class OwnCard {
 public:
  // Throws kUnavailable if NVML has no card there.
  OwnCard(const std::shared_ptr<const gpu::Nvml>& nvml, std::string_view bus_id);

  // In Prometheus's text format. A reading that the card lacks is left out.
  std::string MetricsText() const;
  // NVML's bits, if the card gives them.
  std::optional<uint64_t> ClockEvents() const;

 private:
  agent::Sampler sampler_;
};

}  // namespace kiln::cli
