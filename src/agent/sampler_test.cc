#include "agent/sampler.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <fstream>
#include <random>
#include <set>

#include "agent/owners.h"
#include "agent/schedule.h"
#include "base/expect_error.h"
#include "base/test_peers.h"
#include "catalogue/signals.h"
#include "gpu/test_nvml.h"
#include "model/labels.h"
#include "model/sample.h"

namespace kiln::agent {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using ::testing::Pair;

constexpr int64_t kTestIntervalMs = 100;
constexpr std::string_view kPodA = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0";
const std::string kContainerA(64, 'a');
const std::string kContainerB(64, 'b');

// Keeps all samples, and checks that each series' times rise.
class KeepingSink : public Sink {
 public:
  struct Series {
    LabelMap labels;
    Samples samples;
  };

  void Write(const Batch& batch) override {
    const std::lock_guard lock(mutex_);
    for (size_t event = 0, field = 0; event < batch.events(); ++event) {
      LabelMap labels;
      ForEachLabel(batch.label_keys[batch.event_labels[event]],
                   [&](Label label) { labels.emplace(label.name, label.value); });
      for (; field < batch.event_ends[event]; ++field) {
        Samples& samples = series_[std::string(batch.metrics[batch.field_metrics[field]])][labels];
        EXPECT_TRUE(samples.empty() || samples.times_ms.back() < batch.event_times_ms[event]);
        samples.Add(batch.event_times_ms[event], batch.field_values[field]);
      }
    }
  }

  std::vector<Series> Find(const std::string& metric, const LabelMap& wanted = {}) {
    const std::lock_guard lock(mutex_);
    std::vector<Series> found;
    for (const auto& [labels, samples] : series_[metric]) {
      const auto fits = [&](const auto& label) {
        return (labels.contains(label.first) ? labels.at(label.first) : "") == label.second;
      };
      if (std::ranges::all_of(wanted, fits)) found.push_back({labels, samples});
    }
    return found;
  }

  // The last values of those that have not ended.
  std::vector<double> Now(const std::string& metric, const LabelMap& wanted = {}) {
    std::vector<double> values;
    for (const Series& series : Find(metric, wanted)) {
      if (!IsStale(series.samples.values.back())) values.push_back(series.samples.values.back());
    }
    return values;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::map<LabelMap, Samples>> series_;
};

class SamplerTest : public ::testing::Test {
 protected:
  void Start(SamplerOptions options = {.core_share = 1}) {
    options.interval_ms = kTestIntervalMs;
    options.labels = {{"region", "eu"}, {"Hostname", "n1"}};
    options.host_root = host_.path();
    sampler_.emplace(fake_.Open(), options, &sink_);
  }

  // An empty value in `labels` asks for a series without that label.
  ::testing::AssertionResult Becomes(const std::string& metric, const LabelMap& labels,
                                     const std::vector<double>& values) {
    if (Eventually([&] { return sink_.Now(metric, labels) == values; })) return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << metric << " is " << ::testing::PrintToString(sink_.Now(metric, labels));
  }

  size_t CountOf(const std::string& metric, const std::string& gpu) {
    const auto series = sink_.Find(metric, {{"gpu", gpu}});
    return series.empty() ? 0 : series[0].samples.size();
  }

  void AwaitIntervals(size_t count, const std::string& gpu = "0") {
    const size_t end = CountOf("kiln_gpu_up", gpu) + count;
    ASSERT_TRUE(Eventually([&] { return CountOf("kiln_gpu_up", gpu) >= end; }));
  }

  void PutFile(const std::string& name, std::string_view text) {
    std::filesystem::create_directories((host_.path() / name).parent_path());
    std::ofstream(host_.path() / name) << text;
  }

  gpu::FakeNvml fake_{8};
  TemporaryDirectory host_;
  KeepingSink sink_;
  std::optional<Sampler> sampler_;
};

TEST_F(SamplerTest, GivesEightCardsUnderTheExportersNamesUnitsAndLabels) {
  fake_.Set(
      "3 gpu_util 97\n3 memory_util 41\n3 power 612345\n3 field_186 650500\n3 energy 5000000000\n3 temperature 71\n"
      "3 memory_used 1073741824\n3 sm_clock 1755\n3 clock_events 4\n3 violation_0 6000000000\n3 violation_1 7\n"
      "3 ecc_sbe_volatile 1\n3 ecc_dbe_volatile 2\n3 ecc_sbe_aggregate 3\n3 ecc_dbe_aggregate 4\n3 remap_pending 1\n"
      "3 remapped_uncorrectable 5\n3 pcie_width 8\n3 pcie_replays 6\n3 field_163 2\n3 field_52 9\n3 gpm_2 87.654321\n"
      "3 gpm_5 60\n3 gpm_10 35\n3 gpm_12 4\n3 gpm_20 2\n3 gpm_21 3\n3 gpm_60 1000\n3 gpm_61 2000\n3 fan 55");
  Start();
  const std::map<std::string, double> expected = {{"DEV_GPU_UTIL", 97},
                                                  {"DEV_MEM_COPY_UTIL", 41},
                                                  {"DEV_POWER_USAGE", 612.345},
                                                  {"DEV_POWER_USAGE_INSTANT", 650.5},
                                                  {"DEV_TOTAL_ENERGY_CONSUMPTION", 5e9},
                                                  {"DEV_GPU_TEMP", 71},
                                                  {"DEV_MEMORY_TEMP", 41},
                                                  {"DEV_FB_USED", 1024},
                                                  {"DEV_FB_TOTAL", 143771},
                                                  {"DEV_FB_RESERVED", 615},
                                                  {"DEV_FB_FREE", 142132},
                                                  {"DEV_SM_CLOCK", 1755},
                                                  {"DEV_MEM_CLOCK", 3201},
                                                  {"DEV_CLOCKS_EVENT_REASONS", 4},
                                                  {"DEV_POWER_VIOLATION", 6e9},
                                                  {"DEV_THERMAL_VIOLATION", 7},
                                                  {"DEV_ECC_SBE_VOL_TOTAL", 1},
                                                  {"DEV_ECC_DBE_VOL_TOTAL", 2},
                                                  {"DEV_ECC_SBE_AGG_TOTAL", 3},
                                                  {"DEV_ECC_DBE_AGG_TOTAL", 4},
                                                  {"DEV_ROW_REMAP_PENDING", 1},
                                                  {"DEV_UNCORRECTABLE_REMAPPED_ROWS", 5},
                                                  {"DEV_PCIE_LINK_WIDTH", 8},
                                                  {"DEV_PCIE_MAX_LINK_WIDTH", 16},
                                                  {"DEV_PCIE_REPLAY_COUNTER", 6},
                                                  {"DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL", 2 * 18},
                                                  {"DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL", 9},
                                                  {"DEV_POWER_MGMT_LIMIT", 700},
                                                  {"DEV_POWER_MGMT_LIMIT_MIN", 200},
                                                  {"DEV_FAN_SPEED", 55},
                                                  {"DEV_XID_ERRORS", 0},
                                                  {"PROF_SM_ACTIVE", 0.876543},
                                                  {"PROF_PIPE_TENSOR_ACTIVE", 0.6},
                                                  {"PROF_DRAM_ACTIVE", 0.35},
                                                  {"PROF_PIPE_FP32_ACTIVE", 0.04},
                                                  {"PROF_PCIE_TX_BYTES", 2 << 20},
                                                  {"PROF_PCIE_RX_BYTES", 3 << 20},
                                                  {"PROF_NVLINK_RX_BYTES", 1000 << 20},
                                                  {"PROF_NVLINK_TX_BYTES", 2000 << 20},
                                                  {"DEV_NVLINK_BANDWIDTH_TOTAL", 3146}};
  for (const auto& [name, value] : expected) ASSERT_TRUE(Becomes("DCGM_FI_" + name, {{"gpu", "3"}}, {value}));
  ASSERT_TRUE(Becomes("kiln_gpu_up", {}, std::vector<double>(8, 1)));

  const KeepingSink::Series power = sink_.Find("DCGM_FI_DEV_POWER_USAGE", {{"gpu", "3"}}).at(0);
  EXPECT_EQ(power.labels, (LabelMap{{"gpu", "3"},
                                    {"UUID", "GPU-00000000-0000-0000-0000-000000000003"},
                                    {"pci_bus_id", "00000000:13:00.0"},
                                    {"device", "nvidia3"},
                                    {"modelName", "NVIDIA H200"},
                                    {"DCGM_FI_DRIVER_VERSION", "580.95.05"},
                                    {"Hostname", "n1"},
                                    {"region", "eu"}}));
  for (const int64_t time_ms : power.samples.times_ms) EXPECT_EQ(time_ms % kTestIntervalMs, 0);
  const Batch latest = sampler_->Latest();
  ASSERT_GT(latest.metrics.size(), expected.size());
  for (size_t i = 0; i < latest.metrics.size(); ++i) {
    EXPECT_TRUE(latest.metrics[i] == catalogue::kUpMetric ||
                std::ranges::count(catalogue::Signals(), latest.metrics[i], &catalogue::Signal::name) == 1)
        << latest.metrics[i];
  }

  sampler_->Stop();
  EXPECT_THAT(sink_.Now("DCGM_FI_DEV_POWER_USAGE"), IsEmpty());
  EXPECT_EQ(sampler_->Latest().samples(), 0U);
}

TEST_F(SamplerTest, LeavesOutWhatACardLacksOrRefuses) {
  fake_.Set(
      "1 energy unsupported\n1 field_82 0\n1 pstate 32\n1 temperature 4294967295\n1 ecc_dbe_volatile denied\n"
      "1 processes denied\n1 events denied\n1 gpm 0\n1 pcie_tx 250\n1 field_138 0+1000\n1 memory_reserved unsupported\n"
      "1 remap_failure unsupported\n1 field_30 3\n2 gpm_5 unsupported");
  Start();
  const LabelMap old = {{"gpu", "1"}};
  ASSERT_TRUE(Becomes("DCGM_FI_PROF_PCIE_TX_BYTES", old, {250'000}));
  ASSERT_TRUE(Becomes("DCGM_FI_DEV_RETIRED_DBE", old, {3}));
  ASSERT_TRUE(Becomes("DCGM_FI_PROF_NVLINK_RX_BYTES", old, {0}));
  EXPECT_GT(sink_.Now("DCGM_FI_PROF_NVLINK_TX_BYTES", old).at(0), 0);
  EXPECT_THAT(sink_.Now("DCGM_FI_DEV_FB_TOTAL", old), ElementsAre(143771));
  EXPECT_THAT(sink_.Now("DCGM_FI_DEV_ECC_SBE_VOL_TOTAL", old), ElementsAre(0));
  EXPECT_THAT(sink_.Now("kiln_gpu_up", old), ElementsAre(1));
  for (const std::string name : {"DEV_TOTAL_ENERGY_CONSUMPTION", "DEV_MEMORY_TEMP", "DEV_PSTATE", "DEV_GPU_TEMP",
                                 "DEV_ECC_DBE_VOL_TOTAL", "DEV_XID_ERRORS", "DEV_FB_RESERVED", "PROF_SM_ACTIVE"}) {
    EXPECT_TRUE(sink_.Find("DCGM_FI_" + name, old).empty()) << name;
    EXPECT_TRUE(Eventually([&] { return sink_.Now("DCGM_FI_" + name).size() == 7; })) << name;
  }
  EXPECT_TRUE(sink_.Find("DCGM_FI_DEV_FAN_SPEED").empty());
  EXPECT_TRUE(sink_.Find("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", {{"gpu", "2"}}).empty());

  fake_.Set("0 power failed");
  EXPECT_TRUE(Becomes("DCGM_FI_DEV_POWER_USAGE", {{"gpu", "0"}}, {}));
  fake_.Set("0 power 90000");
  EXPECT_TRUE(Becomes("DCGM_FI_DEV_POWER_USAGE", {{"gpu", "0"}}, {90}));
}

TEST_F(SamplerTest, ReportsLostStuckAndForbiddenCardsWhileTheOthersGoOn) {
  fake_.Set("6 all denied\n7 all lost");
  Start({.core_share = 1, .stuck_ms = 500});
  ASSERT_TRUE(Becomes("kiln_gpu_fault", {{"gpu", "6"}, {"reason", "no_permission"}, {"UUID", ""}}, {1}));
  ASSERT_TRUE(Becomes("kiln_gpu_fault", {{"gpu", "7"}, {"reason", "lost"}}, {1}));
  ASSERT_TRUE(Becomes("DCGM_FI_DEV_XID_ERRORS", {}, std::vector<double>(6, 0)));
  ASSERT_TRUE(Becomes("DCGM_FI_DEV_POWER_USAGE", {}, std::vector<double>(6, 80)));

  fake_.Set("2 xid 79\n2 all lost\n4 all stuck\n5 all failed");
  ASSERT_TRUE(Becomes("kiln_gpu_fault", {{"gpu", "2"}, {"reason", "lost"}, {"device", "nvidia2"}}, {1}));
  ASSERT_TRUE(Becomes("kiln_gpu_fault", {{"gpu", "4"}, {"reason", "stuck"}, {"device", "nvidia4"}}, {1}));
  ASSERT_TRUE(Becomes("kiln_gpu_fault", {{"gpu", "5"}, {"reason", "failed"}}, {1}));
  fake_.Set("4 xid 119\n* power 300000");
  EXPECT_TRUE(Becomes("DCGM_FI_DEV_POWER_USAGE", {}, {300, 300, 300}));
  EXPECT_TRUE(Becomes("DCGM_FI_DEV_XID_ERRORS", {}, {0, 0, 79, 0, 119, 0}));
  EXPECT_TRUE(Becomes("kiln_gpu_up", {}, {1, 1, 0, 1, 0, 0, 0, 0}));

  fake_.Set("* all ok");
  EXPECT_TRUE(Becomes("DCGM_FI_DEV_POWER_USAGE", {}, std::vector<double>(8, 300)));
  EXPECT_TRUE(Becomes("kiln_gpu_up", {}, std::vector<double>(8, 1)));
  EXPECT_TRUE(Becomes("kiln_gpu_fault", {}, {}));
}

TEST_F(SamplerTest, NoXidHidesAnother) {
  Start();
  ASSERT_TRUE(Becomes("DCGM_FI_DEV_XID_ERRORS", {}, std::vector<double>(8, 0)));
  fake_.Set("5 xid 48\n5 xid 63\n5 xid 45\n5 xid 45\n5 xid 45\n6 xid 31");
  ASSERT_TRUE(Becomes("DCGM_EXP_XID_ERRORS_TOTAL", {{"gpu", "5"}}, {3, 1, 1}));
  ASSERT_TRUE(Becomes("DCGM_FI_DEV_XID_ERRORS", {}, {0, 0, 0, 0, 0, 45, 31, 0}));
  EXPECT_THAT(sink_.Find("DCGM_FI_DEV_XID_ERRORS", {{"gpu", "5"}}).at(0).samples.values, IsSupersetOf({0, 48, 63, 45}));
  EXPECT_EQ(sink_.Find("DCGM_EXP_XID_ERRORS_TOTAL", {{"xid", "48"}}).at(0).samples.values.front(), 0);
}

TEST_F(SamplerTest, SplitsAMigCardWithoutCountingItsPowerTwice) {
  PutFile("proc/70/cgroup", "0::/system.slice/slurmstepd.scope/job_9/step_0/user/task_0\n");
  fake_.Set(
      "0 mig 1:3g.71gb 9:1c.2g.35gb\n0 1.memory_used 2097152\n0 9.memory_used 3145728\n0 1.gpm_1 90\n0 9.gpm_1 10\n"
      "0 9.processes 70:3");
  Start({.cards = {0}, .core_share = 1});
  ASSERT_TRUE(Becomes("DCGM_FI_PROF_GR_ENGINE_ACTIVE", {}, {0.9, 0.1}));
  EXPECT_TRUE(Becomes("DCGM_FI_DEV_FB_USED", {{"GPU_I_ID", "1"}, {"GPU_I_PROFILE", "3g.71gb"}, {"hpc_job", ""}}, {2}));
  EXPECT_TRUE(Becomes("DCGM_FI_DEV_FB_USED", {{"GPU_I_ID", "9"}, {"GPU_I_PROFILE", "2g.35gb"}, {"hpc_job", "9"}}, {3}));
  EXPECT_THAT(sink_.Now("DCGM_FI_DEV_FB_USED"), ElementsAre(2, 3));
  EXPECT_THAT(sink_.Now("DCGM_FI_DEV_POWER_USAGE"), ElementsAre(80));
  EXPECT_THAT(sink_.Now("DCGM_FI_DEV_GPU_UTIL"), IsEmpty());

  fake_.Set("0 mig off");
  EXPECT_TRUE(Becomes("DCGM_FI_DEV_GPU_UTIL", {}, {0}));
  EXPECT_TRUE(Becomes("DCGM_FI_DEV_FB_USED", {}, {0}));
}

TEST_F(SamplerTest, LabelsACardWithItsOneOwner) {
  PutFile("proc/10/cgroup", "4:devices:/slurm/uid_1000/job_77/step_0\n");
  PutFile("proc/10/comm", "tr\"ain\xc3\n");
  PutFile("proc/11/cgroup", "4:devices:/slurm/uid_1000/job_78/step_0\n");
  PutFile("proc/20/cgroup", fmt::format("0::/kubepods/burstable/pod{}/{}\n", kPodA, kContainerA));
  PutFile("proc/21/cgroup", fmt::format("0::/kubepods/burstable/pod{}/{}\n", kPodA, kContainerB));
  PutFile(fmt::format("var/log/containers/llm-0_ml_main-{}.log", kContainerA), "");
  PutFile(fmt::format("var/log/pods/ml_llm-0_{}/main/0.log", kPodA), "");
  PutFile(fmt::format("var/log/pods/ml_llm-0_{}/side/0.log", kPodA), "");
  std::string crowd;
  for (int pid = 1000; pid < 1100; ++pid) crowd += fmt::format(" {}:1", pid);
  fake_.Set(
      "0 processes 10:5 999:1\n1 processes 10:5 11:unknown\n2 processes 20:7\n3 processes 20:1 21:2\n4 processes" +
      crowd);
  Start();
  const std::string util = "DCGM_FI_DEV_GPU_UTIL";
  const std::string memory = "kiln_gpu_process_memory_bytes";
  EXPECT_TRUE(Becomes(util, {{"gpu", "0"}, {"hpc_job", "77"}}, {0}));
  EXPECT_TRUE(Becomes(memory, {{"gpu", "1"}, {"hpc_job", "77"}, {"pid", "10"}, {"process", "tr\"ain"}}, {5 << 20}));
  EXPECT_THAT(sink_.Now(memory, {{"gpu", "1"}}), ElementsAre(5 << 20));
  EXPECT_THAT(sink_.Now(util, {{"gpu", "1"}, {"hpc_job", ""}}), ElementsAre(0));
  EXPECT_TRUE(Becomes(util, {{"gpu", "2"}, {"pod", "llm-0"}, {"namespace", "ml"}, {"container", "main"}}, {0}));
  EXPECT_TRUE(Becomes(util, {{"gpu", "3"}, {"pod", "llm-0"}, {"pod_uid", std::string(kPodA)}, {"container", ""}}, {0}));
  EXPECT_TRUE(Becomes(memory, {{"gpu", "4"}}, std::vector<double>(100, 1 << 20)));

  fake_.Set("0 processes 11:5");
  ASSERT_TRUE(Becomes(util, {{"gpu", "0"}, {"hpc_job", "78"}}, {0}));
  EXPECT_THAT(sink_.Now(util, {{"gpu", "0"}}), ElementsAre(0));
  EXPECT_THAT(sink_.Now(memory, {{"gpu", "0"}}), ElementsAre(5 << 20));
  EXPECT_EQ(sink_.Find(util, {{"gpu", "0"}, {"hpc_job", "77"}}).at(0).samples.times_ms.back(),
            sink_.Find(util, {{"gpu", "0"}, {"hpc_job", "78"}}).at(0).samples.times_ms.front());
}

TEST_F(SamplerTest, ReadsACostlyFieldLessOften) {
  fake_.Set("0 energy_cost_us 30000");
  Start({.cards = {0}, .core_share = 0.012});
  AwaitIntervals(12);
  EXPECT_LT(2 * CountOf("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", "0"), CountOf("kiln_gpu_up", "0"));
  EXPECT_EQ(sink_.Now("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION").size(), 1U);
}

TEST(SamplerLabels, MayNotClashOrBeMalformed) {
  for (const char* name : {"gpu", "UUID", "pod", "__name__", "a b", ""}) {
    EXPECT_NE(ErrorOf(ErrorKind::kBadInput, [&] { CheckLabels({.labels = {{name, "x"}}}); }), "no error") << name;
  }
  EXPECT_NE(ErrorOf(ErrorKind::kBadInput, [] { CheckLabels({.labels = {{"a", "\xff"}}}); }), "no error");
  EXPECT_THAT(WithHostname({{"Hostname", "n1"}}), Contains(Pair("Hostname", "n1")));
}

TEST(Cgroups, NameJobsPodsAndContainers) {
  std::string escaped(kPodA);
  std::ranges::replace(escaped, '-', '_');
  const CgroupOwner pod = {"", std::string(kPodA), kContainerA};
  const std::vector<std::pair<std::string, CgroupOwner>> cases = {
      {"12:pids:/system.slice/slurmd.service\n3:freezer:/slurm_n1/uid_0/job_5/step_batch\n", {"5"}},
      {"0::/system.slice/n1_slurmstepd.scope/job_123/step_extern/user/task_special", {"123"}},
      {fmt::format("9:memory:/kubepods/pod{}/{}\n1:name=systemd:/", kPodA, kContainerA), pod},
      {fmt::format("0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{}.slice/cri-containerd-{}.scope",
                   escaped, kContainerA),
       pod},
      {fmt::format("0::/../../kubepods-pod{}.slice/crio-{}.scope/container", escaped, kContainerA), pod},
      {fmt::format("0::/system.slice/containerd.service/kubepods-pod{}.slice:cri-containerd:{}", escaped, kContainerA),
       pod},
      {fmt::format("0::/docker/{}/kubepods/pod{}/{}", kContainerB, kPodA, kContainerA), pod},
      {fmt::format("0::/machine.slice/libpod-{}.scope", kContainerA), {}},
      {"0::/ci/job_12\n1:cpu:/slurm/job_\n2:x:/slurm/job_1a/podcast", {}},
      {"", {}}};
  for (const auto& [text, owner] : cases) EXPECT_EQ(ParseCgroups(text), owner) << text;
}

TEST(Schedule, KeepsToTheShareAndHoldsNothingBackWithoutNeed) {
  std::mt19937_64 random(1);
  for (int run = 0; run < 2000; ++run) {
    const int64_t interval_ms = 100 * (1 + random() % 10);
    std::vector<Demand> demands(1 + random() % 30);
    double wanted_share = 0;
    const auto wanted_ms = [&](const Demand& demand) { return std::max(demand.wanted_period_ms, interval_ms); };
    for (Demand& demand : demands) {
      demand = {interval_ms * static_cast<int64_t>(random() % 3 * 5), 1.0 + random() % 4,
                std::ldexp(random() % 100, -4 - static_cast<int>(random() % 8))};
      wanted_share += demand.cost_ms / wanted_ms(demand);
    }
    const std::vector<int64_t> periods_ms = PeriodsWithin(0.012, interval_ms, demands);
    double share = 0;
    for (size_t i = 0; i < demands.size(); ++i) {
      ASSERT_EQ(periods_ms[i] % interval_ms, 0);
      ASSERT_GE(periods_ms[i], wanted_ms(demands[i]));
      ASSERT_TRUE(wanted_share > 0.0119 || periods_ms[i] == wanted_ms(demands[i]));
      share += demands[i].cost_ms / periods_ms[i];
    }
    ASSERT_LE(share, 0.012 + 1e-12);
  }
  EXPECT_THAT(PeriodsWithin(0.01, 100, std::vector<Demand>{{0, 1, 0.2}, {0, 1, 3}, {0, 1, 1e6}}),
              ElementsAre(100, 800, kPeriodMsMax));
}

}  // namespace
}  // namespace kiln::agent
