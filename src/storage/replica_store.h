#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "storage/cold/spill_terms.h"
#include "storage/manifest.h"
#include "storage/store.h"

namespace kiln::storage {

class Version;

// A write as a cluster's log has it. It borrows its parts.
struct LoggedWrite {
  const Batch& batch;
  const Deliveries& deliveries;
  const OwnSeries& own;
  int64_t time_ms;  // Live windows take this for the present.
};

// All that the log had before `offset`, and nothing after it.
struct SealedState {
  int64_t offset = 0;
  Manifest manifest;
  std::string live_checkpoint;  // Empty if there have never been rules.
};

enum class Adoption {
  kDone,
  kOtherCut,  // The store's last cut is at another offset.
  kMisfit,    // The head or the open bins do not go with it, so it has to be opened anew.
};

// A store that follows a log kept elsewhere, and whose folder is only a cache. Its head is sealed only where it is told
// to cut, so its blocks and cold files always hold exactly a prefix of that log; and so can be swapped for those of
// another replica that has cut at the same offset. It starts no thread, and removes nothing from the cold store.
//
// One thread follows the log, one does the upkeep, and any may read. If Apply, Cut or DeleteAt throws, the store is of
// no further use.
class ReplicaStore : public Store {
 public:
  // Opens `state`, whose files must be in the folder; one without partitions stands for an empty store.
  ReplicaStore(const Options& options, const SealedState& state);

  const Options& options() const;

  // These throw: all changes come from the log.
  void Deliver(const Batch& batch, const Deliveries& deliveries) override;
  void WriteOwn(const Batch& batch, const OwnSeries& own, bool is_limited) override;
  void Flush() override;
  void Delete(std::span<const compute::Selection> selections) override;
  std::string Backup() override;

  // Following the log. The outcome does not depend on how the writes are divided among the calls.
  void Apply(std::span<const LoggedWrite> writes);
  // Freezes the head, which is quick unless the last one is still frozen. `expires` also drops all that has expired.
  void Cut(int64_t offset, bool expires = false);
  // Cuts too.
  void DeleteAt(int64_t offset, std::span<const compute::Selection> selections);
  // How full the head is; a cut is due from 1 on.
  double head_pressure() const;

  // Upkeep. Turns the frozen head into blocks, and merges, purges and expires those.
  void Compact(bool is_flush);
  // Brings the cold tier up to date.
  void Spill(bool is_flush, const SpillTerms& terms);
  // Whether those two would do more than seal and merge.
  bool NeedsTidying() const;
  // Applies the tier policy, and sheds series. With `sweeps`, also removes the files that it does not list.
  void Rebalance(bool sweeps);
  // As of the last cut. `files` keeps the blocks and day lists readable.
  SealedState Sealed(std::shared_ptr<const Version>& files);
  // The files of `state` must be in the folder. Those that it shares with this store stay as they are, on the GPU too.
  Adoption Adopt(const SealedState& state);

 private:
  void CutAfter(int64_t offset, std::span<const compute::Selection> deleted, bool expires);

  // Guarded as the archive is. Empty if a cut has failed halfway.
  std::optional<int64_t> cut_offset_;
  std::string cut_live_checkpoint_;
};

}  // namespace kiln::storage
