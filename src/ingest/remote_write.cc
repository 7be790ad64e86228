#include "ingest/remote_write.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>
#include <snappy.h>

#include <memory>
#include <vector>

#include "base/error.h"
#include "ingest/batch_writer.h"
#include "ingest/protobuf.h"
#include "ingest/remote_write_fields.h"
#include "ingest/text.h"
#include "model/sample.h"

namespace kiln::ingest {
namespace {

constexpr size_t kSnappyExpansionMax = 22;  // Three bytes copy 64 at most.
constexpr size_t kMetricSlotsMax = 1 << 16;

struct Sample {
  int64_t time_ms = 0;
  double value = 0;
};

Label ReadLabel(std::string_view message) {
  Label label;
  for (ProtobufReader reader(message); reader.Next();) {
    if (reader.field() == prompb::kLabelName) label.name = reader.Bytes();
    if (reader.field() == prompb::kLabelValue) label.value = reader.Bytes();
  }
  return label;
}

Sample ReadSample(std::string_view message) {
  Sample sample;
  for (ProtobufReader reader(message); reader.Next();) {
    if (reader.field() == prompb::kSampleValue) sample.value = reader.Double();
    if (reader.field() == prompb::kSampleTime) sample.time_ms = reader.Int64();
  }
  return sample;
}

// Reads all that decoding will read, so that a malformed request throws before any of it is stored.
void CheckRequest(std::string_view message) {
  bool has_series = false;
  bool has_series_of_version_2 = false;
  for (ProtobufReader request(message); request.Next();) {
    has_series_of_version_2 |= request.field() == prompb::kRequestSeriesOfVersion2;
    if (request.field() != prompb::kRequestSeries) continue;
    has_series = true;
    for (ProtobufReader series(request.Bytes()); series.Next();) {
      if (series.field() == prompb::kSeriesLabel) ReadLabel(series.Bytes());
      if (series.field() == prompb::kSeriesSample) ReadSample(series.Bytes());
    }
  }
  if (has_series_of_version_2 && !has_series) {
    throw Error(ErrorKind::kBadInput, "the body is a remote write 2.0 request; send 1.0 (prometheus.WriteRequest)");
  }
}

size_t DecodedLength(std::string_view body, uint64_t decoded_bytes_max) {
  if (body.starts_with(std::string_view("\xff\x06\0\0sNaPpY", 10))) {
    throw Error(ErrorKind::kBadInput, "the body is in Snappy's framed format; remote write takes one Snappy block");
  }
  size_t length = 0;
  if (!snappy::GetUncompressedLength(body.data(), body.size(), &length) || length / kSnappyExpansionMax > body.size()) {
    throw Error(ErrorKind::kBadInput, "the body is not snappy-compressed: it does not start with a possible length");
  }
  if (length > decoded_bytes_max) FailDecodedLimit(decoded_bytes_max);
  return length;
}

// Borrows the request's bytes.
class SeriesDecoder {
 public:
  explicit SeriesDecoder(BatchWriter& writer) : writer_(writer) {}

  void Decode(std::string_view message) {
    ReadHead(message);
    if (samples_ == 0) return;
    MetricSlot* metric = nullptr;
    try {
      metric = &Identify();
    } catch (const Error& error) {
      return Reject(error.what(), samples_);
    }
    for (ProtobufReader reader(from_first_sample_); reader.Next();) {
      if (reader.field() != prompb::kSeriesSample) continue;
      const Sample sample = ReadSample(reader.Bytes());
      if (sample.time_ms < -kTimeMsMax || sample.time_ms > kTimeMsMax) {
        Reject(fmt::format("the time {} is out of range; times are in milliseconds", sample.time_ms), 1);
        continue;
      }
      writer_.AddField(*metric, sample.value);
      writer_.EndEvent(sample.time_ms);
    }
  }

 private:
  // All but the samples, which may come before the labels.
  void ReadHead(std::string_view message) {
    labels_.clear();
    name_ = {};
    names_ = label_bytes_ = samples_ = 0;
    std::string_view rest = message;
    for (ProtobufReader reader(message); reader.Next(); rest = reader.rest()) {
      if (reader.field() == prompb::kSeriesSample && samples_++ == 0) from_first_sample_ = rest;
      if (reader.field() == prompb::kSeriesHistogram) ++writer_.report().skipped_histograms;
      if (reader.field() != prompb::kSeriesLabel) continue;
      label_bytes_ += rest.size() - reader.rest().size();
      const Label label = ReadLabel(reader.Bytes());
      if (label.name == kMetricNameLabel) {
        name_ = label.value;
        ++names_;
      } else if (label_bytes_ <= kEventBytesMax) {
        labels_.push_back(label);
      }
    }
  }

  MetricSlot& Identify() {
    if (names_ > 1) throw Error(ErrorKind::kBadInput, "label \"__name__\" is given twice");
    if (label_bytes_ > kEventBytesMax) {
      throw Error(ErrorKind::kBadInput, fmt::format("its labels take more than {} MiB", kEventBytesMax >> 20));
    }
    writer_.SetLabels(labels_);
    if (const auto known = metrics_.find(name_); known != metrics_.end()) return known->second;
    CheckMetricName(name_);
    if (metrics_.size() == kMetricSlotsMax) metrics_.clear();
    return metrics_[name_] = {std::string(name_)};
  }

  void Reject(std::string_view reason, uint64_t samples) {
    writer_.report().Reject(
        0, name_.empty() ? std::string(reason) : fmt::format("a series of {}: {}", Excerpt(name_), reason), samples);
  }

  BatchWriter& writer_;
  absl::flat_hash_map<std::string_view, MetricSlot> metrics_;

  std::vector<Label> labels_;
  std::string_view name_;
  size_t names_ = 0;
  size_t label_bytes_ = 0;
  size_t samples_ = 0;
  std::string_view from_first_sample_;
};

}  // namespace

Report DecodeRemoteWrite(std::string_view body, Sink& sink, uint64_t decoded_bytes_max) {
  const size_t length = DecodedLength(body, decoded_bytes_max);
  const auto bytes = std::make_unique_for_overwrite<char[]>(length);
  if (!snappy::RawUncompress(body.data(), body.size(), bytes.get())) {
    throw Error(ErrorKind::kBadInput, "the body is not snappy-compressed, or is damaged or cut short");
  }
  const std::string_view message(bytes.get(), length);
  CheckRequest(message);

  BatchWriter writer(sink);
  SeriesDecoder decoder(writer);
  for (ProtobufReader request(message); request.Next();) {
    if (request.field() == prompb::kRequestSeries) decoder.Decode(request.Bytes());
  }
  return writer.Finish();
}

}  // namespace kiln::ingest
