#pragma once

#include <string_view>
#include <vector>

#include "base/interrupt.h"
#include "compute/source.h"
#include "promql/annotations.h"
#include "promql/ast.h"
#include "promql/host_budget.h"
#include "promql/vector.h"

namespace kiln::promql {

// What the operators of one query share.
struct Context {
  compute::Snapshot& snapshot;
  compute::Backend& backend;
  HostBudget& budget;
  const Interrupt& interrupt;
  Annotations& annotations;
  QuerySpan span;
};

// A call with its arguments evaluated: those of each type in their order. For a range vector it has an instant one,
// which is 1 wherever a window holds a sample.
struct Invocation : Context {
  const Call& call;
  compute::Steps steps;
  std::vector<Vector> vectors;
  std::vector<Scalar> scalars;
  std::vector<std::string_view> strings;

  Place PlaceOf(size_t argument) const { return call.arguments[argument]->place; }
};

}  // namespace kiln::promql
