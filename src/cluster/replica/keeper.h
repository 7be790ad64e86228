#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "cluster/replica/follower.h"
#include "cluster/replica/transfer.h"

namespace kiln::cluster {

// All of a partition's work on the shared store: it loads copies for the follower, asks for cuts, publishes or adopts
// them, and collects garbage. One thread at a time may work; the status is for any.
class Keeper {
 public:
  // Borrows `around` and `follower`. Long work ends soon after `is_abandoned`, which any thread may ask, turns true.
  Keeper(Surroundings& around, uint32_t partition, Follower& follower, std::function<bool()> is_abandoned);

  // Does what is due, which is mostly nothing. A failure shows in the status, and the work is tried again later.
  void Tend();
  // From now on no spill holds up the end. Any thread may call it.
  void Hurry() { is_hurried_ = true; }
  // Publishes all that the follower has applied. That must have stopped for good.
  void PublishRest();

  PartitionStatus status() const;
  // The copy shows the outcome of the flush records before this offset.
  int64_t flush_done() const;

 private:
  // Work that is tried ever more rarely while it fails.
  struct Backoff {
    bool IsDue(int64_t now_ms) const { return now_ms >= due_ms; }
    void Delay(int64_t now_ms, int64_t delay_ms_max);
    void Reset() { *this = {}; }

    int64_t due_ms = 0;
    int64_t delay_ms = 0;
  };
  struct Chore {
    Backoff retry;
    std::string error;  // Of the last attempt.
  };

  void Try(Chore& chore, std::string_view what, const std::function<void()>& work);
  void Show();

  void Load();
  void Reconcile(Copy& copy);
  void Adopt(Copy& copy);
  void Publish(Copy& copy, bool tidies);
  bool Tidy(Copy& copy, bool is_flush, uint64_t manifest);
  void Propose(Copy& copy);
  void Rebalance(Copy& copy);
  void Collect();

  void Look(const std::string& log_id);
  void Hold();
  bool IsSettled(const Progress& progress) const;
  bool IsOwnTurn(const Progress& progress) const;
  bool IsOverdue() const;
  int64_t NowMs() const { return around_.env().NowMs(); }
  const SharedManifest& newest() const { return *shelf_.newest(); }

  Surroundings& around_;
  const uint32_t partition_;
  Follower& follower_;
  const std::function<bool()> is_abandoned_;
  const Interrupt interrupt_{0, is_abandoned_};
  std::atomic<bool> is_hurried_ = false;
  const uint64_t sender_;
  Shelf shelf_;
  Transfer transfer_;

  Chore sharing_;  // Loading, adopting and publishing.
  Chore tidying_;
  Chore proposing_;
  Chore rebalancing_;
  Chore collecting_;

  bool needs_load_ = false;
  uint64_t loaded_manifest_ = 0;
  uint64_t failures_seen_ = 0;
  Backoff reloads_;  // Of a manifest whose last copy failed.

  uint64_t held_manifest_ = 0;  // The last whose files the copy had, and no others.
  int64_t held_flush_done_ = 0;
  std::optional<int64_t> waiting_since_ms_;   // For the next manifest.
  std::optional<int64_t> outdated_since_ms_;  // Since when the held one has not been the newest.
  int64_t looked_at_ms_ = 0;
  int64_t proposed_offset_ = -1;
  int64_t next_tidy_check_ms_ = 0;
  int64_t next_rebalance_ms_ = 0;
  uint32_t sharers_ = 0;  // At the last rebalance.

  std::shared_ptr<const SharedManifest> horizon_;  // For the next collection.
  int64_t horizon_seen_ms_ = 0;
  uint64_t collected_manifest_ = 0;

  PartitionStatus counts_;
  mutable std::mutex mutex_;  // Guards these two.
  PartitionStatus shown_;
  int64_t shown_flush_done_ = 0;
};

}  // namespace kiln::cluster
