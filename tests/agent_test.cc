#include <absl/strings/match.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <re2/re2.h>

#include <algorithm>
#include <csignal>
#include <set>

#include "gpu/test_nvml.h"
#include "harness.h"
#include "model/sample.h"
#include "net/test_server.h"

namespace kiln::end_to_end {
namespace {

class AgentTest : public ::testing::Test {
 protected:
  ChildProcess::Options Options() const {
    ChildProcess::Options options = {.environment = fake_.Environment()};
    options.environment.push_back("STATE_DIRECTORY=" + state_.path().string());
    return options;
  }

  Server& StartAgent(Words flags) {
    flags.insert(flags.begin(), {"agent", "--interval", "100ms"});
    return agent_.emplace(std::move(flags), Options());
  }

  // Returns once the agent has read that from all eight cards.
  void SetWatts(int watts) {
    fake_.Set(fmt::format("* power {}000", watts));
    const RE2 line(fmt::format(R"((DCGM_FI_DEV_POWER_USAGE\{{.*\}} {}\n){{8}})", watts));
    ASSERT_TRUE(Eventually([&] { return RE2::PartialMatch(agent_->client().Get("/metrics").body, line); }));
  }

  // For each card, the values that the server has.
  static std::vector<std::set<double>> WattsAt(Server& server) {
    std::vector<std::set<double>> cards;
    for (const auto& [labels, samples] :
         Query(server.client(), R"(DCGM_FI_DEV_POWER_USAGE{region="eu,west"}[1h])", Env::System().NowMs())) {
      std::set<double>& values = cards.emplace_back();
      for (const auto& [time_ms, bits] : samples) {
        EXPECT_EQ(time_ms % 100, 0);
        values.insert(FromBits(bits));
      }
    }
    return cards;
  }

  size_t SpooledRequests() const {
    return std::ranges::count(std::filesystem::recursive_directory_iterator(state_.path()), ".request",
                              [](const auto& entry) { return entry.path().extension(); });
  }

  gpu::FakeNvml fake_{8};
  TemporaryDirectory state_;
  std::optional<Server> agent_;
};

TEST_F(AgentTest, LosesNothingToAnOutageACrashOrAStop) {
  Server server;
  Server& agent = StartAgent({"--url", server.url(), "--label", "region=eu,west", "--label", "rack=7"});
  SetWatts(80);
  server.CrashAndRestart([&] {
    SetWatts(100);
    SetWatts(200);
    const size_t spooled = SpooledRequests();
    ASSERT_TRUE(Eventually([&] { return SpooledRequests() >= spooled + 3; }));
    agent.CrashAndRestart();
    SetWatts(300);
  });
  const auto all = [](const std::set<double>& watts) { return std::vector(8, watts); };
  EXPECT_TRUE(Eventually([&] { return WattsAt(server) == all({80, 100, 200, 300}); })) << agent.process().Errors();

  SetWatts(400);
  fake_.Set("5 all stuck");
  EXPECT_EQ(agent.Stop(SIGTERM), 0);
  if (SpooledRequests() > 0) agent.CrashAndRestart();  // The server was too slow for the stop.
  EXPECT_TRUE(Eventually([&] { return WattsAt(server) == all({80, 100, 200, 300, 400}); }));
}

TEST_F(AgentTest, PushesOverHttpsWithATokenThatItNeverShows) {
  const net::TestCertificate certificate("IP:127.0.0.1");
  const net::TestServer server([](const auto&) { return net::TestServer::Answer(401, "who?"); },
                               net::TestServer::Tls{certificate});
  const std::string token = WriteFile(state_.path() / "token", "s3cret-1\r\n");
  Server& agent = StartAgent({"--url", server.url(), "--bearer-token-file", token, "--ca-file",
                              WriteFile(state_.path() / "ca.pem", certificate.cert)});
  const auto sends = [&](std::string_view header) {
    return Eventually(
        [&] { return !server.requests().empty() && server.requests().back().Header("authorization") == header; });
  };
  EXPECT_TRUE(sends("Bearer s3cret-1")) << agent.process().Errors();
  WriteFile(token, "s3cret-2");
  EXPECT_TRUE(sends("Bearer s3cret-2"));
  EXPECT_EQ(agent.Stop(SIGTERM), 0);
  EXPECT_THAT(agent.process().Errors(), ::testing::HasSubstr("answered 401 who?"));
  EXPECT_THAT(agent.process().Errors(), ::testing::Not(::testing::HasSubstr("s3cret")));
  EXPECT_GT(SpooledRequests(), 0U);
}

TEST_F(AgentTest, ServesMetricsThatPromtoolReads) {
  KILN_NEEDS_PEERS("promtool");
  fake_.Set("0 mig 1:3g.71gb\n1 processes 4000000000:5");
  Server& agent = StartAgent({"--label", "note=a\"b\\c"});
  SetWatts(123);
  const std::string path = WriteFile(state_.path() / "metrics", agent.client().Get("/metrics").body);
  ChildProcess promtool({PeerProgram("promtool"), "check", "metrics"}, {.input = path});
  // Status 3 is for faults of style, which dcgm-exporter's names have.
  EXPECT_EQ(promtool.Wait(), 3) << promtool.Errors();
  EXPECT_EQ(agent.client().Get("/other").status, 404);
  EXPECT_EQ(SpooledRequests(), 0U);
}

TEST_F(AgentTest, RunsInsideTheServer) {
  Server server({"serve", "--data", state_.path() / "data", "--device", "cpu", "--agent", "--agent-interval", "100ms",
                 "--label", "region=eu,west"},
                Options());
  EXPECT_TRUE(Eventually([&] { return WattsAt(server) == std::vector(8, std::set<double>{80}); }));
  EXPECT_EQ(server.Stop(SIGTERM), 0);

  fake_.Set("* init no_driver");
  Server without({"serve", "--data", state_.path() / "data", "--device", "cpu", "--agent"}, Options());
  EXPECT_THAT(without.process().Errors(), ::testing::HasSubstr("--agent watches no GPU"));
  EXPECT_EQ(WattsAt(without).size(), 8U);
}

TEST_F(AgentTest, SaysInOneLineThatThereIsNoDriver) {
  const auto expect_one_line = [](const ChildProcess::Options& options, std::string_view cause) {
    const Outcome outcome = RunKiln({"agent", "--listen", "127.0.0.1:0"}, options);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_EQ(std::ranges::count(outcome.errors, '\n'), 1) << outcome.errors;
    EXPECT_THAT(outcome.errors, ::testing::HasSubstr(cause));
  };
  fake_.Set("* count 0");
  expect_one_line(Options(), "finds no GPU");
  fake_.Set("* init no_driver");
  expect_one_line(Options(), "Driver Not Loaded");
  WriteFile(state_.path() / gpu::Nvml::kLibrary, "");
  expect_one_line({.environment = {"LD_LIBRARY_PATH=" + state_.path().string()}}, "no NVIDIA driver was found");
}

TEST_F(AgentTest, NamesAWrongFlag) {
  fake_.Set("* init no_driver");
  for (Words words : std::vector<Words>{{"--interval", "50ms"},
                                        {"--label", "gpu=1"},
                                        {"--label", "region"},
                                        {"--label", "a=1,a=2"},
                                        {"--topic", "t"},
                                        {"--spool-bytes", "1"},
                                        {"--url", "ftp://me:s3cret@127.0.0.1"},
                                        {"--host-root", state_.path() / "none"}}) {
    words.insert(words.begin(), "agent");
    const Outcome outcome = RunKiln(words, Options());
    EXPECT_EQ(outcome.status, 2) << outcome.errors;
    EXPECT_TRUE(absl::StrContains(outcome.errors, words[1]) && !absl::StrContains(outcome.errors, "s3cret"))
        << outcome.errors;
  }
}

}  // namespace
}  // namespace kiln::end_to_end
