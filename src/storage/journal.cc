#include "storage/journal.h"

#include <algorithm>
#include <utility>

#include "gpu/trace.h"
#include "storage/layout.h"
#include "storage/replay.h"
#include "tuning/tuner.h"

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
      head_(index, partitions, options.accelerator.get(), pool, published) {}

void Journal::Replay(std::span<const uint64_t> log_positions) {
  const BothStages paused = Pause();
  // Nothing is published meanwhile, so the head goes to the GPU once, at the end.
  ReplayLog(log_, log_positions, !options_.read_only, index_, pool_, [&](std::span<const IndexedBatch* const> batches) {
    for (const IndexedBatch* batch : batches) head_.Prepare(*batch);
    head_.Add(batches);
  });
  if (!options_.read_only) log_.DropBefore(std::ranges::min(log_positions));
  NoteLog();
  Publish();
}

void Journal::Commit(const IndexedBatch& batch) {
  Waiter self{&batch, DraftRecord(batch, partitions_)};
  std::unique_lock lock(queue_mutex_);
  queue_.push_back(&self);
  if (queue_.size() == writers_expected_) all_have_come_.notify_one();
  self.leads = !std::exchange(has_leader_, true);
  self.changed.wait(lock, [&] { return self.done || self.leads; });
  lock.unlock();
  if (self.leads) Lead(self);
  if (self.error) std::rethrow_exception(self.error);
}

void Journal::AddUnlogged(std::span<const IndexedBatch> batches) {
  const std::lock_guard lock(applying_);
  std::vector<const IndexedBatch*> list;
  list.reserve(batches.size());
  for (const IndexedBatch& batch : batches) {
    head_.Prepare(batch);
    list.push_back(&batch);
  }
  head_.Add(list);
  Publish();
}

bool Journal::HeadFitsOver(const Version& version, std::span<const SeriesTimes> gained) {
  const std::lock_guard lock(applying_);
  return head_.FitsOver(version, gained);
}

// `self` is the first in the queue.
void Journal::Lead(Waiter& self) {
  Group group;
  std::exception_ptr error;
  bool has_passed_lead = false;
  const bool is_crowded = AwaitCompany();
  try {
    std::unique_lock logging(logging_);
    group = TakeGroup();
    LogGroup(group);
    const std::lock_guard applying(applying_);
    logging.unlock();
    PassLead(group.size());
    has_passed_lead = true;
    std::vector<const IndexedBatch*> batches(group.size());
    std::ranges::transform(group, batches.begin(), &Waiter::batch);
    head_.Add(batches);
    Publish();
  } catch (...) {
    error = std::current_exception();
  }
  if (options_.tuner && is_crowded && !error) {
    double seconds = 0;
    for (const Waiter* waiter : group) seconds += waiter->waited.Seconds();
    options_.tuner->write_wait.Record(seconds, group.size());
  }
  {
    const std::lock_guard lock(queue_mutex_);
    if (group.empty()) std::erase(queue_, &self);
    self.error = error;
    for (Waiter* waiter : group) {
      waiter->done = true;
      waiter->error = error;
      waiter->changed.notify_one();
    }
  }
  if (!has_passed_lead) PassLead(0);
}

// Writers that each wait for their answer would otherwise form two groups, which wait for each other's sync. A lone
// writer expects nobody, and one that comes after a pause finds the time up. False for the former.
bool Journal::AwaitCompany() {
  std::unique_lock lock(queue_mutex_);
  if (std::chrono::steady_clock::now() < expected_by_) {
    all_have_come_.wait_until(lock, expected_by_, [this] { return queue_.size() >= writers_expected_; });
  }
  return writers_expected_ > 1;
}

Journal::Group Journal::TakeGroup() {
  const std::lock_guard lock(queue_mutex_);
  auto end = queue_.begin();
  for (size_t samples = 0; end != queue_.end() && samples < kGroupSamplesMax; ++end) {
    samples += (*end)->batch->field_values.size();
  }
  Group group(queue_.begin(), end);
  queue_.erase(queue_.begin(), end);
  return group;
}

void Journal::LogGroup(const Group& group) {
  const gpu::Trace trace("log and sync");
  size_t bytes = 0;
  for (const Waiter* waiter : group) {
    head_.Prepare(*waiter->batch);
    bytes += waiter->record.bytes();
  }
  try {
    std::string frame;
    frame.reserve(bytes);
    for (const Waiter* waiter : group) encoder_.Append(waiter->record, frame);
    log_.Append(frame);
  } catch (...) {
    encoder_.Forget(std::vector<bool>(partitions_, true));
    throw;
  }
  ++syncs_;
  NoteLog();
}

void Journal::PassLead(size_t logged_writes) {
  const std::chrono::microseconds wait(options_.tuner ? options_.tuner->write_wait.value() : 0);
  const std::lock_guard lock(queue_mutex_);
  writers_expected_ = logged_writes + queue_.size();
  expected_by_ = std::chrono::steady_clock::now() + wait;
  has_leader_ = !queue_.empty();
  if (!has_leader_) return;
  queue_.front()->leads = true;
  queue_.front()->changed.notify_one();
}

uint64_t Journal::Freeze(std::vector<bool>& chosen) {
  const BothStages paused = Pause();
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
  const BothStages paused = Pause();
  head_.SetVersion(std::move(version));
  head_.Note(changes);
  Publish();
}

void Journal::Install(std::shared_ptr<const Version> version, Renumbering renumbering) {
  const BothStages paused = Pause();
  encoder_.Forget(std::vector<bool>(partitions_, true));
  head_.Renumber(std::move(renumbering));
  head_.SetVersion(std::move(version));
  Publish();
}

void Journal::AddOwnSeries(const OwnSeries& added) {
  const std::lock_guard lock(applying_);
  head_.AddOwnSeries(added);
}

void Journal::DropLogBefore(uint64_t position) {
  std::unique_lock lock(logging_);
  while (const std::optional<std::filesystem::path> path = log_.OldestBefore(position)) {
    // Removing a large file can take longer than many syncs.
    lock.unlock();
    options_.env->Remove(*path);
    lock.lock();
    log_.ForgetOldest();
    NoteLog();
  }
}

void Journal::NoteLog() {
  const std::lock_guard lock(queue_mutex_);
  load_.log_bytes = log_.bytes();
  load_.syncs = syncs_;
}

void Journal::Publish() {
  head_.Publish();
  std::vector<Head::Usage> usage(partitions_);
  for (uint32_t i = 0; i < partitions_; ++i) usage[i] = head_.UsageOf(i);
  const std::lock_guard lock(queue_mutex_);
  load_.partitions = std::move(usage);
}

Journal::Load Journal::load() const {
  const std::lock_guard lock(queue_mutex_);
  Load load = load_;
  load.waiting_batches = queue_.size();
  return load;
}

}  // namespace kiln::storage
