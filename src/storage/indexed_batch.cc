#include "storage/indexed_batch.h"

#include <fmt/format.h>

#include "base/error.h"
#include "gpu/trace.h"
#include "model/labels.h"
#include "model/sample.h"

namespace kiln::storage {
namespace {

// All but `field_series`, given the numbers of the batch's metrics and label keys.
IndexedBatch WithKeys(const Batch& batch, const std::vector<uint32_t>& metrics, const std::vector<uint32_t>& label_sets,
                      uint32_t partitions) {
  std::vector<uint32_t> set_partitions(label_sets.size());
  for (size_t i = 0; i < label_sets.size(); ++i) set_partitions[i] = PartitionOf(batch.label_keys[i], partitions);
  IndexedBatch indexed;
  indexed.event_partitions.reserve(batch.events());
  indexed.event_times_ms.reserve(batch.events());
  indexed.event_ends.reserve(batch.events());
  indexed.field_keys.reserve(batch.samples());
  for (size_t event = 0, field = 0; event < batch.events(); ++event) {
    if (field == batch.event_ends[event]) continue;
    for (; field < batch.event_ends[event]; ++field) {
      indexed.field_keys.push_back({metrics[batch.field_metrics[field]], label_sets[batch.event_labels[event]]});
    }
    indexed.EndEvent(set_partitions[batch.event_labels[event]], batch.event_times_ms[event]);
  }
  indexed.field_values.assign(batch.field_values.begin(), batch.field_values.begin() + std::ssize(indexed.field_keys));
  return indexed;
}

}  // namespace

void CheckSampleTime(int64_t time_ms) {
  if (time_ms >= -kTimeMsMax && time_ms <= kTimeMsMax) return;
  throw Error(ErrorKind::kBadInput, fmt::format("the time {} ms is more than 35,000 years from 1970", time_ms));
}

IndexedBatch IndexedBatch::From(const Batch& batch, index::SeriesIndex& index, uint32_t partitions) {
  const gpu::Trace trace("look series up");
  for (const int64_t time_ms : batch.event_times_ms) CheckSampleTime(time_ms);
  IndexedBatch indexed =
      WithKeys(batch, index.AddMetrics(batch.metrics), index.AddLabelSets(batch.label_keys), partitions);
  indexed.field_series = index.AddSeries(indexed.field_keys);
  return indexed;
}

IndexedBatch IndexedBatch::Find(const Batch& batch, const index::SeriesIndex& index, uint32_t partitions) {
  const gpu::Trace trace("look series up");
  for (const int64_t time_ms : batch.event_times_ms) CheckSampleTime(time_ms);
  IndexedBatch indexed =
      WithKeys(batch, index.FindMetrics(batch.metrics), index.FindLabelSets(batch.label_keys), partitions);
  indexed.field_series = index.FindSeries(indexed.field_keys);
  return indexed;
}

}  // namespace kiln::storage
