#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "promql/plan.h"

namespace kiln::promql {

// Neighbouring operations of a plan that each shard of the data can run alone. Shards divide the series by their labels
// other than MetadataLabels, so that all which an operator matches by default lies together.
struct Fragment {
  // What a shard sends of the vector that they leave.
  enum class Kind : uint8_t {
    kRows,
    kAggregate,     // The last operation is an aggregation, or a scan with one: its group states.
    kUnaggregated,  // The same operations, but the input of that aggregation.
    kPresence,      // Only the steps at which any row has a value.
    kBest,          // The last is topk or the like, and is run once more over what each shard keeps.
    kMoments,       // The last is stdvar or stddev: its group states.
    kValueCounts,   // The last is count_values.
  };

  Kind kind = Kind::kRows;
  uint32_t begin = 0;
  uint32_t end = 0;
  uint32_t steps = 1;
  uint32_t vector_begin = 0;  // For kBest: where the parameter's operations end.
};

// The largest fragments, in order. They read only selections for which `is_sharded` holds.
std::vector<Fragment> FindFragments(const Plan& plan, const std::function<bool(size_t selection)>& is_sharded);

// Null unless `operation` aggregates.
const AggregateOp* AggregateOf(const Operation& operation);

// Differs between two plans of one query if a Fragment of one would mean something else in the other, as it might on a
// node of another release.
uint64_t ShapeOf(const Plan& plan);

}  // namespace kiln::promql
