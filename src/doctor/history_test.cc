#include <numeric>
#include <random>

#include "doctor/test_clinic.h"
#include "promql/testing/hardware_test.h"

namespace kiln::doctor {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;
using enum catalogue::Measure;

struct HistoryTest : testing::Test, Clinic {
  const Gpu& OnlyGpu() {
    EXPECT_EQ(Examine().history.gpus.size(), 1);
    return diagnosis.history.gpus.at(0);
  }
  double MeanOf(Measure measure) { return OnlyGpu()[measure].Mean({0, UINT32_MAX}); }
  double Joules() {
    const Gpu& gpu = OnlyGpu();
    return diagnosis.history.Joules(gpu, gpu.span);
  }

  const TestLabels gpu = GpuAt("n1", 0);
};

TEST_F(HistoryTest, GarbageIsSetAsideAndCounted) {
  Put("GPU_UTIL", gpu, {0, 0, 808334905, 0, 0});
  EXPECT_EQ(MeanOf(kUtilization), 0);
  EXPECT_THAT(Findings(), ElementsAre("bad_samples/DCGM_FI_DEV_GPU_UTIL n1:0 2-3"));
  EXPECT_EQ(diagnosis.findings.at(0).verdict.evidence["samples"], 1);
}

TEST_F(HistoryTest, BlanksAreUnknownButACounterMayPassThem) {
  PutSteady(gpu, 30,
            {{"GPU_UTIL", 99},
             {"GPU_TEMP", 44},
             {"SM_CLOCK", 900},
             {"MEMORY_TEMP", 9223372036854776000.0},
             {"PROF_SM_ACTIVE", 140737488355328}});
  Put("TOTAL_ENERGY_CONSUMPTION", gpu, Generated(30, [](int i) { return 0x7ffffff0 + (i - 10) * 6e6; }));
  EXPECT_THAT(Findings(), ElementsAre("bad_samples/DCGM_FI_DEV_MEMORY_TEMP n1:0 0-29",
                                      "bad_samples/DCGM_FI_PROF_SM_ACTIVE n1:0 0-29"));
  EXPECT_FALSE(OnlyGpu()[kMemoryTemperature] || OnlyGpu()[kSm]);
  EXPECT_NEAR(Joules(), 29 * 6e3, 1);
}

TEST_F(HistoryTest, ACounterThatJittersIsNotReset) {
  Put("TOTAL_ENERGY_CONSUMPTION", gpu, {1000000, 1000010, 1000009, 1000020});
  EXPECT_NEAR(Joules(), 0.020, 1e-9);
}

TEST_F(HistoryTest, ACounterCountsAcrossAResetABlankAndANewPod) {
  Put("TOTAL_ENERGY_CONSUMPTION", GpuAt("n1", 0, {{"pod", "a"}}), {9e8, 9.01e8, 0x7ffffff0, 9.03e8});
  Put("TOTAL_ENERGY_CONSUMPTION", GpuAt("n1", 0, {{"pod", "b"}}), {9.04e8, 5e5, 15e5}, 4);
  EXPECT_NEAR(Joules(), 5500, 1e-3);
}

TEST_F(HistoryTest, NvlinkBandwidthIsARate) {
  Put("NVLINK_BANDWIDTH_TOTAL", gpu, {16721, 24531, 24493, 12129});
  EXPECT_NEAR(MeanOf(kNvlinkBoth), 19.47e9, 1e7);
}

TEST_F(HistoryTest, ViolationCountersGiveAShareOfTheTime) {
  Put("POWER_VIOLATION", gpu, {5e12 - 6e9 - 1000, 5e12 - 1000, 5e12, 0});
  const Track& capped = OnlyGpu()[kCapped];
  EXPECT_NEAR(capped[1], 0.1, 1e-6);
  EXPECT_NEAR(capped[2], 0, 1e-6);
  EXPECT_EQ(capped[3], 0);
}

TEST_F(HistoryTest, MigSlicesAreOneGpu) {
  for (int slice = 0; slice < 4; ++slice) {
    const TestLabels labels = GpuAt("n1", 0,
                                    {{"GPU_I_ID", std::to_string(slice)},
                                     {"GPU_I_PROFILE", slice == 0 ? "4g.40gb" : "1g.10gb"},
                                     {"pod", slice < 2 ? fmt::format("p{}", slice) : ""}});
    PutSteady(
        labels, 61,
        {{"POWER_USAGE", slice < 2 ? 52.6 : 52.7}, {"FB_USED", 100}, {"PROF_GR_ENGINE_ACTIVE", slice == 0 ? 0.7 : 0}});
  }
  EXPECT_NEAR(Joules(), 52.65 * 3600, 1);
  EXPECT_NEAR(OnlyGpu().Busy(5), 0.4, 1e-6);
  EXPECT_EQ(MeanOf(kMemoryUsed), 400);
  EXPECT_THAT(OnlyGpu().tenures.at(0).shares, ElementsAre(FieldsAre(testing::_, testing::FloatEq(4.0F / 7)),
                                                          FieldsAre(testing::_, testing::FloatEq(1.0F / 7))));
}

TEST_F(HistoryTest, PodsComeAndGoAndTheExportersOwnIsNobody) {
  const TestLabels scraped = GpuAt(
      "n1", 0, {{"namespace", "monitoring"}, {"pod", "gpu-metrics-x"}, {"job", "gpus"}, {"instance", "10.0.0.1:9400"}});
  const auto of_pod = [&](const char* pod) {
    TestLabels labels = scraped;
    labels.insert({{"exported_namespace", "ml"}, {"exported_pod", pod}});
    return labels;
  };
  Put("GPU_UTIL", of_pod("p1"), {90, 90, StaleMarker()});
  Put("GPU_UTIL", of_pod("p2"), {10, 10, 10}, 2);
  EXPECT_NEAR(MeanOf(kUtilization), 0.42, 1e-6);
  Put("GPU_UTIL", scraped, {0, 0}, 5);
  ASSERT_EQ(OnlyGpu().tenures.size(), 2);
  EXPECT_THAT(diagnosis.history.owners,
              testing::UnorderedElementsAre(FieldsAre("ml", "p1", "p1"), FieldsAre("ml", "p2", "p2")));
  EXPECT_THAT(OnlyGpu().tenures[1].span, FieldsAre(2, 5));
}

TEST_F(HistoryTest, ASeriesThatNeverChangesSaysNothingOfItsGaps) {
  const TestLabels free = GpuAt("n1", 0);
  const TestLabels taken = GpuAt("n1", 0, {{"pod", "p1"}});
  for (const auto& [metric, idle, busy] : {std::tuple("GPU_UTIL", 0.0, 99.0), {"SM_CLOCK", 345, 1980}}) {
    Put(metric, free, Runs({{5, idle}, {20, -1}, {5, idle}}));
    Put(metric, taken, Values(20, busy), 5);
  }
  Put("PROF_DRAM_ACTIVE", free, Runs({{5, 0}, {20, -1}, {5, 0}}));
  Put("PROF_DRAM_ACTIVE", taken, Runs({{10, 0.25}, {10, 0.5}}), 5);
  const Gpu& seen = Examine().history.gpus.at(0);
  EXPECT_EQ(seen[Measure::kClock].Mean({5, 25}), 1980);
  EXPECT_EQ(seen[Measure::kClock][27], 345);
  EXPECT_EQ(seen[Measure::kDram].Mean({5, 25}), 0.375);
}

TEST_F(HistoryTest, TimeSlicingRepeatsOneGpu) {
  for (const char* pod : {"a", "b"})
    PutSteady(GpuAt("n1", 0, {{"pod", pod}, {"vgpu", pod}}), 61, {{"POWER_USAGE", 300}, {"FB_USED", 1000}});
  EXPECT_NEAR(Joules(), 300 * 3600, 1);
  EXPECT_EQ(MeanOf(kMemoryUsed), 1000);
  EXPECT_EQ(OnlyGpu().tenures.at(0).shares.at(1).fraction, 0.5);
}

TEST_F(HistoryTest, ExportersAndLogsOfOneCardAreJoined) {
  Put("GPU_UTIL", {{"UUID", "GPU-AB12"}, {"Hostname", "dcgm-exporter-x7k2p"}, {"gpu", "3"}, {"node", "n1"}}, {50, 50});
  Put("nvidia_smi_utilization_gpu_ratio", {{"uuid", "ab12"}, {"instance", "n1:9835"}}, {0.5, 0.5, 0.5}, 1);
  Put("nvidia_smi_memory_used_bytes", {{"uuid", "ab12"}, {"instance", "n1:9835"}}, {1 << 30}, 1);
  Put("POWER_USAGE", {{"hostname", "n1"}, {"gpu", "3"}}, {200, 200});
  EXPECT_EQ(MeanOf(kUtilization), 0.5);
  EXPECT_EQ(MeanOf(kMemoryUsed), 1024);
  EXPECT_EQ(MeanOf(kPower), 200);
  EXPECT_EQ(OnlyGpu().host, "n1");
  EXPECT_EQ(OnlyGpu().index, "3");
}

TEST_F(HistoryTest, AmdsNamesAndUnitsAreKnown) {
  const TestLabels amd = {{"gpu_id", "1"},  {"gpu_uuid", "77ff"},      {"hostname", "m1"},
                          {"job_id", "42"}, {"gpu_partition_id", "0"}, {"card_model", "AMD Instinct MI300X"}};
  PutSteady(amd, 20, {{"amd_gpu_gfx_activity", 0}, {"gpu_used_vram", 90000}, {"gpu_package_power", 140}});
  Put("amd_gpu_energy_consumed", amd, Generated(20, [](int i) { return 1e15 + i * 60 * 150e6; }));
  EXPECT_THAT(Findings(), ElementsAre("idle_holding_memory m1:1 0-19"));
  EXPECT_EQ(diagnosis.findings.at(0).owners.at(0).job, "42");
  EXPECT_NEAR(Joules(), 19 * 60 * 150, 1);
}

TEST_F(HistoryTest, HostsThatAllCallThemselvesLocalhostStayApart) {
  for (const char* instance : {"a:9400", "b:9400"})
    Put("GPU_UTIL", {{"Hostname", "localhost"}, {"gpu", "0"}, {"instance", instance}}, {1, 2});
  EXPECT_EQ(Examine().history.gpus.size(), 2);
}

TEST_F(HistoryTest, HoursLeaveOutAnOutageButNotAMissedScrape) {
  Put("GPU_UTIL", gpu, Runs({{30, 99}, {1, -1}, {29, 99}, {120, -1}, {61, 99}}));
  for (const int64_t least_ms : {5 * kSecondMs, 10 * kMinuteMs, kDayMs}) {
    request.settings.min_duration_ms = least_ms;
    const Gpu& seen = OnlyGpu();
    EXPECT_NEAR(diagnosis.history.Hours(seen, seen.span), 2, 0.02) << least_ms;
  }
}

TEST_F(HistoryTest, NothingBeyondTheRangeOrTheSelectorIsSeen) {
  interval_ms = kSecondMs;
  Put("GPU_UTIL", gpu, Runs({{10, 100}, {90, 20}, {50, 100}}));
  Put("GPU_UTIL", GpuAt("n2", 0), {1}, 50);
  request.scope = {{kStartMs + 10'000, kStartMs + 99'500}, promql::ParseAnySelector("{Hostname='n1'}")};
  EXPECT_NEAR(MeanOf(kUtilization), 0.2, 1e-6);
}

TEST_F(HistoryTest, WithNoGpusNothingCanBeTold) {
  Put("other", gpu, {1, 2});
  EXPECT_THAT(Findings(), IsEmpty());
  EXPECT_TRUE(CannotTell(Kind::kIdle) && CannotTell(Kind::kXid));
}

class SiftedScanTest : public promql::HardwareTest {};
KILN_TEST_ON_EACH_BACK_END(SiftedScanTest);

TEST_P(SiftedScanTest, GivesWhatAPlainLoopDoes) {
  using enum compute::WindowFunction;
  constexpr int kSamples = 4000;
  constexpr int kWindow = 250;
  constexpr double kLow = 2;
  constexpr double kHigh = 300;
  std::mt19937 random(7);
  Clinic clinic(accelerator());
  std::vector<Values> rows;
  for (int row = 0; row < 12; ++row) {
    const Values odd = {StaleMarker(), NAN, -5, 0, 808334905, 9.2e18, HUGE_VAL, kLow, kHigh};
    rows.push_back(Generated(kSamples, [&](int i) {
      if (row % 3 != 0 && random() % (row % 3 == 1 ? 1500 : 5) == 0) return odd[random() % odd.size()];
      return row < 3   ? (i < 2000 ? 4 : 1e9)
             : row < 6 ? 2 + std::floor(i / 16.0)
             : row < 9 ? 2 + random() % 290
                       : 2 + std::sqrt(random() % 9999);
    }));
    clinic.Put("m", {{"row", fmt::format("{:02}", row)}}, Values(rows.back().begin(), rows.back().begin() + 3300));
  }
  clinic.store->Flush();
  for (int row = 0; row < 12; ++row)
    clinic.Put("m", {{"row", fmt::format("{:02}", row)}}, Values(rows[row].begin() + 3300, rows[row].end()), 3300);

  const std::vector<compute::Selection> all = {{promql::ParseSelector("m")}};
  const auto snapshot = clinic.store->Open(all, {});
  const LabelColumn names = snapshot->Labels(0).Column("row");
  for (const auto function : {kMeanWithin, kMinWithin, kMaxWithin, kLastWithin, kCountOutside, kShareWithBits}) {
    const compute::Windows windows = {Clinic::kStartMs + kWindow * kMinuteMs - 1, kWindow * kMinuteMs,
                                      kWindow * kMinuteMs, kSamples / kWindow};
    const std::vector<compute::Arguments> bounds(windows.steps, {function == kShareWithBits ? 36 : kLow, kHigh});
    const compute::HostMatrix cells =
        snapshot->backend().Download(snapshot->Scan({0, function, windows, {}, bounds}).values);
    for (size_t cell = 0; cell < rows.size() * windows.steps; ++cell) {
      Values kept;
      double outside = 0;
      for (const double value : std::span(rows[std::stoi(std::string(names[cell / windows.steps]))])
                                    .subspan(cell % windows.steps * kWindow, kWindow)) {
        if (!(value >= (function == kShareWithBits ? 0 : kLow) && value <= kHigh)) {
          outside += IsStale(value) ? 0 : 1;
        } else {
          kept.push_back(function == kShareWithBits ? (static_cast<int>(value) & 36) != 0 : value);
        }
      }
      const double found = cells.cells.get()[cell];
      if (function != kCountOutside && kept.empty()) {
        ASSERT_TRUE(compute::IsAbsent(found));
        continue;
      }
      double expected =
          function == kCountOutside ? outside : std::accumulate(kept.begin(), kept.end(), 0.0) / kept.size();
      if (function == kMinWithin) expected = std::ranges::min(kept);
      if (function == kMaxWithin) expected = std::ranges::max(kept);
      if (function == kLastWithin) expected = kept.back();
      ASSERT_NEAR(found, expected, 1e-9) << static_cast<int>(function) << " in cell " << cell;
    }
  }
}

}  // namespace
}  // namespace kiln::doctor
