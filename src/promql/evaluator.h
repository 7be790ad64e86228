#pragma once

#include <span>

#include "compute/source.h"
#include "promql/host_budget.h"
#include "promql/plan.h"
#include "promql/vector.h"

namespace kiln::promql {

// Runs a plan's operations on the snapshot of its selections. The values stay in the back end.
Vector RunOperations(compute::Snapshot& snapshot, std::span<const Operation> operations, const HostBudget& budget);

}  // namespace kiln::promql
