#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>

#include "cluster/replica/keeper.h"

namespace kiln::cluster {

// A partition from its gain to its loss: a follower and a keeper, each on a thread. Thread-safe.
class HeldPartition {
 public:
  // Borrows `around`.
  HeldPartition(Surroundings& around, uint32_t partition);
  ~HeldPartition();

  Follower& follower() { return follower_; }
  const Keeper& keeper() const { return keeper_; }

  // Ends its service and its work, without waiting.
  void Abandon();
  // The same, but the keeper goes on until it has published the rest.
  void Retire();
  // Waits for either. For one thread.
  void Join();

 private:
  void End();
  void RunFollower();
  void RunKeeper();

  const uint32_t partition_;
  std::atomic<bool> is_abandoned_ = false;
  std::atomic<bool> is_ending_ = false;
  Follower follower_;
  Keeper keeper_;

  std::mutex mutex_;  // Guards these two.
  bool has_news_ = false;
  bool has_follower_ended_ = false;
  std::condition_variable changed_;

  std::thread following_;
  std::thread keeping_;
};

}  // namespace kiln::cluster
