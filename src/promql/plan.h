#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compute/source.h"
#include "promql/ast.h"
#include "promql/engine.h"

namespace kiln::promql {

// Each operation takes its operands from a stack of instant vectors, and pushes its result.

struct AggregateOp {
  compute::Aggregation aggregation = compute::Aggregation::kSum;
  LabelFilter grouping;
};

// A selector, with the window function and the aggregation that are applied straight to it.
struct ScanOp {
  compute::ScanRequest request;  // Without `group_by`: whether to fuse depends on the series selected.
  bool drops_name = false;
  bool selects_one_metric = false;
  std::optional<AggregateOp> aggregate;
};

struct RankOp {
  Ranking ranking = Ranking::kLargest;
  double k = 0;
  LabelFilter grouping;
};

struct NegateOp {};

struct ScalarOp {
  compute::Arithmetic op = compute::Arithmetic::kAdd;
  double scalar = 0;
  bool scalar_on_left = false;
};

struct JoinOp {
  compute::Arithmetic op = compute::Arithmetic::kAdd;
  VectorMatching matching;
};

using Operation = std::variant<ScanOp, AggregateOp, RankOp, NegateOp, ScalarOp, JoinOp>;

// The times at which a query is evaluated.
struct Grid {
  int64_t start_ms = 0;
  int64_t step_ms = 1;
  uint32_t steps = 1;
};

struct Plan {
  ValueType type = ValueType::kVector;
  Grid grid;

  double scalar = 0;  // The answer, if the type is a scalar.
  std::string text;   // The answer, if the type is a string.
  // A range vector is the samples of the only selection. An instant vector is what the operations leave.
  std::vector<compute::Selection> selections;
  std::vector<Operation> operations;
};

// Throws kBadInput for a bad query or range, and for whatever Kiln does not evaluate.
Plan MakePlan(const Query& query);

}  // namespace kiln::promql
