#pragma once

#include <memory>
#include <span>
#include <string>

#include "model/history.h"
#include "storage/database.h"
#include "storage/options.h"

namespace kiln::storage {

// A data folder: the local Database. Thread-safe. Destroying it is as safe as a crash, and no safer: the next
// open replays the log.
class Store : public Database {
 public:
  // Opens the folder, creating it if need be, and replays its log. Throws kUnavailable if another process has it open,
  // and kCorrupt, naming the file, if it is damaged.
  explicit Store(Options options);
  ~Store() override;

  void Deliver(const Batch& batch, const Deliveries& deliveries) override;
  // Series that are new to it may have to wait for a seal or a merge.
  void WriteOwn(const Batch& batch, const OwnSeries& own, bool is_limited) override;
  void Flush() override;
  void Delete(std::span<const compute::Selection> selections) override;
  std::string Backup() override;

  // Writes `history` straight to blocks on all cores, durably. Samples already stored win. Writes wait meanwhile.
  void Load(const History& history);
  // Seals the head, so that the next open has no log to replay.
  void Checkpoint();
  // Returns once the background work that is due (seals, merges, tier moves) has been done.
  void Settle();

  std::unique_ptr<compute::Snapshot> Open(std::span<const compute::Selection> selections,
                                          const compute::QueryLimits& limits) override;
  LabelTable Series(std::span<const compute::Selection> selections) override;

  Status status() const override;
  // Forgets what was read from the cold tier, for benchmarks and tests.
  void EmptyColdCache();

 protected:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace kiln::storage
