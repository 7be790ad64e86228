#include "storage/test_store.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/error.h"
#include "storage/bulk_sink.h"

namespace kiln::storage {
namespace {

using compute::WindowFunction;
using namespace std::string_literals;

const std::string kName(kMetricNameLabel);

// They differ only in case, mean something in a path or a URL, or are too long for a file's name, and then differ late.
const std::array<std::string, kOddMetrics + 1>& TestMetrics() {
  static const std::array<std::string, kOddMetrics + 1> names = {"m",
                                                                 "gpu:util_total",
                                                                 "M",
                                                                 "../a/b",
                                                                 "..%2Fa%2Fb",
                                                                 "é=☃ ?#*\\\n\0."s,
                                                                 "..",
                                                                 std::string(300, 'x') + "1",
                                                                 std::string(300, 'x') + "2"};
  return names;
}

bool Picks(const compute::Selection& selection, int series) {
  TestLabels labels = LabelsOfSeries(series);
  return std::ranges::all_of(selection.matchers,
                             [&](const Matcher& matcher) { return matcher.Matches(labels[matcher.name()]); });
}

// The sum and the number of the samples that are no stale markers, in some windows.
struct Totals {
  double sum = 0;
  double count = 0;

  void Add(const std::map<int64_t, uint64_t>& samples, TimeRange window) {
    for (auto sample = samples.lower_bound(window.min_ms), end = samples.upper_bound(window.max_ms); sample != end;
         ++sample) {
      if (sample->second == kStaleBits) continue;
      sum += FromBits(sample->second);
      ++count;
    }
  }

  bool Gives(WindowFunction function, double cell) const {
    if (count == 0 || IsStale(cell)) return count == 0 && IsStale(cell);
    if (function == WindowFunction::kCount) return cell == count;
    if (std::isnan(sum)) return std::isnan(cell);
    return cell == sum || (std::isfinite(sum) && std::abs(cell - sum) <= 1e-9 * std::abs(sum));
  }
};

// A row that is wholly absent may be there or not.
template <typename Key, typename KeyOf>
void ExpectTotals(const std::map<Key, std::vector<double>>& rows, const Contents& expected, WindowFunction function,
                  compute::Windows windows, KeyOf&& key_of) {
  std::map<Key, std::vector<Totals>> totals;
  for (const auto& [key, cells] : rows) totals[key].resize(windows.steps);
  for (const auto& [series, samples] : expected) {
    std::vector<Totals>& row = totals.try_emplace(key_of(series), windows.steps).first->second;
    for (uint32_t step = 0; step < windows.steps; ++step) row[step].Add(samples, windows[step]);
  }
  for (const auto& [key, row] : totals) {
    for (uint32_t step = 0; step < windows.steps; ++step) {
      const double cell = rows.contains(key) ? rows.at(key)[step] : StaleMarker();
      ASSERT_TRUE(row[step].Gives(function, cell))
          << fmt::format("{} from {} to {} gives {}, and has {} samples that add up to {}", key, windows[step].min_ms,
                         windows[step].max_ms, cell, row[step].count, row[step].sum);
    }
  }
}

}  // namespace

TestLabels LabelsOfSeries(int series) {
  const int metric = series / kIdsPerMetric;
  const int id = series % kIdsPerMetric;
  TestLabels labels = {{kName, TestMetrics().at(metric)}};
  if (metric == 0 || id > 0) labels["id"] = std::to_string(id);
  if (metric == 0 || id == 0) return labels;
  // A Parquet file may have columns of its own with such names.
  static const std::array<std::string, 8> names = {"value", "time", "timestamp", "metric", "day", "ID", "a.b", "ü ☃"};
  labels[names[id % names.size()]] = id % 3 == 0 ? "\"a\",\n\\ é\0"s : "x";
  labels["zone"] = std::to_string(id % 2);
  return labels;
}

int SeriesWithLabels(const TestLabels& labels) {
  const auto metric = std::ranges::find(TestMetrics(), labels.at(kName));
  KILN_CHECK(metric != TestMetrics().end());
  const int series = SeriesNumber(static_cast<int>(metric - TestMetrics().begin()),
                                  labels.contains("id") ? std::stoi(labels.at("id")) : 0);
  if (labels != LabelsOfSeries(series)) throw Error(ErrorKind::kInternal, fmt::format("no series is {}", labels));
  return series;
}

std::vector<TestLabels> LabelsIn(const LabelTable& table) {
  const LabelRows rows(table);
  std::vector<TestLabels> all(table.rows());
  std::vector<Label> labels;
  for (size_t row = 0; row < all.size(); ++row) {
    rows.Get(row, labels);
    for (const auto& [name, value] : labels) all[row].emplace(name, value);
  }
  return all;
}

std::vector<int> SeriesIn(const LabelTable& table) {
  std::vector<int> series;
  for (const TestLabels& labels : LabelsIn(table)) series.push_back(SeriesWithLabels(labels));
  EXPECT_EQ(std::set(series.begin(), series.end()).size(), series.size())
      << fmt::format("a series is listed twice in {}", series);
  return series;
}

std::vector<TestSample> Ticks(int series_count, int64_t first_ms, int64_t period_ms, int ticks) {
  std::vector<TestSample> samples;
  for (int tick = 0; tick < ticks; ++tick) {
    for (int series = 0; series < series_count; ++series) {
      samples.push_back({series, first_ms + tick * period_ms, static_cast<double>((tick * 7 + series) % 101)});
    }
  }
  return samples;
}

Batch BatchOf(const std::vector<TestSample>& samples) {
  Batch batch;
  std::map<int, std::pair<uint32_t, uint32_t>> positions;  // Of each series' metric and label key.
  for (const auto& [series, time_ms, value] : samples) {
    const auto [entry, is_new] = positions.try_emplace(series);
    auto& [metric, label_key] = entry->second;
    if (is_new) {
      const TestLabels all = LabelsOfSeries(series);
      std::vector<Label> labels;
      for (const auto& [name, text] : all) {
        if (name != kName) labels.push_back({name, text});
      }
      std::string key;
      AppendLabelKey(labels, key);
      metric = batch.metrics.Add(all.at(kName));
      label_key = batch.label_keys.Add(key);
    }
    batch.AddField(metric, value);
    batch.EndEvent(label_key, time_ms);
  }
  return batch;
}

void LoadSamples(Store& store, const std::vector<TestSample>& samples) {
  BulkSink(store, /*held_samples_max=*/1).Write(BatchOf(samples));
}

void AddTo(Contents& contents, const std::vector<TestSample>& samples) {
  for (const auto& [series, time_ms, value] : samples) contents[series].emplace(time_ms, BitsOf(value));
}

void DeleteFrom(Contents& contents, std::span<const compute::Selection> selections) {
  for (const compute::Selection& selection : selections) {
    for (auto& [series, samples] : contents) {
      if (!Picks(selection, series) || selection.range.empty()) continue;
      samples.erase(samples.lower_bound(selection.range.min_ms), samples.upper_bound(selection.range.max_ms));
    }
  }
  std::erase_if(contents, [](const auto& series) { return series.second.empty(); });
}

Contents SelectFrom(const Contents& contents, const compute::Selection& selection) {
  Contents selected;
  for (const auto& [series, samples] : contents) {
    if (!Picks(selection, series) || selection.range.empty()) continue;
    const auto begin = samples.lower_bound(selection.range.min_ms);
    const auto end = samples.upper_bound(selection.range.max_ms);
    if (begin != end) selected[series].insert(begin, end);
  }
  return selected;
}

uint64_t CountOf(const Contents& contents) {
  uint64_t count = 0;
  for (const auto& [series, samples] : contents) count += samples.size();
  return count;
}

TimeRange TimesOf(const Contents& contents) {
  TimeRange times = TimeRange::Empty();
  for (const auto& [series, samples] : contents) times.Include({samples.begin()->first, samples.rbegin()->first});
  return times;
}

std::string Difference(const Contents& found, const Contents& expected) {
  constexpr int kNamedMax = 5;
  if (found == expected) return "";
  std::string text;
  const auto name_those_only_in = [&](const Contents& one, const Contents& other, std::string_view what) {
    int count = 0;
    for (const auto& [series, samples] : one) {
      for (const auto& [time_ms, bits] : samples) {
        if (other.contains(series) && other.at(series).contains(time_ms) && other.at(series).at(time_ms) == bits) {
          continue;
        }
        if (++count > kNamedMax) continue;
        text += fmt::format("series {} at {} is {} ({:#x}); ", series, time_ms, FromBits(bits), bits);
      }
    }
    text += fmt::format("{} samples are {}. ", count, what);
  };
  name_those_only_in(expected, found, "missing");
  name_those_only_in(found, expected, "not expected");
  return text;
}

std::vector<compute::Selection> SelectAll(TimeRange range) {
  return {{{Matcher(kName, MatchOp::kNotEqual, "")}, range}};
}

std::vector<compute::Selection> SelectIds(const std::string& regex, TimeRange range) {
  return {{{Matcher("id", MatchOp::kRegex, regex)}, range}};
}

Contents ContentsOf(compute::Snapshot& snapshot, size_t selection) {
  const std::vector<int> rows = SeriesIn(snapshot.Labels(selection));
  Contents contents;
  Samples samples;
  for (uint32_t row = 0; row < rows.size(); ++row) {
    snapshot.ReadSamples(selection, row, samples);
    if (samples.empty()) continue;
    EXPECT_EQ(std::ranges::adjacent_find(samples.times_ms, std::greater_equal()), samples.times_ms.end())
        << "a time of series " << rows[row] << " is repeated or out of order";
    auto& series = contents[rows[row]];
    for (size_t i = 0; i < samples.size(); ++i) {
      series.emplace_hint(series.end(), samples.times_ms[i], BitsOf(samples.values[i]));
    }
  }
  return contents;
}

Contents ContentsOf(Store& store) { return ContentsOf(*store.Open(SelectAll(), {})); }

std::map<int, std::vector<double>> ScanBySeries(compute::Snapshot& snapshot, WindowFunction function,
                                                compute::Windows windows) {
  const auto [labels, values] = snapshot.Scan({0, function, windows});
  const compute::HostMatrix cells = snapshot.backend().Download(values);
  const std::vector<int> series = SeriesIn(labels);
  std::map<int, std::vector<double>> rows;
  for (size_t row = 0; row < cells.rows; ++row) rows[series[row]].assign(cells.Row(row).begin(), cells.Row(row).end());
  return rows;
}

void ExpectScansMatch(compute::Snapshot& snapshot, const Contents& expected, compute::Windows windows) {
  ASSERT_NO_FATAL_FAILURE(ExpectTotals(ScanBySeries(snapshot, WindowFunction::kCount, windows), expected,
                                       WindowFunction::kCount, windows, std::identity()));
  auto newest = ScanBySeries(snapshot, WindowFunction::kInstant, windows);
  for (const auto& [series, samples] : expected) newest.try_emplace(series, windows.steps, StaleMarker());
  const Contents::mapped_type none;
  for (const auto& [series, cells] : newest) {
    const auto& samples = expected.contains(series) ? expected.at(series) : none;
    for (uint32_t step = 0; step < windows.steps; ++step) {
      const auto begin = samples.lower_bound(windows[step].min_ms);
      const auto end = samples.upper_bound(windows[step].max_ms);
      ASSERT_EQ(BitsOf(cells[step]), begin == end ? kStaleBits : std::prev(end)->second)
          << series << " from " << windows[step].min_ms << " to " << windows[step].max_ms;
    }
  }
}

void ExpectSumsMatch(compute::Snapshot& snapshot, const Contents& expected, compute::Windows windows,
                     const std::string& label) {
  ASSERT_NO_FATAL_FAILURE(ExpectTotals(ScanBySeries(snapshot, WindowFunction::kSum, windows), expected,
                                       WindowFunction::kSum, windows, std::identity()));
  for (const WindowFunction function : {WindowFunction::kSum, WindowFunction::kCount}) {
    const auto [labels, values] = snapshot.Scan({0, function, windows, compute::GroupBy{.labels = {label}}});
    const compute::HostMatrix cells = snapshot.backend().Download(values);
    const LabelColumn keys = labels.Column(label);
    std::map<std::string, std::vector<double>> rows;
    for (size_t row = 0; row < cells.rows; ++row) {
      ASSERT_TRUE(rows.try_emplace(std::string(keys[row]), cells.Row(row).begin(), cells.Row(row).end()).second)
          << "two groups have " << label << "=" << keys[row];
    }
    ASSERT_NO_FATAL_FAILURE(
        ExpectTotals(rows, expected, function, windows, [&](int series) { return LabelsOfSeries(series)[label]; }));
  }
}

compute::Windows WindowsOver(TimeRange times, uint32_t steps) {
  const int64_t step_ms = (times.max_ms - times.min_ms) / steps + 1;
  return {times.min_ms + step_ms - 1, step_ms, step_ms, steps};
}

uint64_t SamplesIn(const Store& store, compute::Tier tier) {
  return store.status().tiers[static_cast<size_t>(tier)].samples;
}

uint64_t SamplesInAllTiers(const Store& store) {
  uint64_t samples = 0;
  for (const TierUsage& usage : store.status().tiers) samples += usage.samples;
  return samples;
}

}  // namespace kiln::storage
