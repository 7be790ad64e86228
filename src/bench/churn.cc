#include "bench/churn.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/time.h"
#include "model/labels.h"

namespace kiln::bench {

TimeRange Churn::LifeAt(std::string_view label_key, int64_t time_ms) const {
  if (lifetime_ms == 0) return {};
  constexpr int64_t kTurnMs = 5 * kMinuteMs;
  const int64_t edge_ms = end_ms + 1 - kTurnMs * PartitionOf(label_key, static_cast<uint32_t>(lifetime_ms / kTurnMs));
  const int64_t birth_ms = edge_ms + FloorDiv(time_ms - edge_ms, lifetime_ms) * lifetime_ms;
  return {birth_ms, birth_ms + lifetime_ms - 1};
}

std::string Churn::PodKey(std::string_view label_key, TimeRange life) {
  const std::string pod = fmt::format("worker-{:x}-{:x}", PartitionOf(label_key, UINT32_MAX), life.min_ms / kMinuteMs);
  std::vector<Label> labels = {{"pod", pod}};
  ForEachLabel(label_key, [&](Label label) { labels.push_back(label); });
  std::string key;
  AppendLabelKey(labels, key);
  return key;
}

ChurnedHistory::ChurnedHistory(const History& whole, Churn churn) : whole_(whole) {
  std::map<int64_t, std::vector<size_t>> origins_by_birth;
  for (size_t origin = 0; origin < whole.series().size(); ++origin) {
    const auto& [metric, key, range] = whole.series()[origin];
    for (int64_t from_ms = range.min_ms; from_ms <= range.max_ms; from_ms = churn.LifeAt(key, from_ms).max_ms + 1) {
      origins_by_birth[churn.LifeAt(key, from_ms).min_ms].push_back(origin);
    }
  }
  for (const auto& [birth_ms, origins] : origins_by_birth) {
    for (const size_t origin : origins) {
      const auto& [metric, key, range] = whole.series()[origin];
      const TimeRange life = churn.LifeAt(key, birth_ms);
      series_.push_back({metric, Churn::PodKey(key, life), Intersection(life, range)});
      origins_.push_back(origin);
    }
  }
}

void ChurnedHistory::Read(size_t series, TimeRange range, Samples& samples) const {
  const TimeRange held = series_[series].range;
  whole_.Read(origins_[series], Intersection(range, held), samples);
}

void ChurningSink::Write(const Batch& batch) {
  struct Pod {
    TimeRange life = TimeRange::Empty();
    uint32_t labels = 0;
  };
  std::vector<Pod> pods(batch.label_keys.size());
  Batch churned = batch;
  churned.label_keys.Clear();
  for (size_t event = 0; event < batch.events(); ++event) {
    const std::string_view key = batch.label_keys[batch.event_labels[event]];
    const int64_t time_ms = batch.event_times_ms[event];
    Pod& pod = pods[batch.event_labels[event]];
    if (!pod.life.Overlaps({time_ms, time_ms})) {
      pod.life = churn_.LifeAt(key, time_ms);
      pod.labels = churned.label_keys.Add(Churn::PodKey(key, pod.life));
    }
    churned.event_labels[event] = pod.labels;
  }
  next_.Write(churned);
}

}  // namespace kiln::bench
