#include "promql/testing/series.h"

namespace kiln::promql {
namespace {

std::vector<Label> LabelsOf(const LabelSet& set) {
  std::vector<Label> labels;
  for (const auto& [name, value] : set) labels.push_back({name, value});
  return labels;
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

}  // namespace kiln::promql
