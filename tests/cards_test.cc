// `kiln probe`, `record` and `power`, and the agent's chores, on the stand-in NVML library.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <csignal>

#include "base/time.h"
#include "gpu/test_nvml.h"
#include "harness.h"

namespace kiln::end_to_end {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

class CardsTest : public testing::Test {
 protected:
  std::string Path(std::string_view name) const { return directory.path() / name; }

  ChildProcess::Options OnFakeCards() const {
    ChildProcess::Options options = {.environment = fake.Environment()};
    options.environment.emplace_back("CUDA_VISIBLE_DEVICES=");
    return options;
  }
  Outcome Kiln(const Words& words) const { return RunKiln(words, OnFakeCards()); }

  Outcome Power(Words words) const {
    words.insert(words.begin(), {"power", "--power-state", Path("power")});
    return Kiln(words);
  }

  // Half an hour in which card 0 waits for its memory, and card 1 trains.
  std::string WriteHistory(std::string_view model = "NVIDIA H200") const {
    std::string csv =
        "timestamp,gpu,modelName,DCGM_FI_DEV_GPU_UTIL,DCGM_FI_PROF_DRAM_ACTIVE,DCGM_FI_PROF_PIPE_TENSOR_ACTIVE,"
        "DCGM_FI_DEV_POWER_USAGE,DCGM_FI_DEV_SM_CLOCK\n";
    for (int64_t second = 1'700'000'000; second < 1'700'001'800; second += 15) {
      csv += fmt::format("{0},0,{1},97,0.85,0.03,625,1980\n{0},1,{1},99,0.29,0.58,690,1695\n", second, model);
    }
    return WriteFile(Path("history.csv"), csv);
  }

  // Of a query with one result on the folder `data`.
  double Stored(const std::string& query) const {
    const Outcome outcome = RunKiln({"query", query, "--data", Path("data"), "--format", "csv"});
    EXPECT_EQ(std::ranges::count(outcome.output, '\n'), 2) << query << outcome.output << outcome.errors;
    return std::strtod(outcome.output.substr(outcome.output.rfind(',') + 1).c_str(), nullptr);
  }

  const TemporaryDirectory directory;
  const gpu::FakeNvml fake{3};
};

TEST_F(CardsTest, AProbeWithoutAGpuSaysSoInOneLine) {
  const Outcome outcome = Kiln({"probe", "--data", Path("data")});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.errors, testing::MatchesRegex("kiln: [^\n]*NVIDIA driver[^\n]*\n"));
  EXPECT_FALSE(std::filesystem::exists(Path("data")));
}

TEST_F(CardsTest, ARecordedCommandRunsAsItWouldAlone) {
  ChildProcess::Options options = OnFakeCards();
  options.input = WriteFile(Path("input"), "typed");
  const Outcome outcome = RunKiln({"record", "--", "sh", "-c", R"(cat; printf '[%s]' "$@"; echo said >&2; exit 7)",
                                   "sh", "a b", "$HOME;*", "", "--help", "--"},
                                  options);
  EXPECT_EQ(outcome.status, 7);
  EXPECT_EQ(outcome.output, "typed[a b][$HOME;*][][--help][--]");
  EXPECT_THAT(outcome.errors, AllOf(HasSubstr("said\n"), HasSubstr("on 3 GPUs")));

  // Those up to 28 that are blocked or ignored; glibc has higher ones of its own.
  const Words signals = {"sed", R"(/^Sig[BI]/!d; s/.*\(.......\)$/\1/)", "/proc/self/status"};
  ChildProcess alone(signals);
  alone.Wait();
  ASSERT_THAT(alone.Output(), testing::MatchesRegex("([0-9a-f]{7}\n){2}"));
  EXPECT_EQ(Kiln({"record", "--", signals[0], signals[1], signals[2]}).output, alone.Output());

  EXPECT_EQ(Kiln({"record", "--", Path("missing")}).status, 127);
  EXPECT_EQ(Kiln({"record", "--", Path("input")}).status, 126);
  EXPECT_EQ(Kiln({"record", "--label", "gpu=1", "--", "true"}).status, 2);
}

TEST_F(CardsTest, ARunIsStoredWhenASignalEndsIt) {
  fake.Set("* energy 5000\n1 power 412000");
  const std::string name = "a \"run\"";
  ChildProcess recorder(
      KilnCommand({"record", "--data", Path("data"), "--name", name, "--label", "commit=4f2a", "--gpu", "1,2",
                   "--interval", "100ms", "--", "sh", "-c", "sleep 1; echo up; exec sleep 600"}),
      OnFakeCards());
  ASSERT_TRUE(Eventually([&] { return recorder.Output() == "up\n"; }));
  fake.Set("0 energy 999000\n1 energy 7000\n2 energy 5500");
  recorder.Signal(SIGTERM);
  EXPECT_EQ(recorder.Wait(), 128 + SIGTERM);

  const auto last = [&](std::string_view metric, std::string_view more = "") {
    return Stored(fmt::format("last_over_time({}{{name='{}', commit='4f2a'{}}}[1h])", metric, name, more));
  };
  EXPECT_EQ(last("kiln_record_energy_joules"), 2.5);
  EXPECT_EQ(last("kiln_record_exit_status"), 128 + SIGTERM);
  EXPECT_EQ(last("kiln_record_gpus"), 2);
  EXPECT_GE(last("kiln_record_duration_seconds"), 1);
  EXPECT_EQ(last("DCGM_FI_DEV_POWER_USAGE", ", gpu='1'"), 412);
}

TEST_F(CardsTest, WithoutADriverARunHasNoEnergy) {
  fake.Set("* init no_driver");
  EXPECT_EQ(Kiln({"record", "--data", Path("data"), "--", "/bin/true"}).status, 0);
  EXPECT_EQ(Stored("kiln_record_gpus{name='true'}"), 0);
  EXPECT_EQ(Stored("absent(kiln_record_energy_joules)"), 1);
}

TEST_F(CardsTest, RunsOutliveAnOutageOfTheServer) {
  Server server;
  const auto recording = [&](const std::string& name, Words command) {
    command.insert(command.begin(), {"record", "--url", server.url(), "--spool", Path("spool"), "--name", name, "--"});
    return command;
  };
  server.CrashAndRestart([&] {
    const Outcome outcome = Kiln(recording("outer", KilnCommand(recording("inner", {"sh", "-c", "exit 3"}))));
    EXPECT_EQ(outcome.status, 3);
    EXPECT_THAT(outcome.errors, AllOf(HasSubstr("samples wait in"), HasSubstr("run-0"), HasSubstr("run-1")));
  });
  EXPECT_EQ(Kiln(recording("later", {"true"})).status, 0);
  EXPECT_THAT(RunKiln({"query", "kiln_record_exit_status", "--url", server.url()}).output,
              AllOf(HasSubstr("outer"), HasSubstr("inner"), HasSubstr("later")));
}

TEST_F(CardsTest, PowerChangesOnlyWithApplyAndIsRestored) {
  fake.Set("0 power_limit 650000");
  const std::string history = WriteHistory();
  EXPECT_THAT(Power({}).output, HasSubstr("cap 650 W, default 700 W, least 200 W, most 700 W"));
  EXPECT_THAT(Power({"--file", history}).output,
              AllOf(HasSubstr("a cap of 580 W and a clock of 1530 MHz"), HasSubstr("an estimate"),
                    HasSubstr("arithmetic set the pace"), HasSubstr("has no utilization")));
  EXPECT_THAT(fake.SetterCalls(), IsEmpty());
  EXPECT_FALSE(std::filesystem::exists(Path("power")));
  EXPECT_EQ(Power({"--apply"}).status, 2);

  ASSERT_EQ(RunKiln({"import", history, "--data", Path("data")}).status, 0);
  const Outcome applied = Power({"--data", Path("data"), "--apply", "--power-min-watts", "600", "--format", "json"});
  EXPECT_EQ(applied.status, 0) << applied.errors;
  EXPECT_THAT(applied.output, HasSubstr(R"("set_by_kiln":{"limit_watts":600,"sm_clock_mhz":1530})"));
  EXPECT_EQ(Power({"--restore"}).status, 0);
  EXPECT_THAT(fake.SetterCalls(),
              ElementsAre("0 nvmlDeviceSetApplicationsClocks 3201 1530", "0 nvmlDeviceSetPowerManagementLimit 600000",
                          "0 nvmlDeviceResetApplicationsClocks", "0 nvmlDeviceSetPowerManagementLimit 650000"));
}

TEST_F(CardsTest, PowerSetsNoCardByAnothersHistoryAndTellsARefusalInOneLine) {
  EXPECT_EQ(Power({"--file", WriteHistory("NVIDIA A100"), "--apply"}).status, 0);
  EXPECT_THAT(fake.SetterCalls(), IsEmpty());
  fake.Set("* set denied");
  const Outcome refused = Power({"--file", WriteHistory(), "--apply"});
  EXPECT_EQ(refused.status, 1);
  EXPECT_EQ(refused.errors, "kiln: cannot set the clock of GPU 0: no permission; the driver allows that to root\n");
}

TEST_F(CardsTest, PowerTellsTheWorkloadsOfARealCardApartWithoutADriver) {
  fake.Set("* init no_driver");
  const auto advise = [&](const char* start, const char* end) {
    return Power({"--file", "examples/h200_workloads.csv", "--start", start, "--end", end, "--min-busy", "10s",
                  "--format", "json"})
        .output;
  };
  EXPECT_THAT(advise("1798189611", "1798189625"), HasSubstr(R"("sm_clock_mhz":1485,"verdict":"memory_bound")"));
  EXPECT_THAT(advise("1798189537", "1798189550"), HasSubstr(R"("advice":{"verdict":"compute_bound")"));
  EXPECT_THAT(advise("1798189685", "1798189700"), HasSubstr(R"("advice":{"verdict":"mixed")"));
  EXPECT_EQ(Power({}).status, 1);
}

TEST_F(CardsTest, TheAgentProbesOnlyAnIdleCardAndFollowsAdviceOnlyIfTold) {
  fake.Set("0 gpu_util 97\n0 memory_util 100\n0 gpm 0\n0 power 625000\n1 processes 4242:100");
  Words words = {"agent", "--listen",      "127.0.0.1:0", "--interval",     "100ms", "--probe-every",
                 "1s",    "--probe-idle",  "500ms",       "--power-window", "1s",    "--power-min-mhz",
                 "1800",  "--power-state", Path("power")};
  {
    ChildProcess agent(KilnCommand(words), OnFakeCards());
    ASSERT_TRUE(Eventually([&] {
      const std::string log = agent.Errors();
      return log.find("the probe of GPU 2 failed") != log.rfind("the probe of GPU 2 failed");
    })) << agent.Errors();
    EXPECT_THAT(agent.Errors(), AllOf(Not(HasSubstr("probe of GPU 0")), Not(HasSubstr("probe of GPU 1"))));
    EXPECT_THAT(fake.SetterCalls(), IsEmpty());
  }
  words.emplace_back("--power-follow");
  ChildProcess agent(KilnCommand(words), OnFakeCards());
  ASSERT_TRUE(Eventually([&] { return !fake.SetterCalls().empty(); })) << agent.Errors();
  EXPECT_EQ(fake.SetterCalls().front(), "0 nvmlDeviceSetApplicationsClocks 3201 1830");
  agent.Signal(SIGTERM);
  EXPECT_EQ(agent.Wait(), 0);
  EXPECT_THAT(Power({}).output, AllOf(Not(HasSubstr("application 1830")), Not(HasSubstr("set by Kiln"))));
}

}  // namespace
}  // namespace kiln::end_to_end
