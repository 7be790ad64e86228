#include "ingest/remote_write.h"

#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <snappy.h>

#include <memory>
#include <optional>
#include <vector>

#include "base/error.h"
#include "ingest/batch_writer.h"
#include "ingest/protobuf.h"
#include "ingest/remote_write_fields.h"
#include "ingest/text.h"
#include "ingest/wire_labels.h"
#include "model/sample.h"

namespace kiln::ingest {
namespace {

constexpr size_t kSnappyExpansionMax = 22;  // Three bytes copy 64 at most.
constexpr size_t kSymbolsMax = 1 << 22;     // A symbol takes two bytes on the wire, and 16 in the table.

struct Sample {
  int64_t time_ms = 0;
  double value = 0;
};

Sample ReadSample(std::string_view message) {
  Sample sample;
  for (ProtobufReader reader(message); reader.Next();) {
    if (reader.field() == prompb::kSampleValue) sample.value = reader.Double();
    if (reader.field() == prompb::kSampleTime) sample.time_ms = reader.Int64();
  }
  return sample;
}

MetricType TypeOf(int64_t number) {
  return number >= 0 && number <= static_cast<int>(MetricType::kStateSet) ? static_cast<MetricType>(number)
                                                                          : MetricType::kUnknown;
}

// Of 1.0. With no store, it only reads.
void RecordMetadata(std::string_view message, MetadataStore* store) {
  MetricType type = MetricType::kUnknown;
  std::string_view family;
  std::string_view help;
  std::string_view unit;
  for (ProtobufReader reader(message); reader.Next();) {
    if (reader.field() == prompb::kMetadataType) type = TypeOf(reader.Int64());
    if (reader.field() == prompb::kMetadataFamily) family = reader.Bytes();
    if (reader.field() == prompb::kMetadataHelp) help = reader.Bytes();
    if (reader.field() == prompb::kMetadataUnit) unit = reader.Bytes();
  }
  if (store != nullptr) store->Record(family, type, help, unit);
}

// 2.0 describes each series, and the series of a histogram or a summary are named after their family.
std::string_view FamilyOf(std::string_view name, MetricType type) {
  if (type != MetricType::kHistogram && type != MetricType::kGaugeHistogram && type != MetricType::kSummary)
    return name;
  for (const std::string_view suffix : {"_bucket", "_count", "_sum", "_gcount", "_gsum", "_created"}) {
    if (absl::ConsumeSuffix(&name, suffix)) break;
  }
  return name;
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

// Stores one series after another, of either version. Borrows the request's bytes.
class SeriesWriter {
 public:
  explicit SeriesWriter(BatchWriter& writer) : writer_(writer) {}

  // Reads all but the samples, which may come before the labels. The other fields go to `visit`.
  template <typename Visit>
  void ReadHead(std::string_view message, Visit&& visit) {
    labels_.clear();
    key_.reset();
    name_ = fault_ = {};
    names_ = label_bytes_ = samples_ = 0;
    std::string_view rest = message;
    for (ProtobufReader reader(message); reader.Next(); rest = reader.rest()) {
      if (reader.field() != prompb::kSeriesSample) {
        visit(reader);
      } else if (samples_++ == 0) {
        from_first_sample_ = rest;
      }
    }
  }

  void AddLabel(Label label) {
    label_bytes_ += label.name.size() + label.value.size() + kLabelFrameBytes;
    if (label.name == kMetricNameLabel) {
      name_ = label.value;
      ++names_;
    } else if (label_bytes_ <= kEventBytesMax) {
      labels_.push_back(label);
    }
  }
  // In place of AddLabel.
  void SetIdentity(std::string_view name, std::string_view key) {
    name_ = name;
    key_ = key;
  }
  // The series' samples will be rejected.
  void SetFault(std::string_view reason) { fault_ = reason; }

  std::string_view name() const { return name_; }
  size_t label_bytes() const { return label_bytes_; }

  void RequireSamples() {
    if (samples_ == 0) Reject("it has no samples", 1);
  }

  void WriteSamples() {
    if (samples_ == 0) return;
    MetricSlot* metric = nullptr;
    try {
      metric = &Identify();
    } catch (const Error& error) {
      Reject(error.what(), samples_);
    }
    for (ProtobufReader reader(from_first_sample_); reader.Next();) {
      if (reader.field() != prompb::kSeriesSample) continue;
      const Sample sample = ReadSample(reader.Bytes());  // A malformed one refuses the whole request.
      if (metric == nullptr) continue;
      if (sample.time_ms < -kTimeMsMax || sample.time_ms > kTimeMsMax) {
        Reject(fmt::format("the time {} is out of range; times are in milliseconds", sample.time_ms), 1);
        continue;
      }
      writer_.AddField(*metric, sample.value);
      writer_.EndEvent(sample.time_ms);
    }
  }

 private:
  static constexpr size_t kLabelFrameBytes = 2;  // So that empty labels count too.

  MetricSlot& Identify() {
    if (!fault_.empty()) throw Error(ErrorKind::kBadInput, std::string(fault_));
    if (names_ > 1) throw Error(ErrorKind::kBadInput, "label \"__name__\" is given twice");
    if (label_bytes_ > kEventBytesMax) {
      throw Error(ErrorKind::kBadInput, fmt::format("its labels take more than {} MiB", kEventBytesMax >> 20));
    }
    if (key_) {
      writer_.SetLabelKey(*key_);
    } else {
      writer_.SetLabels(labels_);
    }
    return metrics_.Get(name_);
  }

  void Reject(std::string_view reason, uint64_t samples) {
    writer_.report().Reject(
        0, name_.empty() ? std::string(reason) : fmt::format("a series of {}: {}", Excerpt(name_), reason), samples);
  }

  BatchWriter& writer_;
  MetricSlots metrics_;

  std::vector<Label> labels_;
  std::optional<std::string_view> key_;
  std::string_view name_;
  std::string_view fault_;
  size_t names_ = 0;
  size_t label_bytes_ = 0;
  size_t samples_ = 0;
  std::string_view from_first_sample_;
};

// `message` is padded as WireLabels needs.
[[gnu::flatten]] void DecodeSeriesOfVersion1(std::string_view message, WireLabels& wire, SeriesWriter& series,
                                             Report& report) {
  const bool has_key = wire.Read(message);
  series.ReadHead(has_key ? wire.other_fields() : message, [&](const ProtobufReader& reader) {
    if (reader.field() == prompb::kSeriesLabel) series.AddLabel(ReadLabel(reader.Bytes()));
    if (reader.field() == prompb::kSeriesExemplar) ++report.skipped_exemplars;
    if (reader.field() == prompb::kSeriesHistogram) ++report.skipped_histograms;
  });
  if (has_key) series.SetIdentity(wire.name(), wire.key());
  series.WriteSamples();
}

Report DecodeVersion1(std::string_view message, Sink& sink, MetadataStore* metadata) {
  return WriteAllOrNothing(sink, [&](BatchWriter& writer) {
    WireLabels wire;
    SeriesWriter series(writer);
    bool has_series = false;
    bool has_series_of_version_2 = false;
    bool has_metadata = false;
    for (ProtobufReader request(message); request.Next();) {
      has_series_of_version_2 |= request.field() == prompb::kRequestSeriesOfVersion2;
      if (request.field() == prompb::kRequestSeries) {
        has_series = true;
        DecodeSeriesOfVersion1(request.Bytes(), wire, series, writer.report());
      } else if (request.field() == prompb::kRequestMetadata) {
        has_metadata = true;
        RecordMetadata(request.Bytes(), nullptr);
      }
    }
    if (has_series_of_version_2 && !has_series) {
      throw Error(ErrorKind::kBadInput, "the body is a remote write 2.0 request, and its Content-Type does not say so");
    }
    // Only now is the request known to be whole.
    for (ProtobufReader request(message); has_metadata && request.Next();) {
      if (request.field() == prompb::kRequestMetadata) RecordMetadata(request.Bytes(), metadata);
    }
  });
}

using Symbols = std::vector<std::string_view>;

Symbols ReadSymbols(std::string_view message) {
  Symbols symbols;
  for (ProtobufReader request(message); request.Next();) {
    if (request.field() == prompb::kRequestSeries || request.field() == prompb::kRequestMetadata) {
      throw Error(ErrorKind::kBadInput, "the body is a remote write 1.0 request, and its Content-Type says 2.0");
    }
    if (request.field() != prompb::kRequestSymbolOfVersion2) continue;
    if (symbols.size() == kSymbolsMax) {
      throw Error(ErrorKind::kLimitExceeded,
                  fmt::format("the request has more than the limit of {} symbols; send smaller requests", kSymbolsMax));
    }
    symbols.push_back(request.Bytes());
  }
  return symbols;
}

// Borrows its arguments.
class Version2Decoder {
 public:
  Version2Decoder(const Symbols& symbols, BatchWriter& writer, const PushOptions& options)
      : symbols_(symbols),
        report_(writer.report()),
        series_(writer),
        metadata_(options.metadata),
        budget_(options.decoded_bytes_max) {}

  void DecodeSeries(std::string_view message) {
    std::optional<std::string_view> label_name;
    std::string_view metadata;
    const uint64_t skipped_before = report_.skipped_histograms + report_.skipped_exemplars;
    series_.ReadHead(message, [&](const ProtobufReader& reader) {
      if (reader.field() == prompb::kSeriesHistogramOfVersion2) ++report_.skipped_histograms;
      if (reader.field() == prompb::kSeriesExemplarOfVersion2) ++report_.skipped_exemplars;
      if (reader.field() == prompb::kSeriesMetadataOfVersion2) metadata = reader.Bytes();
      if (reader.field() != prompb::kSeriesLabel) return;
      reader.ForEachVarint([&](uint64_t reference) {
        if (label_name) {
          series_.AddLabel({*label_name, Symbol(reference)});
          label_name.reset();
        } else {
          label_name = Symbol(reference);
        }
      });
    });
    if (label_name) series_.SetFault("it has an odd number of label references");
    budget_.Charge(series_.label_bytes());
    RecordMetadata(metadata);
    // Prometheus sends each exemplar as a series with no sample.
    if (report_.skipped_histograms + report_.skipped_exemplars == skipped_before) series_.RequireSamples();
    series_.WriteSamples();
  }

 private:
  std::string_view Symbol(uint64_t reference) {
    if (reference < symbols_.size()) return symbols_[reference];
    series_.SetFault("it refers to a symbol that the request does not have");
    return {};
  }

  void RecordMetadata(std::string_view message) {
    MetricType type = MetricType::kUnknown;
    std::string_view help;
    std::string_view unit;
    for (ProtobufReader reader(message); reader.Next();) {
      if (reader.field() == prompb::kMetadataType) type = TypeOf(reader.Int64());
      if (reader.field() == prompb::kMetadataHelpOfVersion2) help = Symbol(reader.Int64());
      if (reader.field() == prompb::kMetadataUnitOfVersion2) unit = Symbol(reader.Int64());
    }
    // The series of a metric mostly follow one another, and the store has a lock.
    const std::string_view family = FamilyOf(series_.name(), type);
    if (metadata_ == nullptr || (message == last_metadata_ && family == last_family_)) return;
    last_metadata_ = message;
    last_family_ = family;
    budget_.Charge(help.size() + unit.size());
    metadata_->Record(family, type, help, unit);
  }

  const Symbols& symbols_;
  Report& report_;
  SeriesWriter series_;
  MetadataStore* metadata_;
  TextBudget budget_;
  std::string_view last_metadata_;
  std::string_view last_family_;
};

Report DecodeVersion2(std::string_view message, Sink& sink, const PushOptions& options) {
  const Symbols symbols = ReadSymbols(message);
  return WriteAllOrNothing(sink, [&](BatchWriter& writer) {
    Version2Decoder decoder(symbols, writer, options);
    for (ProtobufReader request(message); request.Next();) {
      if (request.field() == prompb::kRequestSeriesOfVersion2) decoder.DecodeSeries(request.Bytes());
    }
  });
}

}  // namespace

Label ReadLabel(std::string_view message) {
  Label label;
  for (ProtobufReader reader(message); reader.Next();) {
    if (reader.field() == prompb::kLabelName) label.name = reader.Bytes();
    if (reader.field() == prompb::kLabelValue) label.value = reader.Bytes();
  }
  return label;
}

Report DecodeRemoteWrite(std::string_view body, RemoteWriteVersion version, Sink& sink, const PushOptions& options) {
  const size_t length = DecodedLength(body, options.decoded_bytes_max);
  const auto bytes = std::make_unique_for_overwrite<char[]>(length + WireLabels::kPaddingBytes);
  if (!snappy::RawUncompress(body.data(), body.size(), bytes.get())) {
    throw Error(ErrorKind::kBadInput, "the body is not snappy-compressed, or is damaged or cut short");
  }
  const std::string_view message(bytes.get(), length);
  return version == RemoteWriteVersion::kOne ? DecodeVersion1(message, sink, options.metadata)
                                             : DecodeVersion2(message, sink, options);
}

}  // namespace kiln::ingest
