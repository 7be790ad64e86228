#include "doctor/test_clinic.h"

namespace kiln::doctor {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

struct FaultTest : testing::Test, Clinic {
  // 61 samples of a healthy host at its power cap. GPU 2 has `odd` in place of the usual values.
  void Host(const TestLabels& more, const std::map<std::string, Values>& odd, const std::string& host = "n1") {
    for (int i = 0; i < 8; ++i) {
      std::map<std::string, Values> metrics = i == 2 ? odd : std::map<std::string, Values>();
      for (const auto& [metric, value] : {std::pair("GPU_UTIL", 99.0),
                                          {"POWER_USAGE", 690},
                                          {"POWER_MGMT_LIMIT", 700},
                                          {"GPU_TEMP", 65},
                                          {"SM_CLOCK", 1650 + 10 * i},
                                          {"PROF_PIPE_TENSOR_ACTIVE", 0.55}}) {
        metrics.try_emplace(metric, Values(61, value));
      }
      metrics.try_emplace("POWER_VIOLATION", Generated(61, [](int minute) { return minute * 6e9; }));
      for (const auto& [metric, values] : metrics) Put(metric, GpuAt(host, i, more), values);
    }
  }
  static Values During(double usual, double odd) { return Runs({{20, usual}, {30, odd}, {11, usual}}); }
  const Verdict& First() const { return diagnosis.findings.at(0).verdict; }

  const TestLabels gpu = GpuAt("n1", 0);
  const TestLabels job = {{"hpc_job", "7"}};
};

TEST_F(FaultTest, TheDefaultPowerCapIsHealthy) {
  Host(job, {{"CLOCKS_EVENT_REASONS", Values(61, 4)}});
  EXPECT_THAT(Findings(), IsEmpty());
}

TEST_F(FaultTest, HeavyWorkBesideLighterNeighboursIsHealthy) {
  PutSteady(gpu, 30, {{"GPU_UTIL", 100}, {"POWER_USAGE", 695}, {"SM_CLOCK", 1350}, {"CLOCKS_EVENT_REASONS", 4}});
  for (int i = 1; i < 4; ++i)
    PutSteady(GpuAt("n1", i), 30, {{"GPU_UTIL", 95}, {"POWER_USAGE", 500}, {"SM_CLOCK", 1980}});
  EXPECT_THAT(Findings(), IsEmpty());
}

TEST_F(FaultTest, AHotStragglerCostsItsWholeJob) {
  Host(job, {{"SM_CLOCK", During(1690, 845)}, {"GPU_TEMP", During(65, 88)}, {"CLOCK_THROTTLE_REASONS", During(4, 32)}});
  ASSERT_THAT(Findings(), ElementsAre("straggler/heat n1:2 20-50", "throttled/heat n1:2 20-50"));
  EXPECT_NEAR(diagnosis.findings[0].lost_gpu_hours, 8 * 0.5 * 0.5, 1e-6);
  // Its own loss counts once.
  EXPECT_EQ(diagnosis.losses[2].size(), 1);
}

TEST_F(FaultTest, APowerBrakeExplainsAStraggler) {
  Host(job, {{"SM_CLOCK", During(1690, 845)}, {"CLOCKS_EVENT_REASONS", During(4, 128)}});
  EXPECT_THAT(Findings(), ElementsAre("straggler/hardware n1:2 20-50", "throttled/hardware n1:2 20-50"));
}

TEST_F(FaultTest, HeatIsInferredFromTheDefaultFields) {
  Host({}, {{"SM_CLOCK", During(1690, 1350)}, {"GPU_TEMP", During(65, 88)}});
  EXPECT_THAT(Findings(), ElementsAre("throttled/heat n1:2 20-50"));
}

TEST_F(FaultTest, ALoweredLimitOrACapThatLeavesAGpuBehindIsThrottling) {
  Host(job,
       {{"POWER_MGMT_LIMIT", During(700, 400)}, {"POWER_USAGE", During(690, 398)}, {"SM_CLOCK", During(1690, 1200)}});
  Host({}, {{"SM_CLOCK", During(1690, 1380)}}, "n2");
  EXPECT_THAT(Findings(), ElementsAre("straggler/power_cap n1:2 20-50", "throttled/power_cap n1:2 20-50",
                                      "throttled/power_cap n2:2 20-50"));
}

TEST_F(FaultTest, ANarrowLinkExplainsAStraggler) {
  Host(job, {{"PROF_PIPE_TENSOR_ACTIVE", Values(61, 0.3)},
             {"GPU_UTIL", Values(61, 55)},
             {"PCIE_LINK_WIDTH", Values(61, 4)},
             {"PCIE_MAX_LINK_WIDTH", Values(61, 16)}});
  EXPECT_THAT(Findings(), ElementsAre("link_errors/pcie_degraded n1:2 0-60", "straggler/link n1:2 0-60"));
}

TEST_F(FaultTest, PodsOfOneTrainingJobArePeersAcrossHosts) {
  for (int rank = 0; rank < 4; ++rank) {
    PutSteady(GpuAt(fmt::format("n{}", rank), 0, {{"namespace", "ml"}, {"pod", fmt::format("llm-worker-{}", rank)}}),
              30, {{"GPU_UTIL", 99}, {"SM_CLOCK", rank == 1 ? 1000 : 1980}});
  }
  ASSERT_THAT(Findings(), ElementsAre("straggler/clocks n1:0 0-29"));
  EXPECT_EQ(diagnosis.findings[0].owners.at(0).job, "llm");
}

TEST_F(FaultTest, ACodeThatStaysIsOneEventEvenUnderANewPod) {
  Put("XID_ERRORS", GpuAt("n1", 0, {{"pod", "a"}}), Runs({{5, 0}, {5, 31}}));
  Put("XID_ERRORS", GpuAt("n1", 0, {{"pod", "b"}}), Values(20, 31), 10);
  ASSERT_THAT(Findings(), ElementsAre("xid/xid_31 n1:0 5-6"));
  EXPECT_EQ(First().severity, Severity::kWarning);
}

TEST_F(FaultTest, ACodeInALabelIsOneEventAndItsCleanUpNone) {
  Put("XID_ERRORS", GpuAt("n1", 0, {{"err_code", "0"}}), {0, 0, 0, StaleMarker()});
  Put("XID_ERRORS", GpuAt("n1", 0, {{"err_code", "79"}}), {79, 79, StaleMarker()}, 3);
  Put("XID_ERRORS", GpuAt("n1", 0, {{"err_code", "45"}}), {45, 45}, 5);
  ASSERT_THAT(Findings(), ElementsAre("xid/xid_79 n1:0 3-4"));
  EXPECT_EQ(First().severity, Severity::kCritical);
}

TEST_F(FaultTest, TheAgentsCountsShowARepeatThatTheGaugeHides) {
  Put("XID_ERRORS", gpu, Runs({{5, 0}, {55, 31}}));
  Put("DCGM_EXP_XID_ERRORS_TOTAL", GpuAt("n1", 0, {{"xid", "31"}}), Runs({{1, 0}, {20, 1}, {20, 2}, {15, 3}}), 4);
  ASSERT_THAT(Findings(), ElementsAre("xid/xid_31 n1:0 25-26", "xid/xid_31 n1:0 45-46", "xid/xid_31 n1:0 5-6"));
  EXPECT_TRUE(diagnosis.findings[0].is_repeat_offender);
}

TEST_F(FaultTest, OneSnapshotShowsFaults) {
  PutSteady(gpu, 1,
            {{"XID_ERRORS", 48}, {"ECC_DBE_VOL_TOTAL", 2}, {"PCIE_REPLAY_COUNTER", 5000}, {"ECC_SBE_VOL_TOTAL", 3}});
  EXPECT_THAT(Findings(),
              ElementsAre("link_errors/pcie n1:0 0-0", "memory_errors/uncorrected n1:0 0-0", "xid/xid_48 n1:0 0-0"));
}

TEST_F(FaultTest, APendingRemapNeedsAResetAndOnlyAFailedOneANewCard) {
  PutSteady(gpu, 30, {{"UNCORRECTABLE_REMAPPED_ROWS", 1}, {"ROW_REMAP_FAILURE", 0}});
  Put("ROW_REMAP_PENDING", gpu, Values(10, 1));
  ASSERT_THAT(Findings(), ElementsAre("memory_errors/reset_needed n1:0 0-10"));
  EXPECT_EQ(First().is_resolved, false);
  Put("ROW_REMAP_PENDING", gpu, Values(20, 0), 10);
  ASSERT_THAT(Findings(), ElementsAre("memory_errors/reset_needed n1:0 0-10"));
  EXPECT_EQ(First().is_resolved, true);
  EXPECT_THAT(First().action, Not(HasSubstr("replace")));
  Put("ROW_REMAP_FAILURE", gpu, {1}, 60);
  ASSERT_EQ(Findings().size(), 2);
  EXPECT_THAT(First().action, HasSubstr("replace"));
}

TEST_F(FaultTest, OnlyARisingCountIsALinkIncident) {
  Put("PCIE_REPLAY_COUNTER", gpu, Runs({{30, 900}, {30, 903}}));
  Put("NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL", gpu, Generated(60, [](int i) { return 100 * std::clamp(i - 9, 0, 5); }));
  ASSERT_THAT(Findings(), ElementsAre("link_errors/nvlink n1:0 10-15"));
  EXPECT_EQ(First().evidence["nvlink_flit_errors"], 500);
}

TEST_F(FaultTest, AGpuThatStopsReportingIsNamedEvenIfItsHostIsThenRenamed) {
  for (int i = 0; i < 8; ++i) {
    Put("GPU_UTIL", GpuAt("n1", i), Values(i == 3 ? 4 : 6, 99));
    TestLabels renamed = GpuAt("n1", i);
    renamed["Hostname"] = "n9";
    if (i != 3) Put("GPU_UTIL", renamed, i == 5 ? Runs({{6, -1}, {4, 99}}) : Values(10, 99), 6);
  }
  ASSERT_THAT(Findings(), ElementsAre("missing_gpu/vanished n9:3 4-15", "missing_gpu/vanished n9:5 6-12"));
  EXPECT_EQ(First().evidence["last_seen"], Seconds(kStartMs + 3 * kMinuteMs));
}

TEST_F(FaultTest, SevenWhereItsLikeHaveEightLacksOneButASmallerMachineNone) {
  for (const auto& [host, gpus] : {std::pair("a", 8), {"b", 8}, {"c", 8}, {"d", 4}}) {
    for (int i = 0; i < gpus; ++i) {
      if (host[0] != 'c' || i != 6) Put("GPU_UTIL", GpuAt(host, i), {99});
    }
  }
  EXPECT_THAT(Findings(), ElementsAre("missing_gpu/never_seen c:6 0-0"));
  request.scope.selector = promql::ParseAnySelector("{UUID!='GPU-a-1'}");
  EXPECT_THAT(Findings(), IsEmpty());
}

TEST_F(FaultTest, AHostThatStopsWholeOrSwapsACardLacksNone) {
  for (int i = 0; i < 2; ++i) Put("GPU_UTIL", GpuAt("n1", i), Values(5, 99));
  Put("GPU_UTIL", GpuAt("n2", 0), Values(20, 99));
  Put("GPU_UTIL", GpuAt("n2", 1), Values(10, 99));
  Put("GPU_UTIL", GpuAt("n2", 1, {{"UUID", "GPU-new"}}), Values(10, 99), 10);
  EXPECT_THAT(Findings(), IsEmpty());
}

TEST_F(FaultTest, TheAgentTellsOfALostGpuWithNoNeighbour) {
  Put("GPU_UTIL", gpu, Values(10, 99));
  Put("kiln_gpu_up", gpu, Runs({{10, 1}, {21, 0}}));
  EXPECT_THAT(Findings(), ElementsAre("missing_gpu/unreachable n1:0 10-30"));
}

}  // namespace
}  // namespace kiln::doctor
