#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/layout.h"
#include "storage/live/checkpoint.h"
#include "storage/log.h"
#include "storage/options.h"

namespace kiln::storage {

// Aggregates events as they are written. The bins in memory are the checkpoint plus a log of their own, and can be
// made again from those at any time, as after a GPU failure. A closed bin is written to the store before the checkpoint
// forgets it; a replay writes it again, which changes nothing. Thread-safe.
class LiveWindows {
 public:
  // Replays the log, and changes over to `options.live_rules`. `store` writes closed bins durably, past the rules.
  // Borrows `options`. Throws kCorrupt.
  LiveWindows(const Options& options, std::function<void(const Batch&)> store);

  // Gives `store_raw` the samples that no rule drops, and bins the events. On return both are durable and visible.
  // After a PartialWrite the events are binned too, unless it is worth retrying.
  void Write(const Batch& batch, const Deliveries& deliveries, const std::function<void(const Batch&)>& store_raw);
  // For a replica, in place of Write: the bins stay in RAM, where sums repeat exactly, and have no log of their own.
  // Bin returns the samples that no rule drops, unless that is all of them. These three are for one thread.
  std::optional<Batch> Bin(const Batch& batch, const Deliveries& deliveries, int64_t now_ms);
  bool has_closed_bins() const;
  void StoreClosed();

  // Call it before taking a snapshot of the store, so that a bin which closes in between is in both, and not in
  // neither.
  std::vector<OpenSeries> Read(const compute::Selection& selection);

  // Stores the closed bins and empties the log. The open bins that `deleted` picks are dropped. Returns the bytes of a
  // checkpoint that needs no log, or none if there have never been rules.
  std::string Checkpoint(std::span<const compute::Selection> deleted = {});

  std::vector<LiveRuleStatus> status() const;
  // Not beside writes.
  uint64_t log_segments() const { return log_ ? log_->segments() : 0; }
  uint64_t log_bytes() const { return log_ ? log_->bytes() : 0; }

 private:
  struct Pending {
    const LiveRecord& record;
    std::string encoded;
    bool done = false;
    std::exception_ptr error;
  };

  void ChangeRules(std::span<const LiveRule> rules);
  void Commit(const LiveRecord& record);
  void CommitGroup(std::span<Pending* const> group);
  void Apply(const LiveRecord& record, std::span<LiveRuleStatus> counts);
  void Load();  // Into RAM.
  void Install(LiveCheckpoint checkpoint, bool on_gpu);
  // Runs `work` on sound bins, and once more on the CPU if the GPU fails.
  void WithBins(const std::function<void()>& work);
  void TidyUp(bool always_checkpoints);
  LiveCheckpoint Save();
  void Replace(LiveCheckpoint checkpoint);

  const Options& options_;
  const Layout layout_;
  const std::function<void(const Batch&)> store_;
  std::vector<LiveRule> rules_;  // Fixed once constructed.

  std::mutex queue_mutex_;
  std::vector<Pending*> queue_;

  std::mutex writing_;  // Guards these three, and is taken before `bins_mutex_`.
  std::optional<Log> log_;
  uint64_t checkpoint_bytes_ = 0;
  uint64_t checkpoint_groups_ = 0;

  mutable std::mutex bins_mutex_;  // Guards the rest. Only loading holds it while waiting for the disk.
  bool is_stale_ = false;          // The bins must be loaded again.
  std::vector<LiveWindow> windows_;
  StreamPositions positions_;
  std::vector<LiveRuleStatus> counts_;
};

}  // namespace kiln::storage
