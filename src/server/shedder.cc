#include "server/shedder.h"

#include <algorithm>
#include <vector>

namespace kiln::server {

Sink& Shedder::Before(Sink& destination) {
  destination_ = &destination;
  return patterns_.empty() ? destination : *this;
}

void Shedder::Write(const Batch& batch) {
  std::vector<bool> is_shed(batch.metrics.size());
  for (size_t i = 0; i < is_shed.size(); ++i) {
    is_shed[i] = std::ranges::any_of(patterns_, [&](const Matcher& one) { return one.Matches(batch.metrics[i]); });
  }
  Batch kept = {batch.label_keys, batch.metrics};
  size_t field = 0;
  for (size_t event = 0; event < batch.events(); ++event) {
    for (; field < batch.event_ends[event]; ++field) {
      if (!is_shed[batch.field_metrics[field]]) kept.AddField(batch.field_metrics[field], batch.field_values[field]);
    }
    kept.EndEvent(batch.event_labels[event], batch.event_times_ms[event]);
  }
  destination_->Write(kept);
  shed_samples_ += field - kept.samples();
}

}  // namespace kiln::server
