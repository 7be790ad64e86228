#include "bench/fleet_query.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "model/labels.h"

namespace kiln::bench {
namespace {

using Function = FleetQuery::Function;
using Shape = FleetQuery::Shape;

constexpr size_t kTopCount = 10;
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

std::optional<double> Reduce(Function function, const Samples& samples, int64_t end_ms, int64_t window_ms) {
  if (samples.empty()) return std::nullopt;
  switch (function) {
    case Function::kLatest:
      return samples.values.back();
    case Function::kAvg:
      return std::reduce(samples.values.begin(), samples.values.end()) / static_cast<double>(samples.size());
    case Function::kMax:
      return std::ranges::max(samples.values);
    case Function::kRate:
      break;
  }
  return Rate(samples, end_ms, window_ms);
}

// The series of the answer that a GPU's series goes to.
std::string OutputOf(const FleetQuery& query, const History::Series& series) {
  const bool grouped = query.shape == Shape::kAvgBy || query.shape == Shape::kSumBy;
  std::vector<Label> labels;
  ForEachLabel(series.label_key, [&](Label label) {
    if (!grouped || label.name == query.by) labels.push_back(label);
  });
  if (!grouped && query.function == Function::kLatest) labels.push_back({kMetricNameLabel, series.metric});
  std::ranges::sort(labels);
  return FormatSeries(labels);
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
  }
  if (query.function != Function::kLatest) {
    const char* function = query.function == Function::kAvg   ? "avg_over_time"
                           : query.function == Function::kMax ? "max_over_time"
                                                              : "rate";
    text = fmt::format("{}({}[{}])", function, text, FormatDuration(WindowMs(query, range)));
  }
  if (query.shape == Shape::kTopTen) {
    text = fmt::format("topk({}, {})", kTopCount, text);
  } else if (query.shape != Shape::kOneDevice) {
    text = fmt::format("{} by ({}) ({})", query.shape == Shape::kAvgBy ? "avg" : "sum", query.by, text);
  }
  if (query.step_ms == 0) return {.text = text, .start_ms = range.max_ms, .end_ms = range.max_ms};
  constexpr int64_t kStepsMax = 11'000;
  const int64_t steps = std::clamp<int64_t>((range.max_ms - range.min_ms + 1) / query.step_ms, 1, kStepsMax);
  return {.text = text,
          .start_ms = range.max_ms - (steps - 1) * query.step_ms,
          .end_ms = range.max_ms,
          .step_ms = query.step_ms};
}

void CheckAnswer(const FleetQuery& query, sim::Metric metric, const sim::Fleet& fleet, TimeRange range, Answer answer,
                 ThreadPool& pool) {
  const sim::FleetOptions& options = fleet.options();
  const promql::Query promql = ToPromql(query, metric, options.gpus, range);
  const bool one_device = query.shape == Shape::kOneDevice;
  const size_t first = (std::ranges::find(options.metrics, metric) - options.metrics.begin()) * options.gpus +
                       (one_device ? ChosenDevice(options.gpus) : 0);
  const size_t count = one_device ? 1 : options.gpus;
  const int64_t window_ms = WindowMs(query, range);
  const std::vector<int64_t> times_ms =
      CheckedTimes(promql, static_cast<int64_t>(count) * CeilDiv(window_ms, options.interval_ms));

  std::vector<std::optional<double>> cells(count * times_ms.size());
  std::vector<std::string> outputs(count);
  pool.ParallelFor(CeilDiv(count, kGpusPerTask), [&](size_t task) {
    Samples samples;
    for (size_t i = task * kGpusPerTask; i < std::min(count, (task + 1) * kGpusPerTask); ++i) {
      outputs[i] = OutputOf(query, fleet.series()[first + i]);
      for (size_t t = 0; t < times_ms.size(); ++t) {
        fleet.Generate(first + i, {std::max(range.min_ms, times_ms[t] - window_ms + 1), times_ms[t]}, samples);
        cells[i * times_ms.size() + t] = Reduce(query.function, samples, times_ms[t], window_ms);
      }
    }
  });

  std::map<std::string, std::vector<size_t>> members;
  for (size_t i = 0; i < count; ++i) members[std::move(outputs[i])].push_back(i);
  Answer expected;
  for (const auto& [series, rows] : members) {
    for (size_t t = 0; t < times_ms.size(); ++t) {
      double sum = 0;
      double present = 0;
      for (const size_t i : rows) {
        const std::optional<double>& cell = cells[i * times_ms.size() + t];
        sum += cell.value_or(0);
        present += cell ? 1 : 0;
      }
      if (present > 0) expected[series].Add(times_ms[t], query.shape == Shape::kAvgBy ? sum / present : sum);
    }
  }

  KeepOnly(times_ms, promql, answer);
  if (query.shape == Shape::kTopTen) expected = TopTen(std::move(expected), answer);
  CompareAnswers(promql.text, answer, expected);
}

}  // namespace kiln::bench
