// A real recording of an H200 goes in by every way, and every sample comes back.
#include <absl/strings/str_split.h>
#include <gmock/gmock.h>

#include "harness.h"
#include "model/sample.h"

namespace kiln::end_to_end {
namespace {

const std::string kRecording = "examples/h200_workloads.csv";
constexpr size_t kFirstField = 4;  // After timestamp, Hostname, gpu and modelName.

// Shares nothing with Kiln's own reader. The file has no quotes.
class RecordingTest : public testing::Test {
 protected:
  void SetUp() override {
    const Words lines = absl::StrSplit(csv, absl::ByAnyChar("\r\n"), absl::SkipEmpty());
    const Words names = absl::StrSplit(lines.front(), ',');
    for (size_t line = 1; line < lines.size(); ++line) {
      const Words cells = absl::StrSplit(lines[line], ',');
      ASSERT_EQ(cells.size(), names.size());
      end_ms = std::stoll(cells[0]);
      for (size_t i = kFirstField; i < cells.size(); ++i) {
        const server::Fields labels = {
            {names[1], cells[1]}, {"__name__", names[i]}, {names[2], cells[2]}, {names[3], cells[3]}};
        expected[labels][end_ms] = BitsOf(std::stod(cells[i]));
      }
    }
    ASSERT_EQ(expected.size(), 21U);
    ASSERT_EQ(expected.begin()->second.size(), 986U);
  }

  SeriesBits Stored(Server& kiln) const { return Query(kiln.client(), R"({__name__=~".+"}[1h])", end_ms); }
  int Post(Server& kiln) const {
    return kiln.client().Post("/api/v1/events", csv, {{"Content-Type", "text/csv"}}).status;
  }

  const std::string csv = ReadFile(kRecording);
  SeriesBits expected;
  int64_t end_ms = 0;
};

TEST_F(RecordingTest, PostedAsCsvItSurvivesCrashesAndAFlush) {
  Server kiln;
  ASSERT_EQ(Post(kiln), 204);
  EXPECT_EQ(Stored(kiln), expected);
  kiln.CrashAndRestart();
  EXPECT_EQ(Stored(kiln), expected);
  ASSERT_EQ(kiln.client().Post("/api/v1/admin/flush", "").status, 204);
  EXPECT_EQ(Stored(kiln), expected);
  kiln.CrashAndRestart();
  EXPECT_EQ(Stored(kiln), expected);

  ASSERT_EQ(Post(kiln), 204);
  EXPECT_EQ(Stored(kiln), expected);
  EXPECT_THAT(kiln.client().Get("/api/v1/status/tiers").body,
              testing::AllOf(testing::HasSubstr(R"("head":{"samples":0,)"), testing::HasSubstr(R"("samples":20706,)")));
}

TEST_F(RecordingTest, ImportedIntoAServerOrAFolderItComesBack) {
  Server served;
  const Outcome posted = RunKiln({"import", "-", "--url", served.url()}, {.input = kRecording});
  EXPECT_EQ(posted.status, 0) << posted.errors;
  EXPECT_THAT(posted.output, testing::StartsWith("imported 986 events (20706 samples)"));
  EXPECT_EQ(Stored(served), expected);

  const TemporaryDirectory folder;
  ASSERT_EQ(RunKiln({"import", kRecording, "--data", folder.path()}).status, 0);
  Server opened({"serve", "--data", folder.path()});
  EXPECT_EQ(Stored(opened), expected);
}

TEST_F(RecordingTest, AServerAFolderAndTheFilePrintTheSame) {
  Server kiln;
  ASSERT_EQ(Post(kiln), 204);
  const TemporaryDirectory folder;
  ASSERT_EQ(RunKiln({"import", kRecording, "--data", folder.path()}).status, 0);

  const std::string end = std::to_string(end_ms / 1000);
  const std::string start = std::to_string(end_ms / 1000 - 150);
  for (const Words& question : {
           Words{"-DCGM_FI_DEV_POWER_USAGE", "--time", end},
           Words{R"({Hostname="node-1"})", "--time", end},
           Words{"max by (gpu) (rate(DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION[10s]))", "--start", start, "--end", end,
                 "--step", "7s"},
       }) {
    for (const char* format : {"table", "csv", "json"}) {
      const auto ask = [&](const std::string& flag, const std::string& source) {
        Words words = {"query", flag, source, "--format", format};
        words.insert(words.end(), question.begin(), question.end());
        const Outcome outcome = RunKiln(words);
        EXPECT_EQ(outcome.status, 0);
        // The name of DCGM's counter draws an info, as it does from Prometheus.
        EXPECT_THAT(outcome.errors, testing::MatchesRegex("(kiln: PromQL info: metric might not be a counter.*)?"));
        return outcome.output + outcome.errors;
      };
      const std::string served = ask("--url", kiln.url());
      EXPECT_THAT(served, testing::HasSubstr("gpu"));
      EXPECT_EQ(ask("--data", folder.path()), served);
      EXPECT_EQ(ask("--file", kRecording), served);
    }
  }
  EXPECT_EQ(RunKiln({"query", "DCGM_FI_DEV_GPU_TEMP", "--file", kRecording, "--time", end, "--format", "json"}).output,
            kiln.client().Get("/api/v1/query", {{"query", "DCGM_FI_DEV_GPU_TEMP"}, {"time", end}}).body + "\n");
}

}  // namespace
}  // namespace kiln::end_to_end
