#include "promql/sharding.h"

#include "base/error.h"
#include "gpu/trace.h"
#include "promql/aggregate.h"
#include "promql/builtins.h"

namespace kiln::promql {
namespace {

using FragmentKind = Fragment::Kind;

const Call& LastCall(const Plan& plan, const Fragment& fragment) {
  return *std::get<CallOp>(plan.operations[fragment.end - 1]).call;
}

const AggregateOp& LastAggregate(const Plan& plan, const Fragment& fragment) {
  const AggregateOp* aggregate = AggregateOf(plan.operations[fragment.end - 1]);
  KILN_CHECK(aggregate != nullptr);
  return *aggregate;
}

void DropAggregate(std::vector<Operation>& operations) {
  if (auto* scan = std::get_if<ScanOp>(&operations.back())) {
    scan->aggregate.reset();
  } else {
    operations.pop_back();
  }
}

// A pinned scan repeats its only step, which takes it for one cell.
void AppendAggregate(std::vector<Operation>& operations, AggregateOp aggregate) {
  KILN_CHECK(!operations.empty());
  auto* scan = std::get_if<ScanOp>(&operations.back());
  if (scan != nullptr && !(scan->is_pinned && compute::CellsPerStep(aggregate.aggregation) > 1)) {
    scan->aggregate = std::move(aggregate);
  } else {
    operations.emplace_back(std::move(aggregate));
  }
}

std::vector<Operation> OperationsOfShard(const Plan& plan, const Fragment& fragment) {
  std::vector<Operation> operations(plan.operations.begin() + fragment.begin, plan.operations.begin() + fragment.end);
  if (fragment.kind == FragmentKind::kAggregate || fragment.kind == FragmentKind::kUnaggregated)
    DropAggregate(operations);
  if (fragment.kind == FragmentKind::kAggregate) {
    const AggregateOp& whole = LastAggregate(plan, fragment);
    AppendAggregate(operations, {compute::StateOf(whole.aggregation), whole.grouping});
  }
  if (fragment.kind == FragmentKind::kPresence) AppendAggregate(operations, {compute::Aggregation::kGroup});
  if (fragment.kind == FragmentKind::kMoments) operations.pop_back();
  return operations;
}

Vector MomentPlanes(compute::Backend& backend, const Vector& input, const LabelFilter& filter) {
  const Groups groups(input.labels, filter);
  const compute::Matrix counts = backend.Aggregate(input.values, groups.grouping, compute::Aggregation::kCount);
  const auto [first, mean, variance] = MomentsOf(backend, input.values, groups.grouping);
  return {groups.labels, backend.JoinSteps(backend.JoinSteps(first, mean), backend.JoinSteps(variance, counts))};
}

Vector GatherVector(const Context& context, ShardedSnapshot& snapshot, const Query& query, const Plan& plan,
                    Fragment fragment) {
  const gpu::Trace trace("gather from the shards");
  compute::Backend& backend = context.backend;
  const Partial merged = snapshot.Gather(query, plan, fragment);
  context.annotations.Add(merged.annotations);
  if (fragment.kind == FragmentKind::kMoments) {
    const compute::Matrix variance = FinishVariance(backend, merged.cells, fragment.steps);
    const bool is_variance =
        std::get<Vector (*)(Invocation&)>(LastCall(plan, fragment).function->evaluation) == builtins::Variance;
    return {merged.labels, is_variance ? variance : backend.Apply(compute::CellFunction::kSqrt, variance)};
  }
  if (fragment.kind != FragmentKind::kAggregate)
    return {merged.labels, UploadMerged(backend, merged.cells, fragment.steps)};

  const AggregateOp& aggregate = LastAggregate(plan, fragment);
  if (auto values = FinishAggregation(backend, aggregate.aggregation, merged.cells, fragment.steps)) {
    return {merged.labels, std::move(*values)};
  }
  fragment.kind = FragmentKind::kUnaggregated;
  const Partial rows = snapshot.Gather(query, plan, fragment);
  return Aggregate(backend, aggregate, {rows.labels, UploadMerged(backend, rows.cells, fragment.steps)});
}

}  // namespace

Partial EvaluateFragment(compute::Snapshot& snapshot, const compute::QueryLimits& limits, const Plan& plan,
                         const Fragment& fragment) {
  if (fragment.begin >= fragment.end || fragment.end > plan.operations.size()) {
    throw Error(ErrorKind::kBadInput, "the query has no such fragment");
  }
  Partial partial;
  HostBudget budget(limits.memory_bytes_max);
  compute::Backend& backend = snapshot.backend();
  const Context context = {snapshot, backend, budget, limits.interrupt, partial.annotations, plan.span};
  auto vector = std::get<Vector>(RunOperations(context, OperationsOfShard(plan, fragment), plan.selections));
  if (fragment.kind == FragmentKind::kMoments)
    vector = MomentPlanes(backend, vector, LastCall(plan, fragment).grouping);
  if (MergingOf(plan, fragment) == Merging::kRows) vector = WithoutAbsentRows(backend, vector);
  partial.labels = std::move(vector.labels);
  partial.cells = backend.Download(vector.values);
  return partial;
}

Merging MergingOf(const Plan& plan, const Fragment& fragment) {
  switch (fragment.kind) {
    case FragmentKind::kAggregate:
      return MergingOf(LastAggregate(plan, fragment).aggregation);
    case FragmentKind::kPresence:
      return Merging::kFirst;
    case FragmentKind::kMoments:
      return Merging::kMoments;
    case FragmentKind::kValueCounts:
      return Merging::kSum;
    case FragmentKind::kRows:
    case FragmentKind::kUnaggregated:
    case FragmentKind::kBest:
      break;
  }
  return Merging::kRows;
}

std::vector<Replacement> ReplaceFragments(const Context& context, ShardedSnapshot& snapshot, const Query& query,
                                          const Plan& plan) {
  std::vector<Replacement> replacements;
  for (const Fragment& fragment :
       FindFragments(plan, [&](size_t selection) { return snapshot.IsSharded(selection); })) {
    const bool is_run_again = fragment.kind == FragmentKind::kBest;
    replacements.push_back({is_run_again ? fragment.vector_begin : fragment.begin,
                            fragment.end - (is_run_again ? 1 : 0),
                            [&, fragment] { return GatherVector(context, snapshot, query, plan, fragment); }});
  }
  return replacements;
}

}  // namespace kiln::promql
