#include "ingest/batch_writer.h"

#include <absl/hash/hash.h>

#include <utility>

#include "ingest/limits.h"

namespace kiln::ingest {

void BatchWriter::SetLabels(std::span<Label> labels) {
  label_key_.clear();
  label_position_ = kUnplaced;
  AppendLabelKey(labels, label_key_);
}

void BatchWriter::Place(MetricSlot& metric) {
  metric.batch = batch_number_;
  metric.position = batch_.metrics.Add(metric.name);
  text_bytes_ += metric.name.size();
}

void BatchWriter::PlaceLabels() {
  const auto [known, is_new] = label_positions_.try_emplace(absl::HashOf(label_key_));
  if (is_new || batch_.label_keys[known->second] != label_key_) {
    known->second = batch_.label_keys.Add(label_key_);
    text_bytes_ += label_key_.size();
  }
  label_position_ = known->second;
}

void BatchWriter::EndEvent(int64_t time_ms) {
  ++report_.events;
  if (batch_.samples() == (batch_.events() == 0 ? 0 : batch_.event_ends.back())) return;
  if (label_position_ == kUnplaced) PlaceLabels();
  batch_.EndEvent(label_position_, time_ms);
  if (batch_.samples() >= kBatchSamples || text_bytes_ >= kBatchTextBytes) Flush();
}

void BatchWriter::Flush() {
  if (batch_.events() == 0) return;
  sink_.Write(batch_);
  report_.samples += batch_.samples();
  batch_.Clear();
  ++batch_number_;
  text_bytes_ = 0;
  label_position_ = kUnplaced;
  label_positions_.clear();
}

Report BatchWriter::Finish() {
  Flush();
  return std::move(report_);
}

}  // namespace kiln::ingest
