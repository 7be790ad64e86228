#include "doctor/test_clinic.h"

namespace kiln::doctor {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::StartsWith;

struct WorkloadTest : testing::Test, Clinic {
  // `busy` is by sample, and all else follows it.
  void Train(const TestLabels& labels, const Values& busy) {
    const auto put = [&](const char* metric, double idle, double full) {
      Put(metric, labels, Generated(std::ssize(busy), [&](int i) { return idle + (full - idle) * busy[i]; }));
    };
    put("GPU_UTIL", 0, 99);
    put("POWER_USAGE", 120, 690);
    put("PROF_PIPE_TENSOR_ACTIVE", 0, 0.55);
    put("PROF_DRAM_ACTIVE", 0, 0.3);
  }

  const TestLabels gpu = GpuAt("n1", 0);
};

TEST_F(WorkloadTest, APauseShorterThanTheLeastDurationIsNothing) {
  Train(gpu, Runs({{30, 1}, {8, 0}, {30, 1}, {3, 0}, {30, 1}}));
  EXPECT_THAT(Findings(), IsEmpty());
}

TEST_F(WorkloadTest, IdleEndsWhereMemoryIsTakenOrTheOwnerChanges) {
  Train(gpu, Runs({{10, 1}, {50, 0}}));
  Put("FB_USED", gpu, Runs({{25, 0}, {35, 40000}}));
  Put("GPU_UTIL", GpuAt("n1", 0, {{"hpc_job", "7"}}), Values(15, 0), 45);
  EXPECT_THAT(Findings(),
              ElementsAre("idle n1:0 10-25", "idle_holding_memory n1:0 25-45", "idle_holding_memory n1:0 45-59"));
}

TEST_F(WorkloadTest, ABlipDoesNotEndIdleAndItCostsItsHours) {
  Put("GPU_UTIL", gpu, Runs({{60, 0}, {1, 30}, {60, 0}}));
  request.settings.prices.gpu_hour_by_model = {{"h100", 9}, {"h200", 3}};
  EXPECT_THAT(Findings(), ElementsAre("idle n1:0 0-120"));
  EXPECT_DOUBLE_EQ(diagnosis.findings.at(0).cost, 6);
  EXPECT_TRUE(diagnosis.findings.at(0).is_ongoing);
  EXPECT_TRUE(CannotTell(Kind::kIdleHoldingMemory));
}

TEST_F(WorkloadTest, AGpuThatDecodesVideoOrDrawsFullPowerIsNotIdle) {
  PutSteady(gpu, 30, {{"GPU_UTIL", 0}, {"DEC_UTIL", 60}});
  PutSteady(GpuAt("n1", 1), 30, {{"GPU_UTIL", 0}, {"POWER_USAGE", 600}});
  EXPECT_THAT(Findings(), IsEmpty());
}

TEST_F(WorkloadTest, LongWaitsBetweenBurstsAreStarvation) {
  Train(gpu, Generated(60, [](int i) { return i % 6 == 0 ? 1 : 0; }));
  EXPECT_THAT(Findings(), ElementsAre("input_starved n1:0 1-59"));
}

TEST_F(WorkloadTest, JustBelowTheThresholdAGpuMustStayLongToBeStarved) {
  Train(GpuAt("brief", 0), Runs({{50, 1}, {12, 0.68}, {50, 1}}));
  Train(GpuAt("long", 0), Values(112, 0.68));
  EXPECT_THAT(Findings(), ElementsAre("input_starved long:0 0-111"));
}

TEST_F(WorkloadTest, OneJobsEndAndTheNextOnesStartUpAreNoStarvation) {
  Train(GpuAt("n1", 0, {{"hpc_job", "1"}}), Runs({{30, 1}, {3, 0.2}, {4, 0}}));
  Put("GPU_UTIL", GpuAt("n1", 0, {{"hpc_job", "2"}}), Runs({{2, 0}, {4, 40}, {30, 99}}), 37);
  EXPECT_THAT(Findings(), IsEmpty());
}

TEST_F(WorkloadTest, CollectivesOnFewMultiprocessorsAreCommunication) {
  PutSteady(gpu, 30,
            {{"GPU_UTIL", 100},
             {"PROF_PIPE_TENSOR_ACTIVE", 0.04},
             {"PROF_DRAM_ACTIVE", 0.2},
             {"POWER_USAGE", 240},
             {"NVLINK_BANDWIDTH_TOTAL", 300000}});
  Train(GpuAt("n2", 0), Values(30, 1));
  Put("NVLINK_BANDWIDTH_TOTAL", GpuAt("n2", 0), Values(30, 60000));
  EXPECT_THAT(Findings(), ElementsAre("communication_bound n1:0 0-29"));
}

TEST_F(WorkloadTest, NvlinkTrafficBesideCopiesOrAServersPausesIsNoCommunication) {
  const auto put = [&](const char* host, double busy, double engine, double tensor, double pcie) {
    PutSteady(GpuAt(host, 0), 30,
              {{"GPU_UTIL", busy},
               {"PROF_GR_ENGINE_ACTIVE", engine},
               {"PROF_PIPE_TENSOR_ACTIVE", tensor},
               {"PROF_DRAM_ACTIVE", 0.1},
               {"POWER_USAGE", 300},
               {"NVLINK_BANDWIDTH_TOTAL", 4000},
               {"PROF_PCIE_RX_BYTES", pcie},
               {"PROF_PCIE_TX_BYTES", pcie / 20}});
  };
  put("copies", 99, 0.2, 0.08, 25e9);
  put("serves", 80, 0.8, 0.14, 2e8);
  EXPECT_THAT(Findings(), ElementsAre("transfer_bound copies:0 0-29"));
}

TEST_F(WorkloadTest, RanksThatStarveAtOverlappingTimesAreOneFindingWithAllTheirHours) {
  const TestLabels job = {{"hpc_job", "7"}};
  Train(GpuAt("n1", 0, job), Runs({{10, 1}, {30, 0.3}, {30, 1}, {30, 0.3}, {10, 1}}));
  Train(GpuAt("n1", 1, job), Runs({{25, 1}, {60, 0.3}, {25, 1}}));
  ASSERT_THAT(Findings(), ElementsAre("input_starved n1:0,n1:1 10-100"));
  EXPECT_NEAR(diagnosis.findings[0].lost_gpu_hours, 2 * (1 - 0.3 * 0.99), 1e-3);
}

TEST_F(WorkloadTest, AJobThatFallsToLowPowerHangsWithItsOddGpuAsSuspect) {
  for (const std::string job : {"", "77"}) {
    for (int i = 0; i < 8; ++i) {
      const TestLabels labels = {{"Hostname", "n" + job}, {"gpu", std::to_string(i)}, {"hpc_job", job}};
      Put("GPU_UTIL", labels, Runs({{20, 98}, {15, i == 5 ? 0 : 100}, {5, 98}}));
      Put("POWER_USAGE", labels, Runs({{20, 400}, {15, 70}, {5, 400}}));
    }
  }
  ASSERT_THAT(Findings(), ElementsAre("hung n77:0,n77:1,n77:2,n77:3,n77:4,n77:5,n77:6,n77:7 20-35",
                                      "hung n:0,n:1,n:2,n:3,n:4,n:5,n:6,n:7 20-35"));
  for (const Finding& hang : diagnosis.findings) {
    EXPECT_THAT(hang.suspects, ElementsAre(testing::Field(&GpuName::index, "5")));
    EXPECT_DOUBLE_EQ(hang.lost_gpu_hours, 2);
  }
}

TEST_F(WorkloadTest, NumberedPodsHangTogetherButIdleApart) {
  for (int i = 0; i < 6; ++i) {
    const TestLabels labels = GpuAt(fmt::format("n{}", i), 0, {{"pod", fmt::format("llm-{}", i)}, {"namespace", "a"}});
    Put("GPU_UTIL", labels, i < 4 ? Runs({{20, 98}, {15, i == 2 ? 0 : 100}, {5, 98}}) : Values(40, 0));
    Put("POWER_USAGE", labels, i < 4 ? Runs({{20, 600}, {15, 120}, {5, 600}}) : Values(40, 80));
  }
  ASSERT_THAT(Findings(), ElementsAre("hung n0:0,n1:0,n2:0,n3:0 20-35", "idle n4:0 0-39", "idle n5:0 0-39"));
  EXPECT_THAT(diagnosis.findings[0].suspects, ElementsAre(testing::Field(&GpuName::host, "n2")));
}

TEST_F(WorkloadTest, PowerAndEnergyThatStandStillAreFrozenAndNotHung) {
  Put("GPU_UTIL", gpu, Values(50, 100));
  Put("POWER_USAGE", gpu, Generated(50, [](int i) { return i >= 10 && i < 31 ? 112.456 : 650 + i / 2.0; }));
  Put("TOTAL_ENERGY_CONSUMPTION", gpu, Generated(50, [](int i) { return 4e7 * (i > 10 && i < 31 ? 10 : i); }));
  EXPECT_THAT(Findings(), ElementsAre("frozen_telemetry n1:0 10-31"));
}

TEST_F(WorkloadTest, EqualPowerAloneIsNotFrozen) {
  Train(gpu, Values(30, 1));
  EXPECT_THAT(Findings(), IsEmpty());
  EXPECT_TRUE(CannotTell(Kind::kFrozenTelemetry));
  Put("TOTAL_ENERGY_CONSUMPTION", gpu, Generated(30, [](int i) { return 4e7 * i; }));
  EXPECT_THAT(Findings(), IsEmpty());
  EXPECT_FALSE(CannotTell(Kind::kFrozenTelemetry));
}

TEST_F(WorkloadTest, PreallocationAWarmUpAndASawtoothAreNoLeaks) {
  const std::vector<Values> memory = {Runs({{3, 0}, {1, 60000}, {116, 129000}}),
                                      Generated(120, [](int i) { return 5000 * std::min(i, 15); }),
                                      Generated(120, [](int i) { return 50000 + i % 7 * 4000; })};
  for (int i = 0; i < 3; ++i) {
    Train(GpuAt("n1", i), Values(120, 1));
    Put("FB_USED", GpuAt("n1", i), memory[i]);
  }
  EXPECT_THAT(Findings(), IsEmpty());
}

TEST_F(WorkloadTest, ALeakAfterAJumpHasItsTimeLeft) {
  Train(gpu, Values(63, 1));
  Put("FB_USED", gpu, Generated(63, [](int i) { return i < 2 ? 0 : 40000 + (i - 2) * 500; }));
  Put("FB_TOTAL", gpu, Values(63, 100000));
  ASSERT_THAT(Findings(), ElementsAre(StartsWith("memory_leak n1:0")));
  EXPECT_NEAR(diagnosis.findings[0].verdict.evidence["seconds_left"], 3600, 1);
}

TEST_F(WorkloadTest, ASlowLeakInStepsIsFoundUnderNoise) {
  Train(gpu, Values(600, 1));
  Put("FB_USED", gpu, Generated(600, [](int i) { return 30000 + i / 25 * 512 + i * 7 % 3 * 20; }));
  EXPECT_THAT(Findings(), ElementsAre(StartsWith("memory_leak n1:0")));
}

TEST_F(WorkloadTest, ASnapshotOrMissingFieldsGiveNoAllClear) {
  Put("GPU_UTIL", gpu, {0});
  EXPECT_THAT(Findings(), IsEmpty());
  EXPECT_TRUE(CannotTell(Kind::kIdle));
  Put("GPU_UTIL", gpu, Values(30, 100), 1);
  EXPECT_THAT(Findings(), IsEmpty());
  EXPECT_FALSE(CannotTell(Kind::kIdle));
  const auto spot = std::ranges::find(diagnosis.blind_spots, Kind::kNoTensorCores, &BlindSpot::kind);
  ASSERT_NE(spot, diagnosis.blind_spots.end());
  EXPECT_THAT(spot->fields, testing::Contains("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE"));
}

TEST_F(WorkloadTest, LabelsStayTextInAQuery) {
  for (const char* index : {"a|b", ".*\"\\"})
    Put("GPU_UTIL", {{"Hostname", "x\"} or up{a=\""}, {"gpu", index}}, Values(20, 0));
  Put("GPU_UTIL", {{"Hostname", "x\"} or up{a=\""}, {"gpu", "a"}}, Values(20, 99));
  ASSERT_EQ(Examine().findings.size(), 1);
  EXPECT_EQ(promql::Evaluate(*store, {diagnosis.findings[0].query, kStartMs}).order.size(), 2);
}

}  // namespace
}  // namespace kiln::doctor
