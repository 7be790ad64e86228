#pragma once

#include <chrono>
#include <optional>

#include "gpu/nvml.h"

namespace kiln::agent {

// Receives the XID errors of one card, which the driver queues as events. Any call may hang with the card.
// Not thread-safe.
class XidListener {
 public:
  // Borrows `nvml`.
  XidListener(const gpu::Nvml& nvml, unsigned index) : nvml_(nvml), index_(index) {}
  XidListener(const XidListener&) = delete;
  XidListener& operator=(const XidListener&) = delete;
  ~XidListener();

  // Asks for the events from now on, unless that has been done and Wait has not failed since.
  nvmlReturn_t Subscribe();
  // Null until Subscribe has succeeded.
  nvmlDevice_t card() const { return card_; }

  // Empty after `timeout` at the latest, and at once on a failure.
  std::optional<nvmlEventData_t> Wait(std::chrono::milliseconds timeout);

 private:
  const gpu::Nvml& nvml_;
  const unsigned index_;
  nvmlDevice_t card_ = nullptr;
  nvmlEventSet_t events_ = nullptr;
  bool is_sound_ = false;
};

}  // namespace kiln::agent
