// The benchmarks that start a server of their own.
#include <gmock/gmock.h>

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

}  // namespace
}  // namespace kiln::end_to_end
