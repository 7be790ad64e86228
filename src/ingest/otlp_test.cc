#include "ingest/otlp.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "ingest/otlp_names.h"
#include "ingest/testing.h"
#include "model/labels.h"
#include "model/sample.h"

namespace kiln::ingest {
namespace {

using testing::HasSubstr;
using enum OtlpEncoding;

// Some fields of a message, in both encodings.
struct Part {
  std::string protobuf;
  std::string json;

  Part& operator+=(const Part& other) {
    protobuf += other.protobuf;
    json += (json.empty() || other.json.empty() ? "" : ",") + other.json;
    return *this;
  }
  friend Part operator+(Part left, const Part& right) { return left += right; }
};
using Parts = std::vector<Part>;

Part Text(int number, std::string_view name, std::string_view text) {
  return {BytesField(number, text), fmt::format(R"("{}":"{}")", name, absl::StrReplaceAll(text, {{"\"", "\\\""}}))};
}
Part Whole(int number, std::string_view name, int64_t value) {
  return {VarintField(number, value), fmt::format(R"("{}":{})", name, value)};
}
template <typename Integer>
Part Fixed(int number, std::string_view name, Integer value) {
  return {Fixed64Field(number, value), fmt::format(R"("{}":"{}")", name, value)};
}
Part Real(int number, std::string_view name, double value) {
  const std::string json = std::isinf(value) ? (value > 0 ? R"("Infinity")" : R"("-Infinity")") : fmt::to_string(value);
  return {Fixed64Field(number, BitsOf(value)), fmt::format(R"("{}":{})", name, json)};
}
Part Nested(int number, std::string_view name, const Part& fields) {
  return {BytesField(number, fields.protobuf), fmt::format(R"("{}":{{{}}})", name, fields.json)};
}
Part Repeated(int number, std::string_view name, const Parts& messages) {
  Part all;
  for (const Part& message : messages) all += {BytesField(number, message.protobuf), '{' + message.json + '}'};
  return {all.protobuf, fmt::format(R"("{}":[{}])", name, all.json)};
}
template <typename T>
Part Packed(int number, std::string_view name, const std::vector<T>& values) {
  return {BytesField(number, AsChars(std::span(values))), fmt::format(R"("{}":[{}])", name, fmt::join(values, ","))};
}

Part StringValue(std::string_view text) { return Text(1, "stringValue", text); }
Part Attribute(std::string_view key, const Part& value) { return Text(1, "key", key) + Nested(2, "value", value); }
Part Attribute(std::string_view key, std::string_view text) { return Attribute(key, StringValue(text)); }

Part Time(int64_t time_ms) { return Fixed<uint64_t>(3, "timeUnixNano", time_ms * 1'000'000 + 999'999); }
Part Point(double value, int64_t time_ms = 1, const Parts& attributes = {}) {
  return Repeated(7, "attributes", attributes) + Time(time_ms) + Real(4, "asDouble", value);
}
Part Points(const Parts& points) { return Repeated(1, "dataPoints", points); }
Part Temporality(int value) { return Whole(2, "aggregationTemporality", value); }
Part Name(std::string_view name) { return Text(1, "name", name); }
Part Monotonic() { return {VarintField(3, 1), R"("isMonotonic":true)"}; }

Part Gauge(std::string_view name, const Parts& points) { return Name(name) + Nested(5, "gauge", Points(points)); }
Part Counter(std::string_view name, const Parts& points) {
  return Name(name) + Nested(7, "sum", Points(points) + Temporality(2) + Monotonic());
}
Part Histogram(std::string_view name, const Parts& points) {
  return Name(name) + Nested(9, "histogram", Points(points) + Temporality(2));
}
Part Resource(const Parts& metrics, const Parts& attributes = {}) {
  const Part scope = Nested(1, "scope", Name("library")) + Repeated(2, "metrics", metrics);
  return Repeated(2, "scopeMetrics", {scope}) + Nested(1, "resource", Repeated(1, "attributes", attributes));
}
Part Request(const Parts& resources) { return Repeated(1, "resourceMetrics", resources); }

Decoded DecodeBody(std::string_view body, OtlpEncoding encoding, MetadataStore* metadata = nullptr) {
  return DecodeWith([&](Sink& sink) { return DecodeOtlp(body, encoding, sink, {.metadata = metadata}); });
}

// Both encodings must agree.
Decoded DecodeResources(const Parts& resources, MetadataStore* metadata = nullptr) {
  const Part request = Request(resources);
  Decoded decoded = DecodeBody(request.protobuf, kProtobuf, metadata);
  const Decoded from_json = DecodeBody(Gzip('{' + request.json + '}'), kJson);
  EXPECT_EQ(from_json.lines, decoded.lines);
  EXPECT_EQ(from_json.report.Summary(), decoded.report.Summary());
  return decoded;
}

std::string OtlpRefusal(std::string_view body, OtlpEncoding encoding, ErrorKind kind = ErrorKind::kBadInput,
                        uint64_t limit = kDecodedBytesMaxDefault) {
  return RefusalBy([&](Sink& sink) { return DecodeOtlp(body, encoding, sink, {.decoded_bytes_max = limit}); }, kind);
}

TEST(OtlpNames, MetricsGetTheirUnitsAndSuffixes) {
  using enum MetricType;
  for (const auto& [name, unit, type, expected] :
       std::vector<std::tuple<std::string, std::string, MetricType, std::string>>{
           {"system.cpu.time", "s", kCounter, "system_cpu_time_seconds_total"},
           {"total.seconds.lost", "s", kCounter, "seconds_lost_total"},
           {"requests_total", "{request}", kCounter, "requests_total"},
           {"events", "1", kCounter, "events_total"},
           {"total.memory", "TiBy", kGauge, "total_memory_tibibytes"},
           {"ratio.of.use", "1", kGauge, "of_use_ratio"},
           {"link", "By/s", kGauge, "link_bytes_per_second"},
           {"link.bytes", " By / mo ", kGauge, "link_bytes_per_month"},
           {"flow", "{packet}/m", kGauge, "flow_per_minute"},
           {"flow", "1/{run}", kGauge, "flow"},
           {"speed", "km/furlong", kGauge, "speed_km_per_furlong"},
           {"odd", "°F.x", kGauge, "odd_F_x"},
           {"__a..b--é:c__", "%", kGauge, "a_b_:c_percent"},
           {"5xx", "", kHistogram, "_5xx"},
           {"..", "s", kCounter, ""},
       }) {
    EXPECT_EQ(OtlpMetricName(name, unit, type, type == kGauge), expected);
  }
  EXPECT_EQ(OtlpMetricName("queue", "1", kGauge, false), "queue");
}

TEST(OtlpNames, LabelsKeepOnlyPlainCharacters) {
  for (const auto& [key, expected] :
       std::vector<std::pair<std::string, std::string>>{{"http.status_code", "http_status_code"},
                                                        {"a:é..b", "a____b"},
                                                        {"0day", "key_0day"},
                                                        {"_own", "key_own"},
                                                        {".dot", "key_dot"},
                                                        {"__meta", "__meta"}}) {
    EXPECT_EQ(OtlpLabelName(key), expected);
  }
}

TEST(OtlpTest, EveryKindOfAttributeBecomesText) {
  const Part list = Nested(
      5, "arrayValue",
      Repeated(1, "values", {StringValue("a\"b"), Whole(3, "intValue", -1), Part(), Nested(5, "arrayValue", {})}));
  const Part map = Nested(6, "kvlistValue", Repeated(1, "values", {Attribute("z", "1"), Attribute("a", list)}));
  for (const auto& [value, text] : std::vector<std::pair<Part, std::string>>{
           {{VarintField(2, 0), R"("boolValue":false)"}, "false"},
           {Whole(3, "intValue", INT64_MIN), "-9223372036854775808"},
           {Real(4, "doubleValue", 2), "2"},
           {Real(4, "doubleValue", 1e-7), "1e-7"},
           {Real(4, "doubleValue", -HUGE_VAL), "-Infinity"},
           {{BytesField(7, "\xff\xfe"), R"("bytesValue":"__4")"}, "//4="},
           {map, R"({"a":["a\"b",-1,null,[]],"z":"1"})"},
           {{}, ""},
       }) {
    std::vector<Label> labels = {{"v", text}};
    std::string key;
    AppendLabelKey(labels, key);
    EXPECT_EQ(DecodeResources({Resource({Gauge("g", {Point(1, 1, {Attribute("v", value)})})})}).lines,
              Lines{SampleLine("g", key, 1, 1)});
  }
}

TEST(OtlpTest, TheResourceGivesJobInstanceAndTargetInfo) {
  const Parts own = {Attribute("a_b", "2"), Attribute("job", "mine"), Attribute("a.b", "1"),
                     Attribute("__name__", "x")};
  const Part name = Attribute("service.name", "api");
  const Part host = Attribute("host.name", "n1");
  const Part id = Attribute("service.instance.id", Whole(3, "intValue", 7));
  const auto lines = [&](const Parts& attributes) {
    return DecodeResources({Resource({Gauge("g", {Point(5, 9, own)})}, attributes)}).lines;
  };
  EXPECT_EQ(lines({name, host, id, Attribute("service.namespace", "shop")}),
            (Lines{R"(g{a_b="1;2", instance="7", job="shop/api"} 5 @9)",
                   R"(target_info{host_name="n1", instance="7", job="shop/api"} 1 @9)"}));
  EXPECT_EQ(lines({name}), Lines{R"(g{a_b="1;2", job="api"} 5 @9)"});
  EXPECT_EQ(lines({host}), Lines{R"(g{a_b="1;2", job="mine"} 5 @9)"});
  EXPECT_EQ(DecodeResources({Resource({}, {name, host})}).lines, Lines{});
}

TEST(OtlpTest, TargetInfoIsWithinReachOfEveryPoint) {
  const Parts points = {Point(0, 400'000), Point(0, 1000), Point(0, 2000), Point(0, 9'000'000'000'000)};
  Lines lines =
      DecodeResources({Resource({Gauge("g", points)}, {Attribute("service.name", "j"), Attribute("a", "b")})}).lines;
  std::erase_if(lines, [](const std::string& line) { return line.starts_with('g'); });
  for (std::string& line : lines) line.erase(0, line.find('@') + 1);
  EXPECT_EQ(lines, (Lines{"1000", "301000", "8999999851000", "9000000000000"}));
}

TEST(OtlpTest, HistogramsAndSummariesBecomeTheirClassicSeries) {
  const Part buckets = Time(1) + Fixed(4, "count", 6) + Packed<uint64_t>(6, "bucketCounts", {1, 0, 2, 3}) +
                       Packed<double>(7, "explicitBounds", {1e-7, 1, 1e21}) + Repeated(8, "exemplars", {Part()});
  const Part quantiles = Time(1) + Fixed(4, "count", 2) + Real(5, "sum", 0.5) +
                         Repeated(6, "quantileValues", {Real(2, "value", 3), Real(1, "quantile", 0.99)});
  MetadataStore metadata;
  const Decoded decoded =
      DecodeResources({Resource({Histogram("h", {buckets}) + Text(3, "unit", "s") + Text(2, "description", "Waits."),
                                 Name("q") + Nested(11, "summary", Points({quantiles}))})},
                      &metadata);
  EXPECT_EQ(decoded.lines,
            (Lines{R"(h_seconds_bucket{le="+Inf"} 6 @1)", R"(h_seconds_bucket{le="0.0000001"} 1 @1)",
                   R"(h_seconds_bucket{le="1"} 1 @1)", R"(h_seconds_bucket{le="1000000000000000000000"} 3 @1)",
                   "h_seconds_count 6 @1", "q_count 2 @1", "q_sum 0.5 @1", R"(q{quantile="0"} 3 @1)",
                   R"(q{quantile="0.99"} 0 @1)"}));
  EXPECT_EQ(decoded.report.skipped_exemplars, 1);
  EXPECT_EQ(metadata.List(), (MetadataStore::Families{{"h_seconds", {{MetricType::kHistogram, "Waits.", "seconds"}}},
                                                      {"q", {{MetricType::kSummary, "", ""}}}}));
}

TEST(OtlpTest, NoRecordedValueIsAStaleMarker) {
  const Part histogram = Time(1) + Whole(10, "flags", 1) + Real(5, "sum", 1);
  EXPECT_EQ(DecodeResources({Resource({Gauge("g", {Time(1) + Whole(8, "flags", 1), Point(4, 2) + Whole(8, "flags", 2)}),
                                       Histogram("h", {histogram})})})
                .lines,
            (Lines{"g 4 @2", "g nan:7ff0000000000002 @1", R"(h_bucket{le="+Inf"} nan:7ff0000000000002 @1)",
                   "h_count nan:7ff0000000000002 @1", "h_sum nan:7ff0000000000002 @1"}));
}

TEST(OtlpTest, PointsThatCannotBeStoredAreCountedAndTheRestStored) {
  const Parts two = {Point(1), Point(2)};
  const Part keyless = Point(1, 1, {Attribute("", "x")});
  for (const auto& [metric, reason] : std::vector<std::pair<Part, std::string>>{
           {Name("d") + Nested(7, "sum", Points(two) + Temporality(1)), R"(metric "d": its temporality is delta)"},
           {Name("d") + Nested(9, "histogram", Points({Time(1), Time(2)}) + Temporality(1)), "delta"},
           {Name("d") + Nested(7, "sum", Points(two)), "unspecified"},
           {Name("e") + Nested(10, "exponentialHistogram", Points({Time(1), Time(2)})), "skipped 2 native histograms"},
           {Gauge("", two), "no letter"},
           {Gauge("g", {Time(1), Time(2)}), "no value"},
           {Gauge("g", {Real(4, "asDouble", 1), Part()}), "no time"},
           {Gauge("g", {keyless, keyless}), "no key"},
       }) {
    const Decoded decoded = DecodeResources({Resource({metric, Counter("c", {Point(3)})})});
    EXPECT_EQ(decoded.lines, Lines{"c_total 3 @1"});
    EXPECT_THAT(decoded.report.Summary(), HasSubstr(reason));
    EXPECT_EQ(OtlpSuccessBody(decoded.report, kProtobuf),
              BytesField(1, VarintField(1, 2) + BytesField(2, decoded.report.Summary())));
    EXPECT_THAT(OtlpSuccessBody(decoded.report, kJson),
                testing::StartsWith(R"({"partialSuccess":{"rejectedDataPoints":"2","errorMessage":"stored 1 event)"));
  }
  const Part broken = Request({Resource({Gauge("g", {Point(1, 1, {Attribute("a", "\xff")}), Point(2)})})});
  EXPECT_THAT(DecodeBody(broken.protobuf, kProtobuf).report.Summary(), HasSubstr("1 sample) and rejected 1"));
}

std::string JsonOfPoint(std::string_view fields) {
  return '{' + Request({Resource({Gauge("g", {Part{"", std::string(fields)}})})}).json + '}';
}

TEST(OtlpTest, ReadsEverySpellingOfJson) {
  for (const auto& [fields, line] : std::vector<std::pair<std::string, std::string>>{
           {R"("time_unix_nano" : 18446744073709551615 , "as_int" : -5 )", "g -5 @18446744073709"},
           {R"("timeUnixNano":2e6,"asDouble":"NaN","attributes":null,"new":[{"x":"]"}])", "g nan @2"},
           {R"("timeUnixNano":"2000000","asDouble":100000000000000000000)", "g 1e+20 @2"},
           {R"("timeUnixNano":"2000000","asDouble":-0,"exemplars":[{"traceId":"5b8e"}])", "g -0 @2"},
       }) {
    EXPECT_EQ(DecodeBody("\xef\xbb\xbf" + JsonOfPoint(fields) + "\r\n", kJson).lines, Lines{line});
  }
  const Part by_name = {"", R"("aggregationTemporality":"AGGREGATION_TEMPORALITY_CUMULATIVE")"};
  const Part request = Request({Resource({Name("s") + Nested(7, "sum", Points({Point(1)}) + by_name)})});
  EXPECT_EQ(DecodeBody('{' + request.json + '}', kJson).lines, Lines{"s 1 @1"});
  EXPECT_EQ(OtlpSuccessBody(DecodeBody("{}", kJson).report, kJson), "{}");
  EXPECT_EQ(OtlpSuccessBody(DecodeBody("", kProtobuf).report, kProtobuf), "");
}

TEST(OtlpTest, RefusesWhatIsMalformedOrTooLarge) {
  EXPECT_THAT(OtlpRefusal(JsonOfPoint(R"("asInt":1.5)"), kJson),
              HasSubstr(R"(at "asInt": "1.5" is not a whole number)"));
  EXPECT_THAT(OtlpRefusal(JsonOfPoint(R"("timeUnixNano":-1)"), kJson), HasSubstr("range"));
  EXPECT_THAT(OtlpRefusal(JsonOfPoint(R"("asDouble":{})"), kJson), HasSubstr("not a number"));
  for (const char* body : {"", "[]", "{", "{}{}", R"({"resourceMetrics":{}})", R"({"resourceMetrics":[1]})"}) {
    EXPECT_THAT(OtlpRefusal(body, kJson), HasSubstr("the JSON is malformed")) << body;
  }

  Part deep;
  for (int depth = 0; depth < 200; ++depth) deep = Nested(5, "arrayValue", Repeated(1, "values", {deep}));
  const Part nested = Request({Resource({Gauge("g", {Point(1), Point(1, 1, {Attribute("a", deep)})})})});
  EXPECT_THAT(OtlpRefusal(nested.protobuf, kProtobuf), HasSubstr("too deeply"));
  EXPECT_THAT(OtlpRefusal('{' + nested.json + '}', kJson), HasSubstr("too deeply"));

  const Part many = Request({Resource({Gauge("g", Parts(kBatchSamples + 1, Point(1)))})});
  EXPECT_THAT(OtlpRefusal(many.protobuf + "\x0a\x05..", kProtobuf), HasSubstr("runs past the end"));
  EXPECT_THAT(OtlpRefusal(Gzip(many.protobuf), kProtobuf, ErrorKind::kLimitExceeded, 100'000),
              HasSubstr("decompresses"));
  const Part wordy =
      Request({Resource({Gauge("g", Parts(100, Point(1)))}, {Attribute("service.name", std::string(10'000, 'j'))})});
  EXPECT_THAT(OtlpRefusal(wordy.protobuf, kProtobuf, ErrorKind::kLimitExceeded, 20'000), HasSubstr("spelt out"));
}

// Adds its samples to `expected`.
Part RandomResource(std::mt19937_64& random, Lines& expected) {
  const std::string job = fmt::format("job{}", random() % 3);
  Parts metrics;
  for (uint64_t count = 1 + random() % 4; count > 0; --count) {
    const uint64_t kind = random() % 3;
    Parts points;
    for (uint64_t point = random() % 4; point > 0; --point) {
      const auto time_ms = static_cast<int64_t>(random() >> 22);
      const std::string gpu = fmt::format("é{}", random() % 100);
      const auto expect = [&](std::string_view name, double value, const std::string& bound = "") {
        std::vector<Label> labels = {{"gpu_id", gpu}, {"job", job}, {"le", bound}};
        std::string key;
        AppendLabelKey(labels, key);
        expected.push_back(SampleLine(name, key, value, time_ms));
      };
      const Part head = Time(time_ms) + Repeated(kind == 2 ? 9 : 7, "attributes", {Attribute("gpu.id", gpu)});
      const auto integer = static_cast<int64_t>(random());
      const double real = std::isnan(FromBits(integer)) ? HUGE_VAL : FromBits(integer);
      if (kind < 2) {
        points.push_back(kind == 0 ? head + Real(4, "asDouble", real) : Fixed(6, "asInt", integer) + head);
        kind == 0 ? expect("a_b", real) : expect("a_b_total", static_cast<double>(integer));
        continue;
      }
      std::vector<double> bounds(random() % 5);
      std::vector<uint64_t> counts;
      uint64_t total = 0;
      for (size_t i = 0; i <= bounds.size(); ++i) {
        total += counts.emplace_back(random() % 1000);
        if (i < bounds.size()) bounds[i] = static_cast<double>(i) / 2 - 1;
        expect("a_b_bucket", static_cast<double>(total), i < bounds.size() ? fmt::to_string(bounds[i]) : "+Inf");
      }
      expect("a_b_count", static_cast<double>(total));
      expect("a_b_sum", real);
      points.push_back(Packed(7, "explicitBounds", bounds) + Packed(6, "bucketCounts", counts) + head +
                       Fixed(4, "count", total) + Real(5, "sum", real));
    }
    metrics.push_back(kind == 0 ? Gauge("a.b", points) : kind == 1 ? Counter("a.b", points) : Histogram("a.b", points));
  }
  return Resource(metrics, {Attribute("service.name", job)});
}

TEST(OtlpTest, RandomRequestsComeBack) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 300; ++round) {
    Lines expected;
    Parts resources(1 + random() % 3);
    for (Part& resource : resources) resource = RandomResource(random, expected);
    std::ranges::sort(expected);
    ASSERT_EQ(DecodeResources(resources).lines, expected);
  }
}

TEST(OtlpTest, DamagedRequestsAreReportedOrRefused) {
  std::mt19937_64 random(2);
  for (const OtlpEncoding encoding : {kProtobuf, kJson}) {
    size_t refused = 0;
    Part request;
    for (int round = 0; round < 10'000 && !HasFailure(); ++round) {
      Lines ignored;
      if (round % 50 == 0) request = Request({RandomResource(random, ignored)});
      const std::string body = Mutated(encoding == kJson ? '{' + request.json + '}' : request.protobuf, random);
      refused += IsRefused([&](Sink& sink) { return DecodeOtlp(body, encoding, sink); });
    }
    EXPECT_GT(refused, 5000);
    EXPECT_LT(refused, 9900);
  }
}

}  // namespace
}  // namespace kiln::ingest
