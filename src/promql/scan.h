#pragma once

#include <span>

#include "promql/context.h"
#include "promql/plan.h"

namespace kiln::promql {

// Reads stored series, or else the result of `subquery`. The aggregation is done in the same pass, unless the series
// must be looked at first.
Vector Scan(const Context& context, const ScanOp& op, std::span<const Scalar> scalars, const Vector* subquery);

}  // namespace kiln::promql
