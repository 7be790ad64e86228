#include "storage/journal.h"

#include <algorithm>

#include "storage/layout.h"
#include "storage/replay.h"

namespace kiln::storage {
namespace {

// Keeps a frame far below its limit of 4 GiB.
constexpr size_t kGroupSamplesMax = 4 << 20;

}  // namespace

Journal::Journal(const Options& options, uint32_t partitions, index::SeriesIndex& index, ThreadPool& pool,
                 Published& published)
    : options_(options),
      partitions_(partitions),
      index_(index),
      pool_(pool),
      log_(*options.env, Layout{options.directory}.log()),
      encoder_(index, partitions),
      head_(index, partitions, options.accelerator ? &options.accelerator->device() : nullptr, pool, published) {}

void Journal::Replay(std::span<const uint64_t> log_positions) {
  const std::lock_guard lock(writing_);
  // Nothing is published meanwhile, so the head goes to the GPU once, at the end.
  ReplayLog(log_, log_positions, !options_.read_only, index_, pool_, [&](std::span<const IndexedBatch* const> batches) {
    for (const IndexedBatch* batch : batches) head_.Prepare(*batch);
    head_.Add(batches);
  });
  if (!options_.read_only) log_.DropBefore(std::ranges::min(log_positions));
  Publish();
}

void Journal::Commit(const IndexedBatch& batch) {
  Waiter self{&batch};
  std::unique_lock lock(queue_mutex_);
  queue_.push_back(&self);
  while (true) {
    group_done_.wait(lock, [&] { return self.done || !has_leader_; });
    if (self.done) break;
    auto end = queue_.begin();
    for (size_t samples = 0; end != queue_.end() && samples < kGroupSamplesMax; ++end) {
      samples += (*end)->batch->field_values.size();
    }
    const std::vector<Waiter*> group(queue_.begin(), end);
    queue_.erase(queue_.begin(), end);
    has_leader_ = true;
    lock.unlock();
    std::exception_ptr error;
    try {
      CommitGroup(group);
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    for (Waiter* waiter : group) *waiter = {waiter->batch, true, error};
    has_leader_ = false;
    group_done_.notify_all();
  }
  if (self.error) std::rethrow_exception(self.error);
}

void Journal::CommitGroup(std::span<Waiter* const> group) {
  const std::lock_guard lock(writing_);
  for (const Waiter* waiter : group) head_.Prepare(*waiter->batch);
  try {
    std::string frame;
    for (const Waiter* waiter : group) encoder_.Append(*waiter->batch, frame);
    log_.Append(frame);
  } catch (...) {
    encoder_.Forget(std::vector<bool>(partitions_, true));
    throw;
  }
  ++syncs_;
  std::vector<const IndexedBatch*> batches(group.size());
  std::ranges::transform(group, batches.begin(), &Waiter::batch);
  head_.Add(batches);
  Publish();
}

uint64_t Journal::Freeze(std::vector<bool>& chosen) {
  const std::lock_guard lock(writing_);
  const uint64_t position = log_.Cut();
  for (uint32_t i = 0; i < partitions_; ++i) {
    if (head_.UsageOf(i).samples == 0 && !head_.version()->partitions()[i].frozen) chosen[i] = true;
  }
  encoder_.Forget(chosen);
  for (uint32_t i = 0; i < partitions_; ++i) {
    if (chosen[i] && head_.UsageOf(i).samples > 0) head_.Freeze(i);
  }
  Publish();
  return position;
}

void Journal::Install(std::shared_ptr<const Version> version, const SeriesChanges& changes) {
  const std::lock_guard lock(writing_);
  head_.SetVersion(std::move(version));
  head_.Note(changes);
  Publish();
}

void Journal::Install(std::shared_ptr<const Version> version, Renumbering renumbering) {
  const std::lock_guard lock(writing_);
  encoder_.Forget(std::vector<bool>(partitions_, true));
  head_.Renumber(std::move(renumbering));
  head_.SetVersion(std::move(version));
  Publish();
}

void Journal::DropLogBefore(uint64_t position) {
  const std::lock_guard lock(writing_);
  log_.DropBefore(position);
  Publish();
}

void Journal::Publish() {
  head_.Publish();
  Load load{.log_bytes = log_.bytes(), .syncs = syncs_};
  for (uint32_t i = 0; i < partitions_; ++i) load.partitions.push_back(head_.UsageOf(i));
  const std::lock_guard lock(queue_mutex_);
  load_ = std::move(load);
}

Journal::Load Journal::load() const {
  const std::lock_guard lock(queue_mutex_);
  return load_;
}

}  // namespace kiln::storage
