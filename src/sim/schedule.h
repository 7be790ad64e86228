#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace kiln::sim {

// How far utilization lies from a phase's level, for each value of a random byte.
using Spread = std::array<int8_t, 256>;

// A stretch of a job in which the GPUs do one thing: idle, load data, train, write a checkpoint, or serve at some load.
struct Phase {
  int64_t begin_ms = 0;  // From the start of the schedule.
  int64_t end_ms = 0;
  int level = 0;  // Of utilization. With any entry of `spread` it stays within 0 to 100.
  const Spread* spread = nullptr;
  double mean_utilization = 0;
  double work_before = 0;  // Mean utilization times milliseconds, over the phases before this one.

  int memory_mib = 0;
  int tensor_percent = 0;  // Of the busy time.
  int dram_percent = 0;
};

// The jobs that some hosts run together, one after another. It lasts about two days and then repeats, which lets a
// counter be computed at any time without walking there.
class Schedule {
 public:
  explicit Schedule(uint64_t seed);

  // Walks forward through the phases, for ever.
  class Cursor {
   public:
    Cursor(const Schedule& schedule, int64_t time_ms);

    const Phase& phase() const { return *phase_; }
    int64_t end_ms() const { return cycle_ * schedule_->length_ms() + phase_->end_ms; }
    // Mean utilization times milliseconds, from time 0 to `time_ms`, which lies in this phase.
    double WorkUntil(int64_t time_ms) const;
    void Next();

   private:
    const Schedule* schedule_;
    int64_t cycle_;
    const Phase* phase_;
  };

  int64_t length_ms() const { return phases_.back().end_ms; }

 private:
  std::vector<Phase> phases_;
  double work_ = 0;
};

}  // namespace kiln::sim
