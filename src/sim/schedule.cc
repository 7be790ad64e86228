#include "sim/schedule.h"

#include <algorithm>
#include <numeric>

#include "base/host_device.h"
#include "base/time.h"
#include "sim/random.h"

namespace kiln::sim {
namespace {

constexpr int kJobs = 32;

template <typename Offset>
constexpr Spread MakeSpread(Offset offset) {
  Spread spread;
  for (int byte = 0; byte < 256; ++byte) spread[byte] = static_cast<int8_t>(offset(byte));
  return spread;
}

constexpr Spread kSteady = {};
// Mostly within a few points of the level, with a tail of stalls.
constexpr Spread kStalling = MakeSpread([](int byte) {
  return byte < 96 ? 0 : byte < 224 ? -1 - byte % 5 : 218 - byte;
});
// From -15 to 15, likelier near 0.
constexpr Spread kBursty = MakeSpread([](int byte) { return byte / 16 - byte % 16; });
constexpr Spread kTrickling = MakeSpread([](int byte) { return byte % 16; });

class Planner {
 public:
  explicit Planner(uint64_t seed) : seed_(seed) {}

  std::vector<Phase> Plan() && {
    for (int job = 0; job < kJobs; ++job) {
      const int64_t kind = Pick(0, 99);
      if (kind < 20) {
        Idle();
      } else if (kind < 72) {
        Train();
      } else {
        Serve();
      }
    }
    return std::move(phases_);
  }

 private:
  int Pick(int low, int high) { return static_cast<int>(Uniform(Draw(seed_, draws_++), low, high)); }
  int64_t now_ms() const { return phases_.empty() ? 0 : phases_.back().end_ms; }

  void Add(Phase phase, int seconds, int level, const Spread& spread) {
    phase.begin_ms = now_ms();
    phase.end_ms = phase.begin_ms + seconds * kSecondMs;
    phase.level = level;
    phase.spread = &spread;
    phase.mean_utilization = level + std::accumulate(spread.begin(), spread.end(), 0) / 256.0;
    phases_.push_back(phase);
  }

  // Some idle GPUs are held by a process that keeps its memory.
  void Idle() {
    const Phase job = {.memory_mib = Pick(0, 2) == 0 ? Pick(2'000, 60'000) : 0};
    Add(job, Pick(300, 5400), 0, kSteady);
  }

  void Train() {
    const Phase job = {
        .memory_mib = Pick(60'000, 138'000), .tensor_percent = Pick(35, 70), .dram_percent = Pick(20, 45)};
    const int level = Pick(0, 3) == 0 ? Pick(70, 95) : 100;
    const int checkpoint_every_s = Pick(600, 1800);
    Add(job, Pick(40, 180), 0, kTrickling);
    for (int checkpoints = Pick(2, 9); checkpoints > 0; --checkpoints) {
      Add(job, checkpoint_every_s, level, kStalling);
      Add(job, Pick(15, 45), 0, kTrickling);
    }
  }

  void Serve() {
    const Phase job = {
        .memory_mib = Pick(100'000, 135'000), .tensor_percent = Pick(8, 30), .dram_percent = Pick(50, 85)};
    int level = Pick(25, 75);
    for (const int64_t end_ms = now_ms() + Pick(30, 180) * kMinuteMs; now_ms() < end_ms;) {
      level = std::clamp(level + Pick(-8, 8), 15, 85);
      Add(job, Pick(45, 240), level, kBursty);
    }
  }

  uint64_t seed_;
  uint64_t draws_ = 0;
  std::vector<Phase> phases_;
};

}  // namespace

Schedule::Schedule(uint64_t seed) : phases_(Planner(seed).Plan()) {
  for (Phase& phase : phases_) {
    phase.work_before = work_;
    work_ += phase.mean_utilization * static_cast<double>(phase.end_ms - phase.begin_ms);
  }
}

Schedule::Cursor::Cursor(const Schedule& schedule, int64_t time_ms)
    : schedule_(&schedule),
      cycle_(FloorDiv(time_ms, schedule.length_ms())),
      phase_(
          &*std::ranges::upper_bound(schedule.phases_, time_ms - cycle_ * schedule.length_ms(), {}, &Phase::end_ms)) {}

double Schedule::Cursor::WorkUntil(int64_t time_ms) const {
  const int64_t elapsed_ms = time_ms - cycle_ * schedule_->length_ms() - phase_->begin_ms;
  return static_cast<double>(cycle_) * schedule_->work_ + phase_->work_before +
         phase_->mean_utilization * static_cast<double>(elapsed_ms);
}

void Schedule::Cursor::Next() {
  if (phase_++ != &schedule_->phases_.back()) return;
  phase_ = schedule_->phases_.data();
  ++cycle_;
}

}  // namespace kiln::sim
