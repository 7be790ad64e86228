#include <arrow/array/array_dict.h>
#include <arrow/array/builder_primitive.h>
#include <arrow/array/util.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/writer.h>
#include <arrow/json/from_string.h>
#include <arrow/record_batch.h>
#include <arrow/util/compression.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <fstream>

#include "base/env.h"
#include "ingest/testing.h"
#include "model/sample.h"

namespace kiln::ingest {
namespace {

using ArrowRows = std::shared_ptr<arrow::RecordBatch>;
using ArrowValues = std::shared_ptr<arrow::Array>;
using ArrowTypePointer = std::shared_ptr<arrow::DataType>;
using testing::ElementsAre;
using testing::HasSubstr;

ArrowValues ValuesOf(const ArrowTypePointer& type, const std::string& json) {
  return arrow::json::ArrayFromJSONString(type, json).ValueOrDie();
}

template <typename Builder, typename Value>
ArrowValues BuiltFrom(const std::vector<Value>& values) {
  Builder builder;
  EXPECT_TRUE(builder.AppendValues(values).ok());
  return builder.Finish().ValueOrDie();
}

ArrowValues Coded(const ArrowValues& indices, const ArrowValues& values) {
  return std::make_shared<arrow::DictionaryArray>(arrow::dictionary(indices->type(), values->type()), indices, values);
}

ArrowRows RowsOf(const std::vector<std::pair<std::string, ArrowValues>>& columns) {
  arrow::FieldVector fields;
  arrow::ArrayVector arrays;
  for (const auto& [name, values] : columns) {
    fields.push_back(arrow::field(name, values->type()));
    arrays.push_back(values);
  }
  return arrow::RecordBatch::Make(arrow::schema(fields), arrays[0]->length(), arrays);
}

struct IpcStyle {
  bool is_file = false;
  arrow::Compression::type compression = arrow::Compression::UNCOMPRESSED;
  int64_t batch_rows = INT32_MAX;
};

std::string Ipc(const ArrowRows& rows, IpcStyle style = {}) {
  const auto out = arrow::io::BufferOutputStream::Create().ValueOrDie();
  arrow::ipc::IpcWriteOptions options;
  options.use_threads = false;
  options.codec = arrow::util::Codec::Create(style.compression).ValueOrDie();
  const auto writer = (style.is_file ? arrow::ipc::MakeFileWriter(out, rows->schema(), options)
                                     : arrow::ipc::MakeStreamWriter(out, rows->schema(), options))
                          .ValueOrDie();
  for (int64_t first = 0; first < rows->num_rows(); first += style.batch_rows) {
    EXPECT_TRUE(writer->WriteRecordBatch(*rows->Slice(first, style.batch_rows)).ok());
  }
  EXPECT_TRUE(writer->Close().ok());
  return out->Finish().ValueOrDie()->ToString();
}

ArrowValues Ones(size_t count) { return BuiltFrom<arrow::DoubleBuilder>(std::vector<double>(count, 1)); }

// A column with values drawn from `choices`, and the same values as members of JSON events.
ArrowValues Draw(const std::string& name, const ArrowTypePointer& type, const Lines& choices, std::mt19937_64& random,
                 std::vector<Lines>& events) {
  Lines drawn;
  std::vector<int16_t> indices;
  for (Lines& event : events) {
    indices.push_back(static_cast<int16_t>(random() % choices.size()));
    drawn.push_back(choices[indices.back()]);
    event.push_back(fmt::format("\"{}\":{}", name, drawn.back()));
  }
  const auto list = [&](const Lines& items) { return ValuesOf(type, fmt::format("[{}]", fmt::join(items, ","))); };
  return random() % 3 == 0 ? Coded(BuiltFrom<arrow::Int16Builder>(indices), list(choices)) : list(drawn);
}

TEST(ArrowEvents, GiveWhatTheSameEventsGiveAsJson) {
  const Lines words = {R"("eu")", R"("us")", R"("")", "null", R"("a name too long to lie in a view")", R"("é")"};
  const Lines times = {"null", "1798192800", "1798192801001", "1798192802002999", "1798192803003999999", "-1"};
  std::mt19937_64 random(1);
  for (int run = 0; run < 100; ++run) {
    SCOPED_TRACE(run);
    std::vector<Lines> events(1 + random() % 60);
    const auto any = [&](const arrow::DataTypeVector& types) { return types[random() % types.size()]; };
    std::vector<std::pair<std::string, ArrowValues>> columns;
    const auto add = [&](const std::string& name, const ArrowTypePointer& type, const Lines& choices) {
      columns.emplace_back(name, Draw(name, type, choices, random, events));
    };
    add("timestamp", arrow::int64(), times);
    add("TS", arrow::float64(), {"null", "1798192800.123", "1798192800.1239", "1.798192800123e18", "-0.0005", "1e30"});
    add("time", arrow::utf8(), {"null", "null", R"("2026-12-25T10:00:00.25Z")", R"("17")", R"("soon")"});
    add("region", any({arrow::utf8(), arrow::large_utf8(), arrow::utf8_view(), arrow::binary()}), words);
    add("gpu", any({arrow::int8(), arrow::uint16(), arrow::int64(), arrow::float32()}), {"0", "3", "127", "null"});
    add("job_id", arrow::uint64(), {"18446744073709551615", "18446744073709551614", "0", "null"});
    add("listed", arrow::float64(), {"1.5", "-0.0", "2.0", "null"});
    add("Device", arrow::boolean(), {"true", "false", "null"});
    add("util", any({arrow::int8(), arrow::int32(), arrow::float16(), arrow::float32()}), {"97", "-3", "null"});
    add("power", arrow::float64(), {"612.5", "0.1", "-0.0", "1e300", "null"});
    add("up", arrow::boolean(), {"true", "false", "null"});
    add("never", arrow::null(), {"null"});
    std::ranges::shuffle(columns, random);

    std::string json;
    for (const Lines& event : events) json += fmt::format("{{{}}}\n", fmt::join(event, ","));
    constexpr std::array kCodecs = {arrow::Compression::UNCOMPRESSED, arrow::Compression::ZSTD,
                                    arrow::Compression::LZ4_FRAME};
    const std::string ipc = Ipc(RowsOf(columns), {run % 2 == 0, kCodecs[run % 3], 1 + run % 40});
    const Decoded expected = Decode(json, {.labels = {"listed"}});
    const Decoded got = Decode(run % 5 == 0 ? Gzip(ipc) : ipc, {.labels = {"listed"}});
    ASSERT_EQ(got.lines, expected.lines);
    EXPECT_EQ(got.report.events, expected.report.events);
    EXPECT_EQ(got.report.rejected_events, expected.report.rejected_events);
    EXPECT_EQ(got.report.first_bad_line, expected.report.first_bad_line);
  }
}

TEST(ArrowEvents, ReadEveryTypeOfTime) {
  const auto sample_at = [](const ArrowTypePointer& type, const std::string& time) {
    return Decode(Ipc(RowsOf({{"time", ValuesOf(type, "[" + time + "]")}, {"v", Ones(1)}})));
  };
  using arrow::TimeUnit;
  for (const auto& [type, time, time_ms] : std::vector<std::tuple<ArrowTypePointer, std::string, int64_t>>{
           {arrow::timestamp(TimeUnit::SECOND), "5", 5000},
           {arrow::timestamp(TimeUnit::MILLI, "Europe/Paris"), "5", 5},
           {arrow::timestamp(TimeUnit::MICRO), "-1", -1},
           {arrow::timestamp(TimeUnit::NANO), "1798192800250999999", 1798192800250},
           {arrow::date32(), "2", 172800000},
           {arrow::date64(), "86400000", 86400000},
           {arrow::uint32(), "4000000000", 4000000000000},
           {arrow::uint64(), "18446744073709551615", 18446744073709},
           {arrow::decimal128(20, 4), R"("1798192800.1239")", 1798192800123}}) {
    EXPECT_THAT(sample_at(type, time).lines, ElementsAre(SampleLine("v", "", 1, time_ms))) << type->ToString();
  }
  EXPECT_THAT(sample_at(arrow::timestamp(TimeUnit::SECOND), "9223372036854775807").report.Summary(),
              HasSubstr("line 1: the time \"9223372036854775807\" is out of range"));
  EXPECT_EQ(sample_at(arrow::float64(), "NaN").report.rejected_events, 1);
}

TEST(ArrowEvents, PutOnlyTimesWithoutAZoneInTheGivenOne) {
  const auto samples = [](const ArrowTypePointer& type, const std::string& time) {
    return SamplesOf(Ipc(RowsOf({{"ts", ValuesOf(type, "[" + time + "]")}, {"v", Ones(1)}})),
                     Settings({"timezone=+01:00"}));
  };
  EXPECT_THAT(samples(arrow::timestamp(arrow::TimeUnit::MILLI), "3600005"), ElementsAre("v 1 @5"));
  EXPECT_THAT(samples(arrow::utf8(), R"("1970-01-01 01:00:02")"), ElementsAre("v 1 @2000"));
  EXPECT_THAT(samples(arrow::date32(), "1"), ElementsAre("v 1 @82800000"));
  EXPECT_THAT(samples(arrow::timestamp(arrow::TimeUnit::MILLI, "UTC"), "3600005"), ElementsAre("v 1 @3600005"));
  EXPECT_THAT(samples(arrow::int64(), "7"), ElementsAre("v 1 @7000"));
  EXPECT_THAT(SamplesOf(Ipc(RowsOf({{"v", Ones(2)}})), Settings({"first-time=10", "interval=1s"})),
              ElementsAre("v 1 @10000", "v 1 @11000"));
}

TEST(ArrowEvents, KeepValuesBitForBitAndRoundDecimalsToTheNearest) {
  const auto value_of = [](const ArrowValues& values) { return SamplesOf(Ipc(RowsOf({{"v", values}}))).at(0); };
  for (const double value : {StaleMarker(), FromBits(0xfff8000000001234), -0.0, 5e-324}) {
    EXPECT_EQ(value_of(BuiltFrom<arrow::DoubleBuilder>(std::vector{value})), SampleLine("v", "", value, kTestNowMs));
  }
  for (const auto& [type, text, value] : std::vector<std::tuple<ArrowTypePointer, std::string, double>>{
           {arrow::decimal32(5, 1), "-612.3", -612.3},
           {arrow::decimal64(18, 3), "123456789012345.678", 123456789012345.678},
           {arrow::decimal128(38, 30), "0.300000000000000000000000000000", 0.3},
           {arrow::decimal256(60, 0), "-12" + std::string(40, '0'), -12e40}}) {
    EXPECT_EQ(value_of(ValuesOf(type, "[\"" + text + "\"]")), SampleLine("v", "", value, kTestNowMs));
  }
  const ArrowValues ids = ValuesOf(arrow::decimal128(30, 2), R"(["123456789012345678901.00", "1.50", "0.00"])");
  EXPECT_THAT(SamplesOf(Ipc(RowsOf({{"id", ids}, {"v", Ones(3)}}))),
              ElementsAre(R"(v{id="0"} 1 @777)", R"(v{id="1.5"} 1 @777)", R"(v{id="123456789012345678901"} 1 @777)"));
}

TEST(ArrowEvents, TakeALongTable) {
  const Decoded got = Decode(Ipc(RowsOf({{"__name__", ValuesOf(arrow::utf8(), R"(["a", "b", null, "a"])")},
                                         {"__label_value", ValuesOf(arrow::utf8(), R"(["x", null, "x", "x"])")},
                                         {"time", ValuesOf(arrow::utf8(), R"(["noon", "noon", "", ""])")},
                                         {"timestamp", ValuesOf(arrow::int64(), "[1, 2, 3, 4]")},
                                         {"value", ValuesOf(arrow::float64(), "[5, 6, 7, null]")}})));
  EXPECT_THAT(got.lines, ElementsAre(R"(a{time="noon", value="x"} 5 @1000)", R"(b{time="noon"} 6 @2000)"));
  EXPECT_THAT(got.report.Summary(), HasSubstr("rejected 1; line 3: the row names no metric"));
}

TEST(ArrowEvents, JudgeTheColumnsBeforeAnyRow) {
  const ArrowValues day = ValuesOf(arrow::date32(), "[1]");
  const auto refusal = [](const std::vector<std::pair<std::string, ArrowValues>>& columns) {
    return RefusalOf(Ipc(RowsOf(columns)));
  };
  EXPECT_THAT(refusal({{"v", Ones(1)}, {"v", Ones(1)}}), HasSubstr("two columns are named \"v\""));
  EXPECT_THAT(refusal({{"ts", Ones(1)}, {"gpu", Ones(1)}}), HasSubstr("no column is a field"));
  EXPECT_THAT(refusal({{"__name__", Ones(1)}}), HasSubstr("reserved"));
  EXPECT_THAT(refusal({{"v", ValuesOf(arrow::list(arrow::int8()), "[[1]]")}}), HasSubstr("an event is flat"));
  EXPECT_THAT(refusal({{"from", day}, {"to", day}, {"v", Ones(1)}}), HasSubstr("both hold times"));
  EXPECT_THAT(RefusalOf("{}", {.format = EventFormat::kArrow}), HasSubstr("not valid Arrow"));
  EXPECT_THAT(SamplesOf(Ipc(RowsOf({{"day", day}, {"v", Ones(1)}, {"__index_level_0__", Ones(1)}}))),
              ElementsAre("v 1 @86400000"));
}

TEST(ArrowEvents, StreamALargeFileInBoundedBatchesWithFewKeys) {
  constexpr size_t kRows = 300'000;
  std::vector<int64_t> times(kRows);
  std::vector<int16_t> hosts(kRows);
  for (size_t i = 0; i < kRows; ++i) std::tie(times[i], hosts[i]) = std::pair(i, i % 2);
  const ArrowRows rows =
      RowsOf({{"ts", BuiltFrom<arrow::Int64Builder>(times)},
              {"host", Coded(BuiltFrom<arrow::Int16Builder>(hosts), ValuesOf(arrow::utf8(), R"(["a", "b"])"))},
              {"v", Ones(kRows)}});
  struct Tally : Sink {
    void Write(const Batch& batch) override {
      EXPECT_LE(batch.samples(), kBatchSamples);
      keys += batch.label_keys.size();
      for (const int64_t time_ms : batch.event_times_ms) is_in_order &= time_ms == 1000 * events++;
    }
    size_t keys = 0;
    int64_t events = 0;
    bool is_in_order = true;
  };
  const TemporaryDirectory directory;
  // The smaller batches are too many to keep, so the file is read again.
  for (const auto& [batch_rows, keys_max] : {std::pair(int64_t{kRows}, 6), {50, 12'010}}) {
    std::ofstream(directory.path() / "events") << Ipc(rows, {.is_file = true, .batch_rows = batch_rows});
    Tally tally;
    EXPECT_EQ(DecodeEventFile(directory.path() / "events", {}, tally).samples, kRows);
    EXPECT_EQ(tally.events, kRows);
    EXPECT_TRUE(tally.is_in_order);
    EXPECT_LE(tally.keys, keys_max);
  }
}

TEST(ArrowEvents, BoundWhatARequestExpandsTo) {
  constexpr size_t kLimit = 100'000;
  const auto refusal = [&](const std::string& body) {
    EXPECT_LT(body.size(), kLimit);
    return RefusalBy([&](Sink& sink) { return DecodeEvents(body, {}, sink, kLimit); }, ErrorKind::kLimitExceeded);
  };
  const IpcStyle zstd = {.compression = arrow::Compression::ZSTD, .batch_rows = 5000};
  EXPECT_THAT(refusal(Ipc(RowsOf({{"v", Ones(20'000)}}), zstd)), HasSubstr("decompresses to more"));
  EXPECT_THAT(refusal(Ipc(RowsOf({{"v", std::make_shared<arrow::NullArray>(1'000'000'000)}}))), HasSubstr("limit"));

  const ArrowValues hosts = Coded(BuiltFrom<arrow::Int16Builder>(std::vector<int16_t>(1000)),
                                  ValuesOf(arrow::utf8(), "[\"" + std::string(10'000, 'h') + "\"]"));
  std::vector<int64_t> counting(1000);
  std::iota(counting.begin(), counting.end(), 0);
  const auto with_counter = [&](const std::string& name) {
    return Ipc(RowsOf({{"host", hosts}, {name, BuiltFrom<arrow::Int64Builder>(counting)}, {"v", Ones(1000)}}));
  };
  EXPECT_THAT(refusal(with_counter("id")), HasSubstr("spelt out"));
  RecordingSink sink;
  EXPECT_EQ(DecodeEvents(with_counter("ts"), {}, sink, kLimit).samples, 1000);
}

TEST(ArrowEvents, StoreNothingFromDamagedInput) {
  const ArrowValues words = ValuesOf(arrow::utf8(), R"(["a", "bc"])");
  const std::string stray =
      Ipc(RowsOf({{"host", Coded(ValuesOf(arrow::int8(), "[0, 2]"), words)}, {"v", Ones(2)}}), {.batch_rows = 1});
  EXPECT_THAT(RefusalOf(stray), HasSubstr("out of bounds"));

  const ArrowRows rows = RowsOf({{"host", Coded(ValuesOf(arrow::int8(), "[1, null]"), words)},
                                 {"pod", ValuesOf(arrow::utf8_view(), R"(["a name too long to lie in a view", null])")},
                                 {"rack", words},
                                 {"v", ValuesOf(arrow::decimal128(5, 1), R"(["1.5", null])")}});
  EXPECT_THAT(RefusalOf(Ipc(rows) + Ipc(rows)), HasSubstr("more bytes follow"));
  std::mt19937_64 random(2);
  int refused = 0;
  for (int run = 0; run < 4000; ++run) {
    const IpcStyle style = {run % 2 == 0, run % 3 == 0 ? arrow::Compression::ZSTD : arrow::Compression::UNCOMPRESSED,
                            1};
    const std::string body = Mutated(Ipc(rows, style), random);
    RecordingSink sink;
    try {
      const Report report = DecodeEvents(body, {.format = EventFormat::kArrow}, sink, 100'000);
      EXPECT_EQ(report.samples, sink.lines.size());
    } catch (const Error& error) {
      EXPECT_THAT(error.kind(), testing::AnyOf(ErrorKind::kBadInput, ErrorKind::kLimitExceeded)) << error.what();
      EXPECT_EQ(sink.batches, 0);
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

}  // namespace
}  // namespace kiln::ingest
