#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace kiln::probe {

// When each card is to be probed. A card's turn comes once a period, at a time that its UUID gives, and lasts until it
// has been idle for a while. So a fleet's probes are spread over the period, and starting an agent causes none.
// Not thread-safe.
class Schedule {
 public:
  Schedule(int64_t period_ms, int64_t idle_ms) : period_ms_(period_ms), idle_ms_(idle_ms) {}

  // Notes whether the card is idle, and says whether to probe it now.
  bool IsDue(const std::string& uuid, bool is_idle, int64_t now_ms);
  // The card has had its turn.
  void Done(const std::string& uuid, int64_t now_ms);
  // It turned out to be in use, and keeps its turn.
  void Postpone(const std::string& uuid);

 private:
  struct Card {
    int64_t turn_ms = 0;
    std::optional<int64_t> idle_since_ms;
  };

  int64_t NextTurnMs(const std::string& uuid, int64_t now_ms) const;

  int64_t period_ms_;
  int64_t idle_ms_;
  std::map<std::string, Card> cards_;
};

}  // namespace kiln::probe
