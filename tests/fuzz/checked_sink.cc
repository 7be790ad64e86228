#include "checked_sink.h"

#include <array>
#include <vector>

#include "model/labels.h"
#include "model/sample.h"
#include "storage/frame.h"

namespace kiln::fuzz {
namespace {

uint32_t CheckedLabelKey(std::string_view key) {
  std::vector<Label> labels;
  ForEachLabel(key, [&](Label label) { labels.push_back(label); });
  std::string canonical;
  AppendLabelKey(labels, canonical);
  Require(canonical == key, "a label key has its one spelling");
  return storage::Checksum(key);
}

struct CheckedSink : Sink {
  void Write(const Batch& batch) override {
    Require(batch.events() > 0 && batch.event_ends.back() == batch.samples(), "a batch is made of events");
    MustWork("storing a batch", [&] {
      std::vector<uint32_t> keys(batch.label_keys.size());
      for (size_t i = 0; i < keys.size(); ++i) keys[i] = CheckedLabelKey(batch.label_keys[i]);
      for (size_t i = 0; i < batch.metrics.size(); ++i) CheckMetricName(batch.metrics[i]);
      for (size_t event = 0, field = 0; event < batch.events(); ++event) {
        const int64_t time_ms = batch.event_times_ms.at(event);
        Require(time_ms >= -kTimeMsMax && time_ms <= kTimeMsMax, "a time can be stored");
        for (; field < batch.event_ends[event]; ++field) {
          const std::array<uint64_t, 3> sample = {keys.at(batch.event_labels.at(event)), static_cast<uint64_t>(time_ms),
                                                  BitsOf(batch.field_values.at(field))};
          Require(batch.field_metrics.at(field) < batch.metrics.size(), "a field has a metric");
          digest += storage::Checksum(batch.metrics[batch.field_metrics[field]],
                                      storage::Checksum(AsChars(std::span<const uint64_t>(sample))));
        }
      }
    });
    samples += batch.samples();
  }

  uint64_t samples = 0;
  uint64_t digest = 0;
};

}  // namespace

uint64_t DigestOfDecoded(const ingest::Decoder& decoder) {
  CheckedSink sink;
  try {
    const ingest::Report report = decoder(sink);
    Require(report.samples == sink.samples, "the report counts the samples");
    Require(!report.Summary().empty(), "the report has a summary");
  } catch (const Error& error) {
    Require(sink.samples == 0, std::string("nothing is written before a refusal: ") + error.what());
    throw;
  }
  return sink.digest;
}

std::string GzipInPieces(std::string_view bytes) {
  const size_t cut = ChoiceFor(bytes, bytes.size() + 1);
  return ingest::Gzip(bytes.substr(0, cut)) + ingest::Gzip(bytes.substr(cut));
}

}  // namespace kiln::fuzz
