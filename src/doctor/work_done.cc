#include "doctor/work_done.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/time.h"
#include "probe/names.h"
#include "promql/engine.h"

namespace kiln::doctor {
namespace {

using compute::WindowFunction;

// These bound the memory of a rate's scans.
constexpr int64_t kRateWindowsMax = 1000;
constexpr int64_t kRateCellsMax = 4'000'000;

// Unknown if the selection has no series.
template <typename Sum>
double SumOverSeries(compute::Source& source, const compute::Selection& selection, compute::QueryLimits limits,
                     Sum&& sum) {
  double total = kUnknown;
  promql::WithFailover([&](bool cpu_only) {
    limits.cpu_only |= cpu_only;
    const std::unique_ptr<compute::Snapshot> snapshot = source.Open({&selection, 1}, limits);
    if (snapshot->Labels(0).rows() > 0) total = sum(*snapshot);
  });
  return total;
}

compute::HostMatrix ScanToHost(compute::Snapshot& snapshot, WindowFunction function, compute::Windows windows) {
  return snapshot.backend().Download(snapshot.Scan({0, function, windows}).values);
}

// One series, by window. A sample stands until the next, unless more than two in a row are missing.
double AreaOf(std::span<const double> means, std::span<const double> firsts, std::span<const double> lasts,
              double start) {
  struct Gap {
    double seconds;
    double rate;
  };
  std::vector<Gap> gaps;
  double area = kUnknown;
  for (size_t i = 0, before = SIZE_MAX; i < means.size(); ++i) {
    if (!std::isfinite(means[i]) || lasts[i] < start) continue;
    const double first = std::max(firsts[i], start);
    if (lasts[i] > first) area = KnownOr(area, 0) + means[i] * (lasts[i] - first);
    if (before != SIZE_MAX) gaps.push_back({first - lasts[before], means[before]});
    before = i;
  }
  if (gaps.empty()) return area;
  const auto median = gaps.begin() + (gaps.size() - 1) / 2;
  std::ranges::nth_element(gaps, median, {}, &Gap::seconds);
  for (const Gap& gap : gaps) {
    if (gap.seconds < 3.5 * median->seconds) area = KnownOr(area, 0) + gap.rate * gap.seconds;
  }
  return area;
}

}  // namespace

double IncreaseOf(compute::Source& source, const compute::Selection& counters, const compute::QueryLimits& limits) {
  const TimeRange range = counters.range;
  return SumOverSeries(source, counters, limits, [&](compute::Snapshot& snapshot) {
    const compute::HostMatrix rises =
        ScanToHost(snapshot, WindowFunction::kIncrease,
                   {.first_end_ms = range.max_ms, .range_ms = range.max_ms - range.min_ms + 1});
    double total = kUnknown;
    for (size_t row = 0; row < rises.rows; ++row) {
      if (const double rise = rises.Row(row)[0]; std::isfinite(rise)) total = KnownOr(total, 0) + rise;
    }
    return total;
  });
}

double IntegralOf(compute::Source& source, const compute::Selection& rates, const compute::QueryLimits& limits) {
  const TimeRange range = rates.range;
  // Equal windows reach a little before the range.
  const compute::Selection wider = {rates.matchers, {range.min_ms - kRateWindowsMax, range.max_ms}};
  return SumOverSeries(source, wider, limits, [&](compute::Snapshot& snapshot) {
    const auto series = static_cast<int64_t>(snapshot.Labels(0).rows());
    const int64_t count = std::clamp<int64_t>(kRateCellsMax / series, 1, kRateWindowsMax);
    const int64_t width_ms = CeilDiv(range.max_ms - range.min_ms + 1, count);
    const compute::Windows windows = {range.max_ms - (count - 1) * width_ms, width_ms, width_ms,
                                      static_cast<uint32_t>(count)};
    const compute::HostMatrix means = ScanToHost(snapshot, WindowFunction::kAvg, windows);
    const compute::HostMatrix firsts = ScanToHost(snapshot, WindowFunction::kFirstTime, windows);
    const compute::HostMatrix lasts = ScanToHost(snapshot, WindowFunction::kLastTime, windows);
    double total = kUnknown;
    for (size_t row = 0; row < means.rows; ++row) {
      const double area = AreaOf(means.Row(row), firsts.Row(row), lasts.Row(row), Seconds(range.min_ms));
      if (IsKnown(area)) total = KnownOr(total, 0) + area;
    }
    return total;
  });
}

RecordedRuns ReadRuns(compute::Source& source, const compute::Selection& runs, const compute::QueryLimits& limits) {
  static constexpr std::array kSeries = {probe::kRunDurationSeries, probe::kRunStatusSeries, probe::kRunGpusSeries,
                                         probe::kRunEnergySeries};
  std::vector<compute::Selection> selections(kSeries.size(), runs);
  for (size_t i = 0; i < kSeries.size(); ++i) {
    selections[i].matchers.emplace_back(std::string(kMetricNameLabel), MatchOp::kEqual, std::string(kSeries[i]));
  }
  const std::unique_ptr<compute::Snapshot> snapshot = source.Open(selections, limits);

  // A run has one sample in each series, all with its labels and the time of its end.
  struct Run {
    std::string name;
    int64_t end_ms = 0;
    std::array<double, kSeries.size()> values = {kUnknown, kUnknown, kUnknown, kUnknown};
  };
  std::vector<Run> found;
  absl::flat_hash_map<std::pair<std::string, int64_t>, size_t> positions;
  std::vector<Label> labels;
  Samples samples;
  for (size_t i = 0; i < kSeries.size(); ++i) {
    const LabelTable table = snapshot->Labels(i).Drop(std::array{std::string(kMetricNameLabel)});
    const LabelRows rows(table);
    const LabelColumn names = table.Column(probe::kRunNameLabel);
    for (uint32_t row = 0; row < table.rows(); ++row) {
      limits.interrupt.Check();
      std::string key;
      rows.Get(row, labels);
      AppendLabelKey(labels, key);
      snapshot->ReadSamples(i, row, samples);
      for (size_t n = 0; n < samples.size(); ++n) {
        const auto [position, is_new] = positions.try_emplace({key, samples.times_ms[n]}, found.size());
        if (is_new) found.push_back({std::string(names[row]), samples.times_ms[n]});
        found[position->second].values[i] = samples.values[n];
      }
    }
  }

  RecordedRuns sums;
  for (const Run& run : found) {
    const auto [seconds, status, gpus, joules] = run.values;
    if (!(seconds > 0 && seconds < Seconds(kTimeMsMax))) continue;
    if (IsKnown(status) && status != 0) {
      ++sums.failed;
      continue;
    }
    ++sums.count;
    sums.seconds += seconds;
    sums.gpu_seconds += gpus > 0 ? seconds * gpus : kUnknown;
    sums.joules += joules;
    sums.times.Include({run.end_ms - std::llround(seconds * kSecondMs), run.end_ms});
    sums.names.insert(run.name);
  }
  return sums;
}

}  // namespace kiln::doctor
