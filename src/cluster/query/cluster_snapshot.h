#pragma once

#include <memory>
#include <vector>

#include "base/thread_pool.h"
#include "cluster/query/live_bins.h"
#include "cluster/query/shard.h"

namespace kiln::cluster {

// What the owners give is finished on this node's CPU, with `pool`, which it borrows. `bins` ascend by their `of`.
std::unique_ptr<compute::Snapshot> NewClusterSnapshot(std::unique_ptr<Shard> owners, std::vector<BinSelection> bins,
                                                      const compute::QueryLimits& limits, ThreadPool& pool);

}  // namespace kiln::cluster
