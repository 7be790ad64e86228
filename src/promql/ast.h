#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "model/matcher.h"
#include "promql/duration.h"
#include "promql/functions.h"
#include "promql/operators.h"
#include "promql/place.h"

namespace kiln::promql {

struct Expr;
using ExprPtr = std::unique_ptr<Expr>;

// Picks the labels that count: `by` and `on` list them; `without` and `ignoring` list those that do not.
struct LabelFilter {
  std::vector<std::string> names;  // Sorted, each once.
  bool excludes = false;
};

// `@ 100`, `@ start()` or `@ end()`.
struct At {
  enum class Kind : uint8_t { kTime, kStart, kEnd };

  Place place;
  Kind kind = Kind::kTime;
  double seconds = 0;
};

// The experimental `anchored` or `smoothed`.
struct EdgeMode {
  Place place;
  std::string_view keyword;
};

struct TimeModifiers {
  std::optional<Duration> offset;
  std::optional<At> at;
};

struct Number {
  double value = 0;
};

struct String {
  std::string value;
};

struct Selector {
  std::vector<Matcher> matchers;  // The metric's name is one of them, however it was written.
  std::optional<Duration> range;
  TimeModifiers time;
  std::optional<EdgeMode> edge_mode;
};

struct Subquery {
  Place bracket;
  ExprPtr operand;
  Duration range;
  std::optional<Duration> step;
  TimeModifiers time;
};

// Of a function or an aggregator.
struct Call {
  const Function* function = nullptr;
  std::vector<ExprPtr> arguments;
  LabelFilter grouping;
};

struct Unary {
  bool negates = false;
  ExprPtr operand;
};

enum class Cardinality : uint8_t { kOneToOne, kManyToOne, kOneToMany };

struct VectorMatching {
  LabelFilter signature{.excludes = true};
  Cardinality cardinality = Cardinality::kOneToOne;
  std::vector<std::string> included;  // Copied from the "one" side. Sorted, each once.
};

// The experimental `fill`, `fill_left` and `fill_right`.
struct Fill {
  Place place;
  std::string_view keyword;  // The first that was given.
  std::optional<double> left;
  std::optional<double> right;
};

struct Binary {
  const BinaryOperator* op = nullptr;
  Place op_place;
  ExprPtr left;
  ExprPtr right;
  bool returns_bool = false;
  VectorMatching matching;
  std::optional<Fill> fill;
};

// A well-typed expression. It borrows nothing from the query's text.
struct Expr {
  using Node = std::variant<Number, String, Selector, Subquery, Call, Unary, Binary>;

  Place place;
  Node node;
  ValueType type = ValueType::kScalar;
  uint32_t height = 1;  // The number of nodes on the longest path down from this one.
  bool parenthesized = false;
};

}  // namespace kiln::promql
