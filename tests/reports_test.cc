// The tables of the reports, and `kiln compare`. The figures are tested in src/doctor.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "harness.h"

namespace kiln::end_to_end {
namespace {

class ReportsTest : public testing::Test {
 protected:
  // An hour in which an A100 makes 100 tokens a second at 400 W, and an H100 250 at 500 W.
  static std::string TwoCards() {
    std::string text =
        "timestamp,Hostname,gpu,modelName,team,hpc_job,DCGM_FI_DEV_GPU_UTIL,DCGM_FI_DEV_POWER_USAGE,DCGM_FI_DEV_FB_"
        "USED,"
        "DCGM_FI_PROF_PIPE_TENSOR_ACTIVE,DCGM_FI_PROF_DRAM_ACTIVE,tokens_total\n";
    for (int second = 0; second <= 3600; second += 60) {
      text += fmt::format(
          "{0},n1,0,A100,red,j1,100,400,60000,0.6,0.5,{1}\n{0},n2,0,H100,\x1b[2J,j2,80,500,900,0.5,0.2,{2}\n",
          1'700'000'000 + second, 100 * second, 250 * second);
    }
    return text;
  }

  Outcome OnFile(Words words) const {
    words.insert(words.end(), {"--file", file_, "--gpu-hour-price", "3.6"});
    return RunKiln(words);
  }

  const TemporaryDirectory directory_;
  const std::string file_ = WriteFile(directory_.path() / "cards.csv", TwoCards());
};

TEST_F(ReportsTest, TablesShowTheFiguresAndKeepNamesAsText) {
  EXPECT_EQ(OnFile({"doctor", "--report", "tenant", "--limit", "1"}).output,
            "tenant    GPU-hours  cost  wasted  its cost   kWh  energy cost\n"
            "\\x1b[2J        1.00  3.60      0%      0.00  0.50         0.05\n"
            "(1 more)       1.00  3.60      0%      0.00  0.40         0.04\n"
            "total          2.00  7.20      0%      0.00  0.90         0.09\n"
            "Money is in USD.\n");
  EXPECT_THAT(OnFile({"doctor", "--report", "roofline"}).output,
              testing::ContainsRegex("red/j1 +A100 +tensor +60% +1 +187 +1,020 +184 +3.60\n"));
  // 0.4 + 0.5 * 2039 / 864 of the time.
  EXPECT_THAT(OnFile({"doctor", "--card", "l40s"}).output,
              testing::ContainsRegex("red/j1 +A100 +tensor +60% +1 +187 +3.60 +0.63x +5.69!\n"));
  EXPECT_THAT(OnFile({"doctor", "--target-load", "0.4"}).output,
              testing::ContainsRegex(" H100 +1 +0.80 +0.80 +0.80 +0.80 +2\n"));
}

TEST_F(ReportsTest, CompareGivesTheSameFromAFileAndAServer) {
  Words words = {"compare", "modelName='A100'", R"({modelName="H100"})", "--counter", "tokens_total"};
  const std::string table = OnFile(words).output;
  EXPECT_THAT(table, testing::HasSubstr("Work is the increase of tokens_total.\n"));
  EXPECT_THAT(table, testing::ContainsRegex("work a second +100 +250 +2.500\n"));
  EXPECT_THAT(table, testing::ContainsRegex("for one watt +0.25 +0.5 +2.000\n"));
  EXPECT_THAT(table, testing::ContainsRegex("USD for a unit of work +1e-05 +4e-06 +0.400\n"));

  Server server;
  ASSERT_EQ(RunKiln({"import", file_, "--url", server.url()}).status, 0);
  words.insert(words.end(), {"--url", server.url(), "--end", "1700010000", "--gpu-hour-price", "3.6"});
  EXPECT_EQ(RunKiln(words).output, table);
  for (const server::Fields& parameters : {server::Fields{},
                                           {{"a", "{"}},
                                           {{"a", "{}"}, {"work", "tokens"}},
                                           {{"a", "{}"}, {"counter", "x"}, {"rate", "y"}},
                                           {{"a_start", "9"}, {"end", "8"}},
                                           {{"b_end", "1e15"}}}) {
    EXPECT_EQ(server.client().Get("/api/v1/compare", parameters).status, 400) << testing::PrintToString(parameters);
  }
}

TEST_F(ReportsTest, CompareTakesPeriodsAndRefusesWhatMakesNoSense) {
  EXPECT_THAT(OnFile({"compare", "--a-end", "1700001200", "--b-start", "1700001200", "--format", "json"}).output,
              testing::AllOf(testing::StartsWith(R"({"work":{"kind":"flops")"),
                             testing::HasSubstr(R"("work":2,"throughput":1,)")));
  for (const Words& words : {Words{"compare"},
                             {"compare", "{}"},
                             {"compare", "{}", "before.csv"},
                             {"compare", "--a-start", "9", "--end", "8"},
                             {"compare", "{}", "{}", "--rate", "rate(x[1m])"}}) {
    EXPECT_EQ(OnFile(words).status, 2) << testing::PrintToString(words);
  }
  const Outcome outcome = OnFile({"compare", "{}", "gpu='7'"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors, testing::HasSubstr("side B: no GPU's series match"));
}

}  // namespace
}  // namespace kiln::end_to_end
