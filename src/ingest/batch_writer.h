#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "ingest/report.h"
#include "model/batch.h"
#include "model/labels.h"

namespace kiln::ingest {

// A metric's name, which has passed CheckMetricName, and where one BatchWriter last put it.
struct MetricSlot {
  std::string name;
  uint64_t batch = 0;
  uint32_t position = 0;
};

// The slots of the names that a request has used lately.
class MetricSlots {
 public:
  // Valid until the next call. Throws kBadInput as CheckMetricName does.
  MetricSlot& Get(std::string_view name);

 private:
  absl::flat_hash_map<std::string, MetricSlot> slots_;
  size_t name_bytes_ = 0;
};

// Gathers the events of any decoder into batches of bounded size, and keeps their report.
class BatchWriter {
 public:
  // Borrows `sink`.
  explicit BatchWriter(Sink& sink) : sink_(sink) {}

  Report& report() { return report_; }

  // The labels of the events that follow. Throws kBadInput as AppendLabelKey does.
  void SetLabels(std::span<Label> labels);
  // The same for labels that are already a key.
  void SetLabelKey(std::string_view key);
  std::string_view label_key() const { return label_key_; }

  void AddField(MetricSlot& metric, double value) {
    if (metric.batch != batch_number_) Place(metric);
    batch_.AddField(metric.position, value);
  }
  // Makes an event of the fields added since the last. One without fields is counted, and stores nothing.
  void EndEvent(int64_t time_ms);

  // Writes what is still held.
  Report Finish();

 private:
  static constexpr uint32_t kUnplaced = UINT32_MAX;

  void Place(MetricSlot& metric);
  void PlaceLabels();
  void Flush();

  Sink& sink_;
  Report report_;
  Batch batch_;
  uint64_t batch_number_ = 1;
  size_t text_bytes_ = 0;

  std::string label_key_;
  uint32_t label_position_ = kUnplaced;
  absl::flat_hash_map<size_t, uint32_t> label_positions_;  // By the hash of the key.
};

// Runs `decode` so that, if it throws, nothing has reached `sink`. For that it runs it twice, if it fills more than one
// batch.
Report WriteAllOrNothing(Sink& sink, const std::function<void(BatchWriter&)>& decode);

}  // namespace kiln::ingest
