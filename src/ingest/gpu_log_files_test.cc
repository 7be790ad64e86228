// Logs that the real tools wrote, from the shared folder (KILN_SHARED, or ../shared).
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "ingest/testing.h"

namespace kiln::ingest {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;

class GpuLogFilesTest : public testing::Test {
 protected:
  void SetUp() override {
    const char* shared = std::getenv("KILN_SHARED");
    folder_ = std::filesystem::path(shared != nullptr ? shared : "../shared") / "telemetry/formats";
    if (!std::filesystem::exists(folder_)) GTEST_SKIP() << "no " << folder_ << "; KILN_SHARED names the shared folder";
  }

  Decoded Load(std::string_view name, const Lines& flags = {}) const {
    Decoded decoded = DecodeWith([&](Sink& sink) { return DecodeEventFile(folder_ / name, Settings(flags), sink); });
    EXPECT_TRUE(decoded.report.ok()) << decoded.report.Summary();
    return decoded;
  }

  std::string Refusal(std::string_view name) const {
    return RefusalBy([&](Sink& sink) { return DecodeEventFile(folder_ / name, {}, sink); });
  }

  // A line for each metric and its value.
  static Lines At(int64_t time_ms, std::string_view labels,
                  const std::vector<std::pair<std::string, std::string>>& values) {
    Lines lines;
    for (const auto& [metric, value] : values) {
      lines.push_back(fmt::format("{}{{{}}} {} @{}", metric, labels, value, time_ms));
    }
    return lines;
  }

 private:
  std::filesystem::path folder_;
};

TEST_F(GpuLogFilesTest, H200WithAndWithoutUnits) {
  for (const auto& [name, first_ms] :
       {std::pair("smi_h200_units.csv", 1798189505351), std::pair("smi_h200_nounits.csv", 1798189505349)}) {
    const Decoded decoded = Load(name);
    EXPECT_EQ(decoded.report.format, "nvidia-smi --query-gpu");
    EXPECT_EQ(decoded.report.Summary(), "stored 189 events (1890 samples)");
    EXPECT_THAT(decoded.report.notes, testing::ElementsAre(HasSubstr("missing values: \"fan.speed [%]\"")));
    const std::string labels = R"(gpu="0", modelName="NVIDIA H200")";
    EXPECT_THAT(decoded.lines, IsSupersetOf(At(first_ms, labels,
                                               {{"DCGM_FI_DEV_PSTATE", "0"},
                                                {"DCGM_FI_DEV_GPU_UTIL", "0"},
                                                {"DCGM_FI_DEV_MEM_COPY_UTIL", "0"},
                                                {"DCGM_FI_DEV_FB_USED", "0"},
                                                {"DCGM_FI_DEV_FB_TOTAL", "143771"},
                                                {"DCGM_FI_DEV_POWER_USAGE", "129.4"},
                                                {"DCGM_FI_DEV_GPU_TEMP", "46"},
                                                {"DCGM_FI_DEV_SM_CLOCK", "1980"},
                                                {"DCGM_FI_DEV_CLOCKS_EVENT_REASONS", "1"},
                                                {"clocks_event_reasons_sw_power_cap", "0"}})));
    EXPECT_THAT(decoded.lines, IsSupersetOf(At(1798189693496, labels,
                                               {{"DCGM_FI_DEV_GPU_UTIL", "100"},
                                                {"DCGM_FI_DEV_FB_USED", "31811"},
                                                {"DCGM_FI_DEV_POWER_USAGE", "133.89"}})));
  }
}

TEST_F(GpuLogFilesTest, H200Dmon) {
  const Decoded decoded = Load("smi_h200_dmon.log", {"set-label=Hostname=n1"});
  EXPECT_EQ(decoded.report.format, "nvidia-smi dmon");
  EXPECT_EQ(decoded.report.Summary(), "stored 114 events (1824 samples)");
  EXPECT_THAT(decoded.lines, IsSupersetOf(At(1798189618000, R"(Hostname="n1", gpu="0")",
                                             {{"DCGM_FI_DEV_POWER_USAGE", "626"},
                                              {"DCGM_FI_DEV_GPU_TEMP", "57"},
                                              {"DCGM_FI_DEV_MEMORY_TEMP", "72"},
                                              {"DCGM_FI_DEV_GPU_UTIL", "96"},
                                              {"DCGM_FI_DEV_MEM_COPY_UTIL", "100"},
                                              {"DCGM_FI_DEV_MEM_CLOCK", "3201"},
                                              {"DCGM_FI_DEV_SM_CLOCK", "1980"},
                                              {"DCGM_FI_DEV_FB_USED", "13381"},
                                              {"DCGM_FI_DEV_BAR1_USED", "13382"},
                                              {"pviol", "0"}})));
}

TEST_F(GpuLogFilesTest, DmonUnderMig) {
  EXPECT_THAT(Refusal("smi_dmon_h100_mig.log"), HasSubstr("--first-time and --interval"));
  const Decoded decoded = Load("smi_dmon_h100_mig.log", {"first-time=1000", "interval=1s"});
  EXPECT_EQ(decoded.report.Summary(), "stored 5 events (25 samples)");
  EXPECT_THAT(
      decoded.lines,
      IsSupersetOf(At(
          1'004'000, R"(gpu="0")",
          {{"DCGM_FI_DEV_POWER_USAGE", "439"}, {"DCGM_FI_DEV_MEMORY_TEMP", "62"}, {"DCGM_FI_DEV_MEM_CLOCK", "2619"}})));
}

TEST_F(GpuLogFilesTest, EveryFieldOfAnH100) {
  const Decoded decoded = Load("smi_h100_mig_allfields.csv");
  const std::string labels =
      R"(DCGM_FI_DEV_SERIAL="0000000000000", DCGM_FI_DRIVER_VERSION="590.48.01", )"
      R"(UUID="GPU-00000000-0000-0000-0000-000000000000", gpu="0", modelName="NVIDIA H100 80GB HBM3", )"
      R"(pci_bus_id="00000000:00:09.0")";
  EXPECT_THAT(decoded.lines, testing::Each(HasSubstr('{' + labels + '}')));
  EXPECT_THAT(decoded.lines, IsSupersetOf(At(1784019644579, labels,
                                             {{"DCGM_FI_DEV_FB_USED", "11125"},
                                              {"DCGM_FI_DEV_FB_RESERVED", "479"},
                                              {"DCGM_FI_DEV_POWER_USAGE", "433.78"},
                                              {"DCGM_FI_DEV_POWER_USAGE_INSTANT", "447.35"},
                                              {"DCGM_FI_DEV_POWER_MGMT_LIMIT_MIN", "200"},
                                              {"DCGM_FI_DEV_MEMORY_TEMP", "59"},
                                              {"DCGM_FI_DEV_POWER_VIOLATION", "0"},
                                              {"DCGM_FI_DEV_VIDEO_CLOCK", "1545"},
                                              {"power_draw_average", "433.78"},
                                              {"clocks_event_reasons_supported", "511"},
                                              {"temperature_gpu_tlimit", "24"},
                                              {"remapped_rows_histogram_max", "2560"},
                                              {"mig_mode_current", "1"},
                                              {"platform_module_id", "7"}})));
  for (const char* absent : {"GPU_UTIL", "APP_SM_CLOCK", "inforom", "pci_device"}) {
    EXPECT_THAT(decoded.lines, Not(Contains(HasSubstr(absent))));
  }
}

TEST_F(GpuLogFilesTest, T4WithBothBlanks) {
  const Decoded decoded = Load("smi_t4_na.csv");
  EXPECT_THAT(decoded.lines, IsSupersetOf(At(1724949845490,
                                             R"(DCGM_FI_DRIVER_VERSION="550.54.15", gpu="0", modelName="Tesla T4", )"
                                             R"(pci_bus_id="00000001:01:00.0")",
                                             {{"DCGM_FI_DEV_PSTATE", "8"},
                                              {"DCGM_FI_DEV_GPU_UTIL", "2"},
                                              {"DCGM_FI_DEV_GPU_TEMP", "26"},
                                              {"DCGM_FI_DEV_POWER_USAGE", "9.31"},
                                              {"DCGM_FI_DEV_FB_USED", "100"},
                                              {"DCGM_FI_DEV_ECC_SBE_VOL_TOTAL", "20"},
                                              {"DCGM_FI_DEV_ECC_DBE_VOL_TOTAL", "5"},
                                              {"DCGM_FI_DEV_ECC_DBE_AGG_TOTAL", "9"},
                                              {"ecc_errors_corrected_aggregate_sram", "100"}})));
  EXPECT_THAT(decoded.lines, Not(Contains(HasSubstr("MEMORY_TEMP"))));
}

TEST_F(GpuLogFilesTest, Dcgmi) {
  const Decoded decoded = Load("dcgmi_dmon_netflix.log", {"first-time=1000"});
  EXPECT_EQ(decoded.report.format, "dcgmi dmon");
  EXPECT_EQ(decoded.report.Summary(), "stored 4 events (44 samples)");
  EXPECT_THAT(decoded.lines, Contains(R"(DCGM_FI_PROF_PCIE_TX_BYTES{gpu="3"} 436098 @1000000)"));
  EXPECT_THAT(decoded.lines, IsSupersetOf(At(1'000'000, R"(gpu="0")",
                                             {{"DCGM_FI_PROF_DRAM_ACTIVE", "0.001"},
                                              {"DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", "0"},
                                              {"DCGM_FI_PROF_PCIE_RX_BYTES", "2539031"},
                                              {"DCGM_FI_PROF_NVLINK_RX_BYTES", "0"}})));
}

TEST_F(GpuLogFilesTest, AmdSmi) {
  const Decoded decoded = Load("amdsmi_virtualclient.csv", {"first-time=1000"});
  EXPECT_EQ(decoded.report.format, "amd-smi");
  EXPECT_EQ(decoded.lines, At(1'000'000, R"(gpu="0")",
                              {{"DCGM_FI_DEV_FB_TOTAL", "14928"},
                               {"DCGM_FI_DEV_FB_USED", "363"},
                               {"DCGM_FI_DEV_GPU_UTIL", "98"},
                               {"DCGM_FI_DEV_MEM_COPY_UTIL", "1"}}));
}

}  // namespace
}  // namespace kiln::ingest
