#pragma once

#include <memory>
#include <span>
#include <string>

#include "compute/source.h"
#include "model/batch.h"
#include "model/delivery.h"
#include "model/history.h"
#include "storage/options.h"
#include "storage/own_series.h"
#include "storage/status.h"

namespace kiln::storage {

// A data folder: the local Sink and Source. Thread-safe. Destroying it is as safe as a crash, and no safer: the next
// open replays the log.
class Store : public Sink, public DeliverySink, public compute::Source {
 public:
  // Opens the folder, creating it if need be, and replays its log. Throws kUnavailable if another process has it open,
  // and kCorrupt, naming the file, if it is damaged.
  explicit Store(Options options);
  ~Store() override;

  // On return the batch is durable, and visible to the next query. Throws kUnavailable if the disk fails, and
  // PartialWrite if limits keep some of it out.
  void Write(const Batch& batch) override { Deliver(batch, {}); }
  void Deliver(const Batch& batch, const Deliveries& deliveries) override;
  // For what Kiln says of itself, which is needed most when a limit is reached.
  void WritePastLimits(const Batch& batch);
  // Writes `history` straight to blocks on all cores, durably. Samples already stored win. Writes wait meanwhile.
  void Load(const History& history);
  // For OwnSink. Adding is durable, and may wait for a seal or a merge.
  std::shared_ptr<const OwnSeries> own_series() const;
  void AddOwnSeries(const OwnSeries& added);
  // Seals the head, so that the next open has no log to replay.
  void Checkpoint();
  // Seals the head, merges blocks, purges what is deleted or expired, and applies the tier policy.
  void Flush();
  // Deletes the samples that `selections` pick among those written so far, durably and for the next query. Their bytes
  // go later, in the background. It does not need the cold store.
  void Delete(std::span<const compute::Selection> selections);
  // Makes a whole data folder, cold files included, under `snapshots/`, and returns its name. It holds all that was
  // acknowledged before the call.
  std::string Backup();
  // Returns once the background work that is due (seals, merges, tier moves) has been done.
  void Settle();

  std::unique_ptr<compute::Snapshot> Open(std::span<const compute::Selection> selections,
                                          const compute::QueryLimits& limits) override;
  LabelTable Series(std::span<const compute::Selection> selections) override;

  Status status() const;
  // Forgets what was read from the cold tier, for benchmarks and tests.
  void EmptyColdCache();

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace kiln::storage
