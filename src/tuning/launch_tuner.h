#pragma once

#include <cstdint>
#include <mutex>

#include "tuning/kinds.h"
#include "tuning/knobs.h"
#include "tuning/ladder.h"

namespace kiln::tuning {

// Tunes how many windows each GPU thread of a scan takes. More save searches for a series' chunks, and fewer make more
// threads. Thread-safe.
class LaunchTuner {
 public:
  struct Scan {
    Kind kind;  // Apart from its size.
    uint64_t series = 0;
    uint64_t steps = 0;
    uint64_t windows_by_size = 1;  // Where tuning starts.
  };

  Pin& pin() { return pin_; }
  // May be kWindowsBySize.
  uint64_t Choose(const Scan& scan);
  void Record(const Scan& scan, uint64_t windows, double seconds);

  // Its value is that of the latest scan.
  Choice choice() const;

 private:
  struct Known {
    uint64_t series;
    uint64_t steps;
    Ladder ladder;
  };

  Pin pin_;
  mutable std::mutex mutex_;
  KindTable<Known> kinds_;
  Choice choice_{Knob::kLaunchWindows};
};

}  // namespace kiln::tuning
