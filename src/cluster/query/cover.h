#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cluster/query/federation.h"
#include "cluster/query/peers.h"
#include "cluster/query/shard.h"

namespace kiln::cluster {

// One owner's view of each partition.
struct Cover {
  std::unique_ptr<Shard> shard;
  std::string warning;  // Says which partitions it lacks; empty if none.
};

// What finding the owners needs. It borrows all of them.
struct Cluster {
  const FederationOptions& options;
  Log& log;
  const Roster& roster;
  Peers& peers;
};

// Tries each replica, and waits a while for a partition that is changing hands. Then it throws kUnavailable, saying
// what each owner answered, unless `terms` allow a partial answer.
Cover OpenCover(const Cluster& cluster, const storage::ReadTerms& terms, const ShardSubject& subject,
                const std::vector<std::string>& live_rule_names);

}  // namespace kiln::cluster
