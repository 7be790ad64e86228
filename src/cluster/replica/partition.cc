#include "cluster/replica/partition.h"

#include <fmt/format.h>

#include "base/log.h"

namespace kiln::cluster {
namespace {

// Bounds how long either thread takes to notice the end, or that something is due.
constexpr int64_t kPartitionWaitMs = 100;

}  // namespace

HeldPartition::HeldPartition(Surroundings& around, uint32_t partition)
    : partition_(partition),
      follower_(around, partition),
      keeper_(around, partition, follower_, [this] { return is_abandoned_.load(); }),
      following_([this] { RunFollower(); }),
      keeping_([this] { RunKeeper(); }) {}

HeldPartition::~HeldPartition() {
  Abandon();
  Join();
}

void HeldPartition::Abandon() {
  is_abandoned_ = true;
  End();
}

void HeldPartition::Retire() {
  // A partition that is being loaded has nothing to publish.
  if (!follower_.copies().sound) is_abandoned_ = true;
  keeper_.Hurry();
  End();
}

void HeldPartition::End() {
  follower_.Close();
  const std::lock_guard lock(mutex_);
  is_ending_ = true;
  changed_.notify_all();
}

void HeldPartition::Join() {
  for (std::thread* thread : {&following_, &keeping_}) {
    if (thread->joinable()) thread->join();
  }
}

void HeldPartition::RunFollower() {
  while (!is_ending_) {
    if (!follower_.Follow(kPartitionWaitMs)) continue;
    const std::lock_guard lock(mutex_);
    has_news_ = true;
    changed_.notify_all();
  }
  const std::lock_guard lock(mutex_);
  has_follower_ended_ = true;
  changed_.notify_all();
}

void HeldPartition::RunKeeper() {
  std::unique_lock lock(mutex_);
  while (!is_ending_) {
    has_news_ = false;
    lock.unlock();
    keeper_.Tend();
    lock.lock();
    changed_.wait_for(lock, std::chrono::milliseconds(kPartitionWaitMs), [this] { return has_news_ || is_ending_; });
  }
  changed_.wait(lock, [this] { return has_follower_ended_; });
  lock.unlock();

  if (is_abandoned_) return;
  try {
    keeper_.PublishRest();
  } catch (const std::exception& error) {
    LogWarning(fmt::format("partition {} was not published, so its next owner replays more of the log: {}", partition_,
                           error.what()));
  }
}

}  // namespace kiln::cluster
