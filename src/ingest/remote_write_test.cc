#include "ingest/remote_write.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "base/bytes.h"
#include "ingest/remote_write_sink.h"
#include "ingest/testing.h"
#include "ingest/wire_labels.h"
#include "model/labels.h"
#include "model/sample.h"

namespace kiln::ingest {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

using enum RemoteWriteVersion;

std::string LabelField(std::string_view name, std::string_view value) {
  return BytesField(1, BytesField(1, name) + BytesField(2, value));
}

std::string SampleField(double value, int64_t time_ms) {
  return BytesField(2, Fixed64Field(1, BitsOf(value)) + VarintField(2, time_ms));
}

std::string GoodSeries() { return BytesField(1, LabelField("__name__", "up") + SampleField(1, 5)); }

Decoded DecodeMessage(std::string_view message, RemoteWriteVersion version = kOne, MetadataStore* metadata = nullptr) {
  RecordingSink sink;
  Report report = DecodeRemoteWrite(Snappy(message), version, sink, {.metadata = metadata});
  return {std::move(sink.lines), std::move(report)};
}

std::string Refusal(std::string_view body, ErrorKind kind = ErrorKind::kBadInput,
                    uint64_t limit = kDecodedBytesMaxDefault, RemoteWriteVersion version = kOne) {
  return RefusalBy([&](Sink& sink) { return DecodeRemoteWrite(body, version, sink, {.decoded_bytes_max = limit}); },
                   kind);
}

TEST(RemoteWriteTest, TakesFieldsInAnyOrderAndSkipsUnknownOnes) {
  const std::string unknown = "\x48\x01\x55....\x59........"s + BytesField(300, "x");
  const Decoded decoded = DecodeMessage(
      unknown + BytesField(3, BytesField(2, "up")) +
      BytesField(1, SampleField(StaleMarker(), -7) + LabelField("z", "1") + LabelField("__name__", "a.b") + unknown +
                        LabelField("empty", "") + BytesField(3, "exemplar") + LabelField("A", "2") + BytesField(2, "") +
                        BytesField(4, "") + BytesField(4, "")));
  EXPECT_EQ(decoded.lines,
            (Lines{R"({"a.b", A="2", z="1"} nan:7ff0000000000002 @-7)", R"({"a.b", A="2", z="1"} 0 @0)"}));
  EXPECT_EQ(decoded.report.Summary(), "stored 2 events (2 samples), skipped 2 native histograms");
  EXPECT_EQ(decoded.report.skipped_exemplars, 1);
}

// Mostly as senders write a series, and else a little off.
std::string NearlyUsualSeries(std::mt19937_64& random) {
  const auto rarely = [&] { return random() % 40 == 0; };
  std::vector<std::string> fields;
  for (const std::string& name :
       {"A"s, "__name"s, "__name__"s, "__name__s"s, "a"s, "ab"s, std::string(40, 'b'), "é"s}) {
    if (random() % 8 == 0) continue;
    std::string value(rarely() ? random() % 140 : 1 + random() % 70, static_cast<char>('a' + random() % 2));
    if (rarely()) value += std::array{"é", "\xc3", "\xa9"}[random() % 3];
    fields.push_back(LabelField(rarely() ? name.substr(0, name.size() - 1) : name, rarely() ? "" : value));
    if (rarely()) fields.back() = BytesField(1, BytesField(2, value) + BytesField(1, name));
    if (rarely()) fields.back() = BytesField(1, BytesField(1, name) + BytesField(2, "first") + BytesField(2, value));
  }
  for (int i = rarely() ? 0 : 100; i < 100; ++i)
    fields.push_back(LabelField("ü" + std::to_string(100 + i), "_"s.append(50, 'v')));
  fields.push_back(SampleField(1, 5));
  if (rarely()) fields.push_back(fields[random() % fields.size()]);
  if (rarely()) std::swap(fields[random() % fields.size()], fields[random() % fields.size()]);
  return std::accumulate(fields.begin(), fields.end(), ""s);
}

TEST(RemoteWriteTest, KeysMadeFromTheWireAreThoseOfTheLabels) {
  std::mt19937_64 random(11);
  int from_wire = 0;
  for (int run = 0; run < 1000; ++run) {
    std::string message;
    std::string unusual;
    for (int i = 0; i < 3; ++i) {
      const std::string series = NearlyUsualSeries(random);
      const std::string padded = series + std::string(WireLabels::kPaddingBytes, '\x0a');
      from_wire += WireLabels().Read({padded.data(), series.size()}) ? 1 : 0;
      for (uint64_t times = 1 + random() % 2; times > 0; --times) {
        message += BytesField(1, series);
        unusual += BytesField(1, VarintField(9, 0) + series);
      }
    }
    const Decoded decoded = DecodeMessage(message);
    const Decoded expected = DecodeMessage(unusual);
    ASSERT_EQ(decoded.lines, expected.lines);
    ASSERT_EQ(decoded.report.Summary(), expected.report.Summary());
  }
  EXPECT_THAT(from_wire, testing::AllOf(testing::Gt(600), testing::Lt(2400)));
}

TEST(RemoteWriteTest, RequestsWithoutSamplesSucceed) {
  for (const std::string& message :
       {""s, BytesField(3, BytesField(2, "up")), BytesField(1, LabelField("__name__", "up"))}) {
    EXPECT_EQ(DecodeMessage(message).report.Summary(), "stored 0 events (0 samples)");
  }
}

TEST(RemoteWriteTest, InvalidSeriesAreCountedAndTheRestStored) {
  const std::string name = LabelField("__name__", "x");
  const std::string two = SampleField(1, 1) + SampleField(2, 2);
  const std::vector<std::pair<std::string, std::string>> cases = {
      {LabelField("a", "b") + two, "no metric name"},
      {LabelField("__name__", "\xff") + two, "not valid UTF-8"},
      {name + LabelField("a", "\xc3") + two, "not valid UTF-8"},
      {name + LabelField("a", "1") + LabelField("a", "2") + two, R"(a series of "x": label "a" is given twice)"},
      {name + LabelField("a", "0123456789\xc3") + two, "not valid UTF-8"},
      {name + name + two, "given twice"},
      {name + LabelField("", "1") + two, "no name"},
      {name + LabelField("a", std::string(kEventBytesMax, 'a')) + two, "more than 4 MiB"},
      {name + SampleField(1, kTimeMsMax + 1) + SampleField(1, INT64_MIN), "out of range"},
  };
  for (const auto& [series, reason] : cases) {
    const Decoded decoded = DecodeMessage(GoodSeries() + BytesField(1, series) + GoodSeries());
    EXPECT_EQ(decoded.lines, (Lines{"up 1 @5", "up 1 @5"}));
    EXPECT_EQ(decoded.report.rejected_events, 2);
    EXPECT_THAT(decoded.report.first_bad_reason, HasSubstr(reason));
  }
}

TEST(RemoteWriteTest, AMalformedBodyStoresNothingHoweverLateTheFault) {
  std::string good;
  for (size_t i = 0; i < kBatchSamples + 1; ++i) good += GoodSeries();
  EXPECT_THAT(Refusal(Snappy(good + "\x0a\x05..")), HasSubstr("runs past the end"));
  EXPECT_THAT(Refusal(Snappy(good + BytesField(1, BytesField(2, "\x08\x01")))), HasSubstr("wrong wire type"));
  EXPECT_THAT(Refusal(Snappy(good + BytesField(1, BytesField(1, "\x0a")))), HasSubstr("cut short"));
  EXPECT_THAT(Refusal(Snappy("\x0b")), HasSubstr("unknown wire type"));
  EXPECT_THAT(Refusal(Snappy("\0\0"s)), HasSubstr("number 0"));
  EXPECT_THAT(Refusal(Snappy(BytesField(4, "") + BytesField(5, ""))), HasSubstr("remote write 2.0"));
  EXPECT_THAT(Refusal(""), HasSubstr("not snappy"));
  EXPECT_THAT(Refusal(GoodSeries()), HasSubstr("not snappy"));
  EXPECT_THAT(Refusal("\xff\xff\xff\xff\x0f"), HasSubstr("possible length"));
  EXPECT_THAT(Refusal("\xff\x06\0\0sNaPpY"s), HasSubstr("framed"));
  EXPECT_THAT(Refusal(Snappy(good), ErrorKind::kLimitExceeded, good.size() - 1), HasSubstr("limit"));
}

// Label keys and metrics repeat, and so do times.
Batch RandomBatch(std::mt19937_64& random) {
  Batch batch;
  for (int i = 0; i < 6; ++i) {
    std::vector<Label> labels;
    for (const char* name : {"Hostname", "gpu"}) labels.push_back({name, random() % 2 == 0 ? "" : "é"});
    std::string key;
    AppendLabelKey(labels, key);
    batch.label_keys.Add(key);
    batch.metrics.Add(random() % 2 == 0 ? "a" : "b");
  }
  for (uint64_t events = 1 + random() % 100; events > 0; --events) {
    for (uint64_t fields = 1 + random() % 3; fields > 0; --fields) {
      batch.AddField(random() % 6, FromBits(random() | (random() % 4 == 0 ? kStaleBits : 0)));
    }
    batch.EndEvent(random() % 6, static_cast<int64_t>(random()) >> (14 + random() % 50));
  }
  return batch;
}

Lines BySeries(Lines lines) {
  std::ranges::stable_sort(
      lines, {}, [](const std::string& line) { return line.substr(0, line.rfind(' ', line.rfind(' ') - 1)); });
  return lines;
}

TEST(RemoteWriteTest, EncodedBatchesComeBackBitForBitAndInOrder) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 300; ++round) {
    const Batch batch = RandomBatch(random);
    RecordingSink expected;
    expected.Write(batch);
    RecordingSink got;
    const size_t request_bytes = 1 + random() % 3000;
    RemoteWriteSink(
        [&](std::string_view body) { EXPECT_TRUE(DecodeRemoteWrite(body, kOne, got, {request_bytes + 100}).ok()); },
        request_bytes)
        .Write(batch);
    ASSERT_EQ(BySeries(got.lines), BySeries(expected.lines));
  }
}

TEST(RemoteWriteTest, TheEncoderSortsTheNameAmongTheLabels) {
  Batch batch;
  std::vector<Label> labels = {{"A", "1"}, {"z", "2"}};
  std::string key;
  AppendLabelKey(labels, key);
  batch.AddField(batch.metrics.Add("up"), 1);
  batch.EndEvent(batch.label_keys.Add(key), 5);
  std::string sent;
  RemoteWriteSink([&](std::string_view body) { sent += body; }).Write(batch);
  EXPECT_EQ(sent, Snappy(BytesField(1, LabelField("A", "1") + LabelField("__name__", "up") + LabelField("z", "2") +
                                           SampleField(1, 5))));
}

TEST(RemoteWriteTest, RecordsMetadata) {
  MetadataStore metadata;
  DecodeMessage(
      BytesField(3, VarintField(1, 1) + BytesField(2, "energy") + BytesField(4, "Used.") + BytesField(5, "joules")) +
          BytesField(3, VarintField(1, 99) + BytesField(2, "new") + BytesField(4, "Of a later type.")),
      kOne, &metadata);
  EXPECT_EQ(metadata.List(), (MetadataStore::Families{{"energy", {{MetricType::kCounter, "Used.", "joules"}}},
                                                      {"new", {{MetricType::kUnknown, "Of a later type.", ""}}}}));
  EXPECT_THAT(Refusal(Snappy(GoodSeries() + BytesField(3, "\x0a"))), HasSubstr("cut short"));
}

// Builds a 2.0 request.
class Request2 {
 public:
  uint64_t Symbol(std::string_view text) {
    const auto known = std::ranges::find(symbols_, text);
    if (known != symbols_.end()) return known - symbols_.begin();
    symbols_.emplace_back(text);
    return symbols_.size() - 1;
  }
  // Names and values by turns.
  std::string Labels(const std::vector<std::string_view>& texts, bool packed = true) {
    std::string references;
    for (const std::string_view text : texts) {
      packed ? AppendVarint(references, Symbol(text)) : void(references += VarintField(1, Symbol(text)));
    }
    return packed ? BytesField(1, references) : references;
  }
  std::string Metadata(MetricType type, std::string_view help, std::string_view unit) {
    const uint64_t help_symbol = Symbol(help);
    return BytesField(
        5, VarintField(1, static_cast<int>(type)) + VarintField(3, help_symbol) + VarintField(4, Symbol(unit)));
  }
  void Add(std::string_view series) { series_ += BytesField(5, series); }

  std::string Message(bool symbols_first = true) const {
    std::string symbols;
    for (const std::string& symbol : symbols_) symbols += BytesField(4, symbol);
    return symbols_first ? symbols + series_ : series_ + symbols;
  }

 private:
  std::vector<std::string> symbols_ = {""};
  std::string series_;
};

TEST(RemoteWrite2Test, BatchesComeBackBitForBitAndInOrder) {
  std::mt19937_64 random(3);
  for (int round = 0; round < 300; ++round) {
    const Batch batch = RandomBatch(random);
    Request2 request;
    for (size_t event = 0, field = 0; event < batch.events(); ++event) {
      for (; field < batch.event_ends[event]; ++field) {
        std::vector<std::string_view> texts = {"__name__", batch.metrics[batch.field_metrics[field]]};
        ForEachLabel(batch.label_keys[batch.event_labels[event]], [&](Label label) {
          texts.insert(random() % 2 == 0 ? texts.begin() : texts.end(), {label.name, label.value});
        });
        const std::string labels = request.Labels(texts, random() % 4 != 0);
        const std::string sample = SampleField(batch.field_values[field], batch.event_times_ms[event]);
        request.Add(random() % 2 == 0 ? labels + sample : sample + labels);
      }
    }
    RecordingSink expected;
    expected.Write(batch);
    ASSERT_EQ(DecodeMessage(request.Message(random() % 2 == 0), kTwo).lines, expected.lines);
  }
}

TEST(RemoteWrite2Test, RecordsMetadataByFamilyAndCountsWhatItSkips) {
  Request2 request;
  const std::string latency = request.Metadata(MetricType::kHistogram, "Waits.", "seconds");
  for (const char* name : {"wait_bucket", "wait_sum", "wait_count"}) {
    request.Add(request.Labels({"__name__", name}) + SampleField(1, 1) + latency + BytesField(4, "exemplar"));
  }
  const std::string gauge = request.Metadata(MetricType::kGauge, "", "");
  const std::string with_start_time = BytesField(2, VarintField(2, 9) + VarintField(3, 4));
  request.Add(request.Labels({"__name__", "pod_count"}) + with_start_time + gauge);
  request.Add(request.Labels({"__name__", "native"}) + BytesField(3, "") + BytesField(3, "") + BytesField(5, ""));

  MetadataStore metadata;
  const Decoded decoded = DecodeMessage(request.Message(), kTwo, &metadata);
  EXPECT_EQ(decoded.lines, (Lines{"wait_bucket 1 @1", "wait_sum 1 @1", "wait_count 1 @1", "pod_count 0 @9"}));
  EXPECT_EQ(decoded.report.skipped_histograms, 2);
  EXPECT_EQ(decoded.report.skipped_exemplars, 3);
  EXPECT_EQ(metadata.List(), (MetadataStore::Families{{"pod_count", {{MetricType::kGauge, "", ""}}},
                                                      {"wait", {{MetricType::kHistogram, "Waits.", "seconds"}}}}));
}

TEST(RemoteWrite2Test, InvalidSeriesAreCountedAndTheRestStored) {
  Request2 base;
  const std::string name = base.Labels({"__name__", "x"});
  const std::vector<std::pair<std::string, std::string>> cases = {
      {base.Labels({"__name__", "x", "odd"}), "odd number"},
      {name + VarintField(1, 1000) + VarintField(1, 1), "symbol"},
      {name + VarintField(1, 2) + VarintField(1, UINT64_MAX), "symbol"},
      {name + BytesField(5, VarintField(3, 1000)), "symbol"},
      {base.Labels({"a", "b"}), "no metric name"},
      {name + base.Labels({"a", "1", "a", "2"}), "given twice"},
      {name + base.Labels({"a", "\xff"}), "not valid UTF-8"},
  };
  for (const auto& [head, reason] : cases) {
    Request2 request = base;
    request.Add(head + SampleField(1, 1) + SampleField(2, 2));
    request.Add(name + SampleField(3, 3));
    const Decoded decoded = DecodeMessage(request.Message(), kTwo);
    EXPECT_EQ(decoded.lines, Lines{"x 3 @3"});
    EXPECT_EQ(decoded.report.rejected_events, 2);
    EXPECT_THAT(decoded.report.first_bad_reason, HasSubstr(reason));
  }
}

TEST(RemoteWrite2Test, ASeriesMustHoldSomething) {
  Request2 request;
  request.Add(request.Labels({"__name__", "exemplar"}) + BytesField(4, ""));
  request.Add(request.Labels({"__name__", "histogram"}) + BytesField(3, ""));
  request.Add(request.Labels({"__name__", "nothing"}));
  request.Add(request.Labels({"__name__", "x"}) + SampleField(3, 3));
  const Decoded decoded = DecodeMessage(request.Message(), kTwo);
  EXPECT_EQ(decoded.lines, Lines{"x 3 @3"});
  EXPECT_EQ(decoded.report.rejected_events, 1);
  EXPECT_EQ(decoded.report.first_bad_reason, R"(a series of "nothing": it has no samples)");
}

TEST(RemoteWrite2Test, ALargeRequestIsStoredOnceOrNotAtAll) {
  Request2 request;
  const std::string name = request.Labels({"__name__", "x"});
  for (size_t i = 0; i < kBatchSamples + 1; ++i) request.Add(name + SampleField(1, 1));
  EXPECT_EQ(DecodeMessage(request.Message(), kTwo).lines.size(), kBatchSamples + 1);
  request.Add(BytesField(1, "\x80"));
  EXPECT_THAT(Refusal(Snappy(request.Message()), ErrorKind::kBadInput, kDecodedBytesMaxDefault, kTwo),
              HasSubstr("cut short"));
  EXPECT_THAT(Refusal(Snappy(GoodSeries()), ErrorKind::kBadInput, kDecodedBytesMaxDefault, kTwo), HasSubstr("1.0"));
}

TEST(RemoteWrite2Test, RefusesWhatGrowsFarBeyondItsBody) {
  Request2 request;
  const std::string labels = request.Labels({"__name__", "x", "a", std::string(10'000, 'a')});
  for (int i = 0; i < 100; ++i) request.Add(labels + SampleField(1, i));
  EXPECT_THAT(Refusal(Snappy(request.Message()), ErrorKind::kLimitExceeded, 20'000, kTwo), HasSubstr("spelt out"));

  std::string symbols;
  for (int i = 0; i <= 1 << 22; ++i) symbols += "\x22\x00"s;
  EXPECT_THAT(Refusal(Snappy(symbols), ErrorKind::kLimitExceeded, kDecodedBytesMaxDefault, kTwo), HasSubstr("symbols"));
}

TEST(RemoteWriteTest, DamagedRequestsAreReportedOrRefused) {
  Request2 request;
  const std::string metadata_field = request.Metadata(MetricType::kGauge, "Help.", "");
  request.Add(request.Labels({"__name__", "x", "a", "b"}) + SampleField(2, 1 << 30) + metadata_field);
  const std::string first = GoodSeries() + BytesField(3, BytesField(2, "up") + BytesField(4, "Help.")) +
                            BytesField(1, LabelField("__name__", "x") + LabelField("a", "b") + SampleField(2, 1 << 30));
  std::mt19937_64 random(2);
  MetadataStore metadata;
  for (const RemoteWriteVersion version : {kOne, kTwo}) {
    const std::string message = version == kOne ? first : request.Message();
    size_t refused = 0;
    for (int round = 0; round < 20'000 && !HasFailure(); ++round) {
      const std::string body = round % 4 == 0 ? Mutated(Snappy(message), random) : Snappy(Mutated(message, random));
      refused += IsRefused([&](Sink& sink) { return DecodeRemoteWrite(body, version, sink, {.metadata = &metadata}); });
    }
    EXPECT_GT(refused, 10'000);
    EXPECT_LT(refused, 19'900);
  }
}

}  // namespace
}  // namespace kiln::ingest
