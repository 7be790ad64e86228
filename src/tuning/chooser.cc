#include "tuning/chooser.h"

#include <algorithm>
#include <cmath>

namespace kiln::tuning {
namespace {

constexpr uint64_t kRunsBetweenTrialsMin = 3;
// The first run of a trial meets cold caches.
constexpr int kTrialRunsMin = 2;
constexpr uint64_t kRunsToAwaitTrial = 100;

// Of all the time, what trials may lose. It halves with each that a rival loses.
constexpr double kFirstTrialShare = 0.2;
constexpr double kLastTrialShare = 0.01;
constexpr int kLostTrialsMax = 8;
// Of a run's cost. Without it, equal options would take turns.
constexpr double kTrialLossMin = 0.25;

// Ratios of a rival's cost to the best's.
constexpr double kPromisingRatio = 0.7;
constexpr double kClearWinRatio = 0.5;
constexpr double kWinRatio = 0.97;

// Keeps ratios finite where a clock is coarse.
constexpr double kCostMin = 1e-15;

}  // namespace

Chooser::Chooser(size_t options, size_t first, uint64_t patience)
    : options_(options), best_(first), patience_(patience) {}

std::optional<double> Chooser::CostOf(size_t option) const {
  return options_[option].runs > 0 ? std::optional(options_[option].cost) : std::nullopt;
}

bool Chooser::IsDue(const Option& rival, double guess, size_t rivals) const {
  const uint64_t waited = runs_ - rival.judged_at;
  if (guess == kBarred || waited < kRunsBetweenTrialsMin) return false;
  // If the best has become cheaper since the rival's trial, the rival may have too.
  const double ratio =
      std::min((rival.runs > 0 ? rival.cost : guess) / options_[best_].cost, std::ranges::min(rival.judged_ratios));
  if (ratio < kPromisingRatio) return true;
  const double share = std::max(std::ldexp(kFirstTrialShare, -rival.lost_trials), kLastTrialShare);
  const double loss = kTrialRunsMin * std::max(ratio - 1, kTrialLossMin);
  return runs_ >= patience_ && static_cast<double>(waited) * share >= loss * static_cast<double>(rivals);
}

size_t Chooser::Choose(std::span<const double> guesses) {
  if (trial_ && runs_ >= trial_->abandoned_at) {
    options_[trial_->option].judged_at = runs_;
    trial_.reset();
  }
  if (!trial_ && options_[best_].fresh_runs >= kRunsBetweenTrialsMin) {
    size_t rivals = 0;
    for (size_t i = 0; i < options_.size(); ++i) rivals += i != best_ && guesses[i] != kBarred ? 1 : 0;
    std::optional<size_t> due;
    for (size_t i = 0; i < options_.size(); ++i) {
      if (i == best_ || !IsDue(options_[i], guesses[i], rivals)) continue;
      if (!due || options_[i].judged_at < options_[*due].judged_at) due = i;
    }
    if (due) {
      trial_ = {*due, kTrialRunsMin, runs_ + kRunsToAwaitTrial};
      options_[*due].fresh_runs = 0;
    }
  }
  if (!trial_ || trial_->runs_to_start == 0) return best_;
  --trial_->runs_to_start;
  return trial_->option;
}

void Chooser::Record(size_t option, double cost) {
  ++runs_;
  Option& measured = options_[option];
  ++measured.runs;
  measured.recent[measured.fresh_runs++ % kRecentRuns] = std::max(cost, kCostMin);
  std::array sorted = measured.recent;
  const auto known = std::span(sorted).first(std::min<uint64_t>(measured.fresh_runs, kRecentRuns));
  const auto median = known.begin() + (std::ssize(known) - 1) / 2;
  std::ranges::nth_element(known, median);
  measured.cost = *median;
  if (trial_ && trial_->option == option && measured.fresh_runs >= kTrialRunsMin) Judge();
}

// A rival that is ahead, but not by far, runs on until it has as many runs to show as the best.
void Chooser::Judge() {
  Option& rival = options_[trial_->option];
  Option& best = options_[best_];
  const double ratio = rival.cost / best.cost;
  if (ratio >= kClearWinRatio && ratio < 1 && rival.fresh_runs < kRecentRuns) {
    trial_->runs_to_start = 1;
    return;
  }
  const bool wins = ratio < kWinRatio;
  Option& loser = wins ? best : rival;
  loser.judged_at = runs_;
  loser.judged_ratios = {wins ? 1 / ratio : ratio, wins ? 1 : loser.judged_ratios[0]};
  loser.lost_trials = wins ? 0 : std::min(loser.lost_trials + 1, kLostTrialsMax);
  if (wins) best_ = trial_->option;
  trial_.reset();
}

}  // namespace kiln::tuning
