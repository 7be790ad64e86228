#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/sampler.h"
#include "compute/accelerator.h"
#include "gpu/nvml.h"

namespace kiln::cli {

// Of the GPU of each shard, as NVML spells them.
std::vector<std::string> OwnBusIds(compute::Accelerator& accelerator);
// NVML's number for such a card. CUDA may number the cards differently, and a MIG instance has a UUID of its own.
std::optional<unsigned> IndexOfCardAt(const gpu::Nvml& nvml, std::string_view bus_id);

// NVML's readings of the cards that Kiln runs on, for /metrics. Their names are not dcgm-exporter's, or once stored
// they would count a card twice in a fleet that watches it too. A card that hangs holds up no caller. Thread-safe.
class OwnCard {
 public:
  // Throws kUnavailable if NVML has no card at one of `bus_ids`, which may repeat.
  OwnCard(const std::shared_ptr<const gpu::Nvml>& nvml, const std::vector<std::string>& bus_ids);

  // In Prometheus's text format. A reading that the card lacks is left out.
  std::string MetricsText() const;
  // NVML's bits of all cards together, if any gives them.
  std::optional<uint64_t> ClockEvents() const;

 private:
  agent::Sampler sampler_;
};

}  // namespace kiln::cli
