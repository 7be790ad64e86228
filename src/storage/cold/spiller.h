#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "base/interrupt.h"
#include "objects/object_store.h"
#include "storage/cold/day_rewrite.h"
#include "storage/cold/spill_terms.h"
#include "storage/maintainer.h"

namespace kiln::storage {

// All writing to the cold store: spills, merges, purges, expiry and the removal of garbage. It has a thread of its own,
// and takes the archive only to plan and to commit, so a slow cold store holds up no seal. Thread-safe.
class Spiller {
 public:
  // Borrows all arguments.
  Spiller(const Options& options, const Layout& layout, objects::ObjectStore& objects, const Archive& archive,
          Maintainer& maintainer);
  ~Spiller();

  // Does what is due, on the caller's thread. Only whole days expire, unless `is_flush`. It goes on past a
  // damaged day, and throws at the end.
  void Settle(bool is_flush, const SpillTerms& terms = {});
  // Call when the cold files have been replaced by others, which may hold what these no longer did.
  void ForgetPurges();

  uint64_t spilled_blocks() const { return spilled_blocks_; }
  uint64_t failures() const { return failures_; }

 private:
  // One call of Settle.
  struct Pass {
    ThreadPool& pool();

    size_t threads;
    const SpillTerms& terms;
    Interrupt interrupt;
    std::optional<Tombstone> expiry;
    std::set<int64_t> damaged_days;
    std::exception_ptr damage;
    std::optional<ThreadPool> started_pool;
  };

  void Purge(Pass& pass);
  void Spill(Pass& pass);
  std::optional<DayTask> NextSpill(const Pass& pass, uint64_t numbers_end);
  void Rewrite(DayTask task, Pass& pass);
  void RemoveGarbage(Pass& pass);
  void Run();

  const Options& options_;
  const Layout& layout_;
  objects::ObjectStore& objects_;
  const Archive& archive_;
  Maintainer& maintainer_;

  std::mutex working_;           // Guards this one.
  uint64_t purged_through_ = 0;  // The cold files hold nothing that tombstones up to this number hide.

  std::mutex waiting_;
  std::condition_variable stopped_;
  std::atomic<bool> stopping_ = false;
  std::atomic<uint64_t> spilled_blocks_ = 0;
  std::atomic<uint64_t> failures_ = 0;
  std::thread thread_;
};

}  // namespace kiln::storage
