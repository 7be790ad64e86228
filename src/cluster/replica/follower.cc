#include "cluster/replica/follower.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "base/log.h"

namespace kiln::cluster {

bool Follower::Follow(int64_t wait_ms) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, std::chrono::milliseconds(wait_ms), [&] { return served_ || successor_ || is_closed_; });
  const bool is_changing = successor_ != nullptr;
  const std::shared_ptr<Copy> copy = is_changing ? successor_ : served_;
  if (!copy) return false;
  const bool may_be_ready = is_changing && copy->progress().offset >= copy->end_offset_at_load();
  lock.unlock();

  bool has_moved = false;
  try {
    has_moved = copy->Advance(may_be_ready ? 0 : wait_ms);
  } catch (const std::exception& error) {
    Fail(copy, error.what());
    return true;
  }

  lock.lock();
  const std::shared_ptr<Copy> freed_after_the_lock = copy == successor_ ? TakeOverIfReady() : nullptr;
  const Progress progress = copy->progress();
  end_offset_ = progress.end_offset;
  const bool is_served = copy == served_;
  if (is_served) offset_ = progress.offset;
  const bool catches_up = is_served && !has_caught_up_ && offset_ >= copy->end_offset_at_load();
  has_caught_up_ |= catches_up;
  const bool announces = catches_up && !is_closed_ && around_.options.on_caught_up;
  changed_.notify_all();
  // Or a successor that waits for the log to come back would spin.
  if (may_be_ready && !is_served && !has_moved) changed_.wait_for(lock, std::chrono::milliseconds(wait_ms));
  lock.unlock();

  if (announces) around_.options.on_caught_up(partition_);
  return has_moved || (is_changing && is_served);
}

std::shared_ptr<Copy> Follower::TakeOverIfReady() {
  int64_t needed = successor_->log_id() == log_id_ ? offset_ : 0;
  // What stopped the last copy may stop this one too, and until that is known it must not pass for whole.
  if (!served_ && failures_ > 0) needed = std::max(needed, successor_->end_offset_at_load());
  if (successor_->progress().offset < needed) return nullptr;
  if (!failure_.empty()) LogInfo(fmt::format("partition {} is no longer stuck", partition_));
  failure_.clear();
  log_id_ = successor_->log_id();
  return std::exchange(served_, std::exchange(successor_, nullptr));
}

void Follower::Fail(const std::shared_ptr<Copy>& copy, const std::string& why) {
  LogError(fmt::format("partition {} cannot follow the log, and will be loaded again: {}", partition_, why));
  const std::lock_guard lock(mutex_);
  (copy == served_ ? served_ : successor_).reset();
  if (!served_) failure_ = why;
  ++failures_;
  changed_.notify_all();
}

std::shared_ptr<storage::Database> Follower::Reach(int64_t offset, int64_t wait_ms, const Interrupt& interrupt) {
  constexpr std::chrono::milliseconds kInterruptInterval(20);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(wait_ms);
  const auto refuse = [&](const std::string& why) {
    return Error(ErrorKind::kUnavailable, fmt::format("partition {} {}", partition_, why));
  };
  while (true) {
    std::unique_lock lock(mutex_);
    if (is_closed_) throw refuse("is no longer this node's");
    if (!failure_.empty()) throw refuse("is stuck: " + failure_);
    if (served_ && (offset == 0 ? has_caught_up_ : offset_ >= offset)) return {served_, &served_->store()};

    const auto now = std::chrono::steady_clock::now();
    if (now >= deadline) {
      throw refuse(served_ ? fmt::format("is at offset {} of {}", offset_, std::max(offset, end_offset_))
                           : "is still being loaded");
    }
    changed_.wait_until(lock, std::min(deadline, now + kInterruptInterval));
    lock.unlock();
    interrupt.Check();
  }
}

void Follower::Close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  changed_.notify_all();
}

void Follower::HandOver(std::shared_ptr<Copy> copy) {
  const std::lock_guard lock(mutex_);
  KILN_CHECK(!successor_);
  successor_ = std::move(copy);
  changed_.notify_all();
}

void Follower::NoteLoadFailure(const std::string& why) {
  const std::lock_guard lock(mutex_);
  if (!served_) failure_ = why;
  changed_.notify_all();
}

Follower::Copies Follower::copies() const {
  const std::lock_guard lock(mutex_);
  return {served_, successor_ != nullptr, failures_};
}

PartitionStatus Follower::status() const {
  const std::lock_guard lock(mutex_);
  PartitionState state = has_caught_up_ ? PartitionState::kServing : PartitionState::kCatchingUp;
  if (!served_) state = failure_.empty() ? PartitionState::kLoading : PartitionState::kStuck;
  return {.partition = partition_,
          .state = state,
          .offset = offset_,
          .end_offset = std::max(offset_, end_offset_),
          .error = failure_};
}

}  // namespace kiln::cluster
