#include "stream/decode.h"

#include <arrow/array/builder_primitive.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <bit>
#include <random>

#include "ingest/testing.h"
#include "stream/micro_batch.h"

namespace kiln::stream {
namespace {

using ingest::BytesField;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

ingest::Decoder DecoderOf(std::string body, const char* content_type = nullptr) {
  Message message = {.body = std::move(body), .time_ms = 555};
  if (content_type != nullptr) message.headers = {{"Content-Type", content_type}};
  return [message](Sink& sink) { return MessageDecoder({"slot"}, {}).Decode(message, sink); };
}

ingest::Lines LinesOfMessage(std::string body, const char* content_type = nullptr) {
  const ingest::Decoded decoded = ingest::DecodeWith(DecoderOf(std::move(body), content_type));
  EXPECT_TRUE(decoded.report.ok()) << decoded.report.Summary();
  return decoded.lines;
}

std::string WriteRequestOf(int version, const std::string& name) {
  const std::string sample =
      BytesField(2, ingest::Fixed64Field(1, std::bit_cast<uint64_t>(1.5)) + ingest::VarintField(2, 9));
  if (version == 1)
    return ingest::Snappy(BytesField(1, BytesField(1, BytesField(1, "__name__") + BytesField(2, name)) + sample));
  return ingest::Snappy(BytesField(4, "") + BytesField(4, "__name__") + BytesField(4, name) +
                        BytesField(5, BytesField(1, "\1\2") + sample));
}

TEST(MessageDecoder, GivesEventsTheLabelsAndTheTimeOfTheMessage) {
  const std::string body = "{\"slot\":3,\"v\":1}\n{\"ts\":1798156800000,\"v\":2}";
  const auto expected = ::testing::UnorderedElementsAre("v{slot=\"3\"} 1 @555", "v 2 @1798156800000");
  EXPECT_THAT(LinesOfMessage(body), expected);
  EXPECT_THAT(LinesOfMessage(ingest::Gzip(body)), expected);
  EXPECT_THAT(LinesOfMessage(body, "application/json; charset=utf-8"), expected);
  EXPECT_THAT(LinesOfMessage("slot,v\n3,1\n", "text/csv"), ElementsAre("v{slot=\"3\"} 1 @555"));
  EXPECT_THAT(LinesOfMessage(""), ElementsAre());
}

TEST(MessageDecoder, FindsArrow) {
  arrow::DoubleBuilder values;
  ASSERT_TRUE(values.Append(2.5).ok());
  const auto schema = arrow::schema({arrow::field("v", arrow::float64())});
  const auto out = arrow::io::BufferOutputStream::Create().ValueOrDie();
  const auto writer = arrow::ipc::MakeStreamWriter(out, schema).ValueOrDie();
  ASSERT_TRUE(writer->WriteRecordBatch(*arrow::RecordBatch::Make(schema, 1, {values.Finish().ValueOrDie()})).ok());
  ASSERT_TRUE(writer->Close().ok());
  const std::string body = out->Finish().ValueOrDie()->ToString();
  EXPECT_THAT(LinesOfMessage(body), ElementsAre("v 2.5 @555"));
  EXPECT_THAT(LinesOfMessage(ingest::Gzip(body)), ElementsAre("v 2.5 @555"));
  EXPECT_THAT(LinesOfMessage(body, "application/vnd.apache.arrow.stream"), ElementsAre("v 2.5 @555"));
}

// The lengths give Snappy's header each of its forms, and make it start with `{`, `[` and a line end.
TEST(MessageDecoder, FindsRemoteWriteAndItsVersionAtEveryLength) {
  std::mt19937_64 random(1);
  for (std::string name = "m"; name.size() < 70'000;) {
    for (const int version : {1, 2}) {
      for (const char* type : {"", "application/x-protobuf;proto=io.prometheus.write.v2.Request"}) {
        ASSERT_THAT(LinesOfMessage(WriteRequestOf(version, name), type), ElementsAre(name + " 1.5 @9"));
      }
    }
    for (size_t more = name.size() < 300 ? 1 : name.size(); more > 0; --more)
      name += static_cast<char>('a' + random() % 26);
  }
}

TEST(MessageDecoder, SaysWhatIsWrong) {
  EXPECT_THAT(ingest::RefusalBy(DecoderOf("{\"v\":1}", "application/avro")), HasSubstr("application/avro"));
  EXPECT_THAT(ingest::RefusalBy(DecoderOf("{\"v\":1}", "application/x-protobuf")), HasSubstr("snappy"));
  for (const char* text : {"hello", "a,b", "42"}) EXPECT_FALSE(ingest::DecodeWith(DecoderOf(text)).report.ok()) << text;
}

TEST(MicroBatch, HoldsTheSamplesOfItsPartsAndSharesTheirNames) {
  struct Adder : Sink {
    void Write(const Batch& batch) override {
      micro_batch.Add({std::make_shared<Taken>()}, batch);
      expected.Write(batch);
      ends.push_back(expected.lines.size());
    }
    MicroBatch micro_batch;
    ingest::RecordingSink expected;
    std::vector<size_t> ends;
  } adder;
  std::mt19937_64 random(2);
  for (int i = 0; i < 100; ++i) {
    std::string body;
    for (size_t events = 1 + random() % 4; events > 0; --events) {
      body += fmt::format(R"({{"gpu":{},"a{}":{},"b":1}})", random() % 5, random() % 3, i) + '\n';
    }
    DecoderOf(body)(adder);
  }
  EXPECT_EQ(adder.micro_batch.batch().label_keys.size(), 5);
  EXPECT_EQ(adder.micro_batch.batch().metrics.size(), 4);
  ingest::RecordingSink whole;
  whole.Write(adder.micro_batch.batch());
  EXPECT_EQ(whole.lines, adder.expected.lines);
  ingest::RecordingSink slice;
  slice.Write(adder.micro_batch.Slice(30, 60).batch());
  EXPECT_EQ(slice.lines, ingest::Lines(whole.lines.begin() + adder.ends[29], whole.lines.begin() + adder.ends[59]));
}

}  // namespace
}  // namespace kiln::stream
