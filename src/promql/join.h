#pragma once

#include "compute/backend.h"
#include "promql/host_budget.h"
#include "promql/plan.h"
#include "promql/vector.h"

namespace kiln::promql {

// Arithmetic between two vectors. Rows are paired once, by their labels; whether a match is ambiguous is judged step by
// step, and throws kExecution.
Vector Join(compute::Backend& backend, const JoinOp& op, Vector left, Vector right, const HostBudget& budget);

}  // namespace kiln::promql
