#include "promql/aggregate.h"

#include <algorithm>

#include "compute/cell_math.h"
#include "model/column_builder.h"
#include "promql/builtins.h"
#include "promql/number_format.h"
#include "promql/text.h"

namespace kiln::promql {

using compute::Aggregation;
using compute::Arithmetic;

Vector Aggregate(compute::Backend& backend, const AggregateOp& op, const Vector& input) {
  const Groups groups(input.labels, op.grouping);
  return {groups.labels, backend.Aggregate(input.values, groups.grouping, op.aggregation)};
}

Extremes::Extremes(const Scalar& parameter) : min(std::ranges::min(parameter)), max(std::ranges::max(parameter)) {
  if (std::ranges::any_of(parameter, compute::IsNan)) min = max = NAN;
}

// Taking each group's first value off before its mean makes the variance of equal values exactly 0.
Moments MomentsOf(compute::Backend& backend, compute::Matrix values, const Grouping& grouping) {
  const std::vector<uint32_t> group_of_row = grouping.GroupOfEachRow();
  const auto take_off = [&](Aggregation aggregation) {
    compute::Matrix centres = backend.Aggregate(values, grouping, aggregation);
    values = backend.Combine(Arithmetic::kSubtract, {values}, {centres, group_of_row}, values.rows);
    return centres;
  };
  Moments moments = {take_off(Aggregation::kFirst), take_off(Aggregation::kAvg)};
  values = backend.Combine(Arithmetic::kMultiply, {values}, {values}, values.rows);
  moments.variance = backend.Aggregate(values, grouping, Aggregation::kAvg);
  return moments;
}

Vector builtins::Variance(Invocation& call) {
  const Groups groups(call.vectors[0].labels, call.call.grouping);
  return {groups.labels, MomentsOf(call.backend, std::move(call.vectors[0].values), groups.grouping).variance};
}

Vector builtins::Deviation(Invocation& call) {
  Vector variance = Variance(call);
  return {std::move(variance.labels), call.backend.Apply(compute::CellFunction::kSqrt, variance.values)};
}

Vector builtins::Quantile(Invocation& call) {
  const Extremes q(call.scalars[0]);
  if (!(q.max <= 1)) call.annotations.WarnUnlessQuantile(call.PlaceOf(0), q.max);
  if (q.min < 0) call.annotations.WarnUnlessQuantile(call.PlaceOf(0), q.min);
  const Groups groups(call.vectors[0].labels, call.call.grouping);
  return {groups.labels, call.backend.Quantile(call.vectors[0].values, groups.grouping, call.scalars[0])};
}

Vector builtins::CountValues(Invocation& call) {
  // Its entry in the list, its label's text and code, and their places in hash tables.
  constexpr uint64_t kBytesPerValue = 128;
  const std::string name(call.strings[0]);
  if (!IsLabelName(name)) FailExecution("invalid label name " + QuotedBytes(name));
  const Vector& input = call.vectors[0];
  const LabelFilter& filter = call.call.grouping;
  if (filter.excludes && std::ranges::count(FilteredNames(filter), name) != 0) {
    return Aggregate(call.backend, {Aggregation::kCount, filter}, input);
  }
  const Groups groups(input.labels.Drop({&name, 1}), filter);
  auto [counts, values] = call.backend.CountValues(input.values, groups.grouping);
  call.budget.Hold(values.size() * kBytesPerValue, "the labels of count_values");
  ColumnBuilder texts;
  std::vector<uint32_t> codes;
  std::vector<uint32_t> group_of_row;
  for (const auto [bits, group] : values) {
    call.interrupt.Check();
    codes.push_back(texts.CodeOf(ScalarValueText(FromBits(bits))));
    group_of_row.push_back(static_cast<uint32_t>(group));
  }
  LabelTable labels = groups.labels.Take(std::move(group_of_row));
  labels.Set(name, texts.Column(std::move(codes)));
  return {std::move(labels), std::move(counts)};
}

}  // namespace kiln::promql
