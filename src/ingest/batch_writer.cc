#include "ingest/batch_writer.h"

#include <absl/hash/hash.h>

#include <utility>

#include "ingest/limits.h"

namespace kiln::ingest {
namespace {

constexpr size_t kMetricSlotsMax = 1 << 16;

// Drops what it gets until it has a destination.
struct Gate : Sink {
  void Write(const Batch& batch) override {
    if (destination != nullptr) return destination->Write(batch);
    has_dropped = true;
  }

  Sink* destination = nullptr;
  bool has_dropped = false;
};

}  // namespace

MetricSlot& MetricSlots::Get(std::string_view name) {
  if (const auto known = slots_.find(name); known != slots_.end()) return known->second;
  CheckMetricName(name);
  if (slots_.size() == kMetricSlotsMax || name_bytes_ > kBatchTextBytes) *this = {};
  name_bytes_ += name.size();
  return slots_[name] = {std::string(name)};
}

void BatchWriter::SetLabels(std::span<Label> labels) {
  label_key_.clear();
  label_position_ = kUnplaced;
  AppendLabelKey(labels, label_key_);
}

void BatchWriter::SetLabelKey(std::string_view key) {
  if (key == label_key_) return;
  label_key_ = key;
  label_position_ = kUnplaced;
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

Report WriteAllOrNothing(Sink& sink, const std::function<void(BatchWriter&)>& decode) {
  Gate gate;
  BatchWriter rehearsal(gate);
  decode(rehearsal);
  if (!gate.has_dropped) {
    gate.destination = &sink;
    return rehearsal.Finish();
  }
  BatchWriter writer(sink);
  decode(writer);
  return writer.Finish();
}

}  // namespace kiln::ingest
