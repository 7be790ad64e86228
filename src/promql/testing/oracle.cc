#include "promql/testing/oracle.h"

#include <algorithm>
#include <cmath>

namespace kiln::promql::oracle {
namespace {

constexpr double kSumTolerance = 1e-9;
// For what rounds differently once its operands do, and for a GPU's pow and atan2.
constexpr double kRoundingTolerance = 1e-14;

Cell Inexact(double value, double relative_error, double error = 0) {
  return {value, std::isfinite(value) ? relative_error * std::abs(value) + error : 0};
}

double CompensatedSum(std::span<const double> values) {
  double sum = 0;
  double compensation = 0;
  for (const double x : values) {
    const double next = sum + x;
    if (std::isinf(next)) {
      compensation = 0;
    } else {
      compensation += std::abs(sum) >= std::abs(x) ? (sum - next) + x : (x - next) + sum;
    }
    sum = next;
  }
  return sum + compensation;
}

// `errors` is the sum of those of the values. No sum may overflow.
Cell Reduce(std::string_view name, std::span<const double> values, double errors) {
  const auto count = static_cast<double>(values.size());
  if (name == "count") return {count};
  if (name == "last") return {values.back()};
  if (name == "sum") return Inexact(CompensatedSum(values), kSumTolerance, errors);
  if (name == "avg") return Inexact(CompensatedSum(values) / count, kSumTolerance, errors / count);
  const bool largest = name == "max";
  double best = values.front();
  for (const double value : values) {
    if (std::isnan(best) || (largest ? value > best : value < best)) best = value;
  }
  return Inexact(best, 0, errors);
}

Cell Extrapolate(std::string_view function, const Samples& samples, int64_t end_ms, int64_t range_ms) {
  const auto seconds = [](int64_t ms) { return static_cast<double>(ms) / 1000; };
  const std::vector<double>& values = samples.values;
  const bool counter = function != "delta";
  double difference = values.back() - values.front();
  for (size_t i = 1; counter && i < values.size(); ++i) {
    if (values[i] < values[i - 1]) difference += values[i - 1];
  }
  const double span = seconds(samples.times_ms.back() - samples.times_ms.front());
  const double average = span / static_cast<double>(values.size() - 1);
  double head = seconds(samples.times_ms.front() - (end_ms - range_ms));
  double tail = seconds(end_ms - samples.times_ms.back());
  if (head >= 1.1 * average) head = average / 2;
  if (tail >= 1.1 * average) tail = average / 2;
  if (counter && difference > 0 && values.front() >= 0) head = std::min(head, span * (values.front() / difference));
  double factor = (span + head + tail) / span;
  if (function == "rate") factor /= seconds(range_ms);
  return Inexact(difference * factor, kSumTolerance);
}

std::optional<Cell> OneWindow(std::string_view function, const Samples& all, int64_t end_ms, int64_t range_ms) {
  const size_t begin = std::ranges::upper_bound(all.times_ms, end_ms - range_ms) - all.times_ms.begin();
  const size_t end = std::ranges::upper_bound(all.times_ms, end_ms) - all.times_ms.begin();
  if (function.empty()) {
    if (begin == end || IsStale(all.values[end - 1])) return std::nullopt;
    return Cell{all.values[end - 1]};
  }
  Samples inside;
  for (size_t i = begin; i < end; ++i) {
    if (!IsStale(all.values[i])) inside.Add(all.times_ms[i], all.values[i]);
  }
  if (inside.empty()) return std::nullopt;
  if (function.ends_with("_over_time")) return Reduce(function.substr(0, function.find('_')), inside.values, 0);
  if (inside.size() < 2) return std::nullopt;
  return Extrapolate(function, inside, end_ms, range_ms);
}

LabelSet WithoutName(LabelSet labels) {
  for (const char* name : {"__name__", "__type__", "__unit__"}) labels.erase(name);
  return labels;
}

LabelSet Filtered(LabelSet labels, const Filter& filter) {
  std::erase_if(labels, [&](const auto& label) {
    const bool listed = std::ranges::count(filter.names, label.first) != 0;
    return filter.excludes ? listed || label.first == "__name__" : !listed;
  });
  return labels;
}

size_t StepsOf(const Table& table) { return table.empty() ? 0 : table.begin()->second.size(); }

void Put(Table& table, const LabelSet& labels, size_t step, size_t steps, Cell cell) {
  Row& row = table.try_emplace(labels, steps).first->second;
  if (row[step]) throw Ambiguous();
  row[step] = cell;
}

struct Member {
  const LabelSet* labels;
  Cell cell;
};

// Calls `visit(group's labels, step, members)` wherever a group has members.
template <typename Visit>
void ForEachGroup(const Table& table, const Filter& filter, Visit&& visit) {
  std::map<LabelSet, std::vector<const Table::value_type*>> groups;
  for (const auto& series : table) groups[Filtered(series.first, filter)].push_back(&series);
  for (const auto& [labels, group] : groups) {
    for (size_t step = 0; step < StepsOf(table); ++step) {
      std::vector<Member> members;
      for (const auto* series : group) {
        if (series->second[step]) members.push_back({&series->first, *series->second[step]});
      }
      if (!members.empty()) visit(labels, step, members);
    }
  }
}

// The operands of %, ^ and atan2 must be exact, and a divisor's error must be small beside it.
Cell Calculate(std::string_view op, Cell left, Cell right) {
  const double a = left.value;
  const double b = right.value;
  const double rounding = left.error + right.error > 0 ? kRoundingTolerance : 0;
  if (op == "+") return Inexact(a + b, rounding, left.error + right.error);
  if (op == "-") return Inexact(a - b, rounding, left.error + right.error);
  if (op == "*") return Inexact(a * b, rounding, left.error * (std::abs(b) + right.error) + right.error * std::abs(a));
  if (op == "/") return Inexact(a / b, rounding, (left.error + right.error * std::abs(a / b)) / std::abs(b));
  if (op == "%") return {std::fmod(a, b)};
  return Inexact(op == "^" ? std::pow(a, b) : std::atan2(a, b), kRoundingTolerance);
}

}  // namespace

Table Window(std::string_view function, std::span<const Series* const> series, std::span<const int64_t> ends_ms,
             int64_t range_ms) {
  const bool keeps_name = function.empty() || function == "last_over_time";
  Table table;
  for (const Series* one : series) {
    Row row;
    for (const int64_t end_ms : ends_ms) row.push_back(OneWindow(function, one->samples, end_ms, range_ms));
    if (std::ranges::none_of(row, &std::optional<Cell>::has_value)) continue;
    if (!table.emplace(keeps_name ? one->labels : WithoutName(one->labels), row).second) throw Ambiguous();
  }
  return table;
}

Table Aggregate(std::string_view aggregator, const Filter& filter, const Table& input) {
  Table table;
  ForEachGroup(input, filter, [&](const LabelSet& labels, size_t step, const std::vector<Member>& members) {
    std::vector<double> values;
    double errors = 0;
    for (const Member& member : members) {
      values.push_back(member.cell.value);
      errors += member.cell.error;
    }
    Put(table, labels, step, StepsOf(input), Reduce(aggregator, values, errors));
  });
  return table;
}

Table Rank(std::string_view aggregator, size_t k, const Filter& filter, const Table& input, size_t& points) {
  const double sign = aggregator == "topk" ? 1 : -1;
  const auto surely_beats = [&](const Cell& a, const Cell& b) {
    if (std::isnan(a.value) || std::isnan(b.value)) return !std::isnan(a.value);
    return sign * a.value - a.error > sign * b.value + b.error;
  };
  Table table;
  points = 0;
  ForEachGroup(input, filter, [&](const LabelSet&, size_t step, const std::vector<Member>& members) {
    points += std::min(k, members.size());
    for (const Member& member : members) {
      size_t better = 0;
      size_t worse = 0;
      for (size_t i = 0; i < members.size() && better < k; ++i) {
        better += surely_beats(members[i].cell, member.cell);
        worse += surely_beats(member.cell, members[i].cell);
      }
      if (better == k) continue;
      Put(table, *member.labels, step, StepsOf(input),
          {member.cell.value, member.cell.error, members.size() - worse > k});
    }
  });
  return table;
}

Table WithScalar(std::string_view op, const Table& input, double scalar, bool scalar_on_left) {
  Table table;
  for (const auto& [labels, row] : input) {
    const LabelSet nameless = WithoutName(labels);
    for (size_t step = 0; step < row.size(); ++step) {
      if (!row[step]) continue;
      const Cell cell = scalar_on_left ? Calculate(op, {scalar}, *row[step]) : Calculate(op, *row[step], {scalar});
      Put(table, nameless, step, row.size(), cell);
    }
  }
  return table;
}

Table Join(std::string_view op, const Matching& matching, const Table& left, const Table& right) {
  const bool one_on_left = matching.group == "group_right";
  const size_t steps = std::max(StepsOf(left), StepsOf(right));
  std::vector<std::map<LabelSet, std::vector<Member>>> ones(steps);
  ForEachGroup(one_on_left ? left : right, matching.signature,
               [&](const LabelSet& signature, size_t step, const auto& members) { ones[step][signature] = members; });
  Table table;
  std::vector<bool> checked(steps);
  ForEachGroup(one_on_left ? right : left, matching.signature, [&](const LabelSet& signature, size_t step, auto& many) {
    if (!checked[step] && std::ranges::any_of(ones[step], [](const auto& group) { return group.second.size() > 1; })) {
      throw Ambiguous();
    }
    checked[step] = true;
    const auto found = ones[step].find(signature);
    if (found == ones[step].end()) return;
    if (matching.group.empty() && many.size() > 1) throw Ambiguous();
    const Member& one = found->second.front();
    for (const Member& member : many) {
      LabelSet labels = WithoutName(*member.labels);
      if (matching.group.empty()) labels = Filtered(labels, matching.signature);
      for (const std::string& name : matching.included) {
        labels.erase(name);
        if (one.labels->contains(name)) labels[name] = one.labels->at(name);
      }
      Put(table, labels, step, steps,
          one_on_left ? Calculate(op, one.cell, member.cell) : Calculate(op, member.cell, one.cell));
    }
  });
  return table;
}

}  // namespace kiln::promql::oracle
