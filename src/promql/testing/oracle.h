#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "promql/testing/series.h"

// PromQL the plain way: step by step, over raw samples, with strings for labels. It shares no logic with the engine.
// Functions and operators go by their PromQL names.
namespace kiln::promql::oracle {

struct Cell {
  double value = 0;
  double error = 0;   // How far a right answer may lie from `value`. Only sums bring any in.
  bool tied = false;  // It competes with its equals for the last places of a topk, so a right answer may lack it.
};

using Row = std::vector<std::optional<Cell>>;  // By step.
using Table = std::map<LabelSet, Row>;

// Thrown where Prometheus would fail the query.
struct Ambiguous {};

// `by` or `on`; or, if it excludes, `without` or `ignoring`.
struct Filter {
  std::vector<std::string> names;
  bool excludes = false;
};

struct Matching {
  Filter signature{.excludes = true};
  std::string group;  // Empty, "group_left" or "group_right".
  std::vector<std::string> included;
};

// An empty `function` is an instant selector. Each series is in time order.
Table Window(std::string_view function, std::span<const Series* const> series, std::span<const int64_t> ends_ms,
             int64_t range_ms);
Table Aggregate(std::string_view aggregator, const Filter& filter, const Table& input);
// Sets `points` to the number of cells that a right answer has, ties or not.
Table Rank(std::string_view aggregator, size_t k, const Filter& filter, const Table& input, size_t& points);
Table WithScalar(std::string_view op, const Table& input, double scalar, bool scalar_on_left);
Table Join(std::string_view op, const Matching& matching, const Table& left, const Table& right);

}  // namespace kiln::promql::oracle
