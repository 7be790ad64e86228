// Kiln on itself: its metrics, the series that it stores of them, and its explanation of a query.
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <re2/re2.h>
#include <simdjson.h>

#include <csignal>

#include "harness.h"
#include "tiers.h"

namespace kiln::end_to_end {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

// 300 series of `v` at 10 s, from a midnight long ago.
TestSamples OldHistory(int ticks) {
  TestSamples samples;
  for (int id = 0; id < 300; ++id) {
    for (int tick = 0; tick < ticks; ++tick) {
      samples.push_back({"v", id, kMidnightMs + tick * 10 * kSecondMs, (id * 31 + tick * tick * 7) % 256 * 1.0});
    }
  }
  return samples;
}

std::vector<uint64_t> TierSamples(server::HttpClient& client) {
  simdjson::dom::parser parser;
  const simdjson::dom::element data = parser.parse(client.Get("/api/v1/status/tiers").body)["data"];
  return {data["head"]["samples"], uint64_t(data["hot"]["samples"]) + uint64_t(data["warm"]["samples"]),
          data["cold"]["samples"]};
}

bool HasResult(server::HttpClient& client, const std::string& query) {
  return !Query(client, query, Env::System().NowMs()).empty();
}

TEST(SelfTest, StoresItsMetricsAndLeavesAnOldHistoryAsItIs) {
  const TemporaryDirectory directory;
  const std::string data = directory.path() / "data";
  const std::string rules = WriteFile(directory.path() / "rules.yml", R"(groups:
- name: g
  interval: 100ms
  rules: [{record: recorded, expr: vector(1)}, {alert: Always, expr: vector(1)}])");
  const Server target;
  // Its ready page is not metrics, so the scrape gives only `up` and its like.
  Server server({"serve", "--data", data, "--retention", "1d", "--self-metrics-interval", "50ms", "--rules", rules,
                 "--scrape", target.url() + "/-/ready", "--scrape-interval", "100ms"});
  Write(server.client(), OldHistory(2));
  for (const char* query :
       {R"(kiln_ingest_samples_total{job="kiln"} == 600)", "process_resident_memory_bytes > 1e6",
        "process_cpu_seconds_total > 0", "kiln_log_write_seconds_total > 0", "recorded", "ALERTS", "up"}) {
    ASSERT_TRUE(Eventually([&] { return HasResult(server.client(), query); })) << query;
  }
  const std::vector<uint64_t> in_head = {600, 0, 0};
  EXPECT_EQ(TierSamples(server.client()), in_head);
  server.CrashAndRestart();
  EXPECT_EQ(TierSamples(server.client()), in_head);
  Flush(server.client());
  EXPECT_THAT(TierSamples(server.client()), testing::ElementsAre(0, 600, 0));
  EXPECT_TRUE(HasResult(server.client(), "max_over_time(kiln_ingest_samples_total[1h]) == 600"));
  EXPECT_EQ(server.Stop(SIGTERM), 0);
  EXPECT_THAT(RunKiln({"query", "count(v)", "--data", data}).output, HasSubstr("2024-10-04T00:00:10Z  300"));
}

TEST(SelfTest, CountsRefusedWrites) {
  Server server;
  EXPECT_EQ(server.client().Post("/api/v1/events", "nonsense", {{"Content-Type", "application/x-ndjson"}}).status, 400);
  Write(server.client(), OldHistory(1));
  EXPECT_EQ(OwnMetric(server.client(), R"(kiln_writes_refused_total{cause="invalid"})"), 1);
  EXPECT_EQ(OwnMetric(server.client(), R"(kiln_writes_refused_total{cause="unavailable"})"), 0);
  EXPECT_EQ(OwnMetric(server.client(), "kiln_write_duration_seconds_count"), 2);
}

// The first scan in the plan of an instant query.
struct ExplainedScan {
  ExplainedScan(server::HttpClient& client, const std::string& query, int64_t time_ms) {
    const server::Response reply =
        client.Get("/api/v1/query", {{"query", query}, {"time", FormatRfc3339(time_ms)}, {"explain", "true"}});
    simdjson::dom::parser parser;
    const simdjson::dom::element scan = parser.parse(reply.body).at_pointer("/data/plan/4/scans/0");
    for (const auto [tier, count] : simdjson::dom::object(scan["samples"])) samples += uint64_t(count);
    bytes = scan["bytes"];
  }

  uint64_t samples = 0;
  double bytes = 0;
};

TEST(SelfTest, ExplainsTheBytesThatAScanNeeds) {
  Server server;
  Write(server.client(), OldHistory(720));
  Flush(server.client());
  const double stored = OwnMetric(server.client(), R"(kiln_tier_bytes{tier="warm"})") +
                        OwnMetric(server.client(), R"(kiln_tier_bytes{tier="hot"})");
  const auto explain = [&](const char* query) {
    return ExplainedScan(server.client(), query, kMidnightMs + 2 * kHourMs - 1);
  };
  EXPECT_EQ(explain("stddev_over_time(v[2h])").samples, 300 * 720);
  EXPECT_NEAR(explain("stddev_over_time(v[2h])").bytes, stored, stored / 20);
  EXPECT_NEAR(explain("sum(sum_over_time(v[1h]))").bytes, stored / 2, stored / 10);
  EXPECT_EQ(explain("sum_over_time(v[2h])").bytes, 300 * 48);  // The directory entries answer.
  EXPECT_LT(explain("v").bytes, stored / 5);
  EXPECT_EQ(server.client().Get("/api/v1/query", {{"query", "1"}, {"explain", "please"}}).status, 400);
}

TEST(SelfTest, ShowsThePlanBesideAnUnchangedAnswer) {
  const TemporaryDirectory directory;
  const std::string file = WriteFile(directory.path() / "v.csv", "ts,rack,v\n1000,a,1\n1060,a,2\n1060,b,4\n");
  const auto run = [&](const std::string& query, Words more) {
    more.insert(more.begin(), {"query", query, "--file", file});
    return RunKiln(more);
  };
  const std::string query = R"(sum by (rack) (sum_over_time(v{rack!="\x1b"}[5m])) > 1 + 2)";
  std::string shown = run(query, {"--explain"}).output;
  EXPECT_THAT(shown, ContainsRegex("[0-9]% of the RAM's measured ceiling of [0-9.]+ [MGT]B/s"));
  RE2::GlobalReplace(&shown, R"( +(cpu +|in )[0-9.]+ ms.*|\n.*about .*)", "");
  EXPECT_EQ(shown, run(query, {}).output + R"plan(
query
├─ parse and plan
├─ select series
└─ fetch and order the answer
   └─ >
      ├─ scan sum by (rack) (sum_over_time(v{rack!="\u001b"}[5m]))
      │     cpu read 3 samples of 2 series
      └─ +
         ├─ 1
         └─ 2
)plan");

  const Outcome csv = run(query, {"--explain", "--format", "csv"});
  EXPECT_EQ(csv.output, run(query, {"--format", "csv"}).output);
  EXPECT_THAT(csv.errors, HasSubstr("select series"));
  simdjson::dom::parser parser;
  EXPECT_EQ(parser.parse(run(query, {"--explain", "--format", "json"}).output)["data"]["plan"].get_array().size(), 9);
}

TEST(SelfTest, ExplainsEveryKindOfResultWithoutChangingIt) {
  Server server;
  Write(server.client(), OldHistory(3));
  for (const char* query : {"v[5m]", "'text'", "time()", "absent(nothing)", "max_over_time(v[2m:1m])", "topk(1, -v)",
                            "v[2m:1m]", "count_over_time(v[1s:1h])", "quantile_over_time(0.5, v[5m]) or on (id) v"}) {
    server::Fields parameters = {{"query", query}, {"time", FormatRfc3339(kMidnightMs + kMinuteMs)}};
    const std::string plain = server.client().Get("/api/v1/query", parameters).body;
    parameters.emplace_back("explain", "true");
    EXPECT_THAT(server.client().Get("/api/v1/query", parameters).body,
                testing::StartsWith(plain.substr(0, plain.size() - 2) + R"(,"plan":[{"depth":0,"operation":"query")"));
  }
}

}  // namespace
}  // namespace kiln::end_to_end
