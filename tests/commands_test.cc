// What the commands print, where, and with which exit status.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <bit>
#include <csignal>

#include "base/time.h"
#include "harness.h"

namespace kiln::end_to_end {
namespace {

using testing::AllOf;
using testing::HasSubstr;

void ExpectFailure(const Words& words, int status, std::string_view cause) {
  const Outcome outcome = RunKiln(words);
  SCOPED_TRACE(testing::PrintToString(words));
  EXPECT_EQ(outcome.status, status);
  EXPECT_EQ(outcome.output, "");
  EXPECT_THAT(outcome.errors, HasSubstr(cause));
}

// Names and contents.
std::map<std::string, std::string> FilesIn(const std::filesystem::path& folder) {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    files[entry.path()] = entry.is_regular_file() ? ReadFile(entry.path()) : "";
  }
  return files;
}

class CommandsTest : public testing::Test {
 protected:
  std::string Path(std::string_view name) const { return directory.path() / name; }

  const TemporaryDirectory directory;
  const std::string events = WriteFile(Path("events.csv"), "ts,rack,v\n1000,7,1\n1060,7,2.5\n");
};

TEST_F(CommandsTest, HelpAndVersionAreResults) {
  EXPECT_THAT(RunKiln({"--version"}).output, testing::MatchesRegex("kiln [0-9.]+\n"));
  const Outcome help = RunKiln({"query", "--help"});
  EXPECT_EQ(help.status, 0);
  EXPECT_THAT(help.output, HasSubstr("--format"));
  EXPECT_EQ(help.errors, "");
}

TEST_F(CommandsTest, WrongUsageIsStatus2AndTouchesNothing) {
  const std::string data = Path("data");
  ExpectFailure({}, 2, "give a command");
  ExpectFailure({"serve", "--data", data, "--nonesuch"}, 2, "--nonesuch");
  ExpectFailure({"serve", "--data", data, "--listen", "9490"}, 2, "--listen");
  ExpectFailure({"serve", "--data", data, "--hot-bytes", "lots"}, 2, "--hot-bytes");
  ExpectFailure({"serve", "--data", data, "--device", "tpu"}, 2, "--device");
  ExpectFailure({"import", events}, 2, "--url or --data");
  ExpectFailure({"import", events, "--data", data, "--partitions", "0"}, 2, "--partitions");
  ExpectFailure({"query", "v"}, 2, "--url, --data or --file");
  ExpectFailure({"query", "v", "--url", "ftp://127.0.0.1"}, 2, "--url");
  ExpectFailure({"query", "v", "--file", events, "--step", "1m"}, 2, "--start");
  ExpectFailure({"query", "v", "--file", events, "--format", "xml"}, 2, "--format");
  ExpectFailure({"bench", "nonesuch"}, 2, "nonesuch");
  EXPECT_FALSE(std::filesystem::exists(data));
}

TEST_F(CommandsTest, FailureIsStatus1) {
  ExpectFailure({"query", "sum(v))", "--file", events}, 1, "\n  sum(v))\n        ^\n");
  ExpectFailure({"query", "v", "--file", Path("absent.csv")}, 1, "absent.csv");
  ExpectFailure({"query", "v", "--data", Path("absent")}, 1, "absent");
  ExpectFailure({"query", "v", "--data", events}, 1, "--file");
  ExpectFailure({"import", Path("absent.csv"), "--data", Path("absent")}, 1, "absent.csv");
  EXPECT_FALSE(std::filesystem::exists(Path("absent")));

  Server gone;
  gone.Stop(SIGTERM);
  ExpectFailure({"query", "v", "--url", gone.url()}, 1, "no answer from " + gone.url());
  ExpectFailure({"import", events, "--url", gone.url()}, 1, "no answer from " + gone.url());
  EXPECT_EQ(RunKiln({"query", "v", "--file", events}, {.output = "/dev/full"}).status, 1);
}

TEST_F(CommandsTest, AFileOrFolderIsQueriedAtItsNewestSampleAndLeftAsItWas) {
  const std::string expected = "__name__,rack,timestamp,value\nv,7,1970-01-01T00:17:40Z,2.5\n";
  std::filesystem::create_directory(Path("tmp"));
  EXPECT_EQ(RunKiln({"query", "v", "--file", events, "--labels", "rack", "--format", "csv"},
                    {.environment = {"TMPDIR=" + Path("tmp")}})
                .output,
            expected);
  EXPECT_TRUE(std::filesystem::is_empty(Path("tmp")));

  Server kiln;
  ASSERT_EQ(RunKiln({"import", events, "--url", kiln.url(), "--labels", "rack"}).status, 0);
  kiln.Stop(SIGKILL);
  const auto files = FilesIn(kiln.folder());
  EXPECT_EQ(RunKiln({"query", "v", "--data", kiln.folder(), "--format", "csv"}).output, expected);
  EXPECT_EQ(RunKiln({"query", "sum(v)", "--data", kiln.folder(), "--start", "1000", "--step", "1m"}).output,
            "timestamp             value\n1970-01-01T00:16:40Z  1\n1970-01-01T00:17:40Z  2.5\n");
  EXPECT_EQ(FilesIn(kiln.folder()), files);
}

TEST_F(CommandsTest, ASignalLeavesNoTemporaryFiles) {
  std::filesystem::create_directory(Path("tmp"));
  ASSERT_EQ(mkfifo(Path("pipe").c_str(), 0600), 0);  // Nobody writes to it, so the query waits.
  std::signal(SIGHUP, SIG_DFL);                      // In case the tests run under nohup.
  const auto has_a_store = [&] {
    std::error_code error;  // Files come and go meanwhile.
    for (std::filesystem::recursive_directory_iterator entry(Path("tmp"), error), end; !error && entry != end;
         entry.increment(error)) {
      if (entry->path().filename() == "MANIFEST") return true;
    }
    return false;
  };
  for (const Words& words :
       {Words{"query", "v", "--file", Path("pipe")},
        Words{"bench", "--device", "cpu", "--gpus", "64", "--history", "1h", "--repeat", "1000000"}}) {
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
      ChildProcess kiln(KilnCommand(words), {.environment = {"TMPDIR=" + Path("tmp")}});
      ASSERT_TRUE(Eventually(has_a_store)) << kiln.Errors();
      kiln.Signal(signal);
      EXPECT_EQ(kiln.Wait(), 128 + signal) << words[0];
      ASSERT_TRUE(std::filesystem::is_empty(Path("tmp"))) << words[0];
    }
  }
}

TEST_F(CommandsTest, ATildeInAPathIsTheHomeFolder) {
  const ChildProcess::Options at_home = {.environment = {"HOME=" + directory.path().string()}};
  WriteFile(Path("kiln.yml"), "file: ~/events.csv\n");
  EXPECT_THAT(RunKiln({"query", "v", "--config=~/kiln.yml"}, at_home).output, HasSubstr("2.5"));
  ASSERT_EQ(RunKiln({"import", events, "--data", Path("data")}).status, 0);
  EXPECT_THAT(RunKiln({"query", "v", "--data=~/data"}, at_home).output, HasSubstr("2.5"));
}

TEST_F(CommandsTest, TimesCanLieBeforeNow) {
  Server kiln;
  const int64_t now_ms = Env::System().NowMs();
  kiln.client().Post("/api/v1/events", fmt::format("ts,v\n{},1\n{},2\n", now_ms - 2 * kHourMs, now_ms - kHourMs));
  EXPECT_THAT(RunKiln({"query", "-v", "--url", kiln.url(), "--start", "-2h", "--step", "1h", "--format", "csv"}).output,
              testing::MatchesRegex("timestamp,value\n[^,]+,-1\n[^,]+,-2\n"));
}

TEST_F(CommandsTest, ImportStoresWhatIsGoodAndFailsForTheRest) {
  const std::string flawed =
      WriteFile(Path("flawed.jsonl"), "{\"ts\": 1030, \"v\": 4}\n{\"ts\": \"soon\", \"v\": 8}\n");
  const Outcome outcome = RunKiln({"import", flawed, events, "--data", Path("data")});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output, AllOf(HasSubstr("imported 3 events (5 samples)"), HasSubstr("events rejected: 1")));
  EXPECT_THAT(outcome.errors, AllOf(HasSubstr("flawed.jsonl"), HasSubstr("line 2")));
  EXPECT_THAT(RunKiln({"query", "sum_over_time(v[1h])", "--data", Path("data")}).output, testing::EndsWith("  7.5\n"));
}

TEST_F(CommandsTest, ABusyPortOrFolderIsExplained) {
  Server kiln;
  ExpectFailure({"serve", "--data", Path("data"), "--listen", kiln.address()}, 1, "already in use");
  EXPECT_FALSE(std::filesystem::exists(Path("data")));
  ExpectFailure({"serve", "--data", kiln.folder(), "--listen", "127.0.0.1:0"}, 1, kiln.folder());
  ExpectFailure({"query", "v", "--data", kiln.folder()}, 1, "--url");
  ExpectFailure({"import", events, "--data", kiln.folder()}, 1, "--url");
  EXPECT_EQ(kiln.client().Get("/-/ready").status, 200);
}

TEST_F(CommandsTest, ServeTakesItsFlagsFromAFileAndStopsCleanly) {
  const std::string config = WriteFile(
      Path("kiln.yml"), fmt::format("data: {}\ndevice: cpu\nwarm-bytes: 0\nlisten: overridden\n", Path("data")));
  for (const int signal : {SIGINT, SIGTERM}) {
    Server kiln({"serve", "--config", config});
    EXPECT_THAT(kiln.process().Errors(), HasSubstr("--device cpu"));
    ASSERT_EQ(RunKiln({"import", events, "--url", kiln.url(), "--config", config}).status, 0);
    ASSERT_EQ(kiln.client().Post("/api/v1/admin/flush", "").status, 204);
    EXPECT_THAT(kiln.client().Get("/api/v1/status/tiers").body, HasSubstr(R"("cold":{"samples":4,)"));
    EXPECT_EQ(kiln.Stop(signal), 0);
    EXPECT_EQ(kiln.process().Output(), "");
  }
  EXPECT_THAT(RunKiln({"query", "v", "--config", config}).output, HasSubstr("2.5"));
}

TEST_F(CommandsTest, TuningCanBePinned) {
  const TemporaryDirectory data;
  ExpectFailure({"serve", "--data", data.path(), "--pin-tuning", "launch_windows=99"}, 2,
                "--pin-tuning: launch_windows is a whole number from 0 to 18");
  Server kiln({"serve", "--data", data.path(), "--pin-tuning", "write_wait_us=300", "--stream-batch-bytes", "1KiB"});
  EXPECT_THAT(kiln.client().Get("/api/v1/status/tuning").body,
              AllOf(HasSubstr(R"("crossover_series":{"value":32,"pinned":false,)"),
                    HasSubstr(R"("write_wait_us":{"value":300,"pinned":true,)"),
                    HasSubstr(R"("stream_batch_bytes":{"value":1024,"pinned":true,)")));
  EXPECT_THAT(kiln.client().Get("/metrics").body, HasSubstr(R"(kiln_tuning_value{knob="write_wait_us"} 300)"));
}

TEST_F(CommandsTest, DemoAnswersFeedsAndCleansUp) {
  std::filesystem::create_directory(Path("tmp"));
  Server demo({"demo", "--gpus", "64", "--history", "10m"}, {.environment = {"TMPDIR=" + Path("tmp")}});
  ASSERT_TRUE(
      Eventually([&] { return demo.process().Output().find(" query --url " + demo.url()) != std::string::npos; }));
  EXPECT_THAT(demo.process().Output(),
              AllOf(HasSubstr(" doctor --url " + demo.url()), HasSubstr(R"({region="eu-west"})"),
                    HasSubstr("38,400 samples scanned in")));

  // Two seconds that lie after the history hold two samples of every GPU.
  const int64_t later_ms = Env::System().NowMs() + 2 * kSecondMs;
  const SeriesBits expected = {{{}, {{later_ms, std::bit_cast<uint64_t>(128.0)}}}};
  EXPECT_TRUE(Eventually(
      [&] { return Query(demo.client(), "sum(count_over_time(DCGM_FI_DEV_GPU_UTIL[2s]))", later_ms) == expected; }));

  EXPECT_FALSE(std::filesystem::is_empty(Path("tmp")));
  EXPECT_EQ(demo.Stop(SIGINT), 0);
  EXPECT_TRUE(std::filesystem::is_empty(Path("tmp")));
}

TEST_F(CommandsTest, DemoCanBeStoppedWhileItLoads) {
  std::filesystem::create_directory(Path("tmp"));
  ChildProcess demo(KilnCommand({"demo", "--listen", "127.0.0.1:0", "--gpus", "256", "--history", "30d"}),
                    {.environment = {"TMPDIR=" + Path("tmp")}});
  ASSERT_TRUE(Eventually([&] { return demo.Errors().find("simulating") != std::string::npos; }));
  demo.Signal(SIGINT);
  EXPECT_EQ(demo.Wait(), 1);
  EXPECT_THAT(demo.Errors(), HasSubstr("stopped before the history was stored"));
  EXPECT_TRUE(std::filesystem::is_empty(Path("tmp")));
}

TEST_F(CommandsTest, DemoReusesItsOwnFolderButNotOneWithRealData) {
  for (int run = 0; run < 2; ++run) {
    EXPECT_EQ(Server({"demo", "--gpus", "8", "--history", "1m", "--data", Path("demo")}).Stop(SIGTERM), 0);
  }
  EXPECT_THAT(RunKiln({"query", "count(DCGM_FI_DEV_GPU_UTIL)", "--data", Path("demo")}).output,
              testing::EndsWith("  8\n"));

  ASSERT_EQ(RunKiln({"import", events, "--data", Path("real")}).status, 0);
  ExpectFailure({"demo", "--listen", "127.0.0.1:0", "--data", Path("real")}, 1, "holds real data");
}

}  // namespace
}  // namespace kiln::end_to_end
