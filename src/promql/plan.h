#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compute/source.h"
#include "promql/annotations.h"
#include "promql/ast.h"
#include "promql/engine.h"

namespace kiln::promql {

// Each operation takes its operands from a stack of scalars and instant vectors, and pushes its result. Operations
// point into the syntax tree that their plan owns.

struct NumberOp {
  double value = 0;
  uint32_t steps = 1;
};

struct NegateOp {};

struct BinaryOp {
  const Binary* binary = nullptr;
};

struct AggregateOp {
  compute::Aggregation aggregation = compute::Aggregation::kSum;
  LabelFilter grouping;
};

// Of any function that is not one of a window, nor an AggregateOp.
struct CallOp {
  const Call* call = nullptr;
  compute::Steps steps;
  size_t operands = 0;
};

// A selector or a subquery, with the window function and the aggregation that are applied straight to it. Its operands
// are the function's scalar arguments, and then the subquery's result if that has any steps.
struct ScanOp {
  compute::ScanRequest request;  // Without `group_by`: whether to fuse depends on the series selected.
  compute::Steps steps;
  const Call* call = nullptr;              // Null if no function of a window was called by name.
  std::optional<compute::Steps> subquery;  // Its own steps.
  bool is_pinned = false;                  // By `@`: `request` has one window, which stands for all steps.
  std::optional<std::string> metric;       // If the selector names one.
  std::optional<AggregateOp> aggregate;

  bool DropsName() const { return call != nullptr && !call->function->Has(Function::kKeepsName); }
};

using Operation = std::variant<NumberOp, NegateOp, BinaryOp, AggregateOp, CallOp, ScanOp>;

struct Plan {
  ExprPtr root;
  QuerySpan span;
  compute::Steps steps;    // Of the answer: the query's, or those of a subquery that is the whole query.
  uint64_t steps_max = 0;  // Of the query and its subqueries.
  Annotations annotations;

  // The answer is what the operations leave. With none, it is a string, the samples of the only selection, or empty.
  std::vector<compute::Selection> selections;
  std::vector<Operation> operations;
};

// Throws kBadInput for a bad query or range, and kLimitExceeded for a subquery of too many steps.
Plan MakePlan(const Query& query);

// Throws kBadInput, naming it, for syntax that Kiln parses but does not evaluate.
void CheckSupported(const Expr& expr);

}  // namespace kiln::promql
