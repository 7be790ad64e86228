#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "doctor/finding.h"
#include "sim/story.h"

namespace kiln::bench {

struct Accuracy {
  size_t planted = 0;  // Without those that are shorter than their kind must last.
  size_t found = 0;    // Of the planted.
  size_t reported = 0;
  size_t right = 0;  // Of the reported.

  // Both are 1 where there is nothing to divide by.
  double Precision() const { return reported == 0 ? 1 : static_cast<double>(right) / static_cast<double>(reported); }
  double Recall() const { return planted == 0 ? 1 : static_cast<double>(found) / static_cast<double>(planted); }
};

// By doctor::Kind. A finding is right, and a trouble is found, if more than half of its GPUs have the other, of the
// same kind, for more than half of its time. For a kind that need not last, any common time will do, within two
// minutes. So it does for regressions, which are counted by the card.
std::array<Accuracy, doctor::kKindNames.size()> Score(std::span<const doctor::Finding> findings,
                                                      std::span<const sim::Trouble> truth, int64_t min_duration_ms);

}  // namespace kiln::bench
