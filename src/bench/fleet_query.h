#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/thread_pool.h"
#include "base/time.h"
#include "bench/answer.h"
#include "bench/churn.h"
#include "promql/engine.h"
#include "sim/fleet.h"

namespace kiln::bench {

// A query about a simulated fleet, as data from which both its PromQL and its right answer follow.
// The defaults are the headline query.
struct FleetQuery {
  enum class Function { kLatest, kAvg, kMax, kRate, kInstantRate, kChanges, kDeviation, kSlope, kQuantile, kSubquery };
  // kCountAboveBy compares each series with a constant, and kJoinBy matches it with itself, before they are summed.
  // kUsedShareBy divides used by used and free memory, and kTrainingBy joins the training jobs of JobInfo, before
  // means.
  enum class Shape {
    kAvgBy,
    kSumBy,
    kQuantileBy,
    kCountAboveBy,
    kJoinBy,
    kUsedShareBy,
    kTrainingBy,
    kTopTen,
    kOneDevice
  };

  std::string_view name;
  Function function = Function::kAvg;
  int64_t window_ms = 5 * kMinuteMs;  // 0 is all of the range. For kLatest it is the lookback.
  int64_t step_ms = 5 * kMinuteMs;    // 0 makes an instant query.
  Shape shape = Shape::kAvgBy;
  std::string_view by = "region";
  std::string_view region;     // If given, only its GPUs are selected.
  bool by_host_regex = false;  // Only the first 1,000 hosts are selected.
  bool timed_with_json = true;
};

// The query over `range`, with its last step at the range's end.
promql::Query ToPromql(const FleetQuery& query, sim::Metric metric, size_t gpus, TimeRange range);

// Computes the answer from the simulator, sample by sample and without the engine, as if the fleet's samples in `range`
// were stored. It checks the times of all steps and, for all series, the values of the first, the last and some
// between. Throws kInternal if `answer` is wrong.
void CheckAnswer(const FleetQuery& query, sim::Metric metric, const sim::Fleet& fleet, TimeRange range, Answer answer,
                 ThreadPool& pool, Churn churn = {});

}  // namespace kiln::bench
