#include <arrow/io/memory.h>
#include <arrow/util/key_value_metadata.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <parquet/file_reader.h>
#include <parquet/statistics.h>

#include <cmath>
#include <random>

#include "base/error.h"
#include "codec/test_samples.h"
#include "columnar/columns.h"
#include "columnar/parquet_file.h"
#include "columnar/testing.h"
#include "model/labels.h"

namespace kiln::columnar {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Property;
using testing::Throws;
using testing::ThrowsMessage;
using Texts = std::map<std::string, std::string>;

// A file that is being written, and the rows that it should give back.
class TestFile {
 public:
  explicit TestFile(std::vector<std::string> label_names)
      : writer_([this](std::string_view more) { bytes_ += more; }, std::move(label_names)) {}

  void Add(const std::string& metric, Texts texts, const Samples& samples) {
    std::vector<Label> labels;
    for (const auto& [name, value] : texts) labels.push_back({name, value});
    std::string key;
    AppendLabelKey(labels, key);
    writer_.Add(metric, key, samples.times_ms, samples.values);
    texts["__name__"] = metric;
    for (size_t i = 0; i < samples.size(); ++i)
      rows_.push_back({texts, samples.times_ms[i], BitsOf(samples.values[i])});
  }
  RowGroup EndRowGroup() { return groups_.emplace_back(writer_.EndRowGroup()); }
  std::string BytesOf(const RowGroup& group) const { return bytes_.substr(group.offset, group.bytes()); }

  // Reads the file both ways, and returns its footer.
  std::shared_ptr<parquet::FileMetaData> FinishAndCheck() {
    writer_.Finish();
    EXPECT_EQ(ReadParquetFile(bytes_).rows, rows_);
    std::vector<std::pair<int64_t, uint64_t>> decoded;
    std::vector<std::pair<int64_t, uint64_t>> expected;
    RowGroupDecoder decoder;
    for (const RowGroup& group : groups_) {
      const Samples& samples = decoder.Decode(group, BytesOf(group));
      for (size_t i = 0; i < samples.size(); ++i) decoded.emplace_back(samples.times_ms[i], BitsOf(samples.values[i]));
    }
    expected.reserve(rows_.size());
    for (const FileRow& row : rows_) expected.emplace_back(row.time_ms, row.value_bits);
    EXPECT_EQ(decoded, expected);
    return parquet::ReadMetaData(std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(bytes_)));
  }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
  ParquetWriter writer_;
  std::vector<RowGroup> groups_;
  std::vector<FileRow> rows_;
};

// Goes round `distinct` values, of which the first few are easily mistaken for one another.
Samples Cycle(size_t rows, size_t distinct) {
  const std::vector<uint64_t> awkward = {
      BitsOf(0.0),        BitsOf(-0.0),       kStaleBits,       0x7ff8000000000002, 0x7ff8000000000000,
      0xfff8000000000000, 0x7ff0000000000001, BitsOf(HUGE_VAL), BitsOf(-HUGE_VAL),  1};
  Samples samples;
  for (size_t row = 0; row < rows; ++row) {
    const size_t which = row % distinct;
    samples.Add(static_cast<int64_t>(row) * 1000,
                FromBits(which < awkward.size() ? awkward[which] : BitsOf(static_cast<double>(which) / 10)));
  }
  return samples;
}

TEST(Parquet, HasThePlainSchemaAndItsVersionEvenWithNoRows) {
  TestFile file({"gpu", "Hostname", "gpu"});
  EXPECT_EQ(*file.FinishAndCheck()->key_value_metadata()->Get("kiln.format_version"), "1");
  EXPECT_THAT(ReadParquetFile(file.bytes()).columns,
              ElementsAre("timestamp: timestamp[ms, tz=UTC] not null", "value: double not null",
                          "__name__: string not null", "Hostname: string", "gpu: string"));
}

TEST(Parquet, KeepsEveryBitInEachEncoding) {
  struct Case {
    size_t rows;
    size_t distinct;
    bool has_dictionary;
  };
  for (const Case test :
       {Case{1, 1, false}, Case{4, 1, true}, Case{39, 10, false}, Case{41, 10, true}, Case{1027, 256, true},
        Case{1029, 257, true}, Case{5000, 5000, false}, Case{140'000, 32'768, true}, Case{140'000, 32'769, false}}) {
    SCOPED_TRACE(fmt::format("{} values in {} rows", test.distinct, test.rows));
    TestFile file({});
    file.Add("m", {}, Cycle(test.rows, test.distinct));
    file.EndRowGroup();
    EXPECT_THAT(
        file.FinishAndCheck()->RowGroup(0)->ColumnChunk(1)->encodings(),
        Contains(test.has_dictionary ? parquet::Encoding::RLE_DICTIONARY : parquet::Encoding::BYTE_STREAM_SPLIT));
  }
}

TEST(Parquet, GivesBackRandomSeries) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    std::vector<std::string> names(random() % (seed % 10 == 0 ? 100 : 6));
    for (size_t i = 0; i < names.size(); ++i) names[i] = fmt::format("é.{}", i);
    TestFile file(names);
    for (size_t groups = 1 + random() % 3; groups > 0; --groups) {
      const bool brief = random() % 2 == 0;
      for (size_t series = 1 + random() % (brief ? 700 : 4); series > 0; --series) {
        Texts texts;
        for (size_t i = 0; i < names.size(); ++i) {
          if (random() % 4 >= (i + groups) % 5) texts[names[i]] = fmt::format("\"{}\n", random() % (1 << i % 6 * 3));
        }
        const auto first_ms = static_cast<int64_t>(random() % kTimeMsMax) - kTimeMsMax / 2;
        file.Add(fmt::format("m{}", random() % 3), texts,
                 codec::RandomSamples(random, 1 + random() % (brief ? 2 : 1500), first_ms, 1000));
      }
      file.EndRowGroup();
    }
    file.FinishAndCheck();
  }
}

TEST(Parquet, StatisticsBoundEachRowGroup) {
  TestFile file({"gpu", "pod"});
  file.Add("m", {{"gpu", "é"}}, {{-kTimeMsMax, 5}, {StaleMarker(), 7}});
  file.Add("m", {{"gpu", "a"}}, {{kTimeMsMax}, {-3}});
  file.Add("m", {}, {{1, 2}, {1, 1}});
  file.EndRowGroup();
  file.Add("m", {}, {{1, 2, 3, 4, 5, 6, 7, 8}, {9, 9, 9, 9, 9, 9, 8, 8}});
  file.EndRowGroup();
  const auto footer = file.FinishAndCheck();
  const auto of = [&](int group, int column) { return footer->RowGroup(group)->ColumnChunk(column)->statistics(); };
  const auto bounds = [](const auto& statistics) { return std::pair(statistics.min(), statistics.max()); };
  EXPECT_EQ(bounds(dynamic_cast<parquet::Int64Statistics&>(*of(0, 0))), std::pair(-kTimeMsMax, kTimeMsMax));
  EXPECT_EQ(bounds(dynamic_cast<parquet::DoubleStatistics&>(*of(0, 1))), std::pair(-3.0, 7.0));
  EXPECT_EQ(bounds(dynamic_cast<parquet::DoubleStatistics&>(*of(1, 1))), std::pair(8.0, 9.0));
  EXPECT_EQ(of(0, 3)->EncodeMin() + of(0, 3)->EncodeMax(), "aé");
  EXPECT_EQ(of(0, 3)->null_count(), 2);
  EXPECT_EQ(of(0, 4)->null_count(), 5);
  EXPECT_FALSE(of(0, 4)->HasMinMax());
}

TEST(Parquet, NoticesEveryDamagedByte) {
  for (const size_t distinct : {10, 100}) {
    TestFile file({});
    file.Add("m", {}, Cycle(100, distinct));
    const RowGroup group = file.EndRowGroup();
    const auto corrupt = Throws<Error>(Property(&Error::kind, ErrorKind::kCorrupt));
    RowGroupDecoder decoder;
    for (size_t at = 0; at < group.bytes(); ++at) {
      std::string bytes = file.BytesOf(group);
      EXPECT_THAT([&] { decoder.Decode(group, bytes.substr(0, at)); }, corrupt);
      bytes[at] ^= 4;
      EXPECT_THAT([&] { decoder.Decode(group, bytes); }, corrupt);
    }
    RowGroup other = group;
    other.rows += 1;
    EXPECT_THAT([&] { decoder.Decode(other, file.BytesOf(group)); }, corrupt);
    other = group;
    std::swap(other.time_bytes, other.value_bytes);
    EXPECT_THAT([&] { decoder.Decode(other, file.BytesOf(group)); }, corrupt);

    file.FinishAndCheck();
    std::string bytes = file.bytes();
    bytes[group.offset + group.bytes() - 1] ^= 4;
    EXPECT_THAT([&] { ReadParquetFile(bytes); }, ThrowsMessage<std::exception>(HasSubstr("CRC")));
  }
}

TEST(Parquet, PassesOnWhatTheOutputThrowsAndWritesNoMore) {
  struct DiskFull {};
  const Samples samples = Cycle(100, 10);
  for (int failing = 1; failing <= 3; ++failing) {
    int calls = 0;
    {
      ParquetWriter writer(
          [&](std::string_view) {
            if (++calls == failing) throw DiskFull();
          },
          {});
      const auto write = [&] {
        for (int group = 0; group < 2; ++group) {
          writer.Add("m", "", samples.times_ms, samples.values);
          writer.EndRowGroup();
        }
        writer.Finish();
      };
      EXPECT_THROW(write(), DiskFull);
      EXPECT_THROW(writer.Finish(), Error);
    }
    EXPECT_EQ(calls, failing);
  }
}

TEST(Parquet, AnAbandonedWriterWritesNothing) {
  ParquetWriter writer([](std::string_view) { ADD_FAILURE(); }, {"gpu"});
  const Samples samples = Cycle(100, 10);
  writer.Add("m", "", samples.times_ms, samples.values);
}

TEST(TextColumns, RenamesOnlyWhatWouldCollide) {
  EXPECT_THAT(TextColumns({"Day", "GPU", "Gpu", "UUID", "__NAME__", "__label_value", "a\n%", "gpu", "label_value",
                           "metric", "timestamp", "value"})
                  .names(),
              ElementsAre("__name__", "__label_%44ay", "__label_%47%50%55", "__label_%47pu", "UUID",
                          "__label___%4E%41%4D%45__", "__label___label_value", "__label_a%0A%25", "gpu", "label_value",
                          "__label_metric", "__label_timestamp", "__label_value"));
}

}  // namespace
}  // namespace kiln::columnar
