#include "ingest/otlp_json.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/bytes.h"
#include "base/error.h"
#include "ingest/number.h"
#include "ingest/otlp_fields.h"
#include "ingest/protobuf.h"
#include "ingest/text.h"

namespace kiln::ingest {
namespace {

namespace json = simdjson::ondemand;

constexpr int kDepthMax = 128;

// The scalars, then the messages.
enum class Type : uint8_t {
  kString,
  kBytes,
  kBool,
  kVarint,
  kTemporality,
  kFixed64,
  kSignedFixed64,
  kDouble,
  kRequest,
  kResourceMetrics,
  kResource,
  kScopeMetrics,
  kMetric,
  kNumbers,
  kHistograms,
  kExponentialHistograms,
  kSummaries,
  kNumber,
  kHistogram,
  kSummary,
  kQuantile,
  kAttribute,
  kValue,
  kArray,
  kMap,
  kCounted,  // A message whose fields do not matter.
};

struct Field {
  Type message;
  std::string_view name;  // In lower case.
  uint32_t number;
  Type type;
  bool repeated = false;
};

using enum Type;
constexpr bool kRepeated = true;

// In the order of Type.
constexpr auto kFields = std::to_array<Field>({
    {kRequest, "resourcemetrics", otlp::kRequestResourceMetrics, kResourceMetrics, kRepeated},
    {kResourceMetrics, "resource", otlp::kResourceMetricsResource, kResource},
    {kResourceMetrics, "scopemetrics", otlp::kResourceMetricsScopeMetrics, kScopeMetrics, kRepeated},
    {kResource, "attributes", otlp::kResourceAttribute, kAttribute, kRepeated},
    {kScopeMetrics, "metrics", otlp::kScopeMetricsMetric, kMetric, kRepeated},
    {kMetric, "name", otlp::kMetricName, kString},
    {kMetric, "description", otlp::kMetricDescription, kString},
    {kMetric, "unit", otlp::kMetricUnit, kString},
    {kMetric, "gauge", otlp::kMetricGauge, kNumbers},
    {kMetric, "sum", otlp::kMetricSum, kNumbers},
    {kMetric, "histogram", otlp::kMetricHistogram, kHistograms},
    {kMetric, "exponentialhistogram", otlp::kMetricExponentialHistogram, kExponentialHistograms},
    {kMetric, "summary", otlp::kMetricSummary, kSummaries},
    {kNumbers, "datapoints", otlp::kDataPoint, kNumber, kRepeated},
    {kNumbers, "aggregationtemporality", otlp::kDataTemporality, kTemporality},
    {kNumbers, "ismonotonic", otlp::kDataIsMonotonic, kBool},
    {kHistograms, "datapoints", otlp::kDataPoint, kHistogram, kRepeated},
    {kHistograms, "aggregationtemporality", otlp::kDataTemporality, kTemporality},
    {kExponentialHistograms, "datapoints", otlp::kDataPoint, kCounted, kRepeated},
    {kSummaries, "datapoints", otlp::kDataPoint, kSummary, kRepeated},
    {kNumber, "attributes", otlp::kPointAttribute, kAttribute, kRepeated},
    {kNumber, "timeunixnano", otlp::kPointTime, kFixed64},
    {kNumber, "asdouble", otlp::kNumberAsDouble, kDouble},
    {kNumber, "asint", otlp::kNumberAsInt, kSignedFixed64},
    {kNumber, "exemplars", otlp::kNumberExemplar, kCounted, kRepeated},
    {kNumber, "flags", otlp::kPointFlags, kVarint},
    {kHistogram, "attributes", otlp::kHistogramAttribute, kAttribute, kRepeated},
    {kHistogram, "timeunixnano", otlp::kPointTime, kFixed64},
    {kHistogram, "count", otlp::kDistributionCount, kFixed64},
    {kHistogram, "sum", otlp::kDistributionSum, kDouble},
    {kHistogram, "bucketcounts", otlp::kHistogramBucketCounts, kFixed64, kRepeated},
    {kHistogram, "explicitbounds", otlp::kHistogramBounds, kDouble, kRepeated},
    {kHistogram, "exemplars", otlp::kHistogramExemplar, kCounted, kRepeated},
    {kHistogram, "flags", otlp::kHistogramFlags, kVarint},
    {kSummary, "attributes", otlp::kPointAttribute, kAttribute, kRepeated},
    {kSummary, "timeunixnano", otlp::kPointTime, kFixed64},
    {kSummary, "count", otlp::kDistributionCount, kFixed64},
    {kSummary, "sum", otlp::kDistributionSum, kDouble},
    {kSummary, "quantilevalues", otlp::kSummaryQuantile, kQuantile, kRepeated},
    {kSummary, "flags", otlp::kPointFlags, kVarint},
    {kQuantile, "quantile", otlp::kQuantileRank, kDouble},
    {kQuantile, "value", otlp::kQuantileValue, kDouble},
    {kAttribute, "key", otlp::kAttributeKey, kString},
    {kAttribute, "value", otlp::kAttributeValue, kValue},
    {kValue, "stringvalue", otlp::kValueString, kString},
    {kValue, "boolvalue", otlp::kValueBool, kBool},
    {kValue, "intvalue", otlp::kValueInt, kVarint},
    {kValue, "doublevalue", otlp::kValueDouble, kDouble},
    {kValue, "arrayvalue", otlp::kValueArray, kArray},
    {kValue, "kvlistvalue", otlp::kValueMap, kMap},
    {kValue, "bytesvalue", otlp::kValueBytes, kBytes},
    {kArray, "values", otlp::kListElement, kValue, kRepeated},
    {kMap, "values", otlp::kListElement, kAttribute, kRepeated},
});
static_assert(std::ranges::is_sorted(kFields, {}, &Field::message));

// Senders write `timeUnixNano`, and some `time_unix_nano`.
bool IsSpellingOf(std::string_view key, std::string_view name) {
  for (const char c : key) {
    if (c == '_') continue;
    if (!name.starts_with(absl::ascii_tolower(c))) return false;
    name.remove_prefix(1);
  }
  return name.empty();
}

const Field* FindField(Type message, std::string_view key) {
  for (const Field& field : std::ranges::equal_range(kFields, message, {}, &Field::message)) {
    if (IsSpellingOf(key, field.name)) return &field;
  }
  return nullptr;
}

class Transcoder {
 public:
  std::string Run(std::string_view text) && {
    const simdjson::padded_string padded(text);
    json::parser parser;
    json::document document;
    Check(parser.iterate(padded).get(document));
    AppendMessage(Checked(document.get_object()), kRequest, 0);
    if (!document.at_end()) Check(simdjson::TRAILING_CONTENT);
    return std::move(out_);
  }

 private:
  [[noreturn]] void Fail(std::string_view fault) const {
    throw Error(ErrorKind::kBadInput,
                fmt::format("the JSON is malformed{}: {}", key_.empty() ? "" : " at " + Excerpt(key_), fault));
  }
  void Check(simdjson::error_code error) const {
    if (error != simdjson::SUCCESS) Fail(simdjson::error_message(error));
  }
  template <typename T>
  T Checked(simdjson::simdjson_result<T> result) const {
    T value;
    Check(std::move(result).get(value));
    return value;
  }

  void AppendMessage(json::object object, Type type, int depth) {
    if (depth > kDepthMax) Fail("it is nested too deeply");
    for (auto next : object) {
      json::field member = Checked(std::move(next));
      key_ = Checked(member.unescaped_key(false));
      const Field* const field = FindField(type, key_);
      if (field == nullptr || Checked(member.value().is_null())) continue;
      if (!field->repeated) {
        AppendField(*field, member.value(), depth);
        continue;
      }
      for (auto element : Checked(member.value().get_array())) AppendField(*field, Checked(element), depth);
    }
  }

  void AppendField(const Field& field, json::value value, int depth) {
    const auto tagged = [&](WireType type) -> std::string& { return out_ += TagOf(field.number, type); };
    switch (field.type) {
      case kString:
        return AppendString(tagged(WireType::kBytes), Checked(value.get_string()));
      case kBytes:
        return AppendString(tagged(WireType::kBytes), Unbase64(Checked(value.get_string())));
      case kBool:
        return AppendVarint(tagged(WireType::kVarint), Checked(value.get_bool()) ? 1 : 0);
      case kVarint:
        return AppendVarint(tagged(WireType::kVarint), Whole<int64_t>(NumberText(value)));
      case kTemporality:
        return AppendVarint(tagged(WireType::kVarint), Temporality(NumberText(value)));
      case kFixed64:
        return AppendFixed(tagged(WireType::kFixed64), Whole<uint64_t>(NumberText(value)));
      case kSignedFixed64:
        return AppendFixed(tagged(WireType::kFixed64), Whole<int64_t>(NumberText(value)));
      case kDouble:
        return AppendFixed(tagged(WireType::kFixed64), Real(NumberText(value)));
      default:
        break;
    }
    // The length is known only afterwards, so it gets a varint of full width.
    constexpr size_t kLengthBytes = 5;
    const size_t begin = tagged(WireType::kBytes).append(kLengthBytes, '\0').size();
    AppendMessage(Checked(value.get_object()), field.type, depth + 1);
    const size_t length = out_.size() - begin;
    for (size_t i = 0; i < kLengthBytes; ++i) {
      out_[begin - kLengthBytes + i] =
          static_cast<char>(((length >> (7 * i)) & 0x7f) | (i + 1 < kLengthBytes ? 0x80 : 0));
    }
  }

  // Any number may stand in quotes, and those of 64 bits usually do.
  std::string_view NumberText(json::value& value) const {
    const std::string_view token = absl::StripTrailingAsciiWhitespace(value.raw_json_token());
    return token.starts_with('"') ? Checked(value.get_string()) : token;
  }

  double Real(std::string_view text) const {
    const std::optional<double> number = ParseNumber(text);
    if (!number) Fail(Excerpt(text) + " is not a number");
    return *number;
  }

  template <typename Integer>
  Integer Whole(std::string_view text) const {
    if (const std::optional<Integer> exact = ParseInteger<Integer>(text)) return *exact;
    using Limits = std::numeric_limits<Integer>;
    const double number = Real(text);  // Such as 1e3.
    if (number != std::trunc(number) || number < static_cast<double>(Limits::min()) ||
        number >= std::ldexp(1.0, Limits::digits)) {
      Fail(Excerpt(text) + " is not a whole number in the field's range");
    }
    return static_cast<Integer>(number);
  }

  int64_t Temporality(std::string_view text) const {
    if (text == "AGGREGATION_TEMPORALITY_UNSPECIFIED") return 0;
    if (text == "AGGREGATION_TEMPORALITY_DELTA") return otlp::kTemporalityDelta;
    if (text == "AGGREGATION_TEMPORALITY_CUMULATIVE") return otlp::kTemporalityCumulative;
    return Whole<int64_t>(text);
  }

  std::string Unbase64(std::string_view text) const {
    std::string bytes;
    if (!absl::Base64Unescape(text, &bytes) && !absl::WebSafeBase64Unescape(text, &bytes)) {
      Fail(Excerpt(text) + " is not base64");
    }
    return bytes;
  }

  std::string out_;
  std::string_view key_;  // The last one read.
};

}  // namespace

std::string OtlpJsonToProtobuf(std::string_view json) { return Transcoder().Run(json); }

}  // namespace kiln::ingest
