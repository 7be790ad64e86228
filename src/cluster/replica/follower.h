#pragma once

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>

#include "cluster/replica/copy.h"
#include "cluster/replica/partition_status.h"

namespace kiln::cluster {

// Keeps a partition's copy up with the log, and serves it. A copy that was loaded later takes over once it has come as
// far, so a reader never goes back. Thread-safe; one thread at a time may follow.
class Follower {
 public:
  // Borrows `around`.
  Follower(const Surroundings& around, uint32_t partition) : around_(around), partition_(partition) {}

  // Applies the next entries, and says whether anything moved. A failure makes the partition stuck.
  bool Follow(int64_t wait_ms);

  // As Holdings::Reach.
  std::shared_ptr<storage::Database> Reach(int64_t offset, int64_t wait_ms, const Interrupt& interrupt);
  // From now on Reach throws.
  void Close();

  // From now on only Follow advances `copy`.
  void HandOver(std::shared_ptr<Copy> copy);
  // The partition is stuck for this reason, unless it has a sound copy.
  void NoteLoadFailure(const std::string& why);

  struct Copies {
    std::shared_ptr<Copy> sound;  // The one that is served, unless it has failed.
    bool is_changing = false;     // Another is about to take over.
    uint64_t failures = 0;
  };
  Copies copies() const;
  // Its state, offsets and the reason for being stuck.
  PartitionStatus status() const;

 private:
  // Returns the copy that it replaces.
  std::shared_ptr<Copy> TakeOverIfReady();
  void Fail(const std::shared_ptr<Copy>& copy, const std::string& why);

  const Surroundings& around_;
  const uint32_t partition_;

  mutable std::mutex mutex_;  // Guards the rest.
  std::condition_variable changed_;
  std::shared_ptr<Copy> served_;
  std::shared_ptr<Copy> successor_;
  std::string log_id_;
  int64_t offset_ = 0;  // In that log; it only grows.
  int64_t end_offset_ = 0;
  std::string failure_;  // Set only while nothing is served.
  uint64_t failures_ = 0;
  bool has_caught_up_ = false;
  bool is_closed_ = false;
};

}  // namespace kiln::cluster
