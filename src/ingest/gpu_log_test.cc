#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/time.h"
#include "ingest/testing.h"

namespace kiln::ingest {
namespace {

using testing::Contains;
using testing::HasSubstr;

constexpr int64_t kTenMs = 1'798'192'800'000;  // 2026-12-25T10:00:00Z

std::string Util(int gpu, int value, int64_t time_ms) {
  return fmt::format("DCGM_FI_DEV_GPU_UTIL{{gpu=\"{}\"}} {} @{}", gpu, value, time_ms);
}

std::string AsPowerShellSaves(std::string_view text) {
  std::string saved = "\xff\xfe";
  for (const char c : absl::StrReplaceAll(text, {{"\n", "\r\n"}})) saved.append({c, '\0'});
  return saved;
}

TEST(GpuLogTest, EveryWayToRecordGivesTheSameSamples) {
  const Lines expected = {Util(0, 10, kTenMs), Util(0, 30, kTenMs + kMinuteMs), Util(1, 20, kTenMs),
                          Util(1, 40, kTenMs + kMinuteMs)};
  const Lines paced = {"first-time=2026-12-25T10:00:00Z", "interval=1m"};
  const std::vector<std::pair<std::string, Lines>> logs = {
      {"timestamp, index, utilization.gpu [%]\n2026/12/25 10:00:00.000, 0, 10 %\n2026/12/25 10:00:00.000, 1, 20 %\n"
       "2026/12/25 10:01:00.000, 0, 30 %\n2026/12/25 10:01:00.000, 1, 40 %\n",
       {}},
      {"Our log;\n\nTIMESTAMP;Utilization.GPU [%]\n25.12.2026 11:00;10,0\n25.12.2026 11:00;20,0\n;\n"
       "25.12.2026 11:01;30,0\n25.12.2026 11:01;40,0\n",
       {"timezone=+01:00"}},
      {"Fri Dec 25 10:00:00 UTC 2026\nutilization.gpu [%]\n10\n20\nFri Dec 25 10:01:00 UTC 2026\nutilization.gpu "
       "[%]\n30\n40\n",
       {}},
      {"=== Fri 25 Dec 11:00:00 CET 2026 ===\nindex, utilization.gpu [%]\n0, 10\n1, 20\nNo devices were found\n"
       "1798192860\nutilization.gpu [%], index\n30, 0\n40, 1\n",
       {}},
      {"Friday, December 25, 2026 10:00:00 AM\nindex, fan.speed [%], utilization.gpu [%]\n0, N/A, 10\n1, [N/A], 20\n"
       "Friday, December 25, 2026 10:01:00 AM\n0, [Not Supported], 30\n1, -, 40\n",
       {}},
      {"Fri Dec 25 04:00:00 AM CST 2026\nindex, utilization.gpu [%]\n0, 10\n1, 20\n0, 30\n1, 40\n",
       {"timezone=-06:00", "interval=60"}},
      {"index, utilization.gpu [%]\n0, 10\n1, 20\n0, 30\n1, 40\n", paced},
      {"utilization.gpu [%]\n10\n20\nutilization.gpu [%]\n30\n40\n", paced},
      {"utilization.gpu [%]\n10\n20\n30\n40\n", {paced[0], paced[1], "gpu-count=2"}},
      {"0, 10 %\n1, 20 %\n0, 30 %\n1, 40 %\n", {paced[0], paced[1], "columns=index,utilization.gpu"}},
      {"# gpu     sm\n# Idx      %\n    0     10\n# gpu     sm\n# Idx      %\n    1     20\n    0     30\n    1     "
       "40\n",
       paced},
      {"#Date gpu sm\n#YYYYMMDD Idx %\n20261225 0 10\n20261225 1 20\n20261225 0 30\n20261225 1 40\n", paced},
      {"#Time gpu sm\n#HH:MM:SS Idx %\n10:00:00 0 10\n10:00:00 1 20\n10:01:00 0 30\n10:01:00 1 40\n",
       {"first-time=20261225"}},
      {"#Date, Time, gpu, sm\n#YYYYMMDD, HH:MM:SS, Idx, %\n20261225, 10:00:00, 0, 10\n20261225, 10:00:00, 1, 20\n"
       "20261225, 10:01:00, 0, 30\n20261225, 10:01:00, 1, 40\n",
       {}},
      {"#Entity GPUTL\nID\nGPU 1 20\nGPU 0 10\nGPU 1 40\nGPU 0 30\n", paced},
      {"2026-12-25 10:00:00 # Entity GPUTL\n2026-12-25 10:00:00 Id\n2026-12-25 10:00:00 GPU 1 20\n"
       "2026-12-25 10:00:00 GPU 0 10\n2026-12-25 10:01:00 GPU 1 40\n2026-12-25 10:01:00 GPU 0 30\n",
       {}},
      {"timestamp,gpu,vcn_activity,gfx_activity\n1798192800,0,[0, 0],10\n1798192800,1,\"[0, 0]\",20\n"
       "1798192860,0,['N/A', 1, 2],30\n1798192860,1,N/A,40\n",
       {}},
  };
  for (const auto& [log, flags] : logs) {
    EXPECT_EQ(SamplesOf(log, Settings(flags)), expected) << log;
    EXPECT_EQ(SamplesOf(AsPowerShellSaves(log), Settings(flags)), expected) << log;
  }
}

TEST(GpuLogTest, WhatCannotBeToldNamesItsFlag) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"index, utilization.gpu [%]\n0, 10\n0, 20\n",
       "line 3: the log has a second sample of this GPU but no time for it; give --first-time and --interval"},
      {"2026-12-25T10:00:00Z\nindex, utilization.gpu [%]\n0, 10\n0, 20\n", "with --interval"},
      {"utilization.gpu [%]\n10\n20\n", "--gpu-count"},
      {"#Time gpu sm\n10:00:00 0 10\n", "has no date; give the first row's with --first-time"},
      {"#Date gpu sm\n20261225 0 10\n", "--first-time"},
      {"Fr 25. Dez 10:00:00 CET 2026\nindex, utilization.gpu [%]\n0, 10\n", "on line 1 is none that Kiln can read"},
      {"Fri Dec 25 10:00:00 IST 2026\nindex, utilization.gpu [%]\n0, 10\n", "--timezone"},
      {"03/04/2026 10:00:00\nindex, utilization.gpu [%]\n0, 10\n", "--date-order"},
      {"timestamp,index,memory.used [MiB]\n46381.378,0,1\n", "a spreadsheet's count of days"},
      {"timestamp;index;memory.used [MiB]\n1;0;1,234\n", "--decimal-mark"},
      {"2026/12/25 10:00:00.000, 0, 10 %\n", "--columns"},
      {"timestamp, utilization.gpu [%]\n1,0\n1,0\n1,0\n2,0\n3,0\n3,0\n4,0\n", "--gpu-count"},
  };
  for (const auto& [log, message] : cases) EXPECT_THAT(RefusalOf(log), HasSubstr(message)) << log;
}

TEST(GpuLogTest, ASnapshotNeedsNoTime) {
  EXPECT_EQ(SamplesOf("index, utilization.gpu [%]\n0, 10\n1, 20"),
            (Lines{Util(0, 10, kTestNowMs), Util(1, 20, kTestNowMs)}));
  EXPECT_EQ(SamplesOf("utilization.gpu [%]\n10\n", Settings({"set-label=gpu=3"})), Lines{Util(3, 10, kTestNowMs)});
  EXPECT_EQ(SamplesOf("#Entity GPUTL\nID\nGPU 0 5\nGPU-I 0 6\n"),
            (Lines{R"(DCGM_FI_DEV_GPU_UTIL{entity="GPU-I 0"} 6 @777)", Util(0, 5, kTestNowMs)}));
}

TEST(GpuLogTest, TimesOfDayCrossMidnight) {
  EXPECT_EQ(
      SamplesOf("Thu Jan  1 23:59:58 UTC 1970\n#Time gpu sm\n23:59:59 0 1\n00:00:00 0 2\n23:00:00 0 3\n09:00:00 0 4\n"),
      (Lines{Util(0, 1, kDayMs - 1000), Util(0, 2, kDayMs), Util(0, 3, 47 * kHourMs), Util(0, 4, 57 * kHourMs)}));
}

TEST(GpuLogTest, BothSpellingsOfClockEventsAreOneSignal) {
  for (const char* word : {"event", "throttle"}) {
    EXPECT_EQ(
        SamplesOf(fmt::format("timestamp, index, clocks_{0}_reasons.sw_power_cap, clocks_{0}_reasons.hw_slowdown, "
                              "clocks_{0}_reasons_counters.sw_power_cap [us], new.counter [us]\n"
                              "1, 0, Active, Active, 1.001 us, 5 us\n2, 0, Not Active, [N/A], N/A, soon\n"
                              "3, 0, [Not Supported], N/A, [N/A], [N/A]\n",
                              word)),
        (Lines{R"(DCGM_FI_DEV_CLOCKS_EVENT_REASONS{gpu="0"} 0 @2000)",
               R"(DCGM_FI_DEV_CLOCKS_EVENT_REASONS{gpu="0"} 12 @1000)",
               R"(DCGM_FI_DEV_POWER_VIOLATION{gpu="0"} 1001 @1000)",
               R"(clocks_event_reasons_hw_slowdown{gpu="0"} 1 @1000)",
               R"(clocks_event_reasons_sw_power_cap{gpu="0"} 0 @2000)",
               R"(clocks_event_reasons_sw_power_cap{gpu="0"} 1 @1000)", R"(new_counter{gpu="0"} 5 @1000)"}));
  }
}

TEST(GpuLogTest, ConvertsUnitsAndKeepsWildValues) {
  EXPECT_EQ(SamplesOf("# gpu smocc rxpci sm mtemp\n0 0.7 12 808334905 9223372036854775794\n"),
            (Lines{Util(0, 808334905, 777), R"(DCGM_FI_DEV_MEMORY_TEMP{gpu="0"} 9.223372036854776e+18 @777)",
                   R"(DCGM_FI_PROF_PCIE_RX_BYTES{gpu="0"} 12000000 @777)",
                   R"(DCGM_FI_PROF_SM_OCCUPANCY{gpu="0"} 0.007 @777)"}));
  const Decoded decoded = Decode("timestamp, index, memory.used [GiB]\n1, 0, 1.5\n2, 0, 7 MiB\n3, 0, 7 W\n");
  EXPECT_EQ(decoded.lines,
            (Lines{R"(DCGM_FI_DEV_FB_USED{gpu="0"} 1536 @1000)", R"(DCGM_FI_DEV_FB_USED{gpu="0"} 7 @2000)"}));
  EXPECT_THAT(decoded.report.Summary(),
              HasSubstr("line 4: \"7 W\" in column \"memory.used [GiB]\" is not a number in MiB"));
}

TEST(GpuLogTest, OnlyNamesOfThingsSplitASeries) {
  const std::string log =
      "timestamp, node, uuid, compute_mode, utilization.gpu [%]\n1, a, U, Default, 1\n1, b, V, Prohibited, 2\n1, b, W, "
      "Default, 3\n";
  const Decoded decoded = Decode(log);
  EXPECT_EQ(decoded.lines, (Lines{R"(DCGM_FI_DEV_GPU_UTIL{UUID="U", gpu="0", node="a"} 1 @1000)",
                                  R"(DCGM_FI_DEV_GPU_UTIL{UUID="V", gpu="0", node="b"} 2 @1000)",
                                  R"(DCGM_FI_DEV_GPU_UTIL{UUID="W", gpu="1", node="b"} 3 @1000)"}));
  EXPECT_THAT(decoded.report.notes, Contains(HasSubstr("lists them: \"compute_mode\"")));
  EXPECT_THAT(SamplesOf(log, {.labels = {"compute_mode"}}), Contains(HasSubstr("compute_mode=\"Prohibited\"")));
  EXPECT_THAT(Decode("timestamp, index, box, utilization.gpu [%]\n1, 0, a, 1\n1, 0, b, 2\n").report.notes,
              Contains(HasSubstr("only the first is kept: 1, from line 3")));
}

TEST(GpuLogTest, OtherTablesAreLeftAlone) {
  for (const char* table : {"ts,gpu,power_usage,mem_usage,fb_used\n1,0,1,2,3\n", "ts,host,memory.used\n1,a,2\n",
                            "# gpu,temp,power\n0,1,2\n", "index,name,utilization_gpu\n0,a,1\n"}) {
    EXPECT_EQ(Decode(table).report.format, "CSV") << table;
  }
}

TEST(GpuLogTest, ALogCutOffAnywhereGivesOnlyTrueSamples) {
  for (const std::string log :
       {"timestamp, index, memory.used [MiB]\n2026/12/25 10:00:00.000, 0, 512 MiB\n2026/12/25 10:00:01.000, 0, 31811 "
        "MiB\n",
        "timestamp, index, power.draw [W]\n2026/12/25 10:00:00.000, 0, 80.68\n2026/12/25 10:00:01.000, 0, 133.89\n",
        "timestamp, power.draw [W], name\n2026/12/25 10:00:00.000, 80.68, Tesla T4\n2026/12/25 10:00:01.000, 9.31, "
        "Tesla T4\n",
        "timestamp, clocks_event_reasons.active\n2026/12/25 10:00:00.000, 0x0001\n2026/12/25 10:00:01.000, 0x0104\n",
        "timestamp, clocks_event_reasons.gpu_idle\n2026/12/25 10:00:00.000, Active\n2026/12/25 10:00:01.000, Not "
        "Active\n",
        "#Date Time gpu pclk\n 20261225  10:00:00    0    345 \n 20261225  10:00:01    0   1980 \n"}) {
    const Lines all = SamplesOf(log);
    const size_t last_row = log.rfind('\n', log.size() - 2) + 1;
    const Lines without_last = SamplesOf(log.substr(0, last_row));
    EXPECT_EQ(all.size(), 2 * without_last.size());
    for (size_t size = last_row; size <= log.find_last_not_of(" \n"); ++size) {
      EXPECT_EQ(SamplesOf(log.substr(0, size)), without_last) << log.substr(0, size);
    }
    EXPECT_EQ(SamplesOf(log.substr(0, log.size() - 1)), all) << log;
  }
}

TEST(GpuLogTest, ThePausesTellHowManyGpusTakeTurns) {
  std::mt19937_64 random(1);
  for (int run = 0; run < 300; ++run) {
    const int gpus = 1 + static_cast<int>(random() % 16);
    const int64_t pause_ms = std::array<int64_t, 4>{100, 1000, 5000, 60'000}[random() % 4];
    const uint64_t query_ms = pause_ms == 100 ? 10 : 40;
    std::string log = "timestamp, utilization.gpu [%]\n";
    Lines expected;
    int64_t time_ms = kTenMs;
    for (uint64_t rounds = 1 + random() % 60; rounds > 0; --rounds, time_ms += pause_ms) {
      for (int gpu = 0; gpu < gpus; ++gpu, time_ms += static_cast<int64_t>(random() % query_ms)) {
        log += fmt::format("{}, {} %\n", FormatRfc3339(time_ms), rounds);
        expected.push_back(Util(gpu, static_cast<int>(rounds), time_ms));
      }
    }
    std::ranges::sort(expected);
    ASSERT_EQ(SamplesOf(log), expected) << log;
  }
}

TEST(GpuLogTest, ARoundThatLacksAGpuCostsOnlyItself) {
  const Decoded decoded = Decode("timestamp, utilization.gpu [%]\n1,0\n1,1\n2,0\n2,1\n3,1\n4,0\n4,1\n5,0\n5,1\n");
  EXPECT_THAT(decoded.lines, testing::IsSupersetOf({Util(0, 0, 4000), Util(1, 1, 4000)}));
  EXPECT_THAT(decoded.report.notes, Contains(HasSubstr("some rounds lack a GPU")));
}

TEST(GpuLogTest, DamageIsReportedOrRefused) {
  std::mt19937_64 random(2);
  for (const char* log :
       {"Fri Dec 25 10:00:00 UTC 2026\nname, pstate, power.draw [W]\nT4, P0, 9.31 W\nT4, P8, [N/A]\n",
        "1798192800 #Entity SMACT\n1798192800 ID\n1798192800 GPU 1 0.5\n1798192801 GPU 1 0.25\n",
        "#Date Time gpu sm\n#YYYYMMDD HH:MM:SS Idx %\n20261225 10:00:00 0 10\n20261225 10:00:01 0 -\n",
        "timestamp,gpu,list,gfx\n1,0,[0, 0],10\n2,0,N/A,20\n"}) {
    int read = 0;
    for (int i = 0; i < 500; ++i) {
      const std::string damaged = Mutated(log, random);
      read += IsRefused([&](Sink& sink) { return DecodeEvents(damaged, {}, sink); }) ? 0 : 1;
    }
    EXPECT_GT(read, 0) << log;
  }
}

}  // namespace
}  // namespace kiln::ingest
