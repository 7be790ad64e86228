#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tuning/chooser.h"
#include "tuning/knobs.h"

namespace kiln::tuning {

// How many kinds of work a Choice gives the evidence of.
inline constexpr size_t kEvidenceMax = 16;

// Records a run with `chooser`, and counts it in `choice`.
void RecordRun(Chooser& chooser, size_t option, double cost, Choice& choice);

// Chooses among ascending values of a knob. It tries only those near the best, so that no trial is far off.
// Not thread-safe.
class Ladder {
 public:
  static constexpr size_t kRungsMax = 8;

  // Borrows `values`. It starts from the last that is at most `start`.
  Ladder(std::span<const uint64_t> values, uint64_t start);

  // A value for the next run.
  uint64_t Choose();
  // Ignores a value that is not on the ladder.
  void Record(uint64_t value, double cost, Choice& choice);

  uint64_t best() const { return values_[chooser_.best()]; }
  Evidence evidence() const;

 private:
  std::span<const uint64_t> values_;
  Chooser chooser_;
};

}  // namespace kiln::tuning
