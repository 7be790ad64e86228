#include "ingest/remote_write.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <snappy.h>

#include <algorithm>

#include "base/bytes.h"
#include "ingest/remote_write_sink.h"
#include "ingest/testing.h"
#include "model/labels.h"
#include "model/sample.h"

namespace kiln::ingest {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

std::string Field(int number, std::string_view bytes) {
  std::string out;
  AppendVarint(out, number << 3 | 2);
  AppendString(out, bytes);
  return out;
}

std::string LabelField(std::string_view name, std::string_view value) {
  return Field(1, Field(1, name) + Field(2, value));
}

std::string SampleField(double value, int64_t time_ms) {
  std::string sample = "\x09";
  AppendFixed(sample, value);
  AppendVarint(sample += '\x10', time_ms);
  return Field(2, sample);
}

std::string Compressed(std::string_view message) {
  std::string body;
  snappy::Compress(message.data(), message.size(), &body);
  return body;
}

std::string GoodSeries() { return Field(1, LabelField("__name__", "up") + SampleField(1, 5)); }

Decoded DecodeMessage(std::string_view message) {
  RecordingSink sink;
  Report report = DecodeRemoteWrite(Compressed(message), sink);
  return {std::move(sink.lines), std::move(report)};
}

std::string Refusal(std::string_view body, ErrorKind kind = ErrorKind::kBadInput,
                    uint64_t limit = kDecodedBytesMaxDefault) {
  RecordingSink sink;
  try {
    return "not refused: " + DecodeRemoteWrite(body, sink, limit).Summary();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), kind);
    EXPECT_EQ(sink.batches, 0);
    return error.what();
  }
}

TEST(RemoteWriteTest, TakesFieldsInAnyOrderAndSkipsUnknownOnes) {
  const std::string unknown = "\x48\x01\x55....\x59........"s + Field(300, "x");
  const Decoded decoded =
      DecodeMessage(unknown + Field(3, "metadata") +
                    Field(1, SampleField(StaleMarker(), -7) + LabelField("z", "1") + LabelField("__name__", "a.b") +
                                 unknown + LabelField("empty", "") + Field(3, "exemplar") + LabelField("A", "2") +
                                 Field(2, "") + Field(4, "") + Field(4, "")));
  EXPECT_EQ(decoded.lines,
            (Lines{R"({"a.b", A="2", z="1"} nan:7ff0000000000002 @-7)", R"({"a.b", A="2", z="1"} 0 @0)"}));
  EXPECT_EQ(decoded.report.Summary(), "stored 2 events (2 samples), skipped 2 native histograms");
}

TEST(RemoteWriteTest, RequestsWithoutSamplesSucceed) {
  for (const std::string& message : {""s, Field(3, "metadata"), Field(1, LabelField("__name__", "up"))}) {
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
    const Decoded decoded = DecodeMessage(GoodSeries() + Field(1, series) + GoodSeries());
    EXPECT_EQ(decoded.lines, (Lines{"up 1 @5", "up 1 @5"}));
    EXPECT_EQ(decoded.report.rejected_events, 2);
    EXPECT_THAT(decoded.report.first_bad_reason, HasSubstr(reason));
  }
}

TEST(RemoteWriteTest, AMalformedBodyStoresNothingHoweverLateTheFault) {
  std::string good;
  for (size_t i = 0; i < kBatchSamples + 1; ++i) good += GoodSeries();
  EXPECT_THAT(Refusal(Compressed(good + "\x0a\x05..")), HasSubstr("runs past the end"));
  EXPECT_THAT(Refusal(Compressed(good + Field(1, Field(2, "\x08\x01")))), HasSubstr("wrong wire type"));
  EXPECT_THAT(Refusal(Compressed(good + Field(1, Field(1, "\x0a")))), HasSubstr("cut short"));
  EXPECT_THAT(Refusal(Compressed("\x0b")), HasSubstr("unknown wire type"));
  EXPECT_THAT(Refusal(Compressed("\0\0"s)), HasSubstr("number 0"));
  EXPECT_THAT(Refusal(Compressed(Field(4, "") + Field(5, ""))), HasSubstr("remote write 2.0"));
  EXPECT_THAT(Refusal(""), HasSubstr("not snappy"));
  EXPECT_THAT(Refusal(GoodSeries()), HasSubstr("not snappy"));
  EXPECT_THAT(Refusal("\xff\xff\xff\xff\x0f"), HasSubstr("possible length"));
  EXPECT_THAT(Refusal("\xff\x06\0\0sNaPpY"s), HasSubstr("framed"));
  EXPECT_THAT(Refusal(Compressed(good), ErrorKind::kLimitExceeded, good.size() - 1), HasSubstr("limit"));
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
    RemoteWriteSink([&](std::string_view body) { EXPECT_TRUE(DecodeRemoteWrite(body, got, request_bytes + 100).ok()); },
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
  EXPECT_EQ(sent, Compressed(Field(1, LabelField("A", "1") + LabelField("__name__", "up") + LabelField("z", "2") +
                                          SampleField(1, 5))));
}

TEST(RemoteWriteTest, DamagedRequestsAreReportedOrRefused) {
  std::mt19937_64 random(2);
  const std::string message =
      GoodSeries() + Field(1, LabelField("__name__", "x") + LabelField("a", "b") + SampleField(2, 1 << 30));
  size_t refused = 0;
  for (int round = 0; round < 20'000; ++round) {
    RecordingSink sink;
    try {
      const Report report = DecodeRemoteWrite(
          round % 4 == 0 ? Mutated(Compressed(message), random) : Compressed(Mutated(message, random)), sink);
      ASSERT_EQ(report.samples, sink.lines.size());
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), ErrorKind::kBadInput);
      ASSERT_EQ(sink.batches, 0);
      ++refused;
    }
  }
  EXPECT_GT(refused, 10'000);
  EXPECT_LT(refused, 19'900);
}

}  // namespace
}  // namespace kiln::ingest
