#include "probe/schedule.h"

#include <algorithm>
#include <functional>

#include "base/host_device.h"

namespace kiln::probe {

int64_t Schedule::NextTurnMs(const std::string& uuid, int64_t now_ms) const {
  const auto phase_ms = static_cast<int64_t>(std::hash<std::string>()(uuid) % period_ms_);
  return phase_ms + (FloorDiv(now_ms - phase_ms, period_ms_) + 1) * period_ms_;
}

bool Schedule::IsDue(const std::string& uuid, bool is_idle, int64_t now_ms) {
  Card& card = cards_.try_emplace(uuid, Card{.turn_ms = INT64_MAX}).first->second;
  card.turn_ms = std::min(card.turn_ms, NextTurnMs(uuid, now_ms));  // Which also mends a clock that was set back.
  card.idle_since_ms = is_idle ? std::optional(std::min(card.idle_since_ms.value_or(now_ms), now_ms)) : std::nullopt;
  return is_idle && now_ms >= card.turn_ms && now_ms - *card.idle_since_ms >= idle_ms_;
}

void Schedule::Done(const std::string& uuid, int64_t now_ms) { cards_[uuid] = {NextTurnMs(uuid, now_ms)}; }

void Schedule::Postpone(const std::string& uuid) { cards_[uuid].idle_since_ms.reset(); }

}  // namespace kiln::probe
