#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "compute/source.h"
#include "promql/sharding.h"
#include "storage/database.h"

namespace kiln::cluster {

// What a reader asks of every partition.
struct ShardSubject {
  std::vector<compute::Selection> selections;
  compute::QueryLimits limits;
};

// Some partitions at one moment: one, those of a node, or all. For one thread at a time. All that it gives is in RAM.
class Shard {
 public:
  struct Listing {
    LabelTable labels;
    bool can_skip_rows = true;
  };
  using Rows = std::optional<std::vector<uint32_t>>;

  virtual ~Shard() = default;

  // The rows of a selection. Call it before naming any of them.
  virtual Listing List(size_t selection) = 0;
  // Without `group_by` the result has no labels, and only `rows` if they are given. With it, its aggregation is one
  // that promql::Unfinished gives.
  virtual promql::Partial Scan(const compute::ScanRequest& request, const Rows& rows) = 0;
  // As promql::ShardedSnapshot::Gather.
  virtual promql::Partial Evaluate(const promql::Query& query, const promql::Plan& plan,
                                   const promql::Fragment& fragment) = 0;
  // Those of `first_row`, and of as many of the next rows as are handy, up to `rows_max` in all.
  virtual std::vector<Samples> ReadSamples(size_t selection, uint32_t first_row, uint32_t rows_max) = 0;
  // As compute::Source's.
  virtual LabelTable Series() = 0;
  // Only its tiers, times and series.
  virtual storage::Status Status() = 0;

  virtual std::vector<compute::ScanStats> stats() const = 0;
};

// One partition of this process. Its tables must not outlive it.
std::unique_ptr<Shard> NewLocalShard(std::shared_ptr<storage::Database> partition,
                                     std::shared_ptr<const ShardSubject> subject);

// Calls `task(i)` for each i below `count`, side by side.
using SideBySide = std::function<void(size_t count, const std::function<void(size_t)>& task)>;

// The rows of each member in turn. The results that are alive at one time may take `bytes_max`, and borrow nothing.
std::unique_ptr<Shard> NewShardUnion(std::vector<std::unique_ptr<Shard>> members, SideBySide side_by_side,
                                     uint64_t bytes_max);

}  // namespace kiln::cluster
