#pragma once

#include <variant>

#include "promql/context.h"
#include "promql/explainer.h"
#include "promql/plan.h"

namespace kiln::promql {

using Value = std::variant<Scalar, Vector>;

// Runs a plan's operations, and returns the one value that they leave. `explainer` may be null.
Value RunOperations(const Context& context, const Plan& plan, Explainer* explainer);

}  // namespace kiln::promql
