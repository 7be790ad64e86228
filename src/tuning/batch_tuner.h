#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include "tuning/knobs.h"
#include "tuning/ladder.h"

namespace kiln::tuning {

// Tunes how a pipeline gathers its batches, for the least time for each item. Batches overlap and differ, so a value is
// judged by several in a row, without the first ones after a change. Thread-safe.
class BatchTuner {
 public:
  // kWriteWaitUs or kStreamBatchBytes.
  explicit BatchTuner(Knob knob);

  Pin& pin() { return pin_; }
  // For the next batch.
  uint64_t value() const { return pin_.value().value_or(value_); }
  // Of a batch on which the value had a bearing.
  void Record(double seconds, uint64_t items);

  Choice choice() const;

 private:
  struct Run {
    int batches = 0;  // Negative while the last value still tells.
    double seconds = 0;
    uint64_t items = 0;
  };

  const int batches_in_run_;
  Pin pin_;
  std::atomic<uint64_t> value_;
  mutable std::mutex mutex_;
  Ladder ladder_;
  Run run_;
  Choice choice_;
};

}  // namespace kiln::tuning
