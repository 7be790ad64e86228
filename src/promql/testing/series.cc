#include "promql/testing/series.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/error.h"

namespace kiln::promql {
namespace {

std::vector<Label> LabelsOf(const LabelSet& set) {
  std::vector<Label> labels;
  for (const auto& [name, value] : set) labels.push_back({name, value});
  return labels;
}

void AddAnnotations(std::span<const std::string> texts, std::string_view prefix, Answer& answer) {
  static const RE2 place(R"( \(\d+:\d+\)$)");
  for (std::string text : texts) {
    if (!CountsOmitted(text) && !(text.starts_with(prefix) && RE2::Replace(&text, place, ""))) {
      throw Error(ErrorKind::kInternal, "malformed annotation: " + text);
    }
    answer.annotations.insert(std::move(text));
  }
}

}  // namespace

std::string Describe(const LabelSet& labels) { return FormatSeries(LabelsOf(labels)); }

void WriteSeries(Sink& sink, std::span<const Series> series) {
  Batch batch;
  for (const auto& [label_set, samples] : series) {
    if (samples.empty()) continue;
    std::vector<Label> labels = LabelsOf(label_set);
    std::erase_if(labels, [](const Label& label) { return label.name == kMetricNameLabel; });
    std::string key;
    AppendLabelKey(labels, key);
    const uint32_t key_position = batch.label_keys.Add(key);
    const uint32_t metric = batch.metrics.Add(label_set.at(std::string(kMetricNameLabel)));
    for (size_t i = 0; i < samples.size(); ++i) {
      batch.AddField(metric, samples.values[i]);
      batch.EndEvent(key_position, samples.times_ms[i]);
    }
  }
  sink.Write(batch);
}

void KeepFirst(Samples& samples, int64_t time_ms, double value) {
  const auto place = std::ranges::lower_bound(samples.times_ms, time_ms);
  if (place != samples.times_ms.end() && *place == time_ms) return;
  samples.values.insert(samples.values.begin() + (place - samples.times_ms.begin()), value);
  samples.times_ms.insert(place, time_ms);
}

std::vector<Series> SeriesOf(const Result& result) {
  const LabelRows table(result.labels);
  std::vector<Series> all;
  std::vector<Label> labels;
  for (const uint32_t row : result.order) {
    Series& series = all.emplace_back();
    table.Get(row, labels);
    for (const auto& [name, value] : labels) series.labels.emplace(name, value);
    result.ForEachPoint(row, [&](int64_t time_ms, double value) { series.samples.Add(time_ms, value); });
  }
  return all;
}

Answer AnswerOf(const Result& result) {
  Answer answer{result.type, result.text};
  if (result.type != ResultType::kString) answer.series = SeriesOf(result);
  AddAnnotations(result.warnings, kWarningPrefix, answer);
  AddAnnotations(result.infos, kInfoPrefix, answer);
  return answer;
}

}  // namespace kiln::promql
