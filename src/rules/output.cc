#include "rules/output.h"

#include <vector>

#include "base/bytes.h"
#include "model/sample.h"

namespace kiln::rules {

bool Output::Add(std::string_view metric, std::span<Label> labels, double value) {
  std::string series;
  AppendString(series, metric);
  AppendLabelKey(labels, series);
  const auto [added, is_new] = series_.insert(std::move(series));
  if (is_new) Append(*added, value);
  return is_new;
}

void Output::AddAlerts(const Alerts& alerts) {
  constexpr std::string_view kStateLabel = "alertstate";
  std::vector<Label> labels;
  for (const auto& [label_set, alert] : alerts) {
    if (!alert.active()) continue;
    labels.clear();
    for (const auto& [name, value] : label_set) labels.push_back({name, value});
    const int64_t active_at_seconds = alert.active_at_ms / kSecondMs;
    Add("ALERTS_FOR_STATE", labels, static_cast<double>(active_at_seconds));
  }
  for (const auto& [label_set, alert] : alerts) {
    if (!alert.active()) continue;
    labels = {{kStateLabel, alert.firing() ? "firing" : "pending"}};
    for (const auto& [name, value] : label_set) {
      if (name != kStateLabel) labels.push_back({name, value});
    }
    Add("ALERTS", labels, 1);
  }
}

void Output::EndOthers(const SeriesSet& earlier) {
  for (const std::string& series : earlier) {
    if (!series_.contains(series)) Append(series, StaleMarker());
  }
}

void Output::WriteTo(Sink& sink) const {
  if (batch_.samples() > 0) sink.Write(batch_);
}

void Output::Append(std::string_view series, double value) {
  ByteReader reader(series);
  const std::string_view metric = reader.String();
  StringList& metrics = batch_.metrics;
  if (metrics.size() == 0 || metrics[metrics.size() - 1] != metric) metrics.Add(metric);
  batch_.AddField(metrics.size() - 1, value);
  batch_.EndEvent(batch_.label_keys.Add(reader.Bytes(reader.size())), time_ms_);
}

}  // namespace kiln::rules
