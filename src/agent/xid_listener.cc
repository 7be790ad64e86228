#include "agent/xid_listener.h"

#include <utility>

namespace kiln::agent {

XidListener::~XidListener() {
  if (events_ != nullptr) nvml_.event_set_free(events_);
}

// The old set stays until there is a new one: it may yet tell why its card was lost.
nvmlReturn_t XidListener::Subscribe() {
  if (is_sound_) return NVML_SUCCESS;
  nvmlDevice_t card = nullptr;
  nvmlEventSet_t events = nullptr;
  if (const nvmlReturn_t status = nvml_.get_handle_by_index(index_, &card)) return status;
  if (const nvmlReturn_t status = nvml_.event_set_create(&events)) return status;
  const nvmlReturn_t status = nvml_.register_events(card, nvmlEventTypeXidCriticalError, events);
  if (status == NVML_SUCCESS) {
    card_ = card;
    std::swap(events, events_);
    is_sound_ = true;
  }
  if (events != nullptr) nvml_.event_set_free(events);
  return status;
}

std::optional<nvmlEventData_t> XidListener::Wait(std::chrono::milliseconds timeout) {
  if (card_ == nullptr) return std::nullopt;
  nvmlEventData_t event{};
  const nvmlReturn_t status = nvml_.event_set_wait(events_, &event, static_cast<unsigned>(timeout.count()));
  if (status != NVML_SUCCESS && status != NVML_ERROR_TIMEOUT) is_sound_ = false;
  if (status != NVML_SUCCESS || (event.eventType & nvmlEventTypeXidCriticalError) == 0) return std::nullopt;
  return event;
}

}  // namespace kiln::agent
