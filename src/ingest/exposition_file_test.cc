#include "ingest/exposition_file.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "base/env.h"
#include "ingest/testing.h"
#include "model/labels.h"

namespace kiln::ingest {
namespace {

class ExpositionFileTest : public testing::Test {
 protected:
  static constexpr int64_t kModifiedMs = 1'700'000'000'123;

  Decoder FileOf(std::string_view bytes, const EventOptions& options = {}) const {
    const std::filesystem::path path = directory.path() / "input";
    Env::System().Create(path)->Append(bytes);
    std::filesystem::last_write_time(
        path, std::chrono::file_clock::from_sys(
                  std::chrono::sys_time<std::chrono::milliseconds>(std::chrono::milliseconds(kModifiedMs))));
    return [=](Sink& sink) { return DecodeEventFile(path, options, sink); };
  }
  Decoded Load(std::string_view bytes, const EventOptions& options = {}) const {
    return DecodeWith(FileOf(bytes, options));
  }
  Lines Clean(std::string_view bytes, const EventOptions& options = {}) const {
    const Decoded decoded = Load(bytes, options);
    EXPECT_TRUE(decoded.report.ok()) << decoded.report.Summary();
    return decoded.lines;
  }

  const TemporaryDirectory directory;
  const EventOptions every_second = {.first_time_ms = 5000, .interval_ms = 1000};
};

TEST_F(ExpositionFileTest, TheFormatGivesTheUnitOfTimestamps) {
  const Decoded text = Load("a{b=\"c\"} 1 1500\nd -0 -2\n");
  EXPECT_EQ(text.report.format, "Prometheus text");
  EXPECT_EQ(text.lines, (Lines{R"(a{b="c"} 1 @1500)", "d -0 @-2"}));

  const Decoded open = Load("a_total 1 1500 # {id=\"x\"} 2 3\na_total 2 1798156800.123\nb 3 1.0005e3\n# EOF\n");
  EXPECT_EQ(open.report.format, "OpenMetrics");
  EXPECT_EQ(open.lines, (Lines{"a_total 1 @1500000", "a_total 2 @1798156800123", "b 3 @1000500"}));

  const Decoded cut = Load("a 1 1798156800\na 2 1798156801.001\n");
  EXPECT_EQ(cut.lines, (Lines{"a 1 @1798156800000", "a 2 @1798156801001"}));
  EXPECT_THAT(cut.report.notes, testing::ElementsAre(testing::HasSubstr("taken as seconds")));
}

TEST_F(ExpositionFileTest, NamesAndLabelsStay) {
  EXPECT_EQ(Clean("# TYPE h histogram\nh_bucket{le=\"1\",empty=\"\"} 2 1\n{\"a.b\",\"é\"=\"\\\"\\n\"} +Inf 1\n"),
            (Lines{R"(h_bucket{le="1"} 2 @1)", R"({"a.b", "é"="\"\n"} inf @1)"}));
}

TEST_F(ExpositionFileTest, ASnapshotSaysWhichTimeItTook) {
  const Decoded modified = Load("a 1\nb 2 7\n");
  EXPECT_EQ(modified.lines, (Lines{"a 1 @1700000000123", "b 2 @7"}));
  EXPECT_THAT(modified.report.notes,
              testing::ElementsAre(testing::HasSubstr("20.123Z, when the file was last modified")));
  EXPECT_EQ(Clean(Gzip("a 1\n")), Lines{"a 1 @1700000000123"});

  const Decoded given = Load("# 2026-01-01\na 1\n", {.first_time_ms = 5000});
  EXPECT_EQ(given.lines, Lines{"a 1 @5000"});
  EXPECT_THAT(given.report.notes, testing::ElementsAre(testing::HasSubstr("--first-time")));

  const Decoded piped =
      DecodeWith([](Sink& sink) { return DecodeExposition(MemoryInput("a 1"), {.now_ms = 9}, std::nullopt, sink); });
  EXPECT_EQ(piped.lines, Lines{"a 1 @9"});
  EXPECT_THAT(piped.report.notes, testing::ElementsAre(testing::HasSubstr("the present")));
}

TEST_F(ExpositionFileTest, DateLinesTimeTheScrapes) {
  EXPECT_EQ(Clean("Fri Dec 25 00:00:00 UTC 2026\na 1\n2026-12-25T01:00:01+01:00\na 2\n1798156802\na 3\n"
                  "# 2026-12-25 00:00:03\na 4\n=== Fri 25 Dec 2026 12:00:04 AM UTC ===\na 5\n"),
            (Lines{"a 1 @1798156800000", "a 2 @1798156801000", "a 3 @1798156802000", "a 4 @1798156803000",
                   "a 5 @1798156804000"}));
  EXPECT_EQ(Clean("2026-12-25 02:00:00\na 1\n", {.timezone = absl::FixedTimeZone(7200)}), Lines{"a 1 @1798156800000"});
  EXPECT_EQ(Clean("1798156800\na 1\n1798156800\na 2\n1798156801\na 3\n", {.interval_ms = 500}),
            (Lines{"a 1 @1798156800000", "a 2 @1798156800500", "a 3 @1798156801000"}));

  const Decoded undated = Load("a 1\n1798156800\na 2\na 3\n");
  EXPECT_EQ(undated.lines, Lines{"a 2 @1798156800000"});
  EXPECT_EQ(undated.report.rejected_events, 2);
  EXPECT_THAT(undated.report.Summary(), testing::HasSubstr("line 1: no date line"));
}

TEST_F(ExpositionFileTest, ScrapesWithoutTimesNeedTheFlags) {
  for (const EventOptions& options :
       {EventOptions{}, EventOptions{.first_time_ms = 1}, EventOptions{.interval_ms = 1}}) {
    EXPECT_THAT(RefusalBy(FileOf("a 1\nb 1\na 2\nb 2\n", options)),
                testing::AllOf(testing::HasSubstr("line 3"), testing::HasSubstr("--first-time and --interval")));
  }
  EXPECT_THAT(RefusalBy(FileOf("03/04/2026 10:00\na{b=\"c\"} 1\n03/04/2026 10:01\na{b=\"c\"} 2\n")),
              testing::HasSubstr("--date-order"));
  EXPECT_EQ(Clean("a 1\na 2\na 3\n", every_second), (Lines{"a 1 @5000", "a 2 @6000", "a 3 @7000"}));
}

// Exporters' answers in turn, whose series come and go, so that a scrape often begins with a new one.
TEST_F(ExpositionFileTest, RandomScrapesAreToldApart) {
  std::mt19937_64 random(5);
  for (int run = 0; run < 50; ++run) {
    std::string text;
    Lines expected;
    const uint64_t hosts = 1 + random() % 3;
    for (int scrape = 0; scrape < 6; ++scrape) {
      for (uint64_t host = 0; host < hosts; ++host) {
        const uint64_t pod = random() % 4;
        for (const char* metric : {"util", "power", "heat"}) {
          for (int gpu = 0; gpu < 2; ++gpu) {
            const std::string sample = fmt::format(R"({}{{gpu="{}", host="{}", pod="{}"}} {})", metric, gpu, host,
                                                   gpu == 0 ? pod : 9, random() % 100);
            text += sample + '\n';
            expected.push_back(fmt::format("{} @{}", sample, 5000 + 1000 * scrape));
          }
        }
      }
    }
    std::ranges::sort(expected);
    ASSERT_EQ(Clean(text, every_second), expected) << text;
  }
}

TEST_F(ExpositionFileTest, ABadLineCostsOnlyItself) {
  for (const std::string& bad : {std::string("a{b=\"c} 1"), std::string("a 1,5"), std::string("a{b=\"\xff\"} 1"),
                                 std::string("a{b=\"1\",b=\"2\"} 1"), std::string("a 1 1.5"), std::string("<html>"),
                                 std::string("a 1 9000000000000000000"), std::string(kEventBytesMax + 70'000, 'x')}) {
    const Decoded decoded = Load(fmt::format("ok{{b=\"c\"}} 1 1\n\n{}\n# TYPE x what\nok{{b=\"c\"}} 2 2", bad));
    EXPECT_EQ(decoded.lines, (Lines{R"(ok{b="c"} 1 @1)", R"(ok{b="c"} 2 @2)"}));
    EXPECT_EQ(decoded.report.rejected_events, 1);
    EXPECT_EQ(decoded.report.first_bad_line, 3);
  }
  std::string snapshot;
  for (int i = 0; i < 20; ++i) snapshot += fmt::format("m{} 1\n", i);
  const Decoded decoded = Load(snapshot + "m3 2\n");
  EXPECT_EQ(decoded.lines, Clean(snapshot));
  EXPECT_THAT(decoded.report.Summary(), testing::HasSubstr("line 21: line 4 has this series"));
}

TEST_F(ExpositionFileTest, EncodingsGiveTheSame) {
  const std::string text = "# HELP a A.\na{b=\"c\"} 1 5\nd 2 5\n";
  const std::string windows = absl::StrReplaceAll(text, {{"\n", "\r\n"}});
  std::string utf16 = "\xff\xfe";
  for (const char c : windows) utf16.append({c, '\0'});
  for (const std::string& variant : {text, "\xef\xbb\xbf" + windows, utf16, Gzip(utf16)}) {
    EXPECT_EQ(Clean(variant), (Lines{R"(a{b="c"} 1 @5)", "d 2 @5"}));
  }
}

TEST_F(ExpositionFileTest, TablesAreNotTakenForIt) {
  for (const char* table : {"host\tutil\tts\nn1\t97\t1000\nn2\t98\t1000\n", "Report 2026\nts,v\n1,2\n",
                            "#Entity GPUTL\nGPU 0 97\nGPU 1 98\n", "{\"a\": 1}\n", "# TYPE of run\nts,v\n1,2\n", ""}) {
    EXPECT_FALSE(LooksLikeExposition(MemoryInput(table))) << table;
  }
}

TEST_F(ExpositionFileTest, DamageIsReportedOrRefused) {
  std::mt19937_64 random(7);
  const std::string text =
      "1798156800\n# TYPE a gauge\na{b=\"c\\\"\"} 1\nd 2e3 5\n1798156801\na{b=\"c\\\"\"} NaN\n# EOF\n";
  int reported = 0;
  for (int run = 0; run < 500; ++run) reported += IsRefused(FileOf(Mutated(text, random))) ? 0 : 1;
  EXPECT_GT(reported, 250);
}

TEST_F(ExpositionFileTest, RealExportersLoad) {
  const char* shared = std::getenv("KILN_SHARED");
  const auto folder = std::filesystem::path(shared != nullptr ? shared : "../shared") / "telemetry/formats";
  if (!std::filesystem::is_directory(folder))
    GTEST_SKIP() << folder << " is absent; KILN_SHARED names the shared folder";
  int files = 0;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder)) {
    if (path.extension() != ".prom") continue;
    ++files;
    const std::string text(Env::System().Map(path)->bytes());
    Lines expected;
    for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipWhitespace())) {
      if (line[0] == '#') continue;
      // None of these files has an escape, so quotes cut a line into names and values.
      const size_t name_end = line.find_first_of("{ ");
      const std::vector<std::string_view> parts = absl::StrSplit(line.substr(name_end), '"');
      std::vector<Label> labels;
      for (size_t i = 0; i + 1 < parts.size(); i += 2)
        labels.push_back({parts[i].substr(1, parts[i].size() - 2), parts[i + 1]});
      std::string key;
      AppendLabelKey(labels, key);
      expected.push_back(
          SampleLine(line.substr(0, name_end), key, std::stod(std::string(line.substr(line.rfind(' ')))), kModifiedMs));
    }
    std::ranges::sort(expected);
    EXPECT_EQ(Clean(text), expected) << path;
  }
  EXPECT_GT(files, 0);
}

}  // namespace
}  // namespace kiln::ingest
