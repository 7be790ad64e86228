#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "base/env.h"
#include "cluster/log.h"
#include "compute/source.h"
#include "model/batch.h"
#include "model/delivery.h"
#include "storage/own_series.h"

namespace kiln::cluster {

// The way into a cluster: it turns writes into records, and returns once the log has them all. If it throws
// kUnavailable, any part may be in the log, and the same can be written again. Thread-safe.
//
// Owners apply records without limits, so this refuses what a store would refuse without looking at what it holds:
// times out of range (kBadInput), and samples past the limits on labels and on the future (PartialWrite). So it does a
// series too large for one message. The limits on the number of series and on the index's bytes do not hold.
class Router : public Sink, public DeliverySink {
 public:
  // Borrows both. `serves_clients` is as in storage::Options.
  explicit Router(Log& log, bool serves_clients = true, Env& env = Env::System())
      : log_(log), serves_clients_(serves_clients), env_(env) {}

  void Write(const Batch& batch) override { Deliver(batch, {}); }
  void Deliver(const Batch& batch, const Deliveries& deliveries) override;
  void WriteOwn(const Batch& batch, const storage::OwnSeries& own, bool is_limited);

  // Goes to every partition.
  void Delete(std::span<const compute::Selection> selections);

  // Of the records that the log has acknowledged.
  uint64_t appended_bytes() const { return appended_bytes_; }

 private:
  void Append(std::span<const LogMessage> messages);
  void Route(const Batch& batch, const Deliveries& deliveries, const storage::OwnSeries& own, bool is_limited);

  Log& log_;
  const bool serves_clients_;
  Env& env_;
  std::atomic<uint64_t> appended_bytes_ = 0;
};

}  // namespace kiln::cluster
