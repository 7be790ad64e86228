#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>

#include "base/error.h"
#include "config/files.h"
#include "net/read_file.h"
#include "scrape/endpoint.h"
#include "scrape/series_cache.h"
#include "scrape/testing.h"

namespace kiln::scrape {
namespace {

using config::LabelSet;
using ingest::ExpositionFormat;
using ingest::ExpositionReader;
using Line = ExpositionReader::Line;

std::string SeriesText(const LabelSet& labels) {
  std::vector<Label> list;
  for (const auto& [name, value] : labels) list.push_back({name, value});
  return FormatSeries(list);
}

// The samples, or the fault.
std::string Parsed(std::string_view text, ExpositionFormat format = ExpositionFormat::kText) {
  std::string samples;
  try {
    ExpositionReader reader(text, format);
    for (Line line; (line = reader.Next()) != Line::kEnd;) {
      if (line != Line::kSample) continue;
      samples += fmt::format("{} {}{};", SeriesText(reader.Labels()), reader.value(),
                             reader.time_ms() ? fmt::format(" @{}", *reader.time_ms()) : "");
    }
  } catch (const Error& error) {
    return error.what();
  }
  return samples;
}

TEST(Exposition, ReadsTheTextFormat) {
  EXPECT_EQ(Parsed("\xef\xbb\xbf# hello\r\n\r\n  a:b\t+1e3  -5 \r\n#\n# HELP\nc { x = \"1\" , } NaN\nd{}-Inf"),
            R"(a:b 1000 @-5;c{x="1"} nan;d -inf;)");
  EXPECT_EQ(Parsed(R"({z="}#\"\\\n\t", "a.b", "é"=""} 1)"), R"({"a.b", z="}#\"\\\n\\t", "é"=""} 1;)");
  EXPECT_EQ(Parsed("# EOF\na 1\n"), "a 1;");
}

TEST(Exposition, ReadsOpenMetrics) {
  const ExpositionFormat format = ExpositionFormat::kOpenMetrics;
  EXPECT_EQ(Parsed("a_total 1 # {id=\"x\"} 2 3\nb 2 1.5 # {} 1\n# EOF\n", format), "a_total 1;b 2 @1500;");
  EXPECT_EQ(Parsed("a 1\n", format), "data does not end with # EOF");
  EXPECT_EQ(Parsed("# EOF\na 1\n", format), "line 1: unexpected data after # EOF: \"# EOF\"");
  EXPECT_EQ(Parsed("a 1 NaN\n# EOF", format), "line 1: expected a number as the timestamp: \"a 1 NaN\"");
}

TEST(Exposition, SpellsBoundsOneWay) {
  const std::map<std::string, std::string> bounds = {
      {"1", "1.0"},         {"-0", "0.0"},      {"0.50", "0.5"},     {"inf", "+Inf"},        {"1e5", "100000.0"},
      {"1000000", "1e+06"}, {"1e-4", "0.0001"}, {".00001", "1e-05"}, {"2500000", "2.5e+06"}, {"x", "x"}};
  for (const auto& [given, spelled] : bounds) {
    EXPECT_EQ(Parsed(fmt::format("# TYPE h histogram\nh_bucket{{le=\"{}\",quantile=\"1\"}} 1", given)),
              fmt::format("h_bucket{{le=\"{}\", quantile=\"1\"}} 1;", spelled));
  }
  EXPECT_EQ(Parsed("# TYPE s summary\ns{quantile=\"1\"} 1\n# TYPE g gauge\ng{le=\"1\"} 1"),
            R"(s{quantile="1.0"} 1;g{le="1"} 1;)");
}

TEST(Exposition, NamesTheBadLine) {
  for (const char* bad : {"a",
                          "a b",
                          "a 1 2 3",
                          "a 1 1.5",
                          "a 0x1p2",
                          "a 1_0",
                          "a 1e999",
                          "a 1,5",
                          "1a 1",
                          "a-1",
                          "a.b 1",
                          "a{ 1",
                          "a{b} 1",
                          "a{b=c} 1",
                          "a{b=\"c} 1",
                          "a{b='c'} 1",
                          "a{,} 1",
                          "a{=\"c\"} 1",
                          "a{b=\"1\",b=\"2\"} 1",
                          "{b=\"c\"} 1",
                          "{\"\"} 1",
                          "a{\"b\"} 1",
                          "a{__name__=\"b\"} 1",
                          "a{b=\"\xff\"} 1",
                          "a{b=\"\\",
                          "# TYPE a what",
                          "# HELP a \xff",
                          "a 1 # {a=\"b\"} 1",
                          "<html>"}) {
    EXPECT_TRUE(Parsed(std::string("ok 1\n\n") + bad).starts_with("line 3: ")) << bad;
  }
}

config::RelabelRule Rule(const std::string& yaml) { return config::ReadRelabelRule(config::Yaml::Parse(yaml, "rule")); }

class Caching : public testing::Test {
 protected:
  // The values of one scrape, with those that describe it under `report_`.
  std::map<std::string, uint64_t> Scrape(std::string_view body, ExpositionFormat format = ExpositionFormat::kText) {
    scrape_.Begin(time_ms_ += 1000, 0.5);
    cache_.Read(body, format, scrape_);
    batch_.Clear();
    cache_.Commit(scrape_, batch_, live_);
    stored_.clear();
    EXPECT_EQ(AddTo(stored_, batch_), 0);
    std::map<std::string, uint64_t> values;
    for (const auto& [series, samples] : stored_) {
      if (series.starts_with("up{") || series.starts_with("scrape_")) {
        report_[series.substr(0, series.find('{'))] = FromBits(samples.at(time_ms_));
      } else {
        values[series] = samples.begin()->second;
      }
    }
    return values;
  }
  std::string SeriesOf(std::string_view body) {
    std::string all;
    for (const auto& [series, bits] : Scrape(body)) all += bits == kStaleBits ? "" : series;
    return all + scrape_.error();
  }

  config::ScrapeConfig job_;
  const LabelSet target_ = {{"job", "j"}};
  SeriesCache cache_{job_, target_};
  SeriesCache::Scrape scrape_;
  LiveSeries live_;
  Batch batch_;
  Stored stored_;
  std::map<std::string, double> report_;
  int64_t time_ms_ = 1'000'000;
};

TEST_F(Caching, TargetLabelsWinUnlessExposedOnesAreHonoured) {
  EXPECT_EQ(SeriesOf(R"(a{job="x",exported_job="y"} 1)"), R"(a{exported_exported_job="x", exported_job="y", job="j"})");
  EXPECT_EQ(SeriesOf(R"(b{job="",c=""} 1)"), R"(b{job="j"})");
  job_.honor_labels = true;
  EXPECT_EQ(SeriesOf("c{job=\"x\"} 1\nd{job=\"\"} 1\ne 1"), R"(c{job="x"}de{job="j"})");
}

TEST_F(Caching, AScrapePastALimitStoresNothing) {
  job_.settings.limits = {.samples = 2, .labels = 3, .label_name_bytes = 8, .label_value_bytes = 4};
  job_.settings.legacy_names = true;
  job_.metric_relabel_configs = {
      Rule("{action: drop, source_labels: [__name__], regex: gone}"),
      Rule("{source_labels: [__name__], regex: anon, target_label: __name__, replacement: ''}")};
  EXPECT_EQ(SeriesOf("a{abcdefgh=\"1234\"} 1\nb 1\ngone 1"), R"(a{abcdefgh="1234", job="j"}b{job="j"})");
  EXPECT_EQ(SeriesOf("b 1\nc 1\nd 1\ngone 1\ne 1"), "sample limit exceeded (samples: 4, sample_limit: 2)");
  EXPECT_EQ(report_, (std::map<std::string, double>{{"up", 0},
                                                    {"scrape_duration_seconds", 0.5},
                                                    {"scrape_samples_scraped", 5},
                                                    {"scrape_samples_post_metric_relabeling", 4},
                                                    {"scrape_series_added", 0}}));
  EXPECT_EQ(SeriesOf("b 1\na{x=\"1\",y=\"1\"} 1"),
            R"(label_limit exceeded (metric: "a", number of labels: 4, limit: 3))");
  EXPECT_TRUE(SeriesOf("a{abcdefghi=\"1\"} 1").starts_with("label_name_length_limit exceeded"));
  EXPECT_TRUE(SeriesOf("a{x=\"12345\"} 1").starts_with("label_value_length_limit exceeded"));
  EXPECT_TRUE(SeriesOf("{\"a.b\"} 1").ends_with("legacy"));
  EXPECT_TRUE(SeriesOf("anon 1").starts_with("missing metric name"));
}

TEST_F(Caching, ExposedTimestampsAreKeptAndNotEnded) {
  Scrape("a 1 5\na 2 6\nahead 1 9000000\nbehind 1 -9000000000000000000");
  EXPECT_EQ(stored_.at(R"(a{job="j"})"), (std::map<int64_t, uint64_t>{{5, BitsOf(1)}, {6, BitsOf(2)}}));
  EXPECT_EQ(scrape_.samples_out_of_bounds(), 2);
  EXPECT_EQ(report_["up"], 1);
  EXPECT_TRUE(Scrape("").empty());

  job_.track_timestamps_staleness = true;
  Scrape("a 1 7");
  EXPECT_EQ(Scrape("").at(R"(a{job="j"})"), kStaleBits);
  job_.honor_timestamps = false;
  Scrape("a 1 8");
  EXPECT_TRUE(stored_.at(R"(a{job="j"})").contains(time_ms_));
}

TEST_F(Caching, TheSamplesOfOneGpuMakeOneEvent) {
  Scrape("a{gpu=\"0\"} 1\na{gpu=\"1\"} 2\nb{gpu=\"0\"} 3\nb{gpu=\"1\"} 4\n");
  EXPECT_EQ(batch_.event_ends, (std::vector<uint32_t>{2, 4, 9}));
  EXPECT_EQ(batch_.metrics.size(), 7);
}

TEST_F(Caching, KeepsTheMetadataOfTheLastGoodAnswer) {
  const std::string body = "# HELP \"a.b\" one\\n\\\"two\\\"\n# TYPE \"a.b\" info\n# UNIT c_watts watts\n# EOF\n";
  Scrape(body, ExpositionFormat::kOpenMetrics);
  const auto first = cache_.metadata();
  EXPECT_TRUE(*first == (FamilyMetadata{{"a.b", {MetricType::kInfo, "one\n\"two\""}}, {"c_watts", {.unit = "watts"}}}));
  Scrape("# HELP a b\nbroken");
  Scrape(body, ExpositionFormat::kOpenMetrics);
  EXPECT_EQ(cache_.metadata(), first);
  Scrape("# HELP a b\n");
  EXPECT_TRUE(*cache_.metadata() == (FamilyMetadata{{"a", {.help = "b"}}}));
}

TEST_F(Caching, OnlyTheLastTargetToLoseASeriesEndsIt) {
  SeriesCache other(job_, target_);
  scrape_.Begin(time_ms_, 0);
  other.Read("a 1\nb 1", ExpositionFormat::kText, scrape_);
  other.Commit(scrape_, batch_, live_);
  Scrape("a 1");
  EXPECT_TRUE(Scrape("").empty());
  batch_.Clear();
  other.End(time_ms_ - 1500, batch_, live_);
  Stored ended;
  AddTo(ended, batch_);
  EXPECT_EQ(ended,
            (Stored{{R"(a{job="j"})", {{time_ms_, kStaleBits}}}, {R"(b{job="j"})", {{time_ms_ - 1500, kStaleBits}}}}));
}

// Series come, go, move and change their spelling, and scrapes fail. The oracle knows only the series that were meant.
TEST_F(Caching, AgreesWithAPlainModel) {
  job_.metric_relabel_configs = {Rule("{action: labeldrop, regex: noise}"),
                                 Rule("{action: drop, source_labels: [a], regex: '0'}")};
  std::mt19937 random(7);
  const auto pick = [&](std::initializer_list<std::string> texts) { return texts.begin()[random() % texts.size()]; };
  const auto quoted = [](const std::string& text) {
    return '"' + absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}) + '"';
  };
  std::vector<std::pair<std::string, LabelSet>> lines;
  std::map<std::string, uint64_t> before;
  std::map<std::string, uint64_t> last_good;
  for (int round = 0; round < 1500; ++round) {
    std::erase_if(lines, [&](const auto&) { return random() % 10 == 0; });
    while (random() % 4 != 0) {
      LabelSet labels = {{"__name__", pick({"m", "m_", "m_x", "n"})}, {"job", "j"}};
      std::vector<std::string> items;
      for (const char* name : {"a", "b", "noise"}) {
        if (random() % 2 == 0) continue;
        labels[name] = pick({"0", "1", "} 1", "\\", "\"\n", "é", std::to_string(round)});
        items.push_back(pick({name, quoted(name)}) + '=' + quoted(labels[name]) + pick({",", ", "}));
      }
      const bool is_inside = random() % 4 == 0;
      if (is_inside) items.push_back(quoted(labels["__name__"]) + ',');
      std::ranges::shuffle(items, random);
      std::string text = is_inside ? "" : labels["__name__"] + pick({"", " "});
      for (size_t i = 0; i < items.size(); ++i)
        text += (i == 0 ? "{" : "") + items[i] + (i + 1 == items.size() ? "}" : "");
      labels.erase("noise");
      lines.insert(lines.begin() + random() % (lines.size() + 1), {text, labels});
    }
    std::string body;
    std::map<std::string, uint64_t> expected;
    size_t kept = 0;
    for (const auto& [text, labels] : lines) {
      const double value = std::ldexp(static_cast<double>(random()), -20);
      body += fmt::format("{} {}\n", text, value);
      if (config::ValueOf(labels, "a") == "0") continue;
      ++kept;
      expected.emplace(SeriesText(labels), BitsOf(value));
    }
    const bool fails = random() % 10 == 0;
    if (fails) {
      body += "m{broken} 1\n";
      expected.clear();
    }
    const auto added =
        std::ranges::count_if(expected, [&](const auto& each) { return !last_good.contains(each.first); });
    if (!expected.empty()) last_good = expected;
    for (const auto& [series, bits] : std::exchange(before, expected)) expected.emplace(series, kStaleBits);

    ASSERT_EQ(Scrape(body), expected) << body;
    ASSERT_EQ(report_["up"], fails ? 0 : 1);
    ASSERT_EQ(report_["scrape_samples_post_metric_relabeling"], kept);
    ASSERT_GE(report_["scrape_series_added"], added);  // More only after a failure that made the cache forget some.
    ASSERT_LE(cache_.size(), 2 * (lines.size() + 1) + 64);
  }
}

TEST_F(Caching, CountsNewSeries) {
  for (const auto& [body, added] : std::vector<std::pair<std::string, int>>{
           {"a 1\nb 1", 2}, {"b 1\na 1\nc 1", 1}, {"broken", 0}, {"a 1", 0}, {"a 1\nb 1", 1}}) {
    Scrape(body);
    EXPECT_EQ(report_["scrape_series_added"], added) << body;
  }
}

// What the cache has seen must never change what an answer means, however damaged it is.
TEST_F(Caching, DamagedAnswersReadAsTheyDoWithoutACache) {
  const std::string good = "# TYPE a gauge\na 1\na {b=\"c\"} 2\nab{b=\"\\\"\",c=\"}\"} 3 4\n{\"a.b\"} 5\n";
  constexpr std::string_view kBytes = "ab {}\"\\,=\n#1";
  std::mt19937 random(3);
  job_.honor_timestamps = false;
  for (int round = 0; round < 3000; ++round) {
    std::string body = good;
    do {
      body.replace(random() % body.size(), random() % 2, random() % 2, kBytes[random() % kBytes.size()]);
    } while (random() % 2 == 0);
    Scrape(good);
    std::map<std::string, uint64_t> values = Scrape(body);
    std::erase_if(values, [](const auto& each) { return each.second == kStaleBits; });
    const std::string error = scrape_.error();

    SeriesCache fresh(job_, target_);
    LiveSeries live;
    scrape_.Begin(time_ms_, 0);
    fresh.Read(body, ExpositionFormat::kText, scrape_);
    batch_.Clear();
    fresh.Commit(scrape_, batch_, live);
    Stored stored;
    AddTo(stored, batch_);
    ASSERT_EQ(error, scrape_.error()) << body;
    ASSERT_EQ(values.size() + report_.size(), stored.size()) << body;
    for (const auto& [series, bits] : values) ASSERT_EQ(stored.at(series).at(time_ms_), bits) << body;
  }
}

TEST_F(Caching, ReadsRealExporters) {
  const char* shared = std::getenv("KILN_SHARED");
  const std::filesystem::path folder =
      std::filesystem::path(shared != nullptr ? shared : "../shared") / "telemetry/formats";
  const std::vector<std::filesystem::path> files = config::ExpandGlob(folder / "*.prom");
  if (files.empty()) GTEST_SKIP() << "no *.prom files in " << folder << "; KILN_SHARED names the shared folder";
  for (const std::filesystem::path& file : files) {
    const std::string body = net::ReadFile(file, 1 << 24);
    std::vector<uint64_t> expected;
    for (const std::string_view line : absl::StrSplit(body, '\n', absl::SkipWhitespace())) {
      if (line[0] != '#') expected.push_back(BitsOf(std::stod(std::string(line.substr(line.rfind(' '))))));
    }
    Scrape("");
    std::vector<uint64_t> values;
    for (const auto& [series, bits] : Scrape(body)) values.push_back(bits);
    EXPECT_EQ(scrape_.error(), "") << file;
    EXPECT_TRUE(std::ranges::is_permutation(values, expected)) << file;
  }
}

TEST(Endpoint, IsMadeFromItsLabels) {
  config::ScrapeConfig job{.job_name = "j", .metrics_path = "a b", .params = {{"m", "1"}, {"m", "2"}, {"z", "&"}}};
  job.relabel_configs = {Rule("{source_labels: [__meta_x], target_label: __param_m}")};
  const auto endpoint_of = [&](LabelSet found) {
    found.emplace("__address__", "h:1");
    return EndpointOf(job, DiscoveredLabels(job, found)).value();
  };
  const Endpoint endpoint =
      endpoint_of({{"__meta_x", "é"}, {"__param_a", "0"}, {"__scrape_interval__", "20s"}, {"job", ""}});
  EXPECT_EQ(endpoint.url, "http://h:1/a%20b?a=0&m=%C3%A9&m=2&z=%26");
  EXPECT_EQ(endpoint.labels, (LabelSet{{"instance", "h:1"}, {"job", "j"}}));
  EXPECT_EQ(endpoint.interval_ms, 20'000);
  for (const LabelSet& bad : std::vector<LabelSet>{{{"__address__", ""}},
                                                   {{"__address__", "h/x"}},
                                                   {{"__scrape_interval__", "1s"}},
                                                   {{"__scrape_timeout__", "0s"}},
                                                   {{"a", "\xff"}}}) {
    EXPECT_THROW(endpoint_of(bad), Error) << SeriesText(bad);
  }
}

TEST(Endpoint, TheContentTypeChoosesTheFormat) {
  config::ScrapeConfig job;
  EXPECT_EQ(FormatOf(job, ""), ExpositionFormat::kText);
  EXPECT_EQ(FormatOf(job, "Application/OpenMetrics-Text ; version=1.0.0"), ExpositionFormat::kOpenMetrics);
  EXPECT_THROW(FormatOf(job, "application/vnd.google.protobuf; encoding=delimited"), Error);
  job.fallback_protocol = config::ScrapeProtocol::kOpenMetrics100;
  EXPECT_EQ(FormatOf(job, "application/octet-stream"), ExpositionFormat::kOpenMetrics);
  EXPECT_EQ(FormatOf(job, "text/plain"), ExpositionFormat::kText);
}

TEST(Schedule, SpreadsTargetsAndAlignsTheirTimes) {
  std::array<int, 10> by_second = {};
  for (int i = 0; i < 1000; ++i) {
    const Schedule schedule({.url = fmt::format("http://gpu{}:9400/metrics", i), .interval_ms = 10'000});
    const int64_t first_ms = schedule.NextAfter(999'999);
    ++by_second.at((first_ms - 1'000'000) / 1000);
    ASSERT_EQ(schedule.NextAfter(first_ms), first_ms + 10'000);
    ASSERT_EQ(schedule.TimestampAt(first_ms + 100), first_ms);
    ASSERT_EQ(schedule.TimestampAt(first_ms + 101), first_ms + 101);
  }
  EXPECT_LT(std::ranges::max(by_second), 150);
}

}  // namespace
}  // namespace kiln::scrape
