#include "tuning/batch_tuner.h"

#include <array>

namespace kiln::tuning {
namespace {

constexpr auto kWriteWaitsUs = std::to_array<uint64_t>({0, 200, 600, 2000});
constexpr auto kStreamBatchSizes = std::to_array<uint64_t>({256 << 10, 512 << 10, 1 << 20, 2 << 20, 4 << 20, 8 << 20});
static_assert(kWriteWaitsUs.back() == FactsOf(Knob::kWriteWaitUs).tuned.max);
static_assert(kStreamBatchSizes.front() == FactsOf(Knob::kStreamBatchBytes).tuned.min &&
              kStreamBatchSizes.back() == FactsOf(Knob::kStreamBatchBytes).tuned.max);

// Either is some tens of milliseconds.
constexpr int kWriteGroupsInRun = 16;
constexpr int kStreamBatchesInRun = 2;
constexpr int kSettlingBatches = 2;

std::span<const uint64_t> BatchLadderOf(Knob knob) {
  if (knob == Knob::kWriteWaitUs) return kWriteWaitsUs;
  return kStreamBatchSizes;
}

}  // namespace

BatchTuner::BatchTuner(Knob knob)
    : batches_in_run_(knob == Knob::kWriteWaitUs ? kWriteGroupsInRun : kStreamBatchesInRun),
      value_(FactsOf(knob).usual),
      ladder_(BatchLadderOf(knob), FactsOf(knob).usual),
      choice_{knob} {}

void BatchTuner::Record(double seconds, uint64_t items) {
  if (items == 0) return;
  const std::lock_guard lock(mutex_);
  if (pin_.value()) {
    run_ = {.batches = -kSettlingBatches};
    return;
  }
  if (++run_.batches <= 0) return;
  run_.seconds += seconds;
  run_.items += items;
  if (run_.batches < batches_in_run_) return;
  ladder_.Record(value_, run_.seconds / static_cast<double>(run_.items), choice_);
  const uint64_t next = ladder_.Choose();
  run_ = {.batches = value_.exchange(next) == next ? 0 : -kSettlingBatches};
}

Choice BatchTuner::choice() const {
  const std::optional<uint64_t> pinned = pin_.value();
  const std::lock_guard lock(mutex_);
  Choice choice = choice_;
  choice.is_pinned = pinned.has_value();
  choice.value = pinned.value_or(ladder_.best());
  if (choice.runs > 0) choice.evidence = {ladder_.evidence()};
  return choice;
}

}  // namespace kiln::tuning
