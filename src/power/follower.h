#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/log.h"
#include "power/card_control.h"

namespace kiln::power {

// A card's newest values, by metric.
using Readings = std::map<std::string, double, std::less<>>;

// Keeps cards at the advice that their last minutes give. Failures are logged. Not thread-safe.
class Follower {
 public:
  struct Options {
    std::filesystem::path directory;  // Of the ChangeFolder.
    Floors floors;
    int64_t window_ms = 0;  // The history that counts. A card must be busy for half of it.
  };

  // Throws kUnavailable if the folder cannot be had. Borrows `env`.
  Follower(std::shared_ptr<const gpu::Nvml> nvml, Env& env, const Options& options);
  // Restores the cards that it changed, but for those whose last readings were empty.
  ~Follower();

  // To be called about once a second for each card, with a clock that never goes back. `readings` is empty if the card
  // does not answer, and it is then not touched.
  void Observe(unsigned index, const Readings& readings, int64_t now_ms);

 private:
  struct Card {
    int64_t stretch_start_ms = 0;
    std::vector<std::vector<double>> values;  // Of the open stretch, for each of Inputs().
    History history;
    bool answers = false;
    bool is_changed = true;  // An agent that was killed may have left it so.
  };

  void CloseStretch(Card& card) const;
  void Follow(unsigned index, Card& card);

  std::shared_ptr<const gpu::Nvml> nvml_;
  Options options_;
  int64_t stretch_ms_;
  ChangeFolder folder_;
  std::map<unsigned, Card> cards_;
  RareWarning failures_;
};

}  // namespace kiln::power
