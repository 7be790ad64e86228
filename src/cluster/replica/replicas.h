#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "cluster/holdings.h"
#include "cluster/log.h"
#include "cluster/replica/options.h"
#include "cluster/replica/partition_status.h"

namespace kiln::cluster {

// The partitions that a node holds: each is loaded from the shared store, follows the log, and is published again; see
// docs/format/cluster.md. Thread-safe. Destroying it is as safe as a crash; nothing that Reach gave may outlive it.
class Replicas : public Holdings {
 public:
  // Borrows `log`. Throws kUnavailable if the shared store is out of reach or another process has the folder, and
  // kBadInput if the shared store does not honour create-if-absent.
  Replicas(ReplicaOptions options, Log& log);
  ~Replicas() override;

  // These two return at once, and do nothing if it is so already.
  void Gain(uint32_t partition);
  void Lose(uint32_t partition);

  std::shared_ptr<storage::Database> Reach(uint32_t partition, int64_t offset, int64_t wait_ms,
                                           const Interrupt& interrupt) override;

  // Flushes every partition of the cluster, through the log. Returns once their owners have published the result, and
  // this node's partitions show it. Throws kUnavailable if that takes longer than `flush_wait_ms`, or if one of
  // this node's fails meanwhile; the flush is carried out later all the same.
  void Flush(const Interrupt& interrupt = {});
  // Flushes, and copies the cluster's data to `snapshots/NAME` in the shared store. Returns the name. That folder can
  // be the shared store of a new cluster with as many partitions.
  std::string Backup(const Interrupt& interrupt = {});
  // For a clean stop: publishes what each partition has applied, which shortens the next owner's replay, and loses them
  // all for good. It needs no log, and a failure is only logged.
  void Stop();

  // Neither waits for the disk or the network.
  std::vector<PartitionStatus> partitions() const;  // Ascending.
  storage::Status status() const;                   // Summed over those that are loaded.

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace kiln::cluster
