// Range selectors, subqueries, and the functions of their windows.

#include <fmt/format.h>

#include <algorithm>

#include "promql/testing/oracle/parts.h"

namespace kiln::promql::oracle {
namespace {

// One series of a range vector, over all of a query's windows, without stale markers.
struct Track {
  Labels labels = nullptr;
  std::vector<int64_t> times_ms;
  std::vector<Cell> cells;
};

struct RangeVector {
  int64_t range_ms = 0;
  std::vector<int64_t> ends_ms;  // By step.
  std::vector<Track> tracks;
  std::vector<int64_t> open_ms;  // A subquery's times at which it is not sure.
};

struct Window {
  Times times_ms;
  Cells cells;  // Not empty.
  int64_t range_ms = 0;
  int64_t end_ms = 0;
  int64_t now_ms = 0;
};

// The positions of the times in (end - range, end].
std::pair<size_t, size_t> Inside(Times times_ms, int64_t end_ms, int64_t range_ms) {
  return {std::ranges::upper_bound(times_ms, end_ms - range_ms) - times_ms.begin(),
          std::ranges::upper_bound(times_ms, end_ms) - times_ms.begin()};
}

RangeVector ReadSelector(Evaluator& evaluator, const Selector& selector, Times times) {
  if (selector.edge_mode) FailUnsupported(selector.edge_mode->place, selector.edge_mode->keyword);
  RangeVector range{selector.range->ResolvePositiveMs(evaluator.span()), evaluator.Shifted(selector.time, times)};
  const int64_t whole_ms = range.ends_ms.back() - range.ends_ms.front() + range.range_ms;
  for (const Series* series : evaluator.Matching(selector.matchers)) {
    Track& track = range.tracks.emplace_back(Track{evaluator.Intern(series->labels)});
    const Samples& samples = series->samples;
    const auto [begin, end] = Inside(samples.times_ms, range.ends_ms.back(), whole_ms);
    for (size_t i = begin; i < end; ++i) {
      if (IsStale(samples.values[i])) continue;
      track.times_ms.push_back(samples.times_ms[i]);
      track.cells.push_back({samples.values[i]});
    }
  }
  return range;
}

RangeVector ReadSubquery(Evaluator& evaluator, const Subquery& subquery, Times times) {
  RangeVector range{subquery.range.ResolvePositiveMs(evaluator.span()), evaluator.Shifted(subquery.time, times)};
  const int64_t step_ms =
      subquery.step ? subquery.step->ResolvePositiveMs(evaluator.span()) : evaluator.query().subquery_step_ms;
  const int64_t after_ms = range.ends_ms.front() - range.range_ms;
  std::vector<int64_t> inner_ms;
  for (int64_t time_ms = after_ms / step_ms * step_ms; time_ms <= range.ends_ms.back(); time_ms += step_ms) {
    if (time_ms > after_ms) inner_ms.push_back(time_ms);
  }
  const Steps steps = evaluator.Evaluate(*subquery.operand, inner_ms);
  std::unordered_map<Labels, size_t> positions;
  for (size_t step = 0; step < steps.size(); ++step) {
    if (steps[step].certainty != Certainty::kSure) range.open_ms.push_back(inner_ms[step]);
    for (const Element& element : steps[step].elements) {
      const auto [position, is_new] = positions.emplace(element.labels, range.tracks.size());
      if (is_new) range.tracks.push_back({element.labels});
      range.tracks[position->second].times_ms.push_back(inner_ms[step]);
      range.tracks[position->second].cells.push_back(element.cell);
    }
  }
  return range;
}

RangeVector Read(Evaluator& evaluator, const Expr& expr, Times times) {
  const auto* selector = std::get_if<Selector>(&expr.node);
  return selector ? ReadSelector(evaluator, *selector, times)
                  : ReadSubquery(evaluator, std::get<Subquery>(expr.node), times);
}

Cell Extrapolate(std::string_view function, const Window& window) {
  const Cells cells = window.cells;
  const bool is_counter = function != "delta";
  Cell change = Calculate("-", cells.back(), cells.front());
  for (size_t i = 1; is_counter && i < cells.size(); ++i) {
    if (cells[i].value < cells[i - 1].value) change = Calculate("+", change, cells[i - 1]);
    if (AreTooClose(cells[i], cells[i - 1])) change = Any(change.value);
  }
  const double span = Seconds(window.times_ms.back() - window.times_ms.front());
  const double average = span / static_cast<double>(cells.size() - 1);
  double head = Seconds(window.times_ms.front() - (window.end_ms - window.range_ms));
  double tail = Seconds(window.end_ms - window.times_ms.back());
  if (head >= 1.1 * average) head = average / 2;
  if (tail >= 1.1 * average) tail = average / 2;
  const Cell result = Across(change, cells.front(), [&](double difference, double first) {
    const bool reaches_zero = is_counter && difference > 0 && first >= 0;
    const double factor = (span + (reaches_zero ? std::min(head, span * (first / difference)) : head) + tail) / span;
    return difference * (function == "rate" ? factor / Seconds(window.range_ms) : factor);
  });
  return Near(result.value, kSumTolerance, result.error);
}

Cell LastChange(std::string_view function, const Window& window) {
  const size_t last = window.cells.size() - 1;
  const Cell before = window.cells[last - 1];
  Cell change = Calculate("-", window.cells[last], before);
  if (function == "idelta") return change;
  if (window.cells[last].value < before.value) change = window.cells[last];
  if (AreTooClose(window.cells[last], before)) change = Any(change.value);
  return Calculate("/", change, {Seconds(window.times_ms[last] - window.times_ms[last - 1])});
}

Cell CountChanges(std::string_view function, Cells cells) {
  Cell count;
  for (size_t i = 1; i < cells.size(); ++i) {
    const double before = cells[i - 1].value;
    const double after = cells[i].value;
    count.value +=
        function == "resets" ? after < before : after != before && !(std::isnan(after) && std::isnan(before));
    count.error += AreTooClose(cells[i], cells[i - 1]);
  }
  return count;
}

struct Line {
  Cell slope;
  Cell intercept;
};

// Least squares, with x in seconds from `origin_ms`.
Line FitLine(const Window& window, int64_t origin_ms) {
  const Cells cells = window.cells;
  const auto count = static_cast<double>(cells.size());
  const auto x_of = [&](size_t i) { return Seconds(window.times_ms[i] - origin_ms); };
  CompensatedSum sum_x, sum_y, sum_xy, sum_xx;
  double x_size = 0, y_size = 0, y_error = 0;
  bool is_constant = std::isfinite(cells.front().value);
  for (size_t i = 0; i < cells.size(); ++i) {
    sum_x.Add(x_of(i));
    sum_y.Add(cells[i].value);
    sum_xy.Add(x_of(i) * cells[i].value);
    sum_xx.Add(x_of(i) * x_of(i));
    x_size = std::max(x_size, std::abs(x_of(i)));
    if (std::isfinite(cells[i].value)) y_size = std::max(y_size, std::abs(cells[i].value));
    y_error = std::max(y_error, cells[i].error);
    is_constant = is_constant && cells[i].value == cells.front().value;
  }
  if (is_constant && y_error == 0) return {{0}, cells.front()};
  const double variance = sum_xx.Total() - sum_x.Total() * sum_x.Total() / count;
  const double slope = (sum_xy.Total() - sum_x.Total() * sum_y.Total() / count) / variance;
  const double intercept = sum_y.Total() / count - slope * sum_x.Total() / count;
  if (y_size > 1e280) return {Any(slope), Any(intercept)};
  // Both the covariance and the variance are differences of sums that were rounded at their own, far greater size.
  const double rounding = 1e-15 * count * x_size * (y_size + (std::isfinite(slope) ? std::abs(slope) : 0) * x_size);
  const double slope_error = (rounding + count * x_size * y_error) / std::abs(variance);
  return {Near(slope, kSumTolerance, slope_error),
          Near(intercept, kSumTolerance, y_error + 1e-15 * y_size + slope_error * x_size)};
}

Cell Smooth(Cells cells, Cell smoothing, Cell trend_factor) {
  const double sf = smoothing.value;
  const double tf = trend_factor.value;
  double previous = 0;
  double level = cells[0].value;
  double trend = cells[1].value - cells[0].value;
  for (size_t i = 1; i < cells.size(); ++i) {
    if (i > 1) trend = tf * (level - previous) + (1 - tf) * trend;
    previous = level;
    level = sf * cells[i].value + (1 - sf) * (level + trend);
  }
  // No sample, and no rounding, weighs more than twice the number of steps that follow it.
  double error = smoothing.IsExact() && trend_factor.IsExact() ? 0 : HUGE_VAL;
  for (const Cell& cell : cells) {
    if (!cell.IsExact()) error += 2 * static_cast<double>(cells.size()) * (cell.error + 1e-15 * std::abs(cell.value));
  }
  return Near(level, kSumTolerance, error);
}

void CheckFactor(Evaluator& evaluator, Cell factor, std::string_view what, std::string_view symbol) {
  if (!factor.IsExact()) evaluator.NoteDoubt();
  if (factor.value <= 0 || factor.value >= 1) {
    Fail(fmt::format("invalid {} factor. Expected: 0 < {} < 1, got: {:f}", what, symbol, factor.value));
  }
}

Cell MedianDeviation(Cells cells) {
  const Cell median = Quantile({0.5}, cells);
  std::vector<Cell> deviations;
  for (const Cell& cell : cells) {
    if (std::isnan(cell.value)) return Near(NAN, 0, median.error);
    deviations.push_back(*Apply("abs", Calculate("-", cell, median)));
  }
  return Quantile({0.5}, deviations);
}

// Of equal values, the last.
Cell TimeOfExtreme(bool largest, const Window& window) {
  size_t best = 0;
  for (size_t i = 0; i < window.cells.size(); ++i) {
    if (!RanksBefore(window.cells[best].value, window.cells[i].value, largest)) best = i;
  }
  const double seconds = Seconds(window.times_ms[best]);
  for (size_t i = 0; i < window.cells.size(); ++i) {
    if (i != best && AreTooClose(window.cells[i], window.cells[best])) return Any(seconds);
  }
  return {seconds};
}

std::optional<Cell> OfWindow(Evaluator& evaluator, std::string_view function, const Window& window, Cells scalars) {
  if (function == "quantile_over_time") {
    evaluator.CheckQuantile(scalars[0]);
    return Quantile(scalars[0], window.cells);
  }
  if (function == "mad_over_time") return MedianDeviation(window.cells);
  if (function == "ts_of_first_over_time") return Cell{Seconds(window.times_ms.front())};
  if (function == "ts_of_last_over_time") return Cell{Seconds(window.times_ms.back())};
  if (function.starts_with("ts_of_")) return TimeOfExtreme(function == "ts_of_max_over_time", window);
  if (function == "absent_over_time") return Cell{1};
  if (function.ends_with("_over_time")) return Reduce(function.substr(0, function.find('_')), window.cells);
  if (function == "changes" || function == "resets") return CountChanges(function, window.cells);
  if (function == "double_exponential_smoothing") {
    CheckFactor(evaluator, scalars[0], "smoothing", "sf");
    CheckFactor(evaluator, scalars[1], "trend", "tf");
  }
  if (window.cells.size() < 2) return std::nullopt;
  if (function == "double_exponential_smoothing") return Smooth(window.cells, scalars[0], scalars[1]);
  if (function == "irate" || function == "idelta") return LastChange(function, window);
  if (function == "deriv") return FitLine(window, window.times_ms.front()).slope;
  if (function != "predict_linear") return Extrapolate(function, window);
  const Line line = FitLine(window, window.now_ms);
  return Calculate("+", Calculate("*", line.slope, scalars[0]), line.intercept);
}

void CheckCounterName(Evaluator& evaluator, const std::string& name) {
  for (const std::string_view suffix : {"_total", "_sum", "_count", "_bucket"}) {
    if (name.empty() || name.ends_with(suffix)) return;
  }
  evaluator.Annotate(kInfoPrefix, fmt::format("metric might not be a counter, name does not end in "
                                              "_total/_sum/_count/_bucket: \"{}\"",
                                              name));
}

}  // namespace

Steps EvaluateWindowFunction(Evaluator& evaluator, const Call& call, Times times) {
  const std::string_view function = call.function->name;
  const Expr& argument = *call.arguments[call.function->signature.find('r')];
  const std::vector<Steps> arguments = evaluator.EvaluateArguments(call, times);
  const RangeVector range = Read(evaluator, argument, times);
  Steps result = StepsAfter(arguments, times.size());
  std::vector<std::vector<Cell>> scalars(times.size());
  for (size_t step = 0; step < times.size(); ++step) {
    for (const Steps& scalar : arguments) {
      if (!scalar.empty()) scalars[step].push_back(ScalarOf(scalar[step]));
    }
    const auto [begin, end] = Inside(range.open_ms, range.ends_ms[step], range.range_ms);
    if (begin != end) result[step].certainty = Certainty::kOpen;
  }
  const bool keeps_name =
      function == "last_over_time" || function == "first_over_time" || function == "absent_over_time";
  Relabeling nameless(evaluator, DropName);
  std::set<Labels> answered;
  for (const Track& track : range.tracks) {
    const Labels labels = keeps_name ? track.labels : nameless(track.labels);
    bool has_points = false;
    for (size_t step = 0; step < times.size(); ++step) {
      const auto [begin, end] = Inside(track.times_ms, range.ends_ms[step], range.range_ms);
      if (begin == end) continue;
      const Window window{Times(track.times_ms).subspan(begin, end - begin),
                          Cells(track.cells).subspan(begin, end - begin), range.range_ms, range.ends_ms[step],
                          times[step]};
      const std::optional<Cell> cell = OfWindow(evaluator, function, window, scalars[step]);
      if (cell) result[step].elements.push_back({labels, *cell});
      has_points = has_points || cell;
    }
    if (!has_points) continue;
    // Here two series may not share their labels even at different steps.
    if (!answered.insert(labels).second) FailSameLabels();
    if (function == "rate" || function == "increase") CheckCounterName(evaluator, ValueOf(*track.labels, kName));
  }
  return function == "absent_over_time" ? Absent(evaluator, argument, std::move(result)) : std::move(result);
}

std::map<int64_t, Instant> EvaluateRangeVector(Evaluator& evaluator, const Expr& expr, int64_t time_ms) {
  const RangeVector range = Read(evaluator, expr, {&time_ms, 1});
  std::map<int64_t, Instant> instants;
  for (const Track& track : range.tracks) {
    for (size_t i = 0; i < track.cells.size(); ++i) {
      instants[track.times_ms[i]].elements.push_back({track.labels, track.cells[i]});
    }
  }
  for (const int64_t open_ms : range.open_ms) instants[open_ms].certainty = Certainty::kOpen;
  return instants;
}

}  // namespace kiln::promql::oracle
