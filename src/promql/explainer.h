#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "base/time.h"
#include "promql/context.h"
#include "promql/explanation.h"
#include "promql/plan.h"
#include "tuning/stages.h"

namespace kiln::promql {

// Times the parts of one query, which end one after another on its thread. What it does itself counts for none.
class Explainer {
 public:
  // A stage of the host's, before any operation.
  void EndStage(std::string name);
  // `result` is null for a scalar. It waits for the GPU, which would otherwise run ahead into the next part.
  void EndOperation(const Context& context, std::span<const compute::Selection> selections, const Operation& operation,
                    size_t operands, const Vector* result);
  // The same for operations that other nodes ran, of which this was the last.
  void EndGathering(const Context& context, std::span<const compute::Selection> selections, const Operation& last,
                    const Vector& result);
  // Ends the last stage, which has made an answer of so many series from what the operations left.
  Explanation Finish(const Context& context, size_t series);

 private:
  struct Node {
    PlanPart part;
    std::vector<size_t> inputs;
  };

  // The part that has just ended. It takes the last `inputs` of those that no other has taken.
  PlanPart& Add(std::string_view backend, size_t inputs);
  void Restart();

  std::vector<Node> nodes_;
  std::vector<size_t> untaken_;
  size_t stages_ = 0;
  tuning::StageTotals waits_before_ = tuning::ThreadStages();
  Stopwatch stopwatch_;
};

}  // namespace kiln::promql
