#include "stream/micro_batch.h"

#include <absl/hash/hash.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace kiln::stream {
namespace {

constexpr uint32_t kNotMoved = UINT32_MAX;
constexpr size_t kSampleBytes = sizeof(uint32_t) + sizeof(double);
constexpr size_t kEventBytes = 2 * sizeof(uint32_t) + sizeof(int64_t);

}  // namespace

uint32_t MicroBatch::Place(std::string_view text, StringList& list, Positions& positions) {
  const auto [known, is_new] = positions.try_emplace(absl::HashOf(text));
  if (is_new || list[known->second] != text) {
    known->second = list.Add(text);
    text_bytes_ += text.size();
  }
  return known->second;
}

void MicroBatch::Add(Part part, const Batch& from, size_t events_begin, size_t events_end) {
  moved_labels_.assign(from.label_keys.size(), kNotMoved);
  moved_metrics_.assign(from.metrics.size(), kNotMoved);
  size_t field = events_begin == 0 ? 0 : from.event_ends[events_begin - 1];
  for (size_t event = events_begin; event < events_end; ++event) {
    for (; field < from.event_ends[event]; ++field) {
      uint32_t& metric = moved_metrics_[from.field_metrics[field]];
      if (metric == kNotMoved)
        metric = Place(from.metrics[from.field_metrics[field]], batch_.metrics, metric_positions_);
      batch_.AddField(metric, from.field_values[field]);
    }
    uint32_t& labels = moved_labels_[from.event_labels[event]];
    if (labels == kNotMoved) {
      labels = Place(from.label_keys[from.event_labels[event]], batch_.label_keys, label_positions_);
    }
    batch_.EndEvent(labels, from.event_times_ms[event]);
  }

  const std::string& name = part.taken->stream_name;
  const auto [stream, is_new] = part.number == 0
                                    ? stream_positions_.try_emplace(name)
                                    : stream_positions_.try_emplace(fmt::format("{} {}", name, part.number));
  if (is_new) stream->second = deliveries_.streams.Add(stream->first);
  deliveries_.messages.push_back(
      {stream->second, static_cast<uint32_t>(batch_.events()), part.taken->message.position});
  parts_.push_back(std::move(part));
}

void MicroBatch::Finish(std::shared_ptr<Taken> taken, const ingest::Report& report) {
  const Message& message = taken->message;
  message_bytes_ += sizeof(Taken) + message.body.size() + message.key.size() + taken->fault.size();
  for (const auto& header : message.headers)
    message_bytes_ += sizeof header + header.first.size() + header.second.size();
  finished_.push_back(std::move(taken));
  report_.events += report.events;
  report_.samples += report.samples;
  report_.rejected_events += report.rejected_events;
  report_.skipped_histograms += report.skipped_histograms;
  report_.skipped_exemplars += report.skipped_exemplars;
}

MicroBatch MicroBatch::Slice(size_t begin, size_t end) const {
  MicroBatch slice;
  for (size_t i = begin; i < end; ++i) {
    slice.Add(parts_[i], batch_, i == 0 ? 0 : deliveries_.messages[i - 1].events_end,
              deliveries_.messages[i].events_end);
  }
  return slice;
}

size_t MicroBatch::bytes() const {
  return std::max(message_bytes_, batch_.samples() * kSampleBytes + batch_.events() * kEventBytes + text_bytes_);
}

}  // namespace kiln::stream
