#pragma once

#include <optional>
#include <span>

#include "promql/engine.h"
#include "promql/testing/dice.h"
#include "promql/testing/oracle.h"

namespace kiln::promql {

struct RandomQuery {
  Query query;
  std::optional<oracle::Table> answer;  // Empty if the query must fail.
  size_t points = 0;                    // In a right answer.
};

// A query over an awkward fleet that has samples in `times`, with the oracle's answer.
RandomQuery MakeRandomQuery(std::span<const Series> fleet, TimeRange times, Dice& dice);

}  // namespace kiln::promql
