#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "tuning/crossover.h"
#include "tuning/launch_tuner.h"

// Among other queries, a query's own time misleads: a setting may be quick only by taking what the others needed.
namespace kiln::tuning {

// What to tell the crossover of a query that was one of `running`. On the CPU it pays for each core that it kept busy,
// up to one for each of those queries. On the GPU its wait for the others already is about what it made them wait.
inline Crossover::Outcome Charged(Crossover::Outcome outcome, uint64_t running) {
  if (!outcome.on_gpu) {
    outcome.seconds = std::max(outcome.seconds, std::min(outcome.work, outcome.seconds * static_cast<double>(running)));
  }
  return outcome;
}

// The scans on one card.
struct CardTraffic {
  std::atomic<uint64_t> running = 0;
  std::atomic<uint64_t> begun = 0;
};

// One scan's stay on the card. Among others, its time is mostly a wait, which more threads shorten at the others'
// expense. So a scan that finds the card in use goes by its size, and only one that had it to itself is measured.
class CardVisit {
 public:
  // Borrows both.
  CardVisit(CardTraffic& traffic, LaunchTuner& tuner)
      : traffic_(traffic), tuner_(tuner), number_(++traffic.begun), came_alone_(++traffic.running == 1) {}
  CardVisit(const CardVisit&) = delete;
  CardVisit& operator=(const CardVisit&) = delete;
  ~CardVisit() { --traffic_.running; }

  // As LaunchTuner's.
  uint64_t Choose(const LaunchTuner::Scan& scan) {
    return came_alone_ ? tuner_.Choose(scan) : tuner_.pin().value().value_or(kWindowsBySize);
  }
  void Record(const LaunchTuner::Scan& scan, uint64_t windows, double seconds) {
    if (came_alone_ && traffic_.begun == number_) tuner_.Record(scan, windows, seconds);
  }

 private:
  CardTraffic& traffic_;
  LaunchTuner& tuner_;
  uint64_t number_;
  bool came_alone_;
};

}  // namespace kiln::tuning
