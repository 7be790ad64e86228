#include "tuning/ladder.h"

#include <algorithm>
#include <array>
#include <string>

#include "base/error.h"

namespace kiln::tuning {
namespace {

// Two neighbours may cost the same, with a better value beyond them.
constexpr size_t kReachRungs = 2;
constexpr uint64_t kLadderPatienceRuns = 4;

size_t RungAtMost(std::span<const uint64_t> values, uint64_t value) {
  return std::max<size_t>(std::ranges::upper_bound(values, value) - values.begin(), 1) - 1;
}

}  // namespace

void RecordRun(Chooser& chooser, size_t option, double cost, Choice& choice) {
  const size_t best = chooser.best();
  chooser.Record(option, cost);
  ++choice.runs;
  if (option != best) ++choice.trial_runs;
  if (chooser.best() != best) ++choice.changes;
}

Ladder::Ladder(std::span<const uint64_t> values, uint64_t start)
    : values_(values), chooser_(values.size(), RungAtMost(values, start), kLadderPatienceRuns) {
  KILN_CHECK(values.size() <= kRungsMax);
}

uint64_t Ladder::Choose() {
  const size_t best = chooser_.best();
  std::array<double, kRungsMax> guesses = {};
  for (size_t i = 0; i < values_.size(); ++i) {
    const bool is_near = i + kReachRungs >= best && i <= best + kReachRungs;
    guesses[i] = is_near ? chooser_.CostOf(best).value_or(0) : Chooser::kBarred;
  }
  return values_[chooser_.Choose(guesses)];
}

void Ladder::Record(uint64_t value, double cost, Choice& choice) {
  const size_t rung = RungAtMost(values_, value);
  if (values_[rung] == value) RecordRun(chooser_, rung, cost, choice);
}

Evidence Ladder::evidence() const {
  Evidence evidence = {.chosen = std::to_string(best())};
  for (size_t i = 0; i < values_.size(); ++i) {
    if (const auto cost = chooser_.CostOf(i)) {
      evidence.measured.push_back({std::to_string(values_[i]), *cost, chooser_.RunsOf(i)});
    }
  }
  return evidence;
}

}  // namespace kiln::tuning
