#include "bench/fleet_query.h"

#include <absl/container/inlined_vector.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "bench/job_info.h"
#include "model/labels.h"

namespace kiln::bench {
namespace {

using Function = FleetQuery::Function;
using Shape = FleetQuery::Shape;

constexpr size_t kTopCount = 10;
constexpr double kQuantileRank = 0.99;
constexpr double kThreshold = 90;
constexpr size_t kRegexHosts = 1000;
constexpr std::string_view kHostRegex = "gpu-node-00[0-9]{3}";
constexpr size_t kGpusPerTask = 64;
// More steps are checked while that takes fewer samples than this.
constexpr int64_t kCheckedSamples = 200'000'000;
constexpr int64_t kCheckedStepsMin = 5;

size_t ChosenDevice(size_t gpus) { return gpus * 5 / 7; }

int64_t WindowMs(const FleetQuery& query, TimeRange range) {
  return query.window_ms != 0 ? query.window_ms : range.max_ms - range.min_ms + 1;
}

// Of a counter that never falls and stands far above zero.
std::optional<double> Rate(const Samples& samples, int64_t end_ms, int64_t window_ms) {
  if (samples.size() < 2) return std::nullopt;
  const auto span = static_cast<double>(samples.times_ms.back() - samples.times_ms.front());
  const double gap = span / static_cast<double>(samples.size() - 1);
  const auto reach = [&](int64_t ms) {
    return static_cast<double>(ms) >= 1.1 * gap ? gap / 2 : static_cast<double>(ms);
  };
  const double covered =
      span + reach(samples.times_ms.front() - (end_ms - window_ms)) + reach(end_ms - samples.times_ms.back());
  return (samples.values.back() - samples.values.front()) * covered / span / (static_cast<double>(window_ms) / 1000);
}

double Mean(std::span<const double> values) {
  return std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
}

double Covariance(std::span<const double> x, std::span<const double> y) {
  const auto product = [mean_x = Mean(x), mean_y = Mean(y)](double a, double b) { return (a - mean_x) * (b - mean_y); };
  return std::inner_product(x.begin(), x.end(), y.begin(), 0.0, std::plus(), product) / static_cast<double>(x.size());
}

double Quantile(std::vector<double> values) {
  const double rank = kQuantileRank * static_cast<double>(values.size() - 1);
  const auto lower = values.begin() + static_cast<ptrdiff_t>(rank);
  std::ranges::nth_element(values, lower);
  const double upper = lower + 1 == values.end() ? *lower : *std::min_element(lower + 1, values.end());
  return std::lerp(*lower, upper, rank - std::floor(rank));
}

// The largest of the values that an instant selector gives at the whole minutes of the window.
std::optional<double> MaxOfMinutes(const Samples& samples, int64_t end_ms, int64_t window_ms) {
  std::optional<double> largest;
  for (int64_t time_ms = end_ms / kMinuteMs * kMinuteMs; time_ms > end_ms - window_ms; time_ms -= kMinuteMs) {
    const auto through = std::ranges::upper_bound(samples.times_ms, time_ms) - samples.times_ms.begin();
    if (through > 0) largest = std::max(largest.value_or(-HUGE_VAL), samples.values[through - 1]);
  }
  return largest;
}

std::optional<double> Reduce(Function function, const Samples& samples, int64_t end_ms, int64_t window_ms) {
  const std::vector<double>& values = samples.values;
  const size_t count = samples.size();
  if (count < (function == Function::kInstantRate || function == Function::kSlope ? 2 : 1)) return std::nullopt;
  switch (function) {
    case Function::kLatest:
      return values.back();
    case Function::kAvg:
      return Mean(values);
    case Function::kMax:
      return std::ranges::max(values);
    case Function::kRate:
      return Rate(samples, end_ms, window_ms);
    case Function::kInstantRate:
      return (values.back() - values[count - 2]) / kiln::Seconds(samples.times_ms.back() - samples.times_ms[count - 2]);
    case Function::kChanges:
      return std::inner_product(values.begin() + 1, values.end(), values.begin(), 0.0, std::plus(),
                                std::not_equal_to());
    case Function::kDeviation:
      return std::sqrt(Covariance(values, values));
    case Function::kSlope: {
      std::vector<double> seconds(count);
      for (size_t i = 0; i < count; ++i) seconds[i] = kiln::Seconds(samples.times_ms[i] - end_ms);
      return Covariance(seconds, values) / Covariance(seconds, seconds);
    }
    case Function::kQuantile:
      return Quantile(values);
    case Function::kSubquery:
      break;
  }
  return MaxOfMinutes(samples, end_ms, window_ms);
}

// `values` is not empty.
double Aggregate(Shape shape, std::vector<double> values) {
  if (shape == Shape::kQuantileBy) return Quantile(std::move(values));
  for (double& value : values) {
    if (shape == Shape::kCountAboveBy) value = value > kThreshold ? 1 : 0;
    if (shape == Shape::kJoinBy) value /= value + 1;
  }
  const bool is_mean = shape == Shape::kAvgBy || shape == Shape::kUsedShareBy || shape == Shape::kTrainingBy;
  return is_mean ? Mean(values) : std::reduce(values.begin(), values.end());
}

std::string FunctionText(Function function, const std::string& selector, const std::string& window) {
  constexpr std::array kNames = {"",      "avg_over_time", "max_over_time",    "rate",
                                 "irate", "changes",       "stddev_over_time", "deriv"};
  if (function == Function::kLatest) return selector;
  if (function == Function::kQuantile)
    return fmt::format("quantile_over_time({}, {}[{}])", kQuantileRank, selector, window);
  if (function == Function::kSubquery) return fmt::format("max_over_time({}[{}:1m])", selector, window);
  return fmt::format("{}({}[{}])", kNames[static_cast<size_t>(function)], selector, window);
}

std::string ShapeText(const FleetQuery& query, const std::string& operand) {
  switch (query.shape) {
    case Shape::kAvgBy:
      return fmt::format("avg by ({}) ({})", query.by, operand);
    case Shape::kSumBy:
      return fmt::format("sum by ({}) ({})", query.by, operand);
    case Shape::kQuantileBy:
      return fmt::format("quantile by ({}) ({}, {})", query.by, kQuantileRank, operand);
    case Shape::kCountAboveBy:
      return fmt::format("sum by ({}) ({} > bool {})", query.by, operand, kThreshold);
    case Shape::kJoinBy:
      return fmt::format("sum by ({0}) ({1} / ({1} + 1))", query.by, operand);
    case Shape::kUsedShareBy:
      return fmt::format("avg by ({0}) ({1} / ({1} + {2}))", query.by, operand, MetricName(sim::Metric::kMemoryFree));
    case Shape::kTrainingBy:
      return fmt::format("avg by ({}) ({} * on (UUID) group_left ({}) {})", query.by, operand, JobInfo::kLabel,
                         JobInfo::kTrainingSelector);
    case Shape::kTopTen:
      return fmt::format("topk({}, {})", kTopCount, operand);
    case Shape::kOneDevice:
      break;
  }
  return operand;
}

// The series of the answer that a GPU's series goes to.
std::string OutputOf(const FleetQuery& query, const History::Series& series) {
  const bool grouped = query.shape < Shape::kTopTen;
  std::vector<Label> labels;
  ForEachLabel(series.label_key, [&](Label label) {
    if (!grouped || label.name == query.by) labels.push_back(label);
  });
  if (!grouped && query.function == Function::kLatest) labels.push_back({kMetricNameLabel, series.metric});
  std::ranges::sort(labels);
  return FormatSeries(labels);
}

std::vector<size_t> SelectedGpus(const FleetQuery& query, size_t gpus) {
  if (query.shape == Shape::kOneDevice) return {ChosenDevice(gpus)};
  std::vector<size_t> selected;
  for (size_t gpu = 0; gpu < gpus; ++gpu) {
    const std::string_view region = sim::kRegions[gpu / sim::kGpusPerHost % sim::kRegions.size()];
    if (query.by_host_regex && gpu / sim::kGpusPerHost >= kRegexHosts) break;
    if (query.shape == Shape::kTrainingBy && !JobInfo::Trains(gpu)) continue;
    if (query.region.empty() || query.region == region) selected.push_back(gpu);
  }
  return selected;
}

std::vector<int64_t> CheckedTimes(const promql::Query& query, int64_t samples_per_step) {
  if (query.start_ms == query.end_ms) return {query.end_ms};
  const int64_t steps = (query.end_ms - query.start_ms) / *query.step_ms + 1;
  const int64_t count = std::min(steps, std::max(kCheckedStepsMin, kCheckedSamples / samples_per_step));
  std::vector<int64_t> times_ms(count);
  for (int64_t i = 0; i < count; ++i) times_ms[i] = query.start_ms + i * (steps - 1) / (count - 1) * *query.step_ms;
  return times_ms;
}

// The fleet has no gaps, so every series has a point at every step, the first perhaps aside.
void KeepOnly(const std::vector<int64_t>& times_ms, const promql::Query& query, Answer& answer) {
  for (auto& [series, samples] : answer) {
    Samples kept;
    for (size_t i = 0; i < samples.size(); ++i) {
      const auto later_steps = static_cast<int64_t>(samples.size() - 1 - i);
      if (samples.times_ms[i] != query.end_ms - later_steps * query.step_ms.value_or(0)) {
        FailAnswer(query.text, fmt::format("{} does not have one point at each step", series));
      }
      if (std::ranges::binary_search(times_ms, samples.times_ms[i])) kept.Add(samples.times_ms[i], samples.values[i]);
    }
    samples = std::move(kept);
  }
}

// Of equal values, any may be chosen, so `got` breaks the ties.
Answer TopTen(Answer all, const Answer& got) {
  std::vector<std::pair<double, std::string>> ranked;
  for (const auto& [series, samples] : all) {
    ranked.emplace_back(got.contains(series) ? samples.values[0] * (1 + 1e-9) + 1e-300 : samples.values[0], series);
  }
  std::ranges::sort(ranked, std::greater());
  for (size_t i = kTopCount; i < ranked.size(); ++i) all.erase(ranked[i].second);
  return all;
}

}  // namespace

promql::Query ToPromql(const FleetQuery& query, sim::Metric metric, size_t gpus, TimeRange range) {
  std::string text(sim::MetricName(metric));
  if (query.shape == Shape::kOneDevice) {
    const size_t gpu = ChosenDevice(gpus);
    text +=
        fmt::format(R"({{Hostname="{}",gpu="{}"}})", sim::HostName(gpu / sim::kGpusPerHost), gpu % sim::kGpusPerHost);
  } else if (!query.region.empty()) {
    text += fmt::format(R"({{region="{}"}})", query.region);
  } else if (query.by_host_regex) {
    text += fmt::format(R"({{Hostname=~"{}"}})", kHostRegex);
  }
  text = ShapeText(query, FunctionText(query.function, text, FormatDuration(WindowMs(query, range))));
  if (query.step_ms == 0) return {.text = text, .start_ms = range.max_ms, .end_ms = range.max_ms};
  constexpr int64_t kStepsMax = 11'000;
  const int64_t steps = std::clamp<int64_t>((range.max_ms - range.min_ms + 1) / query.step_ms, 1, kStepsMax);
  return {.text = text,
          .start_ms = range.max_ms - (steps - 1) * query.step_ms,
          .end_ms = range.max_ms,
          .step_ms = query.step_ms};
}

void CheckAnswer(const FleetQuery& query, sim::Metric metric, const sim::Fleet& fleet, TimeRange range, Answer answer,
                 ThreadPool& pool, Churn churn) {
  const sim::FleetOptions& options = fleet.options();
  const promql::Query promql = ToPromql(query, metric, options.gpus, range);
  const auto series_of = [&](sim::Metric wanted, size_t gpu) {
    return (std::ranges::find(options.metrics, wanted) - options.metrics.begin()) * options.gpus + gpu;
  };
  const std::vector<size_t> gpus = SelectedGpus(query, options.gpus);
  const size_t count = gpus.size();
  const int64_t window_ms = WindowMs(query, range);
  const int64_t read_ms = window_ms + (query.function == Function::kSubquery ? promql.lookback_ms : 0);
  const std::vector<int64_t> times_ms =
      CheckedTimes(promql, static_cast<int64_t>(count) * CeilDiv(window_ms, options.interval_ms));

  std::vector<absl::InlinedVector<double, 2>> cells(count * times_ms.size());  // One for each of a GPU's pods.
  std::vector<std::string> outputs(count);
  pool.ParallelFor(CeilDiv(count, kGpusPerTask), [&](size_t task) {
    Samples samples;
    for (size_t i = task * kGpusPerTask; i < std::min(count, (task + 1) * kGpusPerTask); ++i) {
      const History::Series& series = fleet.series()[series_of(metric, gpus[i])];
      outputs[i] = OutputOf(query, series);
      for (size_t t = 0; t < times_ms.size(); ++t) {
        for (int64_t from_ms = std::max(range.min_ms, times_ms[t] - read_ms + 1); from_ms <= times_ms[t];) {
          const TimeRange life = Intersection(churn.LifeAt(series.label_key, from_ms), {from_ms, times_ms[t]});
          const auto cell_of = [&](sim::Metric wanted) {
            fleet.Generate(series_of(wanted, gpus[i]), life, samples);
            return Reduce(query.function, samples, times_ms[t], window_ms);
          };
          std::optional<double> cell = cell_of(metric);
          if (cell && query.shape == Shape::kUsedShareBy)
            *cell /= *cell + cell_of(sim::Metric::kMemoryFree).value_or(0);
          if (cell) cells[i * times_ms.size() + t].push_back(*cell);
          from_ms = life.max_ms + 1;
        }
      }
    }
  });

  std::map<std::string, std::vector<size_t>> members;
  for (size_t i = 0; i < count; ++i) members[std::move(outputs[i])].push_back(i);
  Answer expected;
  for (const auto& [series, rows] : members) {
    for (size_t t = 0; t < times_ms.size(); ++t) {
      std::vector<double> values;
      for (const size_t i : rows) std::ranges::copy(cells[i * times_ms.size() + t], std::back_inserter(values));
      if (!values.empty()) expected[series].Add(times_ms[t], Aggregate(query.shape, std::move(values)));
    }
  }

  KeepOnly(times_ms, promql, answer);
  if (query.shape == Shape::kTopTen) expected = TopTen(std::move(expected), answer);
  CompareAnswers(promql.text, answer, expected);
}

}  // namespace kiln::bench
