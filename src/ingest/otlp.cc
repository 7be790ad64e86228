#include "ingest/otlp.h"

#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"
#include "base/time.h"
#include "ingest/batch_writer.h"
#include "ingest/byte_stream.h"
#include "ingest/otlp_fields.h"
#include "ingest/otlp_json.h"
#include "ingest/otlp_names.h"
#include "ingest/protobuf.h"
#include "ingest/text.h"
#include "model/sample.h"
#include "promql/number_format.h"
#include "promql/text.h"

namespace kiln::ingest {
namespace {

constexpr std::string_view kTargetInfo = "target_info";

// By name. An empty value is no label.
using LabelMap = std::map<std::string, std::string, std::less<>>;

template <typename Visit>
void ForEachMessage(std::string_view parent, uint32_t field, Visit&& visit) {
  for (ProtobufReader reader(parent); reader.Next();) {
    if (reader.field() == field) visit(reader.Bytes());
  }
}

// The attributes of a resource or of a data point.
struct Attributes {
  Attributes(std::string_view parent, uint32_t field) {
    size_t bytes = 0;
    ForEachMessage(parent, field, [&](std::string_view message) {
      const OtlpAttribute attribute = ReadOtlpAttribute(message);
      bytes += message.size();
      if (attribute.key.empty()) {
        fault = "an attribute has no key";
      } else if (bytes > kEventBytesMax) {
        fault = "its attributes take more than 4 MiB";
      } else {
        list.push_back(attribute);
      }
    });
    std::ranges::stable_sort(list, {}, &OtlpAttribute::key);
  }

  // Removes the attribute, and returns its value.
  std::optional<std::string> Take(std::string_view key) {
    const auto found = std::ranges::equal_range(list, key, {}, &OtlpAttribute::key);
    if (found.empty()) return std::nullopt;
    std::string value;
    AppendOtlpValue(value, found.front().value);
    list.erase(found.begin(), found.end());
    return value;
  }

  // Values whose keys come to the same name are joined. `identity` overrides them.
  LabelMap Labels(const LabelMap& identity) const {
    LabelMap labels;
    for (const OtlpAttribute& attribute : list) {
      const auto [label, is_new] = labels.try_emplace(OtlpLabelName(attribute.key));
      if (!is_new) label->second += ';';
      AppendOtlpValue(label->second, attribute.value);
    }
    labels.erase(std::string(kMetricNameLabel));
    for (const auto& [name, value] : identity) labels[name] = value;
    return labels;
  }

  std::vector<OtlpAttribute> list;  // Sorted by key.
  std::string_view fault;
};

// Removes the attributes that make `job` and `instance`.
LabelMap TakeIdentity(Attributes& resource) {
  LabelMap identity;
  const std::optional<std::string> space = resource.Take("service.namespace");
  if (const std::optional<std::string> name = resource.Take("service.name")) {
    identity["job"] = space ? fmt::format("{}/{}", *space, *name) : *name;
  }
  if (const std::optional<std::string> id = resource.Take("service.instance.id")) identity["instance"] = *id;
  return identity;
}

struct Metric {
  explicit Metric(std::string_view message) {
    for (ProtobufReader reader(message); reader.Next();) {
      const uint64_t field = reader.field();
      if (field == otlp::kMetricName) name = reader.Bytes();
      if (field == otlp::kMetricDescription) description = reader.Bytes();
      if (field == otlp::kMetricUnit) unit = reader.Bytes();
      if (field == otlp::kMetricGauge || field == otlp::kMetricSum || field == otlp::kMetricHistogram ||
          field == otlp::kMetricExponentialHistogram || field == otlp::kMetricSummary) {
        kind = field;
        data = reader.Bytes();
      }
    }
    for (ProtobufReader reader(data); reader.Next();) {
      if (reader.field() == otlp::kDataPoint) ++points;
      if (reader.field() == otlp::kDataTemporality && has_temporality()) temporality = reader.Int64();
      if (reader.field() == otlp::kDataIsMonotonic && kind == otlp::kMetricSum) is_monotonic = reader.Int64() != 0;
    }
  }

  bool has_temporality() const { return kind == otlp::kMetricSum || kind == otlp::kMetricHistogram; }
  MetricType type() const {
    if (kind == otlp::kMetricHistogram) return MetricType::kHistogram;
    if (kind == otlp::kMetricSummary) return MetricType::kSummary;
    return is_monotonic ? MetricType::kCounter : MetricType::kGauge;
  }

  std::string_view name;
  std::string_view description;
  std::string_view unit;
  uint64_t kind = 0;  // The number of the field that holds `data`.
  std::string_view data;
  uint64_t points = 0;
  int64_t temporality = 0;
  bool is_monotonic = false;
};

// The value of `le` or `quantile`.
std::string BoundText(double bound) { return promql::ScalarValueText(bound); }

// Borrows its arguments.
class MetricsDecoder {
 public:
  MetricsDecoder(BatchWriter& writer, const PushOptions& options)
      : writer_(writer), options_(options), budget_(options.decoded_bytes_max) {}

  void DecodeResource(std::string_view message) {
    std::string_view resource;
    ForEachMessage(message, otlp::kResourceMetricsResource, [&](std::string_view found) { resource = found; });
    Attributes attributes(resource, otlp::kResourceAttribute);
    identity_ = TakeIdentity(attributes);
    times_ms_.clear();
    ForEachMessage(message, otlp::kResourceMetricsScopeMetrics, [&](std::string_view scope) {
      ForEachMessage(scope, otlp::kScopeMetricsMetric, [&](std::string_view metric) { DecodeMetric(Metric(metric)); });
    });
    if (!identity_.empty() && !times_ms_.empty()) WriteTargetInfo(attributes);
  }

 private:
  void DecodeMetric(const Metric& metric) {
    if (metric.points == 0) return;
    if (metric.kind == otlp::kMetricExponentialHistogram) {
      writer_.report().skipped_histograms += metric.points;
      return;
    }
    given_name_ = metric.name;
    name_ = OtlpMetricName(metric.name, metric.unit, metric.type(), metric.kind == otlp::kMetricGauge);
    if (name_.empty()) return Reject("its name has no letter or digit", metric.points);
    if (metric.has_temporality() && metric.temporality != otlp::kTemporalityCumulative) {
      return Reject(fmt::format("its temporality is {}; have the sender export cumulative values",
                                metric.temporality == otlp::kTemporalityDelta ? "delta" : "unspecified"),
                    metric.points);
    }
    Describe(metric.type(), metric.description, OtlpUnitName(metric.unit));
    ForEachMessage(metric.data, otlp::kDataPoint, [&](std::string_view point) {
      if (metric.kind == otlp::kMetricHistogram) return DecodeHistogram(point);
      metric.kind == otlp::kMetricSummary ? DecodeSummary(point) : DecodeNumber(point);
    });
  }

  void DecodeNumber(std::string_view message) {
    std::optional<double> value;
    for (ProtobufReader reader(message); reader.Next();) {
      if (reader.field() == otlp::kNumberAsDouble) value = reader.Double();
      if (reader.field() == otlp::kNumberAsInt) value = static_cast<double>(static_cast<int64_t>(reader.Fixed64()));
      if (reader.field() == otlp::kNumberExemplar) ++writer_.report().skipped_exemplars;
    }
    if (!BeginPoint(message, otlp::kPointAttribute, otlp::kPointFlags)) return;
    if (!value && !is_stale_) return Reject("a data point has no value");
    Write("", value.value_or(0));
  }

  void DecodeHistogram(std::string_view message) {
    double count = 0;
    std::optional<double> sum;
    std::vector<uint64_t> counts;
    std::vector<double> bounds;
    for (ProtobufReader reader(message); reader.Next();) {
      if (reader.field() == otlp::kDistributionCount) count = static_cast<double>(reader.Fixed64());
      if (reader.field() == otlp::kDistributionSum) sum = reader.Double();
      if (reader.field() == otlp::kHistogramExemplar) ++writer_.report().skipped_exemplars;
      if (reader.field() == otlp::kHistogramBucketCounts) {
        reader.ForEachFixed64([&](uint64_t bucket) { counts.push_back(bucket); });
      }
      if (reader.field() == otlp::kHistogramBounds) {
        reader.ForEachFixed64([&](uint64_t bits) { bounds.push_back(FromBits(bits)); });
      }
    }
    if (!BeginPoint(message, otlp::kHistogramAttribute, otlp::kHistogramFlags)) return;
    Write("_count", count);
    if (sum) Write("_sum", *sum);
    uint64_t so_far = 0;
    for (size_t i = 0; i < std::min(counts.size(), bounds.size()) && bounds[i] != HUGE_VAL; ++i) {
      SetLabel("le", BoundText(bounds[i]));
      Write("_bucket", static_cast<double>(so_far += counts[i]));
    }
    SetLabel("le", "+Inf");
    Write("_bucket", count);
  }

  void DecodeSummary(std::string_view message) {
    double count = 0;
    double sum = 0;
    for (ProtobufReader reader(message); reader.Next();) {
      if (reader.field() == otlp::kDistributionCount) count = static_cast<double>(reader.Fixed64());
      if (reader.field() == otlp::kDistributionSum) sum = reader.Double();
    }
    if (!BeginPoint(message, otlp::kPointAttribute, otlp::kPointFlags)) return;
    Write("_count", count);
    Write("_sum", sum);
    ForEachMessage(message, otlp::kSummaryQuantile, [&](std::string_view quantile) {
      double rank = 0;
      double value = 0;
      for (ProtobufReader reader(quantile); reader.Next();) {
        if (reader.field() == otlp::kQuantileRank) rank = reader.Double();
        if (reader.field() == otlp::kQuantileValue) value = reader.Double();
      }
      SetLabel("quantile", BoundText(rank));
      Write("", value);
    });
  }

  // Reads what all kinds of point have. False if the point is rejected.
  bool BeginPoint(std::string_view message, uint32_t attribute_field, uint32_t flags_field) {
    uint64_t time_ns = 0;
    is_stale_ = false;
    for (ProtobufReader reader(message); reader.Next();) {
      if (reader.field() == otlp::kPointTime) time_ns = reader.Fixed64();
      if (reader.field() == flags_field) is_stale_ = (reader.Int64() & otlp::kFlagNoRecordedValue) != 0;
    }
    if (time_ns == 0) {
      Reject("a data point has no time");
      return false;
    }
    if (!SetAttributes(Attributes(message, attribute_field))) return false;
    time_ms_ = static_cast<int64_t>(time_ns / kMillisecondNs);
    if (times_ms_.empty() || times_ms_.back() != time_ms_) times_ms_.push_back(time_ms_);
    return true;
  }

  // False, with a rejection, if they make no labels.
  bool SetAttributes(const Attributes& attributes) {
    if (!attributes.fault.empty()) {
      Reject(attributes.fault);
      return false;
    }
    labels_ = attributes.Labels(identity_);
    for (const auto& [name, value] : labels_) budget_.Charge(name.size() + value.size());
    if (!std::ranges::all_of(labels_, IsUtf8, &LabelMap::value_type::second)) {
      Reject("an attribute is not valid UTF-8");
      return false;
    }
    PassLabels();
    return true;
  }

  void SetLabel(const std::string& name, std::string value) {
    labels_[name] = std::move(value);
    budget_.Charge(writer_.label_key().size() + labels_.size());
    PassLabels();
  }

  void PassLabels() {
    label_views_.clear();
    for (const auto& [name, value] : labels_) label_views_.push_back({name, value});
    writer_.SetLabels(label_views_);
  }

  void Write(std::string_view suffix, double value) {
    budget_.Charge(name_.size());
    writer_.AddField(metrics_.Get(series_name_.assign(name_).append(suffix)), is_stale_ ? StaleMarker() : value);
    writer_.EndEvent(time_ms_);
  }

  // So that each of the resource's points finds it by looking back: at the start of each half lookback that holds a
  // point, counted from the earliest, and at the latest.
  void WriteTargetInfo(const Attributes& attributes) {
    given_name_ = name_ = kTargetInfo;
    is_stale_ = false;
    if ((attributes.list.empty() && attributes.fault.empty()) || !SetAttributes(attributes)) return;
    Describe(MetricType::kGauge, "Target metadata", "");
    std::ranges::sort(times_ms_);
    const int64_t earliest_ms = times_ms_.front();
    const int64_t latest_ms = times_ms_.back();
    const int64_t interval_ms = std::max<int64_t>(options_.lookback_ms / 2, 1);
    for (int64_t& time_ms : times_ms_) time_ms -= (time_ms - earliest_ms) % interval_ms;
    times_ms_.push_back(latest_ms);
    times_ms_.erase(std::ranges::unique(times_ms_).begin(), times_ms_.end());
    for (const int64_t time_ms : times_ms_) {
      time_ms_ = time_ms;
      Write("", 1);
    }
  }

  void Describe(MetricType type, std::string_view help, std::string_view unit) const {
    if (options_.metadata != nullptr) options_.metadata->Record(name_, type, help, unit);
  }

  void Reject(std::string_view reason, uint64_t points = 1) {
    Report& report = writer_.report();
    report.Reject(0, report.ok() ? fmt::format("metric {}: {}", Excerpt(given_name_), reason) : "", points);
  }

  BatchWriter& writer_;
  const PushOptions& options_;
  TextBudget budget_;
  MetricSlots metrics_;

  // The resource in hand.
  LabelMap identity_;
  std::vector<int64_t> times_ms_;
  // The metric.
  std::string_view given_name_;
  std::string name_;
  // The point.
  LabelMap labels_;
  int64_t time_ms_ = 0;
  bool is_stale_ = false;

  std::vector<Label> label_views_;
  std::string series_name_;
};

// A message that holds a number and a text, in the fields 1 and 2.
std::string NumberAndText(uint64_t number, std::string_view text) {
  static_assert(otlp::kPartialSuccessRejected == otlp::kStatusCode);
  static_assert(otlp::kPartialSuccessMessage == otlp::kStatusMessage);
  std::string message;
  AppendVarint(message += TagOf(otlp::kStatusCode, WireType::kVarint), number);
  AppendString(message += TagOf(otlp::kStatusMessage, WireType::kBytes),
               IsUtf8(text) ? std::string(text) : absl::CHexEscape(text));
  return message;
}

}  // namespace

Report DecodeOtlp(std::string_view body, OtlpEncoding encoding, Sink& sink, const PushOptions& options) {
  std::string storage;
  std::string_view message = PlainBody(body, options.decoded_bytes_max, storage);
  if (encoding == OtlpEncoding::kJson) message = storage = OtlpJsonToProtobuf(message);
  return WriteAllOrNothing(sink, [&](BatchWriter& writer) {
    MetricsDecoder decoder(writer, options);
    ForEachMessage(message, otlp::kRequestResourceMetrics,
                   [&](std::string_view resource) { decoder.DecodeResource(resource); });
  });
}

std::string OtlpSuccessBody(const Report& report, OtlpEncoding encoding) {
  const uint64_t rejected = report.rejected_events + report.skipped_histograms;
  if (encoding == OtlpEncoding::kJson) {
    if (rejected == 0) return "{}";
    return fmt::format(R"({{"partialSuccess":{{"rejectedDataPoints":"{}","errorMessage":{}}}}})", rejected,
                       promql::Quoted(report.Summary()));
  }
  std::string body;
  if (rejected > 0) {
    AppendString(body += TagOf(otlp::kResponsePartialSuccess, WireType::kBytes),
                 NumberAndText(rejected, report.Summary()));
  }
  return body;
}

std::string OtlpFailureBody(int http_status, std::string_view message, OtlpEncoding encoding) {
  constexpr int kInvalidArgument = 3;
  constexpr int kPermissionDenied = 7;
  constexpr int kInternal = 13;
  constexpr int kUnavailable = 14;
  const int code = http_status == 403   ? kPermissionDenied
                   : http_status < 500  ? kInvalidArgument
                   : http_status == 503 ? kUnavailable
                                        : kInternal;
  if (encoding == OtlpEncoding::kProtobuf) return NumberAndText(code, message);
  return fmt::format(R"({{"code":{},"message":{}}})", code, promql::Quoted(message));
}

}  // namespace kiln::ingest
