#include "cluster/log/record.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "base/expect_error.h"
#include "model/labels.h"
#include "storage/fields.h"
#include "storage/test_setting.h"

namespace kiln::cluster {
namespace {

using testing::HasSubstr;

SamplesRecord RandomSamplesRecord(std::mt19937_64& random, size_t events_max) {
  SamplesRecord record;
  Batch& batch = record.batch;
  for (size_t i = 1 + random() % 5; i > 0; --i) {
    batch.metrics.Add(fmt::format("metric_{}", random() % 4));
    const std::string value = random() % 4 == 0 ? "" : std::to_string(random());
    std::string key;
    std::array labels = {Label{"job", value}};
    AppendLabelKey(labels, key);
    batch.label_keys.Add(key);
    record.deliveries.streams.Add(std::string(random() % 3, '\0'));
    if (random() % 4 == 0) record.own.Add(batch.metrics[0], key);
  }
  const bool is_regular = random() % 2 == 0;
  for (size_t events = random() % events_max; events > 0; --events) {
    for (size_t fields = random() % 4; fields > 0; --fields) {
      const std::array values = {FromBits(random()), StaleMarker(), -0.0};
      batch.AddField(random() % batch.metrics.size(), is_regular ? 97 : values[random() % values.size()]);
    }
    const std::array times_ms = {-kTimeMsMax, kTimeMsMax, static_cast<int64_t>(random() % kTimeMsMax)};
    batch.EndEvent(random() % batch.label_keys.size(), times_ms[is_regular ? 0 : random() % times_ms.size()]);
    while (random() % 3 == 0) {
      record.deliveries.messages.push_back({static_cast<uint32_t>(random() % record.deliveries.streams.size()),
                                            static_cast<uint32_t>(batch.events()),
                                            {random(), random()}});
    }
  }
  record.deliveries.are_requests = random() % 2 == 0;
  return record;
}

// All of it, in a plain way.
std::string SpeltOut(const SamplesRecord& record) {
  const auto& [batch, deliveries, own] = record;
  std::string text;
  for (const StringList* list : {&batch.metrics, &batch.label_keys, &deliveries.streams}) {
    storage::AppendList(text, *list);
  }
  for (const auto* column : {&batch.event_labels, &batch.event_ends, &batch.field_metrics}) {
    AppendString(text, AsChars(std::span(*column)));
  }
  AppendString(text, AsChars(std::span(batch.event_times_ms)));
  AppendString(text, AsChars(std::span(batch.field_values)));
  AppendString(text, AsChars(std::span(deliveries.messages)));
  AppendFixed(text, deliveries.are_requests);
  own.AppendTo(text);
  return text;
}

std::string FramedRecord(std::string_view payload) {
  return storage::Framed(storage::FrameKind::kClusterRecord, payload);
}

TEST(ClusterRecord, SamplesComeBackBitForBit) {
  std::mt19937_64 random(Setting("KILN_SEED", 1));
  for (int run = 0; run < 300; ++run) {
    const SamplesRecord record = RandomSamplesRecord(random, run % 2 == 0 ? 5 : 500);
    ASSERT_EQ(SpeltOut(std::get<SamplesRecord>(DecodeRecord(EncodeRecord(record)))), SpeltOut(record)) << run;
  }
}

TEST(ClusterRecord, DeletionsAndFlushesComeBack) {
  const DeletionRecord sent = {{{{Matcher("a", MatchOp::kNotRegex, "x|y")}, {-5, 7}}, {{}, {INT64_MIN, INT64_MAX}}}};
  const auto [selections] = std::get<DeletionRecord>(DecodeRecord(EncodeRecord(sent)));
  ASSERT_EQ(selections.size(), 2);
  ASSERT_EQ(selections[0].matchers.size(), 1);
  const Matcher& matcher = selections[0].matchers[0];
  EXPECT_EQ(std::tuple(matcher.name(), matcher.op(), matcher.value()), std::tuple("a", MatchOp::kNotRegex, "x|y"));
  EXPECT_EQ(std::pair(selections[0].range.min_ms, selections[0].range.max_ms), std::pair(-5L, 7L));
  EXPECT_EQ(std::pair(selections[1].range.min_ms, selections[1].range.max_ms), std::pair(-kTimeMsMax, kTimeMsMax));
  EXPECT_TRUE(std::holds_alternative<FlushRecord>(DecodeRecord(EncodeRecord(FlushRecord{}))));
}

// Written out from docs/format/cluster-log.md. Records wait in Kafka across an upgrade.
TEST(ClusterRecord, HasTheDocumentedLayout) {
  using namespace std::string_literals;
  SamplesRecord record{.deliveries = {.messages = {{0, 1, {.low = 3}}}, .are_requests = true}};
  record.deliveries.streams.Add("key");
  record.batch.AddField(record.batch.metrics.Add("up"), 1);
  record.batch.AddField(record.batch.metrics.Add("w"), -2);
  record.batch.EndEvent(record.batch.label_keys.Add("\1a\1b"), 5);
  EXPECT_EQ(EncodeRecord(record), FramedRecord("SP\2\2up\1w\1\4\1a\1b\1\2\0\12\2\0\2"s + std::string(12, '\0') +
                                               "\xf0\0\x3f\xc0"s + "\1\1\3key\1\0\1\0\6"s + "\0"s));
}

TEST(ClusterRecord, EveryChangedOrMissingByteIsFound) {
  std::mt19937_64 random(Setting("KILN_SEED", 1));
  const std::string sound = EncodeRecord(RandomSamplesRecord(random, 20));
  for (size_t at = 0; at < sound.size(); ++at) {
    std::string changed = sound;
    changed[at] = static_cast<char>(changed[at] ^ 1 << random() % 8);
    for (const std::string& bytes : {changed, sound.substr(0, at), sound + changed[at]}) {
      ASSERT_THAT(ErrorOf(ErrorKind::kCorrupt, [&] { DecodeRecord(bytes); }), HasSubstr("is damaged")) << at;
    }
  }
}

TEST(ClusterRecord, RefusesWhatAStoreWouldNotTake) {
  const auto error_after = [](const auto& spoil) {
    SamplesRecord record;
    record.batch.AddField(record.batch.metrics.Add("m"), 1);
    record.batch.EndEvent(record.batch.label_keys.Add(""), 0);
    record.deliveries.messages = {{record.deliveries.streams.Add("s"), 1}};
    spoil(record.batch, record.deliveries.messages[0]);
    return ErrorOf(ErrorKind::kCorrupt, [&] { DecodeRecord(EncodeRecord(record)); });
  };
  using Message = Deliveries::Message;
  EXPECT_EQ(error_after([](Batch&, Message&) {}), "no error");
  EXPECT_THAT(error_after([](Batch& b, Message&) { b.event_times_ms[0] = kTimeMsMax + 1; }), HasSubstr("a time"));
  EXPECT_THAT(error_after([](Batch& b, Message&) { b.field_metrics[0] = 1; }), HasSubstr("that it lacks"));
  EXPECT_THAT(error_after([](Batch& b, Message&) { b.event_labels[0] = 1; }), HasSubstr("that it lacks"));
  EXPECT_THAT(error_after([](Batch& b, Message&) { b.metrics.Add(""); }), HasSubstr("without a name"));
  EXPECT_THAT(error_after([](Batch& b, Message&) { b.label_keys.Add("\1b\1x\1a\1x"); }), HasSubstr("malformed"));
  EXPECT_THAT(error_after([](Batch&, Message& m) { m.stream = 1; }), HasSubstr("a stream"));
  EXPECT_THAT(error_after([](Batch&, Message& m) { m.events_end = 2; }), HasSubstr("longer than the whole"));

  const auto error_of = [](std::string_view payload) {
    return ErrorOf(ErrorKind::kCorrupt, [&] { DecodeRecord(FramedRecord(payload)); });
  };
  EXPECT_THAT(error_of("DP\1\1\2\1a\1(\2\2"), HasSubstr("is damaged"));  // Its regex does not compile.
  EXPECT_THAT(error_of("XP"), HasSubstr("unknown kind"));
  EXPECT_THAT(error_of("FZ" + storage::Compress(std::string(kRecordBytesMax + 1, 'x'))), HasSubstr("no valid size"));
}

}  // namespace
}  // namespace kiln::cluster
