#include "tuning/stages.h"

#include <algorithm>

namespace kiln::tuning {
namespace {

constexpr double kBottleneckLoadMin = 0.5;

const Stopwatch process_age;
constinit StageMeter process_stages;
constinit thread_local StageTotals thread_stages;

void AddTo(StageTotals& totals, Stage stage, StageTotal work) {
  StageTotal& total = totals[static_cast<size_t>(stage)];
  total.seconds += work.seconds;
  total.bytes += work.bytes;
}

}  // namespace

void StageMeter::Add(Stage stage, StageTotal work, size_t lanes, double now_seconds) {
  const auto number = static_cast<int64_t>(now_seconds);
  const std::lock_guard lock(mutex_);
  AddTo(totals_, stage, work);
  Second& second = seconds_[number % kWindowSeconds];
  if (second.number < number) second = {number};
  second.busy[static_cast<size_t>(stage)] += work.seconds / static_cast<double>(lanes);
}

StageTotals StageMeter::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

StageLoads StageMeter::LoadsAt(double now_seconds) const {
  const int64_t first = std::max<int64_t>(static_cast<int64_t>(now_seconds) - kWindowSeconds + 1, 0);
  const double window_seconds = std::max(now_seconds - static_cast<double>(first), 1.0);
  StageLoads loads = {};
  const std::lock_guard lock(mutex_);
  for (const Second& second : seconds_) {
    if (second.number < first) continue;
    for (size_t i = 0; i < kStages; ++i) loads[i] = std::min(loads[i] + second.busy[i] / window_seconds, 1.0);
  }
  return loads;
}

std::optional<Stage> Bottleneck(const StageLoads& loads) {
  const auto* const fullest = std::ranges::max_element(loads);
  if (*fullest < kBottleneckLoadMin) return std::nullopt;
  return static_cast<Stage>(fullest - loads.data());
}

void CountStage(Stage stage, StageTotal work, size_t lanes) {
  AddTo(thread_stages, stage, work);
  process_stages.Add(stage, work, lanes, process_age.Seconds());
}

const StageMeter& ProcessStages() { return process_stages; }
StageLoads ProcessLoads() { return process_stages.LoadsAt(process_age.Seconds()); }
StageTotals ThreadStages() { return thread_stages; }

}  // namespace kiln::tuning
