#pragma once

#include "compute/backend.h"
#include "promql/plan.h"
#include "promql/vector.h"

namespace kiln::promql {

Vector Aggregate(compute::Backend& backend, const AggregateOp& op, const Vector& input);

// topk and bottomk. Only the rows chosen at some step are left; if there is one step, they are ranked: groups by their
// labels, and each group's rows by value. Throws kExecution if k is NaN or too large.
Vector Rank(compute::Backend& backend, const RankOp& op, const Vector& input);

}  // namespace kiln::promql
