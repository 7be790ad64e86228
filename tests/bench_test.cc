// The benchmarks that start a server of their own.
#include <gmock/gmock.h>

#include "base/limits.h"
#include "harness.h"

namespace kiln::end_to_end {
namespace {

TEST(BenchCommand, TimesRestartsAfterAStopAndACrash) {
  const Outcome outcome =
      RunKiln({"bench", "tiers", "--rows", "clean-restart,crash-restart", "--device", "cpu", "--gpus", "8", "--history",
               "1d", "--events", "800", "--repeat", "1", "--format", "json"});
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_THAT(outcome.output, testing::ContainsRegex(R"("row":"clean-restart"[^}]*"first_answer_seconds":[0-9])"));
  EXPECT_THAT(outcome.output,
              testing::ContainsRegex(R"("row":"crash-restart"[^}]*"samples":7200,[^}]*"log_bytes":[1-9])"));
}

// Each suite fails unless a restarted server holds exactly what was acknowledged.
TEST(BenchCommand, TimesWritesAtASteadyRateAtThePeakAndBeyond) {
  const Outcome outcome = RunKiln({"bench", "sustained", "peak", "overload", "--device", "cpu", "--gpus", "24",
                                   "--duration", "600ms", "--format", "json"});
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  for (const char* row :
       {R"("suite":"sustained"[^}]*"samples":240,[^}]*"write_p99_ms":[0-9][^}]*"query_p99_ms":[0-9])",
        R"("suite":"peak","row":"json"[^}]*"events_per_second":[1-9])",
        R"("suite":"peak","row":"arrow"[^}]*"disk_synced_bytes_per_second":[1-9])",
        R"("suite":"overload"[^}]*"refused_share":[01][^}]*"peak_anonymous_bytes_in_sixth_6":[1-9])"}) {
    EXPECT_THAT(outcome.output, testing::ContainsRegex(row));
  }
}

// The suite fails unless each node gives the single node's answers.
TEST(BenchCommand, TimesFourNodesBesideOne) {
  const Outcome outcome = RunKiln({"bench", "cluster", "--device", "cpu", "--gpus", "64", "--history", "1h", "--events",
                                   "200", "--repeat", "1", "--format", "json"});
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_THAT(outcome.output, testing::ContainsRegex(R"("row":"headline"[^}]*"bytes_moved":[1-9])"));
  EXPECT_THAT(outcome.output, testing::ContainsRegex(R"("row":"writes"[^}]*"log_bytes_per_event":[1-9])"));
}

// The suite fails unless the refusal has the table's status, names its flag and is counted, and the server goes on.
TEST(BenchCommand, EachLimitRefusesUnderAMemoryCapAndTheServerGoesOn) {
  const Outcome outcome = RunKiln({"bench", "limits", "--rows", "refusals", "--device", "cpu", "--format", "json"});
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  for (const LimitFacts& facts : AllLimits()) {
    EXPECT_THAT(outcome.output, testing::HasSubstr(R"("row":")" + std::string(facts.flag) + '"'));
  }
}

// The suite fails if any answer changes.
TEST(BenchCommand, MixesQueriesBesideWrites) {
  const Outcome outcome = RunKiln(
      {"bench", "mixed", "--device", "cpu", "--gpus", "16", "--history", "1h", "--duration", "1s", "--format", "json"});
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_THAT(outcome.output, testing::ContainsRegex(R"("row":"writes"[^}]*"samples":160,)"));
  EXPECT_THAT(outcome.output, testing::ContainsRegex(R"("row":"one-device"[^}]*\}[^}]*"query_p99_ms":[0-9])"));
}

TEST(BenchCommand, SoaksForAMoment) {
  const Outcome outcome = RunKiln({"bench", "soak", "--device", "cpu", "--duration", "1500ms", "--history", "2d",
                                   "--series", "64", "--format", "json"});
  ASSERT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_THAT(outcome.output, testing::ContainsRegex(R"("suite":"soak"[^}]*"samples":[1-9][^}]*"queries":[0-9])"));
}

}  // namespace
}  // namespace kiln::end_to_end
