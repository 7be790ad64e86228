#pragma once

#include <vector>

#include "compute/source.h"
#include "promql/context.h"
#include "promql/engine.h"
#include "promql/evaluator.h"
#include "promql/fragments.h"
#include "promql/partial.h"

namespace kiln::promql {

// A snapshot whose series lie in shards, as Fragment describes them. The engine sends the shards what they can do
// alone.
class ShardedSnapshot : public compute::Snapshot {
 public:
  virtual bool IsSharded(size_t selection) const = 0;
  // What EvaluateFragment gives on each shard, merged. `plan` is that of `query`, and the same at each call.
  virtual Partial Gather(const Query& query, const Plan& plan, const Fragment& fragment) = 0;
};

// One shard's part. `snapshot` was opened with the plan's selections. Throws kBadInput if the plan has no such
// fragment. The labels must not outlive the snapshot's source.
Partial EvaluateFragment(compute::Snapshot& snapshot, const compute::QueryLimits& limits, const Plan& plan,
                         const Fragment& fragment);
Merging MergingOf(const Plan& plan, const Fragment& fragment);

// For RunOperations: the operations that the shards of `snapshot` run. They borrow all arguments.
std::vector<Replacement> ReplaceFragments(const Context& context, ShardedSnapshot& snapshot, const Query& query,
                                          const Plan& plan);

}  // namespace kiln::promql
