#pragma once

#include "compute/backend.h"
#include "promql/plan.h"
#include "promql/vector.h"

namespace kiln::promql {

Vector Aggregate(compute::Backend& backend, const AggregateOp& op, const Vector& input);

// Of each group. `mean` is that of its values less `first`.
struct Moments {
  compute::Matrix first;
  compute::Matrix mean;
  compute::Matrix variance;
};
Moments MomentsOf(compute::Backend& backend, compute::Matrix values, const Grouping& grouping);

// What Prometheus checks of an aggregator's parameter. Both are NaN if it is at any step.
struct Extremes {
  explicit Extremes(const Scalar& parameter);

  double min;
  double max;
};

}  // namespace kiln::promql
