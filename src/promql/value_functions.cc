#include <cmath>
#include <numbers>

#include "base/time.h"
#include "compute/operations.h"
#include "promql/builtins.h"

// The functions of values and times that take more than one operator, or none.
namespace kiln::promql {
namespace {

using compute::Arithmetic;

Scalar Constant(const Invocation& call, double value) { return Scalar(call.steps.count, value); }

}  // namespace

Vector builtins::Clamp(Invocation& call) {
  Vector& vector = call.vectors[0];
  Scalar& low = call.scalars[0];
  const Scalar& high = call.scalars[1];
  for (size_t step = 0; step < low.size(); ++step) {
    if (high[step] < low[step]) low[step] = compute::Absent();
  }
  compute::Backend& backend = call.backend;
  vector.values = backend.Combine(Arithmetic::kMin, {vector.values}, {UploadRow(backend, high)}, vector.rows());
  vector.values = backend.Combine(Arithmetic::kMax, {vector.values}, {UploadRow(backend, low)}, vector.rows());
  return DropName(backend, std::move(vector));
}

Vector builtins::Timestamp(Invocation& call) {
  Vector& vector = call.vectors[0];
  if (!std::holds_alternative<Selector>(call.call.arguments[0]->node)) {
    const compute::Operand times = {UploadRow(call.backend, Time(call))};
    vector.values = call.backend.Combine(Arithmetic::kIfPresent, times, {vector.values}, vector.rows());
  }
  return DropName(call.backend, std::move(vector));
}

Vector builtins::ToVector(Invocation& call) { return {LabelTable(1), UploadRow(call.backend, call.scalars[0])}; }

Scalar builtins::ToScalar(Invocation& call) {
  const Scalar counts = AggregateAll(call.backend, call.vectors[0].values, compute::Aggregation::kCount);
  Scalar values = AggregateAll(call.backend, call.vectors[0].values, compute::Aggregation::kFirst);
  for (size_t step = 0; step < values.size(); ++step) {
    if (counts[step] != 1) values[step] = NAN;
  }
  return values;
}

Scalar builtins::Time(Invocation& call) {
  Scalar times(call.steps.count);
  for (uint32_t step = 0; step < times.size(); ++step) times[step] = Seconds(call.steps[step]);
  return times;
}

Scalar builtins::Start(Invocation& call) { return Constant(call, Seconds(call.span.start_ms)); }
Scalar builtins::End(Invocation& call) { return Constant(call, Seconds(call.span.end_ms)); }
Scalar builtins::Step(Invocation& call) { return Constant(call, call.span.step_seconds); }
Scalar builtins::Range(Invocation& call) { return Constant(call, call.span.range_seconds); }
Scalar builtins::Pi(Invocation& call) { return Constant(call, std::numbers::pi); }

}  // namespace kiln::promql
