#include "promql/evaluator.h"

#include "base/error.h"
#include "promql/aggregate.h"
#include "promql/join.h"
#include "promql/scan.h"

namespace kiln::promql {
namespace {

class Evaluator {
 public:
  Evaluator(compute::Snapshot& snapshot, const HostBudget& budget)
      : snapshot_(snapshot), backend_(snapshot.backend()), budget_(budget) {}

  Vector Run(std::span<const Operation> operations) {
    for (const Operation& operation : operations) {
      stack_.push_back(std::visit([this](const auto& op) { return Apply(op); }, operation));
    }
    KILN_CHECK(stack_.size() == 1);
    return Pop();
  }

 private:
  Vector Pop() {
    Vector top = std::move(stack_.back());
    stack_.pop_back();
    return top;
  }

  Vector Apply(const ScanOp& op) { return Scan(snapshot_, op); }
  Vector Apply(const AggregateOp& op) { return Aggregate(backend_, op, Pop()); }
  Vector Apply(const RankOp& op) { return Rank(backend_, op, Pop()); }

  Vector Apply(const NegateOp&) {
    Vector vector = Pop();
    vector.values = backend_.Negate(vector.values);
    return DropName(backend_, std::move(vector));
  }

  Vector Apply(const ScalarOp& op) {
    Vector vector = Pop();
    const uint32_t steps = vector.values.steps;
    compute::Operand left{backend_.Upload(std::vector<double>(steps, op.scalar), steps)};
    compute::Operand right{vector.values};
    if (!op.scalar_on_left) std::swap(left, right);
    vector.values = backend_.Combine(op.op, left, right, vector.rows());
    return DropName(backend_, std::move(vector));
  }

  Vector Apply(const JoinOp& op) {
    Vector right = Pop();
    return Join(backend_, op, Pop(), std::move(right), budget_);
  }

  compute::Snapshot& snapshot_;
  compute::Backend& backend_;
  const HostBudget& budget_;
  std::vector<Vector> stack_;
};

}  // namespace

Vector RunOperations(compute::Snapshot& snapshot, std::span<const Operation> operations, const HostBudget& budget) {
  return Evaluator(snapshot, budget).Run(operations);
}

}  // namespace kiln::promql
