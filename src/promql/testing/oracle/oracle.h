#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "promql/testing/oracle/cell.h"
#include "promql/testing/script_runner.h"
#include "promql/testing/series.h"

// PromQL the plain way: step by step, over raw samples, with strings for labels. It shares only the parser with the
// engine. Beside an answer, it works out how far another right answer may differ.
namespace kiln::promql::oracle {

// Equal sets have the same address.
using Labels = const LabelSet*;

struct Element {
  Labels labels = nullptr;
  Cell cell;
  bool is_tied = false;  // A right answer may have a spare in its place.
};

enum class Certainty : uint8_t {
  kSure,
  kSwap,    // Spares may replace tied elements, one for one: the last places of a topk, or limitk.
  kSubset,  // Any of the tied elements and the spares will do: limit_ratio.
  kOpen,    // Even the series are in doubt, as after a comparison of two values that are too close to call.
};

// A vector at one time. A scalar has one element, with no labels.
struct Instant {
  std::vector<Element> elements;
  Certainty certainty = Certainty::kSure;
  std::vector<Element> spares;
};

enum class Order : uint8_t { kFree, kAscending, kDescending, kAsGiven };

struct Outcome {
  std::optional<std::string> failure;
  ResultType type = ResultType::kVector;
  std::string text;  // Of a string.
  std::map<int64_t, Instant> instants;
  Order order = Order::kFree;  // Of a vector.
  std::set<std::string> annotations;
  std::set<std::string> doubtful_annotations;
  // Some operand was not sure, so a right answer may fail or not, and have other annotations.
  bool has_doubt = false;
  std::unique_ptr<std::set<LabelSet>> labels = std::make_unique<std::set<LabelSet>>();
};

// How much a run of outcomes holds its answers to. Doubt must never be what lets a test pass.
class Tally {
 public:
  void Add(const Outcome& outcome);
  // Whether most queries had points, most of those held to six digits or more.
  bool IsTelling() const { return telling_ * 2 > queries_; }
  std::string Describe() const;

 private:
  size_t queries_ = 0;
  size_t telling_ = 0;
  size_t failures_ = 0;
  size_t points_ = 0;
  size_t sharp_points_ = 0;
};

// Each series is in time order. Throws kBadInput for a query that is malformed, or beyond floats.
Outcome Evaluate(std::span<const Series> stored, const Query& query);

// What is wrong with what `ask` returns or throws, or nothing. Annotations are compared by how they start.
std::string FindFault(const Outcome& outcome, const std::function<Answer()>& ask);

std::unique_ptr<Subject> NewSubject();

}  // namespace kiln::promql::oracle
