#pragma once

#include <functional>
#include <span>
#include <variant>

#include "promql/context.h"
#include "promql/explainer.h"
#include "promql/plan.h"

namespace kiln::promql {

using Value = std::variant<Scalar, Vector>;

// The operations [begin, end), which leave one vector, and another way to get that.
struct Replacement {
  size_t begin = 0;
  size_t end = 0;
  std::function<Vector()> result;
};

// Returns the one value that the operations leave. `explainer` may be null. `replacements` ascend.
Value RunOperations(const Context& context, std::span<const Operation> operations,
                    std::span<const compute::Selection> selections, Explainer* explainer = nullptr,
                    std::span<const Replacement> replacements = {});

}  // namespace kiln::promql
