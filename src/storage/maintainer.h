#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "storage/archive.h"
#include "storage/journal.h"
#include "storage/options.h"

namespace kiln::storage {

// Decides when to seal, merge, purge, expire and move blocks and to shed series, and does so on a thread of its own.
// Thread-safe.
class Maintainer {
 public:
  // Borrows all arguments.
  Maintainer(const Options& options, Journal& journal, Archive& archive);
  ~Maintainer();

  // Call before each write. Wakes the thread if a seal is due, and waits while the head or the log is far past its
  // bound. Throws kUnavailable instead if seals are failing.
  void AwaitRoom();
  // Does what is due, on the caller's thread.
  void Settle();
  // Gives `work` the archive to itself.
  void WithArchive(const std::function<void(Archive&)>& work);

  // How full the head is; a seal is due from 1 on.
  double HeadPressure(const Journal::Load& load) const;
  uint64_t failures() const { return failures_; }

 private:
  // How full the head or the log is, whichever is fuller; a seal is due from 1 on.
  double Pressure(const Journal::Load& load) const;
  std::optional<uint32_t> PartitionToSeal();
  void NoteOutcome(std::string failure);
  // Logs and counts a failure.
  void TrySettle();
  void Run();

  const Options& options_;
  Journal& journal_;

  std::mutex archive_mutex_;  // Guards these three.
  Archive& archive_;
  int64_t next_timed_seal_ms_;
  int64_t next_tiering_ms_ = INT64_MIN;

  std::mutex mutex_;  // Guards these four.
  std::condition_variable changed_;
  bool wanted_ = true;
  std::atomic<bool> stopping_ = false;
  std::string failure_;  // Of the last attempt; empty if it succeeded.

  std::atomic<uint64_t> failures_ = 0;
  std::thread thread_;
};

}  // namespace kiln::storage
