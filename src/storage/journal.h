#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "storage/head.h"
#include "storage/log.h"
#include "storage/log_record.h"
#include "storage/options.h"

namespace kiln::storage {

// Keeps the log and the head in step: the head holds exactly what the log has after each partition's position.
// Thread-safe.
//
// A group of writes passes two stages, each under its own lock: it is logged, and then applied to the head. It takes
// the second lock before it lets go of the first. So groups keep their order, the next is synced while the last is
// applied, and whoever holds both locks finds the two in step.
class Journal {
 public:
  struct Load {
    std::vector<Head::Usage> partitions;
    uint64_t log_bytes = 0;
    uint64_t syncs = 0;
    uint64_t waiting_batches = 0;
  };

  // Borrows all arguments.
  Journal(const Options& options, uint32_t partitions, index::SeriesIndex& index, ThreadPool& pool,
          Published& published);

  // Call once, after the blocks have been installed and before any commit.
  void Replay(std::span<const uint64_t> log_positions);

  // Returns when the batch is durable and visible. Batches that arrive during a sync share the next one.
  void Commit(const IndexedBatch& batch);

  // For a replica, whose log is kept elsewhere: makes the batches visible together.
  void AddUnlogged(std::span<const IndexedBatch> batches);
  // As Head::FitsOver.
  bool HeadFitsOver(const Version& version, std::span<const SeriesTimes> gained);

  // Cuts the log, and freezes the heads of the chosen partitions, which must not be frozen already. Partitions with
  // nothing unsealed are chosen too. Returns the position of the cut.
  uint64_t Freeze(std::vector<bool>& chosen);
  void Install(std::shared_ptr<const Version> version, const SeriesChanges& changes = {});
  // Publishes a version that has the new ids. Nobody may hold an IndexedBatch.
  void Install(std::shared_ptr<const Version> version, Renumbering renumbering);
  void AddOwnSeries(const OwnSeries& added);
  // For one thread at a time.
  void DropLogBefore(uint64_t position);

  // As of the last change; it does not wait for a sync.
  Load load() const;

 private:
  struct Waiter {
    const IndexedBatch* batch;
    DraftRecord record;
    bool leads = false;
    bool done = false;
    std::exception_ptr error;
    std::condition_variable changed;
    Stopwatch waited;
  };
  using Group = std::vector<Waiter*>;

  struct BothStages {
    std::lock_guard<std::mutex> logging;
    std::lock_guard<std::mutex> applying;
  };

  BothStages Pause() { return {std::lock_guard(logging_), std::lock_guard(applying_)}; }
  void Lead(Waiter& self);
  bool AwaitCompany();
  Group TakeGroup();
  void LogGroup(const Group& group);
  void PassLead(size_t logged_writes);
  // Each needs its stage's lock.
  void NoteLog();
  void Publish();

  const Options& options_;
  uint32_t partitions_;
  index::SeriesIndex& index_;
  ThreadPool& pool_;

  std::mutex logging_;  // Guards these three.
  Log log_;
  RecordEncoder encoder_;
  uint64_t syncs_ = 0;

  std::mutex applying_;  // Guards the head. Its version changes only under both locks, so either may read that.
  Head head_;

  mutable std::mutex queue_mutex_;  // Guards the rest.
  Group queue_;                     // It holds at most one batch for each writing thread.
  bool has_leader_ = false;
  // The writers of the last group are likely to be back soon, and the next leader may wait for them until then.
  size_t writers_expected_ = 0;
  std::chrono::steady_clock::time_point expected_by_;
  std::condition_variable all_have_come_;
  Load load_;
};

}  // namespace kiln::storage
