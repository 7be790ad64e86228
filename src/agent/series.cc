#include "agent/series.h"

#include <utility>

#include "model/labels.h"
#include "model/sample.h"

namespace kiln::agent {

std::string LabelKeyOf(const LabelMap& labels, LabelMap more) {
  more.insert(labels.begin(), labels.end());
  std::vector<Label> list;
  list.reserve(more.size());
  for (const auto& [name, value] : more) list.push_back({name, value});
  std::string key;
  AppendLabelKey(list, key);
  return key;
}

void AddEvent(const Group& group, int64_t time_ms, Batch& batch) {
  if (group.values.empty()) return;
  for (const Value& value : group.values) batch.AddField(batch.metrics.Add(value.metric), value.value);
  batch.EndEvent(batch.label_keys.Add(group.label_key), time_ms);
}

void SeriesLedger::Advance(const std::vector<Group>& groups, int64_t time_ms, Batch& batch) {
  ++turn_;
  const auto end_event = [&](const std::string& label_key) {
    const size_t ended = batch.events() == 0 ? 0 : batch.event_ends.back();
    if (batch.samples() > ended) batch.EndEvent(batch.label_keys.Add(label_key), time_ms);
  };
  for (const Group& group : groups) {
    auto& turns = live_[group.label_key];
    for (const Value& value : group.values) {
      const uint64_t last_turn = std::exchange(turns[value.metric], turn_);
      if (last_turn == 0 || (value.is_fresh && last_turn != turn_)) {
        batch.AddField(batch.metrics.Add(value.metric), value.value);
      }
    }
    end_event(group.label_key);
  }
  for (auto& [label_key, turns] : live_) {
    std::erase_if(turns, [&](const auto& series) {
      if (series.second != turn_) batch.AddField(batch.metrics.Add(series.first), StaleMarker());
      return series.second != turn_;
    });
    end_event(label_key);
  }
  std::erase_if(live_, [](const auto& labelled) { return labelled.second.empty(); });
}

void LatestValues::Write(const Batch& batch) {
  const auto find_or_add = [](auto& map, std::string_view key) {
    const auto found = map.find(key);
    return found != map.end() ? found : map.try_emplace(std::string(key)).first;
  };
  const std::lock_guard lock(mutex_);
  for (size_t event = 0, field = 0; event < batch.events(); ++event) {
    const auto labelled = find_or_add(values_, batch.label_keys[batch.event_labels[event]]);
    for (; field < batch.event_ends[event]; ++field) {
      const auto series = find_or_add(labelled->second, batch.metrics[batch.field_metrics[field]]);
      series->second = batch.field_values[field];
      if (IsStale(series->second)) labelled->second.erase(series);
    }
    if (labelled->second.empty()) values_.erase(labelled);
    time_ms_ = batch.event_times_ms[event];
  }
}

Batch LatestValues::Get() const {
  const std::lock_guard lock(mutex_);
  Batch batch;
  for (const auto& [label_key, values] : values_) {
    for (const auto& [metric, value] : values) batch.AddField(batch.metrics.Add(metric), value);
    batch.EndEvent(batch.label_keys.Add(label_key), time_ms_);
  }
  return batch;
}

}  // namespace kiln::agent
