#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "model/batch.h"
#include "model/labels.h"
#include "model/sample.h"

namespace kiln::scrape {

// By series, as PromQL writes it, then by time: the bits of each value.
using Stored = std::map<std::string, std::map<int64_t, uint64_t>>;

// Returns how many samples repeat a series and time. As in the store, the first stays.
inline size_t AddTo(Stored& stored, const Batch& batch) {
  size_t repeats = 0;
  for (size_t event = 0, field = 0; event < batch.events(); ++event) {
    for (; field < batch.event_ends[event]; ++field) {
      std::vector<Label> labels = {{kMetricNameLabel, batch.metrics[batch.field_metrics[field]]}};
      ForEachLabel(batch.label_keys[batch.event_labels[event]], [&](Label label) { labels.push_back(label); });
      repeats +=
          !stored[FormatSeries(labels)].emplace(batch.event_times_ms[event], BitsOf(batch.field_values[field])).second;
    }
  }
  return repeats;
}

}  // namespace kiln::scrape
