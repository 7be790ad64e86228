#include "access/narrowing.h"

#include <algorithm>
#include <functional>

#include "model/labels.h"

namespace kiln::access {
namespace {

// How far off the nearest thing lies, given whether a stretch has any; or more than `farthest`, if there is none.
// It looks nearby first, since a wide range costs more, and the answer is most often small.
int64_t LeastDistance(int64_t farthest, const std::function<bool(int64_t nearest, int64_t farthest)>& has_any) {
  constexpr int64_t kGrowth = 16;
  int64_t low = 0;
  int64_t high = 0;
  while (!has_any(low, high)) {
    if (high == farthest) return farthest + 1;
    low = high + 1;
    high = std::min(low * kGrowth, farthest);
  }
  while (low < high) {
    const int64_t middle = low + (high - low) / 2;
    if (has_any(low, middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

bool PassesMetric(std::span<const Matcher> matchers, std::string_view metric) {
  return std::ranges::all_of(matchers,
                             [&](const Matcher& one) { return one.name() != kMetricNameLabel || one.Matches(metric); });
}

bool PassesLabels(std::span<const Matcher> matchers, std::string_view label_key) {
  return std::ranges::all_of(matchers, [&](const Matcher& one) {
    std::string_view value;
    ForEachLabel(label_key, [&](Label label) {
      if (label.name == one.name()) value = label.value;
    });
    return one.name() == kMetricNameLabel || one.Matches(value);
  });
}

std::string SeriesText(std::string_view metric, std::string_view label_key) {
  std::vector<Label> labels = {{kMetricNameLabel, metric}};
  ForEachLabel(label_key, [&](Label label) { labels.push_back(label); });
  std::ranges::sort(labels);
  return FormatSeries(labels);
}

}  // namespace

std::vector<compute::Selection> NarrowedSource::Narrow(std::span<const compute::Selection> selections) const {
  std::vector<compute::Selection> narrowed(selections.begin(), selections.end());
  for (compute::Selection& selection : narrowed) {
    selection.matchers.insert(selection.matchers.end(), matchers_.begin(), matchers_.end());
  }
  return narrowed;
}

bool NarrowedSource::HasAnyIn(TimeRange range) {
  const compute::Selection all = {.range = range};
  return Series({&all, 1}).rows() > 0;
}

std::optional<int64_t> NarrowedSource::NewestWithin(TimeRange whole) {
  if (whole.empty()) return std::nullopt;
  if (matchers_.empty()) return whole.max_ms;
  const auto has_any = [&](int64_t from, int64_t to) { return HasAnyIn({whole.max_ms - to, whole.max_ms - from}); };
  const int64_t max_ms = whole.max_ms - LeastDistance(whole.max_ms - whole.min_ms, has_any);
  return max_ms < whole.min_ms ? std::nullopt : std::optional(max_ms);
}

TimeRange NarrowedSource::TimesWithin(TimeRange whole) {
  if (matchers_.empty()) return whole;
  const std::optional<int64_t> max_ms = NewestWithin(whole);
  if (!max_ms) return TimeRange::Empty();
  const auto has_any = [&](int64_t from, int64_t to) { return HasAnyIn({whole.min_ms + from, whole.min_ms + to}); };
  return {whole.min_ms + LeastDistance(*max_ms - whole.min_ms, has_any), *max_ms};
}

void NarrowedSink::Write(const Batch& batch) {
  const auto pass = [&](const Batch& passed) {
    destination_.Write(passed);
    passed_samples_ += passed.samples();
  };
  if (matchers_.empty()) return pass(batch);
  std::vector<bool> metrics(batch.metrics.size());
  std::vector<bool> label_keys(batch.label_keys.size());
  bool is_whole = true;
  for (size_t i = 0; i < metrics.size(); ++i) is_whole &= metrics[i] = PassesMetric(matchers_, batch.metrics[i]);
  for (size_t i = 0; i < label_keys.size(); ++i) {
    is_whole &= label_keys[i] = PassesLabels(matchers_, batch.label_keys[i]);
  }
  is_whole ? pass(batch) : pass(Sift(batch, metrics, label_keys));
}

Batch NarrowedSink::Sift(const Batch& batch, const std::vector<bool>& metrics, const std::vector<bool>& label_keys) {
  // The index takes in a batch's names and labels even if they have no sample.
  Batch kept;
  std::vector<uint32_t> kept_metrics(metrics.size());
  for (size_t i = 0; i < metrics.size(); ++i) {
    if (metrics[i]) kept_metrics[i] = kept.metrics.Add(batch.metrics[i]);
  }
  for (size_t i = 0; i < label_keys.size(); ++i) kept.label_keys.Add(label_keys[i] ? batch.label_keys[i] : "");
  for (size_t event = 0, field = 0; event < batch.events(); ++event) {
    const uint32_t labels = batch.event_labels[event];
    for (; field < batch.event_ends[event]; ++field) {
      const uint32_t metric = batch.field_metrics[field];
      if (metrics[metric] && label_keys[labels]) {
        kept.AddField(kept_metrics[metric], batch.field_values[field]);
      } else if (refused_samples_++ == 0) {
        first_refused_series_ = SeriesText(batch.metrics[metric], batch.label_keys[labels]);
      }
    }
    kept.EndEvent(labels, batch.event_times_ms[event]);
  }
  return kept;
}

}  // namespace kiln::access
