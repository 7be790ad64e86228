#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

namespace kiln::tuning {

// Finds the cheapest of a few options for work that comes again and again, and follows it as costs drift.
//
// Nearly all runs take the best option so far. Now and then a rival gets a trial of a few runs, and only a trial can
// replace the best. The dearer a rival seems, the longer it waits, so that trials soon cost about 1% of all the time.
// Costs are medians of recent runs, which a stall does not move. Deterministic. Not thread-safe.
class Chooser {
 public:
  static constexpr double kBarred = std::numeric_limits<double>::infinity();

  // A rival that does not seem much cheaper waits at least `patience` runs for its first trial.
  Chooser(size_t options, size_t first, uint64_t patience);

  // For the next run. `guesses` has a cost for each option, which stands until that is measured. An option whose guess
  // is kBarred gets no trial.
  size_t Choose(std::span<const double> guesses);
  // Runs may end in any order, or never.
  void Record(size_t option, double cost);

  size_t options() const { return options_.size(); }
  size_t best() const { return best_; }
  // Empty if it was never measured.
  std::optional<double> CostOf(size_t option) const;
  uint64_t RunsOf(size_t option) const { return options_[option].runs; }
  uint64_t runs() const { return runs_; }

 private:
  static constexpr size_t kRecentRuns = 7;

  struct Option {
    std::array<double, kRecentRuns> recent = {};  // A ring.
    uint64_t fresh_runs = 0;                      // Since its last trial began.
    uint64_t runs = 0;
    double cost = 0;
    uint64_t judged_at = 0;  // In the chooser's runs.
    // Of its cost to the best's, then and the time before. So one unlucky trial does not put it far back.
    std::array<double, 2> judged_ratios = {kBarred, kBarred};
    int lost_trials = 0;  // In a row.
  };

  struct Trial {
    size_t option;
    int runs_to_start;
    uint64_t abandoned_at;
  };

  bool IsDue(const Option& rival, double guess, size_t rivals) const;
  void Judge();

  std::vector<Option> options_;
  size_t best_;
  uint64_t patience_;
  uint64_t runs_ = 0;
  std::optional<Trial> trial_;
};

}  // namespace kiln::tuning
