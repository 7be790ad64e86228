#pragma once

#include "compute/backend.h"
#include "promql/context.h"

// Binary operators.
namespace kiln::promql {

// What an operator other than a set operator does to two cells.
compute::Arithmetic OperationOf(const Binary& binary);

// Rows are paired once, by their labels; whether a match is ambiguous is judged step by step, and throws kExecution.
Vector Join(const Context& context, const Binary& binary, Vector left, Vector right);

Vector CombineWithScalar(compute::Backend& backend, const Binary& binary, Vector vector, const Scalar& scalar);

}  // namespace kiln::promql
