#include "ingest/remote_write_sink.h"

#include <absl/container/flat_hash_map.h>
#include <snappy.h>

#include <string>
#include <vector>

#include "base/bytes.h"
#include "ingest/protobuf.h"
#include "ingest/remote_write_fields.h"
#include "model/grouping.h"
#include "model/labels.h"

namespace kiln::ingest {
namespace {

void AppendBytesField(std::string& out, uint32_t field, std::string_view bytes) {
  out += TagOf(field, WireType::kBytes);
  AppendString(out, bytes);
}

// For each entry, the position of the first that is equal to it.
std::vector<uint32_t> FirstEquals(const StringList& list) {
  absl::flat_hash_map<std::string_view, uint32_t> seen;
  std::vector<uint32_t> firsts(list.size());
  for (uint32_t i = 0; i < list.size(); ++i) firsts[i] = seen.try_emplace(list[i], i).first->second;
  return firsts;
}

class SeriesEncoder {
 public:
  const std::string& bytes() const { return series_; }

  void Begin(std::string_view metric, std::string_view label_key) {
    series_.clear();
    bool named = false;
    ForEachLabel(label_key, [&](Label label) {
      if (label.name > kMetricNameLabel && !std::exchange(named, true)) AddLabel({kMetricNameLabel, metric});
      AddLabel(label);
    });
    if (!named) AddLabel({kMetricNameLabel, metric});
  }

  void AddSample(int64_t time_ms, double value) {
    part_.assign(1, TagOf(prompb::kSampleValue, WireType::kFixed64));
    AppendFixed(part_, value);
    part_ += TagOf(prompb::kSampleTime, WireType::kVarint);
    AppendVarint(part_, static_cast<uint64_t>(time_ms));
    AppendBytesField(series_, prompb::kSeriesSample, part_);
  }

 private:
  void AddLabel(Label label) {
    part_.clear();
    AppendBytesField(part_, prompb::kLabelName, label.name);
    AppendBytesField(part_, prompb::kLabelValue, label.value);
    AppendBytesField(series_, prompb::kSeriesLabel, part_);
  }

  std::string series_;
  std::string part_;
};

}  // namespace

void RemoteWriteSink::Write(const Batch& batch) {
  const std::vector<uint32_t> labels = FirstEquals(batch.label_keys);
  const std::vector<uint32_t> metrics = FirstEquals(batch.metrics);
  absl::flat_hash_map<std::pair<uint32_t, uint32_t>, uint32_t> series_numbers;
  std::vector<uint32_t> series_of_field(batch.samples());
  std::vector<uint32_t> event_of_field(batch.samples());
  for (uint32_t event = 0, field = 0; event < batch.events(); ++event) {
    for (; field < batch.event_ends[event]; ++field) {
      const std::pair series(labels[batch.event_labels[event]], metrics[batch.field_metrics[field]]);
      series_of_field[field] = series_numbers.try_emplace(series, series_numbers.size()).first->second;
      event_of_field[field] = event;
    }
  }
  const Grouping grouping = Grouping::From(series_of_field, series_numbers.size());

  std::string request;
  std::string body;
  const auto send = [&] {
    snappy::Compress(request.data(), request.size(), &body);
    send_(body);
    request.clear();
  };
  SeriesEncoder encoder;
  for (size_t series = 0; series < grouping.groups(); ++series) {
    const std::span<const uint32_t> fields = grouping.RowsOf(series);
    for (auto field = fields.begin(); field != fields.end();) {
      encoder.Begin(batch.metrics[batch.field_metrics[*field]],
                    batch.label_keys[batch.event_labels[event_of_field[*field]]]);
      do {
        encoder.AddSample(batch.event_times_ms[event_of_field[*field]], batch.field_values[*field]);
      } while (++field != fields.end() && request.size() + encoder.bytes().size() < request_bytes_);
      AppendBytesField(request, prompb::kRequestSeries, encoder.bytes());
      if (request.size() >= request_bytes_) send();
    }
  }
  if (!request.empty()) send();
}

}  // namespace kiln::ingest
