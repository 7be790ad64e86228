#include "promql/evaluator.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "compute/cell_math.h"
#include "gpu/trace.h"
#include "promql/aggregate.h"
#include "promql/builtins.h"
#include "promql/join.h"
#include "promql/scan.h"

namespace kiln::promql {
namespace {

using compute::Arithmetic;
using compute::CellFunction;

constexpr std::array kOperationTraces = {"number",      "negation", "binary operator",
                                         "aggregation", "function", "selector"};
static_assert(kOperationTraces.size() == std::variant_size_v<Operation>);

Scalar CombineScalars(Arithmetic op, Scalar left, const Scalar& right) {
  for (size_t step = 0; step < left.size(); ++step) left[step] = compute::Calculate(op, left[step], right[step]);
  return left;
}

Vector ApplyToCells(compute::Backend& backend, CellFunction function, Vector vector) {
  vector.values = backend.Apply(function, vector.values);
  return DropName(backend, std::move(vector));
}

// Runs each kind of entry that the table of functions can have.
struct Invoker {
  Invocation& call;

  Value operator()(Vector (*builtin)(Invocation&)) const { return builtin(call); }
  Value operator()(Scalar (*builtin)(Invocation&)) const { return builtin(call); }

  Value operator()(CellFunction function) const {
    if (!call.vectors.empty()) return ApplyToCells(call.backend, function, std::move(call.vectors[0]));
    return ApplyToCells(call.backend, function, {LabelTable(1), UploadRow(call.backend, builtins::Time(call))});
  }

  Value operator()(Arithmetic op) const {
    if (call.vectors.empty()) return CombineScalars(op, std::move(call.scalars[0]), call.scalars[1]);
    if (call.scalars.empty()) call.scalars.emplace_back(call.steps.count, 1.0);
    Vector& vector = call.vectors[0];
    vector.values =
        call.backend.Combine(op, {vector.values}, {UploadRow(call.backend, call.scalars[0])}, vector.rows());
    return DropName(call.backend, std::move(vector));
  }

  // The planner makes other operations of these.
  Value operator()(compute::WindowFunction /*function*/) const { FailCheck("planned", __FILE_NAME__, __LINE__); }
  Value operator()(compute::Aggregation /*aggregation*/) const { FailCheck("planned", __FILE_NAME__, __LINE__); }
};

class Evaluator {
 public:
  explicit Evaluator(const Context& context) : context_(context) {}

  Value Run(std::span<const Operation> operations, std::span<const compute::Selection> selections, Explainer* explainer,
            std::span<const Replacement> replacements) {
    for (size_t next = 0; next < operations.size(); ++next) {
      if (!replacements.empty() && replacements.front().begin == next) {
        const Vector gathered = replacements.front().result();
        next = replacements.front().end - 1;
        replacements = replacements.subspan(1);
        if (explainer != nullptr) explainer->EndGathering(context_, selections, operations[next], gathered);
        stack_.emplace_back(gathered);
        continue;
      }
      const Operation& operation = operations[next];
      const gpu::Trace trace(kOperationTraces[operation.index()]);
      context_.interrupt.Check();
      const size_t height = stack_.size();
      Value value = std::visit([this](const auto& op) -> Value { return this->Apply(op); }, operation);
      if (explainer != nullptr) {
        explainer->EndOperation(context_, selections, operation, height - stack_.size(), std::get_if<Vector>(&value));
      }
      scalar_bytes_ += BytesOf(value);
      context_.budget.Check(scalar_bytes_, "the scalars of the query");
      stack_.push_back(std::move(value));
    }
    KILN_CHECK(stack_.size() == 1);
    return Pop();
  }

 private:
  static uint64_t BytesOf(const Value& value) {
    const auto* scalar = std::get_if<Scalar>(&value);
    return scalar == nullptr ? 0 : scalar->size() * sizeof(double);
  }

  Value Pop() {
    KILN_CHECK(!stack_.empty());
    Value top = std::move(stack_.back());
    stack_.pop_back();
    scalar_bytes_ -= BytesOf(top);
    return top;
  }

  static Scalar Apply(const NumberOp& op) { return Scalar(op.steps, op.value); }

  Vector Apply(const AggregateOp& op) { return Aggregate(context_.backend, op, std::get<Vector>(Pop())); }

  Value Apply(const NegateOp& /*op*/) {
    Value value = Pop();
    if (auto* vector = std::get_if<Vector>(&value))
      return ApplyToCells(context_.backend, CellFunction::kNegate, std::move(*vector));
    for (double& cell : std::get<Scalar>(value)) cell = compute::Calculate(CellFunction::kNegate, cell);
    return value;
  }

  Value Apply(const BinaryOp& op) {
    const Binary& binary = *op.binary;
    Value right = Pop();
    Value left = Pop();
    if (std::holds_alternative<Scalar>(left)) {
      if (const auto* scalar = std::get_if<Scalar>(&right)) {
        return CombineScalars(OperationOf(binary), std::get<Scalar>(std::move(left)), *scalar);
      }
      std::swap(left, right);
    }
    auto& vector = std::get<Vector>(left);
    if (const auto* scalar = std::get_if<Scalar>(&right))
      return CombineWithScalar(context_.backend, binary, std::move(vector), *scalar);
    return Join(context_, binary, std::move(vector), std::get<Vector>(std::move(right)));
  }

  Value Apply(const CallOp& op) {
    Invocation call = {context_, *op.call, op.steps};
    for (size_t i = 0; i < op.operands; ++i) {
      Value operand = Pop();
      if (auto* scalar = std::get_if<Scalar>(&operand)) {
        call.scalars.push_back(std::move(*scalar));
      } else {
        call.vectors.push_back(std::get<Vector>(std::move(operand)));
      }
    }
    std::ranges::reverse(call.scalars);
    std::ranges::reverse(call.vectors);
    for (const ExprPtr& argument : op.call->arguments) {
      if (const auto* string = std::get_if<String>(&argument->node)) call.strings.emplace_back(string->value);
    }
    return std::visit(Invoker{call}, op.call->function->evaluation);
  }

  Vector Apply(const ScanOp& op) {
    const bool has_subquery = op.subquery && op.subquery->count > 0;
    const Vector subquery = has_subquery ? std::get<Vector>(Pop()) : Vector();
    std::vector<Scalar> scalars(op.call == nullptr ? 0 : op.call->arguments.size() - 1);
    for (size_t i = scalars.size(); i-- > 0;) scalars[i] = std::get<Scalar>(Pop());
    if (op.subquery && !has_subquery) return NoSeries(op.steps.count);
    return Scan(context_, op, scalars, has_subquery ? &subquery : nullptr);
  }

  const Context& context_;
  std::vector<Value> stack_;
  uint64_t scalar_bytes_ = 0;  // Of those on the stack.
};

}  // namespace

Value RunOperations(const Context& context, std::span<const Operation> operations,
                    std::span<const compute::Selection> selections, Explainer* explainer,
                    std::span<const Replacement> replacements) {
  return Evaluator(context).Run(operations, selections, explainer, replacements);
}

}  // namespace kiln::promql
