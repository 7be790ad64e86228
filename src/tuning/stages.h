#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string_view>

#include "base/time.h"

// Where Kiln's time goes. A stage's time is what threads of the host spend in it or waiting for it.
namespace kiln::tuning {

// kDisk is the appends and syncs of the logs, and kParsing the decoding of pushes and of streams' messages.
enum class Stage : uint8_t { kDisk, kParsing, kPcie, kKernel };
inline constexpr size_t kStages = 4;
inline constexpr std::array<std::string_view, kStages> kStageNames = {"disk", "parsing", "pcie", "kernel"};

struct StageTotal {
  double seconds = 0;
  uint64_t bytes = 0;  // Logged or copied; 0 for the other stages.
};
using StageTotals = std::array<StageTotal, kStages>;
// The share of each stage's capacity that is in use, from 0 to 1.
using StageLoads = std::array<double, kStages>;

// Adds up the stages' times, and remembers the last few seconds. Thread-safe.
class StageMeter {
 public:
  static constexpr int kWindowSeconds = 10;

  // Work that ended at `now_seconds`, which counts from the meter's start. `lanes` such threads would fill the stage.
  void Add(Stage stage, StageTotal work, size_t lanes, double now_seconds);

  StageTotals totals() const;
  StageLoads LoadsAt(double now_seconds) const;

 private:
  struct Second {
    int64_t number = -1;
    StageLoads busy = {};
  };

  mutable std::mutex mutex_;
  StageTotals totals_;
  std::array<Second, kWindowSeconds> seconds_;
};

// The fullest stage, if it is at least half full.
std::optional<Stage> Bottleneck(const StageLoads& loads);

// Counts work of the calling thread that has just ended.
void CountStage(Stage stage, StageTotal work, size_t lanes = 1);
// All that this process has counted.
const StageMeter& ProcessStages();
StageLoads ProcessLoads();
// All that the calling thread has counted. With one shard, a query's GPU work is all on its own thread.
StageTotals ThreadStages();

// Counts its own lifetime.
class StageTimer {
 public:
  explicit StageTimer(Stage stage, uint64_t bytes = 0) : stage_(stage), bytes_(bytes) {}
  StageTimer(const StageTimer&) = delete;
  StageTimer& operator=(const StageTimer&) = delete;
  ~StageTimer() { CountStage(stage_, {stopwatch_.Seconds(), bytes_}); }

 private:
  Stage stage_;
  uint64_t bytes_;
  Stopwatch stopwatch_;
};

}  // namespace kiln::tuning
