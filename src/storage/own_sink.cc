#include "storage/own_sink.h"

#include <algorithm>
#include <memory>
#include <vector>

namespace kiln::storage {

void OwnSink::Write(const Batch& batch) {
  std::vector<bool> is_own(batch.metrics.size());
  for (size_t i = 0; i < is_own.size(); ++i) {
    is_own[i] = metrics_.empty() || std::ranges::find(metrics_, batch.metrics[i]) != metrics_.end();
  }
  OwnSeries own;
  for (size_t event = 0, field = 0; event < batch.events(); ++event) {
    const std::string_view label_key = batch.label_keys[batch.event_labels[event]];
    for (; field < batch.event_ends[event]; ++field) {
      const uint32_t metric = batch.field_metrics[field];
      if (is_own[metric] && !own.Contains(batch.metrics[metric], label_key)) own.Add(batch.metrics[metric], label_key);
    }
  }
  database_.WriteOwn(batch, own, is_limited_);
}

}  // namespace kiln::storage
