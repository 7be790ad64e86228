#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/shared_mutex.h"
#include "base/thread_pool.h"
#include "model/history.h"
#include "storage/block_set.h"
#include "storage/folder.h"
#include "storage/journal.h"
#include "storage/revision.h"
#include "storage/rewrite.h"

namespace kiln::storage {

// The result of rewriting a day of the cold tier. Its files are durable, and listed as garbage so far.
struct DayUpdate {
  ColdDay day;  // With no files, the day is gone, and has no list.
  BlockList spilled;
  std::vector<std::string> written;  // Keys.
  std::vector<std::string> replaced;
  MergeCounts repeats;  // Samples of the blocks that the day had already.
};

// Every change to the manifest. Each writes its files, replaces the manifest, publishes a version and only then removes
// what that outdates, so one that throws loses nothing and can be tried again. One thread at a time may call it, beside
// writers and queries. It never waits for the cold store.
class Archive {
 public:
  // Opens the folder's blocks and installs them. Writers share `writers`, from looking their series up until they are
  // committed. Borrows all arguments.
  Archive(const Options& options, Folder& folder, index::SeriesIndex& index, ThreadPool& pool, Journal& journal,
          const Published& published, SharedMutex& writers);

  // Turns the heads of the chosen partitions into blocks. This is also the checkpoint: their part of the log is
  // dropped.
  void Seal(std::vector<bool> chosen);
  void SealAll();
  bool has_unfinished_seal() const { return !sealing_.empty(); }
  // Merges each window's blocks into one: with `all`, wherever there are several; else where seals have moved on.
  // A damaged block throws kCorrupt with `all`; else its window is passed over, so that it holds up nothing.
  void Merge(bool all);
  // Writers wait meanwhile.
  void Load(const History& history);
  void ApplyTierPolicy();
  void AddOwnSeries(const OwnSeries& added);

  void Delete(std::span<const compute::Selection> selections);
  // Rewrites a few of the blocks that hide series, and says whether there were any.
  bool PurgeSome();
  // Samples before this time have expired. Empty if all are kept.
  std::optional<int64_t> RetentionHorizonMs() const;
  // Drops the blocks that have expired. With `exactly`, also the expired samples of the others.
  void Expire(bool exactly);
  // Replaces the index if a quarter of its series have no samples outside the cold tier. Writers wait for the switch.
  void ShedSeries();

  // Lists keys before they are written, so that a crash leaves no unknown file in the cold store.
  void ListGarbage(std::span<const std::string> keys);
  // The garbage that no snapshot can read. No day may be being rewritten.
  std::vector<std::string> RemovableGarbage();
  void ForgetGarbage(std::span<const std::string> keys);
  // False, changing nothing, if one of the blocks has changed since it was read.
  bool Commit(const DayUpdate& update);
  // The cold files are purged of the tombstones up to this number. They go unless a block still needs them.
  void DropTombstonesThrough(uint64_t before);

  // For a replica. The first two are a seal in two steps, between which writes go on.
  void FreezeAll();
  void SealFrozen();
  // Replaces the blocks, frozen heads and cold days by those of `manifest`, which must hold the same samples, and whose
  // files must be in the folder. False, changing nothing, if the live head does not fit over them.
  bool Adopt(const Manifest& manifest);
  // Removes the blocks and day lists that nothing uses. No day may be being rewritten.
  void Sweep();

  uint64_t NewNumber() { return folder_.NewNumber(); }
  const index::SeriesIndex& index() const { return index_; }
  const OwnSeries& own_series() const { return folder_.manifest().own; }
  std::vector<uint64_t> LogPositions() const;
  // These four may be called at any time.
  int64_t NewestMs() const;  // Of the samples that users stored.
  std::shared_ptr<const Version> CurrentVersion() const;
  uint64_t seals() const { return seals_; }
  uint64_t merges() const { return merges_; }

 private:
  struct RetiredDay {
    std::weak_ptr<const ColdDay> readers;
    uint64_t number;
    std::vector<std::string> replaced;
  };

  BlockTools tools() { return {*options_.env, folder_.layout(), index_, pool_, own_series()}; }
  void FinishSeal();
  void AdoptBlocks(const Manifest& manifest, Revision& revision);
  // Returns the days that it takes out.
  std::vector<std::shared_ptr<const ColdDay>> AdoptDays(const Manifest& manifest, Revision& revision);
  // Adds the new blocks to `revision`, and returns those that they replace.
  BlockList Write(std::span<const Rewrite> rewrites, Revision& revision, bool is_bulk = false);
  void Apply(std::span<const Rewrite> rewrites);
  void Erase(std::span<const compute::Selection> selections, bool leaves_tombstones);
  Revision DraftErasure(std::span<const compute::Selection> selections);
  bool HasPatches(std::span<const compute::Selection> selections) const;
  void Commit(Revision revision, Manifest manifest);

  const Options& options_;
  Folder& folder_;
  index::SeriesIndex& index_;
  ThreadPool& pool_;
  Journal& journal_;
  const Published& published_;
  SharedMutex& writers_;

  std::vector<bool> sealing_;  // By partition, from the freeze until the blocks are in place.
  uint64_t sealing_position_ = 0;
  std::vector<int64_t> last_sealed_windows_;  // By partition.
  std::deque<RetiredDay> retired_days_;       // An earlier one may list the files that a later one replaced.
  std::atomic<uint64_t> seals_ = 0;
  std::atomic<uint64_t> merges_ = 0;
};

}  // namespace kiln::storage
