#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "model/history.h"
#include "storage/folder.h"
#include "storage/journal.h"
#include "storage/rewrite.h"

namespace kiln::storage {

// Every change to the set of blocks: seals, merges, loads and tier moves. Each writes its files, replaces the manifest,
// publishes a version and only then removes what that outdates, so one that throws loses nothing and can be tried
// again. One thread at a time may call it, beside writers and queries.
class Archive {
 public:
  // Opens the folder's blocks and installs them. Borrows all arguments.
  Archive(const Options& options, Folder& folder, index::SeriesIndex& index, ThreadPool& pool, Journal& journal,
          const Published& published);

  // Turns the heads of the chosen partitions into blocks. This is also the checkpoint: their part of the log is
  // dropped.
  void Seal(std::vector<bool> chosen);
  bool has_unfinished_seal() const { return !sealing_.empty(); }
  // Merges each window's blocks into one: with `all`, wherever there are several; else where seals have moved on.
  // A damaged block throws kCorrupt with `all`; else its window is passed over, so that it holds up nothing.
  void Merge(bool all);
  // The head must be empty, and stay so meanwhile.
  void Load(const History& history);
  void ApplyTierPolicy();

  std::vector<uint64_t> LogPositions() const;
  // These two may be called at any time.
  uint64_t seals() const { return seals_; }
  uint64_t merges() const { return merges_; }

 private:
  std::shared_ptr<const Version> CurrentVersion() const;
  int64_t NewestMs(std::span<const PartitionVersion> partitions) const;
  void FinishSeal();
  BlockList Write(std::span<const Rewrite> rewrites, std::vector<SeriesTimes>& series_times);
  // `loader` made the rewrites, if they bring new samples. `sealed` partitions lose their frozen heads.
  void Apply(std::span<const Rewrite> rewrites, const std::vector<bool>& sealed, const LoadPlanner* loader);
  void RemoveUnlisted();

  const Options& options_;
  Folder& folder_;
  index::SeriesIndex& index_;
  ThreadPool& pool_;
  Journal& journal_;
  const Published& published_;

  std::vector<bool> sealing_;  // By partition, from the freeze until the blocks are in place.
  uint64_t sealing_position_ = 0;
  std::vector<int64_t> last_sealed_windows_;     // By partition.
  std::vector<std::filesystem::path> unlisted_;  // Block files to remove after the next commit.
  std::atomic<uint64_t> seals_ = 0;
  std::atomic<uint64_t> merges_ = 0;
};

}  // namespace kiln::storage
