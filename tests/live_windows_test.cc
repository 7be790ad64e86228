#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "harness.h"
#include "model/sample.h"

namespace kiln::end_to_end {
namespace {

constexpr std::string_view kLiveConfig = R"(
device: cpu
live_windows:
  - {name: u, match: 'util{region!="test"}', by: [region], bin: 10s, window: 1m, drop_raw: true}
)";

TEST(LiveWindows, CountARequestOnceThroughACrash) {
  const TemporaryDirectory directory;
  Server server({"serve", "--data", directory.path() / "data", "--config",
                 WriteFile(directory.path() / "kiln.yml", kLiveConfig)});
  const auto post = [&](const std::string& key, int64_t time_s) {
    const std::string event =
        R"({"timestamp":)" + std::to_string(time_s) + R"(,"region":"eu","gpu":0,"power":300,"util":)";
    return server.client().Post("/api/v1/events", event + "40}\n" + event + "60}\n", {{"Idempotency-Key", key}}).status;
  };
  const auto total = [&](const std::string& query) {
    const SeriesBits answer = Query(server.client(), "sum(" + query + ") or vector(0)", 1'700'000'600'000);
    return FromBits(answer.begin()->second.begin()->second);
  };
  EXPECT_EQ(post("a", 1'700'000'000), 204);
  EXPECT_EQ(post("a", 1'700'000'000), 204);
  EXPECT_EQ(post("b", 1'700'000'500), 204);
  server.CrashAndRestart();
  EXPECT_EQ(post("b", 1'700'000'500), 204);
  EXPECT_EQ(post("c", 1'700'000'495), 204);
  EXPECT_EQ(post(std::string(256, 'k'), 1'700'000'500), 400);

  EXPECT_EQ(total("sum_over_time(u_count{region='eu'}[1h])"), 6);
  EXPECT_EQ(total("sum_over_time(u_sum[1h])"), 300);
  EXPECT_EQ(total("u_min"), 40);
  EXPECT_EQ(total("u_max"), 60);
  EXPECT_EQ(total("count_over_time(util[1h])"), 0);
  EXPECT_EQ(total("count_over_time(power[1h])"), 3);
  EXPECT_THAT(server.client().Get("/metrics").body,
              testing::HasSubstr(R"(kiln_live_window_events_total{outcome="redelivered",window="u"} 2)"));
}

TEST(LiveWindows, ABadRuleIsNamedWithItsLine) {
  const TemporaryDirectory directory;
  for (const auto& [rule, cause] : {std::pair("{name: u, match: x, bin: 1s, window: 3h}", "at most 8000 bins"),
                                    {"{name: u, match: 'x{', bin: 1s, window: 1m}", "parse error"},
                                    {"{name: u, match: x, bin: 1s, windw: 1m}", "windw"},
                                    {"{name: ok, match: y, bin: 1s, window: 1m}", "two live windows are named ok"}}) {
    const std::string rules = std::string("- {name: ok, match: x, bin: 1s, window: 1m}\n- ") + rule;
    const Outcome outcome = RunKiln({"serve", "--data", directory.path() / "data", "--listen", "127.0.0.1:0",
                                     "--live-windows", WriteFile(directory.path() / "rules.yml", rules)});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.errors, testing::AllOf(testing::HasSubstr("rules.yml:2:"), testing::HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace kiln::end_to_end
