#include "tuning/launch_tuner.h"

#include <algorithm>
#include <array>

namespace kiln::tuning {
namespace {

constexpr auto kLaunchWindows = std::to_array<uint64_t>({1, 2, 3, 5, 8, 12, 18});
static_assert(kLaunchWindows.front() == FactsOf(Knob::kLaunchWindows).tuned.min &&
              kLaunchWindows.back() == FactsOf(Knob::kLaunchWindows).tuned.max);

Kind WithSize(const LaunchTuner::Scan& scan) { return Kind(scan.kind).AddSize(scan.series).AddSize(scan.steps); }

// All values from `steps` on are the same launch.
std::span<const uint64_t> WindowsFor(uint64_t steps) {
  return {kLaunchWindows.begin(), std::lower_bound(kLaunchWindows.begin(), kLaunchWindows.end() - 1, steps) + 1};
}

}  // namespace

uint64_t LaunchTuner::Choose(const Scan& scan) {
  if (const std::optional<uint64_t> pinned = pin_.value()) return *pinned;
  if (scan.steps <= 1) return kWindowsBySize;
  const auto make = [&] { return Known{scan.series, scan.steps, {WindowsFor(scan.steps), scan.windows_by_size}}; };
  const std::lock_guard lock(mutex_);
  return kinds_.Use(WithSize(scan), make).ladder.Choose();
}

void LaunchTuner::Record(const Scan& scan, uint64_t windows, double seconds) {
  if (windows == kWindowsBySize || pin_.value()) return;
  const std::lock_guard lock(mutex_);
  if (Known* const known = kinds_.Find(WithSize(scan))) known->ladder.Record(windows, seconds, choice_);
}

Choice LaunchTuner::choice() const {
  const std::optional<uint64_t> pinned = pin_.value();
  const std::lock_guard lock(mutex_);
  const std::vector<const Known*> latest = kinds_.Latest(kEvidenceMax);
  Choice choice = choice_;
  choice.is_pinned = pinned.has_value();
  choice.value = pinned.value_or(latest.empty() ? kWindowsBySize : latest.front()->ladder.best());
  for (const Known* known : latest) {
    Evidence& evidence = choice.evidence.emplace_back(known->ladder.evidence());
    evidence.series = known->series;
    evidence.steps = known->steps;
  }
  return choice;
}

}  // namespace kiln::tuning
