#pragma once

#include <span>
#include <variant>

#include "promql/context.h"
#include "promql/plan.h"

namespace kiln::promql {

using Value = std::variant<Scalar, Vector>;

// Runs a plan's operations, and returns the one value that they leave.
Value RunOperations(const Context& context, std::span<const Operation> operations);

}  // namespace kiln::promql
