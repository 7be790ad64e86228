// When a keeper does what. What it does with the shared store is in keeper_sharing.cc.
#include "cluster/replica/keeper.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "base/log.h"

namespace kiln::cluster {
namespace {

constexpr int64_t kFirstChoreDelayMs = 250;
constexpr int64_t kChoreDelayMsMax = 8 * kSecondMs;
constexpr int64_t kTidyCheckIntervalMs = 2 * kSecondMs;
constexpr int64_t kRebalanceIntervalMs = kMinuteMs;

uint64_t NewSender() {
  std::random_device random;
  return uint64_t{random()} << 32 | random();
}

}  // namespace

void Keeper::Backoff::Delay(int64_t now_ms, int64_t delay_ms_max) {
  delay_ms = std::clamp(2 * delay_ms, kFirstChoreDelayMs, delay_ms_max);
  due_ms = now_ms + delay_ms;
}

Keeper::Keeper(Surroundings& around, uint32_t partition, Follower& follower, std::function<bool()> is_abandoned)
    : around_(around),
      partition_(partition),
      follower_(follower),
      is_abandoned_(std::move(is_abandoned)),
      sender_(NewSender()),
      shelf_(*around.options.shared, partition, around.log.partitions()),
      transfer_(around.env(), shelf_, around.transfer_pool(), interrupt_) {}

void Keeper::Tend() {
  const auto [copy, is_changing, failures] = follower_.copies();
  if (is_changing) return;
  if (std::exchange(failures_seen_, failures) != failures) {
    constexpr int64_t kReloadDelayMsMax = 2 * kMinuteMs;
    reloads_.Delay(NowMs(), kReloadDelayMsMax);
    needs_load_ = true;
  }

  if (needs_load_ || !copy) {
    Try(sharing_, "load", [&] { Load(); });
    if (!sharing_.error.empty()) follower_.NoteLoadFailure(sharing_.error);
    if (!needs_load_ || !copy) return Show();
  } else {
    Try(sharing_, "publish or adopt", [&] { Reconcile(*copy); });
    Try(proposing_, "ask for a cut", [&] { Propose(*copy); });
    Try(collecting_, "collect garbage", [&] { Collect(); });
  }
  Try(rebalancing_, "move blocks between tiers", [&] { Rebalance(*copy); });
  Show();
}

void Keeper::Try(Chore& chore, std::string_view what, const std::function<void()>& work) {
  if (!chore.retry.IsDue(NowMs()) || is_abandoned_()) return;
  try {
    work();
    chore = {};
  } catch (const std::exception& error) {
    if (is_abandoned_()) return;
    const std::string message = fmt::format("cannot {}: {}", what, error.what());
    if (chore.error.empty()) LogError(fmt::format("partition {} {}; it will try again", partition_, message));
    chore.error = message;
    ++counts_.failures_total;
    chore.retry.Delay(NowMs(), kChoreDelayMsMax);
  }
}

bool Keeper::IsSettled(const Progress& progress) const {
  return held_manifest_ == newest().number && progress.cut_offset == newest().state.offset;
}

bool Keeper::IsOwnTurn(const Progress& progress) const {
  return progress.marker_sender == Sender::kThisOwner && progress.marked_offset > newest().state.offset;
}

bool Keeper::IsOverdue() const {
  return waiting_since_ms_ && NowMs() - *waiting_since_ms_ >= around_.options.patience_ms;
}

void Keeper::Propose(Copy& copy) {
  const Progress progress = copy.progress();
  if (progress.offset <= proposed_offset_ || needs_load_) return;
  const int64_t now_ms = NowMs();
  const int64_t published = newest().state.offset;

  const auto is_due = [&] {
    if (progress.flush_asked > std::max(progress.flush_at_marker, newest().flush_done)) return true;
    // Owners that took turns without adopting in between would each upload their own files again and again.
    if (progress.marker_sender == Sender::kAnother && !IsSettled(progress) && !IsOverdue()) return false;
    if (progress.uncut_pressure >= 1) return true;
    if (progress.cut_offset > published && progress.marked_offset <= published) return true;
    if (progress.uncut_since_ms && now_ms - *progress.uncut_since_ms >= around_.publish_interval_ms()) return true;
    // It has passed a manifest without a cut there, and may list cold files that are about to be collected.
    if (progress.cut_offset < published) return published <= progress.offset && IsOverdue();

    if (!IsSettled(progress) || now_ms < next_tidy_check_ms_ || !tidying_.retry.IsDue(now_ms)) return false;
    next_tidy_check_ms_ = now_ms + kTidyCheckIntervalMs;
    return progress.flush_asked > newest().flush_done || copy.store().NeedsTidying();
  };
  if (!is_due()) return;
  const LogMessage message = {partition_, CutMarker{sender_, progress.offset}.Encode()};
  proposed_offset_ = around_.log.Append({&message, 1}).front();
}

void Keeper::Rebalance(Copy& copy) {
  const uint32_t sharers = around_.commons->sharers();
  if (NowMs() < next_rebalance_ms_ && sharers == sharers_) return;
  // Until then, files that look unused may be those of an adoption or a load that is to be tried again.
  const bool sweeps = !needs_load_ && IsSettled(copy.progress());
  copy.store().Rebalance(sweeps);
  if (!needs_load_) around_.folders.RemoveUnclaimed(partition_);
  sharers_ = sharers;
  next_rebalance_ms_ = NowMs() + kRebalanceIntervalMs;
}

// The grace is timed by this node's clock alone, from when it saw the manifest.
void Keeper::Collect() {
  if (horizon_ && NowMs() - horizon_seen_ms_ >= around_.options.grace_ms && sharing_.error.empty()) {
    counts_.collected_objects_total += shelf_.Collect(*horizon_, interrupt_);
    collected_manifest_ = std::exchange(horizon_, nullptr)->number;
  }
  if (horizon_ || newest().number == collected_manifest_) return;
  horizon_ = shelf_.newest();
  horizon_seen_ms_ = NowMs();
}

void Keeper::Show() {
  counts_.manifest = newest().number;
  counts_.published_offset = newest().state.offset;
  counts_.error.clear();
  for (const Chore* chore : {&sharing_, &tidying_, &proposing_, &rebalancing_, &collecting_}) {
    if (counts_.error.empty()) counts_.error = chore->error;
  }
  const std::lock_guard lock(mutex_);
  shown_ = counts_;
  shown_flush_done_ = held_flush_done_;
}

PartitionStatus Keeper::status() const {
  const PartitionStatus followed = follower_.status();
  const std::lock_guard lock(mutex_);
  PartitionStatus status = shown_;
  status.partition = partition_;
  status.state = followed.state;
  status.offset = followed.offset;
  status.end_offset = followed.end_offset;
  if (!followed.error.empty()) status.error = followed.error;
  status.uploaded_bytes_total = transfer_.uploaded_bytes();
  status.downloaded_bytes_total = transfer_.downloaded_bytes();
  return status;
}

int64_t Keeper::flush_done() const {
  if (follower_.copies().is_changing) return 0;
  const std::lock_guard lock(mutex_);
  return shown_flush_done_;
}

}  // namespace kiln::cluster
