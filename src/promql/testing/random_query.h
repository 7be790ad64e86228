#pragma once

#include <cstdint>
#include <string>

#include "model/sample.h"
#include "promql/engine.h"
#include "promql/testing/dice.h"

namespace kiln::promql {

struct RandomQuery {
  Query query;
  // The same with its duration arithmetic worked out, so that the oracle need not trust the engine's.
  Query plain;
};

// A well-typed query from the whole language, over an awkward fleet that has samples in `times`. Its work is within a
// small multiple of reading the fleet.
RandomQuery MakeRandomQuery(TimeRange times, Dice& dice);

// `query` with one or two of its tokens dropped, added or replaced. Most such texts are malformed.
std::string Mutated(const std::string& query, Dice& dice);

// With its times, to repeat it by hand.
std::string Describe(const Query& query);

}  // namespace kiln::promql
