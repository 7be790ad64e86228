#pragma once

#include "compute/source.h"
#include "promql/plan.h"
#include "promql/vector.h"

namespace kiln::promql {

// Runs the scan and its aggregation as one pass, unless dropping the name makes series equal. If two such series
// have values, at whatever steps, it throws kExecution.
Vector Scan(compute::Snapshot& snapshot, const ScanOp& op);

}  // namespace kiln::promql
