#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "codec/test_samples.h"
#include "columnar/testing.h"
#include "model/labels.h"
#include "server/testing.h"

namespace kiln::server {
namespace {

using columnar::FileRow;
using Texts = std::map<std::string, std::string>;

class ExportTest : public EmptyApiTest {
 protected:
  void Store(const std::string& metric, Texts texts, const Samples& samples) {
    std::vector<Label> labels;
    for (const auto& [name, value] : texts) labels.push_back({name, value});
    std::string key;
    AppendLabelKey(labels, key);
    Batch batch;
    batch.label_keys.Add(key);
    batch.metrics.Add(metric);
    texts["__name__"] = metric;
    for (size_t i = 0; i < samples.size(); ++i) {
      batch.AddField(0, samples.values[i]);
      batch.EndEvent(0, samples.times_ms[i]);
      stored.push_back({texts, samples.times_ms[i], BitsOf(samples.values[i])});
    }
    store.Write(batch);
  }

  std::string Exported(const std::string& format, Fields parameters = {}) {
    parameters.emplace_back("format", format);
    const Response response = client.PostForm("/api/v1/export", parameters);
    EXPECT_EQ(response.status, 200) << response.body;
    return response.body;
  }

  // In both exact formats, where each series' rows must come oldest first.
  void ExpectRows(const Fields& parameters, std::vector<FileRow> expected) {
    std::ranges::sort(expected);
    columnar::FileContents parquet = columnar::ReadParquetFile(Exported("parquet", parameters));
    const columnar::FileContents arrow = columnar::ReadArrowFile(Exported("arrow", parameters));
    EXPECT_EQ(arrow.columns, parquet.columns);
    EXPECT_EQ(arrow.rows, parquet.rows);
    std::ranges::stable_sort(parquet.rows, {}, &FileRow::texts);
    EXPECT_EQ(parquet.rows, expected);
  }

  std::vector<FileRow> stored;
};

TEST_F(ExportTest, GivesEachSelectedSampleOnceWhereverItLies) {
  std::mt19937_64 random(1);
  for (int series = 0; series < 12; ++series) {
    Texts texts = {{"gpu", std::to_string(series)}};
    if (series % 3 == 0) texts["pod"] = "a,\"b\"\n=é";
    // Some lie on the midnights at which an export is cut, and all but the first few stay in the head.
    Samples samples = codec::RandomSamples(random, series < 3 ? 20 : 150, (series - 3) * kDayMs / 2,
                                           series < 3 ? kSecondMs : kHourMs);
    if (series == 5) samples = {{-kDayMs - 1, -kDayMs, -1, 0, kDayMs - 1, kDayMs}, {1, 2, 3, 4, 5, 6}};
    Store(series % 2 == 0 ? "even" : "odd", texts, samples);
    if (series == 2) store.Flush();
  }
  ExpectRows({}, stored);

  for (int round = 0; round < 10; ++round) {
    const int64_t one_ms = stored[random() % stored.size()].time_ms;
    const int64_t other_ms = stored[random() % stored.size()].time_ms;
    const TimeRange range = {std::min(one_ms, other_ms), std::max(one_ms, other_ms)};
    std::vector<FileRow> expected = stored;
    std::erase_if(expected, [&](const FileRow& row) {
      const bool matches = row.texts.at("__name__") == "odd" || row.texts.contains("pod");
      return !matches || !range.Overlaps({row.time_ms, row.time_ms});
    });
    ExpectRows({{"match[]", "odd"},
                {"match[]", "{pod!=''}"},
                {"match[]", "odd{gpu='3'}"},
                {"start", FormatRfc3339(range.min_ms)},
                {"end", FormatRfc3339(range.max_ms)}},
               expected);
  }
}

TEST_F(ExportTest, TakesTheWidestRangeAndSeveralRowGroups) {
  Store("far", {}, {{-kTimeMsMax, kTimeMsMax}, {1, 2}});
  std::mt19937_64 random(2);
  Store("long", {{"text", std::string(120, 'x')}}, codec::RandomSamples(random, 140'000, 0, 10));
  ExpectRows({}, stored);
}

TEST_F(ExportTest, ReadsTheColdTier) {
  std::mt19937_64 random(3);
  for (int gpu = 0; gpu < 6; ++gpu) {
    Store("m", {{"gpu", std::to_string(gpu)}, {"zone", std::to_string(gpu % 2)}},
          codec::RandomSamples(random, 300, kDayMs - kMinuteMs, kSecondMs));
  }
  const size_t old = stored.size();
  Store("recent", {}, {{400 * kDayMs}, {1}});
  store.Flush();
  ASSERT_EQ(store.status().tiers[static_cast<size_t>(compute::Tier::kCold)].samples, old);
  Store("m", {{"gpu", "0"}, {"zone", "0"}}, {{kDayMs - kHourMs}, {7}});
  ExpectRows({}, stored);
}

TEST_F(ExportTest, OfNothingIsAFileWithNoRows) {
  ExpectRows({}, {});
  Store("m", {{"gpu", "0"}}, {{0}, {1}});
  ExpectRows({{"start", "1"}}, {});
  EXPECT_EQ(Exported("csv", {{"match[]", "other"}}), "timestamp,value,__name__\n");
}

TEST_F(ExportTest, CsvKeepsValuesExactAndTextAsText) {
  Store("a", {{"value", "=1+1"}}, {{-1, 0, 1001}, {0.1 + 0.2, -0.0, StaleMarker()}});
  Store("b", {{"k,", "say \"x\"\n"}, {"z", "-5"}}, {{0, 1}, {std::nan(""), -HUGE_VAL}});
  Store("c", {}, {{kDayMs - 1, kDayMs}, {-2.2250738585072014e-308, 808334905}});
  EXPECT_EQ(Exported("csv"),
            "timestamp,value,__name__,\"k,\",__label_value,z\n"
            "1969-12-31T23:59:59.999Z,0.30000000000000004,a,,'=1+1,\n"
            "1970-01-01T00:00:00.000Z,-0,a,,'=1+1,\n"
            "1970-01-01T00:00:01.001Z,,a,,'=1+1,\n"
            "1970-01-01T00:00:00.000Z,NaN,b,\"say \"\"x\"\"\n\",,-5\n"
            "1970-01-01T00:00:00.001Z,-Inf,b,\"say \"\"x\"\"\n\",,-5\n"
            "1970-01-01T23:59:59.999Z,-2.2250738585072014e-308,c,,,\n"
            "1970-01-02T00:00:00.000Z,808334905,c,,,\n");
}

TEST_F(ExportTest, SeesOneMomentAndOnlyAFewRunAtOnce) {
  Store("m", {}, {{0, 2 * kDayMs}, {1, 2}});
  const std::vector<FileRow> before = stored;
  const Request request = {.method = "GET", .path = "/api/v1/export"};
  std::vector<Response> running(LimitOf(Limit::kExportsAtOnce));
  for (Response& response : running) response = api.Handle(request);
  EXPECT_THAT(Shown(api.Handle(request)), Fails(503, "unavailable", "4 exports are running"));

  Store("m", {}, {{kDayMs, 2 * kDayMs + 1}, {3, 4}});
  Store("m", {{"new", "label"}}, {{0}, {5}});
  store.Flush();
  std::string bytes;
  running[0].stream([&](std::string_view more) { bytes += more; });
  EXPECT_EQ(columnar::ReadParquetFile(bytes).rows, before);
  running.clear();
  ExpectRows({}, stored);
}

TEST_F(ExportTest, RefusesBadParameters) {
  EXPECT_THAT(Shown(client.Get("/api/v1/export?format=xls")), Fails(400, "bad_data", "parquet, csv or arrow"));
  EXPECT_THAT(Shown(client.Get("/api/v1/export?match[]=sum(m)")), Fails(400, "bad_data", "match[]"));
  EXPECT_THAT(Shown(client.Get("/api/v1/export?start=2&end=1")), Fails(400, "bad_data", "before start"));
}

}  // namespace
}  // namespace kiln::server
