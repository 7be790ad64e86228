#include "server/tuning_status.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace kiln::server {
namespace {

TEST(TuningStatus, BlamesThrottlingOnlyWhereKernelsAreTheBottleneck) {
  const tuning::Tuner tuner;
  EXPECT_THAT(TuningJson(tuner, {0.1, 0, 0, 0.9}, 0x45),
              testing::StartsWith(R"({"bottleneck":"throttling",)"
                                  R"("load":{"disk":0.100,"parsing":0.000,"pcie":0.000,"kernel":0.900},)"
                                  R"("throttling":["sw_power_cap","hw_thermal_slowdown"],)"));
  EXPECT_THAT(TuningJson(tuner, {0, 0, 0, 0.9}, 0x1), testing::ContainsRegex(R"(neck":"kernel".*"throttling":\[\])"));
  EXPECT_THAT(TuningJson(tuner, {0, 0, 0.7, 0.6}, 0x4), testing::HasSubstr(R"("bottleneck":"pcie")"));
  EXPECT_THAT(TuningJson(tuner, {}, std::nullopt), testing::ContainsRegex(R"(neck":"none".*"throttling":null)"));
}

TEST(TuningStatus, GivesEachChoiceWithItsEvidence) {
  tuning::Tuner tuner({std::nullopt, 8});
  for (int i = 0; i < 6; ++i) {
    const bool on_gpu = tuner.crossover.ChoosesGpu({.series = 100});
    tuner.crossover.Record({.series = 100}, {on_gpu, 12, 1e-5, on_gpu ? 0.002 : 0.0001});
  }
  EXPECT_THAT(TuningJson(tuner, {}, 0),
              testing::HasSubstr(
                  R"("crossover_series":{"value":101,"pinned":false,"min":8,"max":65536,"runs":6,"trialRuns":2,)"
                  R"("changes":1,"evidence":[{"series":100,"steps":12,"chosen":"cpu","measured":[)"
                  R"({"setting":"cpu","seconds":0.0001,"runs":3},{"setting":"cuda","seconds":0.002,"runs":3}]}]},)"
                  R"("launch_windows":{"value":8,"pinned":true,)"));
  EXPECT_THAT(TuningMetricsText(tuner, {0.5}),
              testing::AllOf(testing::HasSubstr("\nkiln_tuning_value{knob=\"crossover_series\"} 101\n"),
                             testing::HasSubstr("\nkiln_tuning_pinned{knob=\"launch_windows\"} 1\n"),
                             testing::HasSubstr("\nkiln_stage_load_ratio{stage=\"disk\"} 0.500\n")));
}

}  // namespace
}  // namespace kiln::server
