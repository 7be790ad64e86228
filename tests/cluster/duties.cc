#include "duties.h"

#include <absl/strings/match.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <re2/re2.h>

#include <set>

#include "base/time.h"

namespace kiln::end_to_end {
namespace {

constexpr std::string_view kDutyRules = R"(groups:
- name: duty
  interval: 1s
  rules:
  - {record: tick, expr: vector(1)}
  - {alert: Busy, expr: DCGM_FI_DEV_GPU_UTIL > 50, for: 2s}
)";

// A scrape that times out on a loaded machine ends its target's series, and a sample with a time of its own is spared.
std::string AnswerAsExporter(const net::TestServer::Request& /*request*/) {
  return net::TestServer::Answer(
      200,
      fmt::format("DCGM_FI_DEV_GPU_UTIL{{gpu=\"0\",UUID=\"GPU-0\",Hostname=\"h\"}} 90 {}\n", Env::System().NowMs()));
}

}  // namespace

Duties::Duties()
    : exporter_(AnswerAsExporter),
      alertmanager_([](const net::TestServer::Request& /*request*/) { return net::TestServer::Answer(200, ""); }) {
  WriteFile(directory_.path() / "rules.yml", kDutyRules);
  WriteFile(
      directory_.path() / "prometheus.yml",
      fmt::format("rule_files: [rules.yml]\n"
                  "scrape_configs: [{{job_name: gpus, scrape_interval: 1s, static_configs: [{{targets: ['{}']}}]}}]",
                  exporter_.address()));
}

Words Duties::Flags() const {
  return {"--config.file",     directory_.path() / "prometheus.yml",
          "--alertmanager",    alertmanager_.url(),
          "--doctor-interval", "1s"};
}

void Duties::ExpectTheyGoOn(TestCluster& cluster, const std::string& frozen) {
  Words ids = cluster.ids();
  std::erase(ids, frozen);
  const double began = Seconds(Env::System().NowMs());
  for (const std::string_view series : {"tick", "up", R"(kiln_doctor_findings{kind="idle"})", "ALERTS_FOR_STATE"}) {
    Await(series, [&] {
      return OnlyValue(cluster.Get(ids[0], "/api/v1/query", {{"query", fmt::format("timestamp({})", series)}})) > began;
    });
  }
  if (first_alerts_.empty()) {
    Await("the alert", [&] { return !alertmanager_.requests().empty(); });
    first_alerts_ = cluster.Get(ids[0], "/api/v1/alerts").body;
    EXPECT_THAT(first_alerts_, testing::HasSubstr(R"("state":"firing")"));
  }
  if (!frozen.empty()) ids.resize(1);  // Each would wait for its report.
  for (const std::string& id : ids) {
    EXPECT_EQ(cluster.Get(id, "/api/v1/alerts").body, first_alerts_) << id;
    Await("the rules of " + id,
          [&] { return absl::StrContains(cluster.Get(id, "/api/v1/rules").body, R"("health":"ok")"); });
  }
}

std::string Duties::FindEvaluator(TestCluster& cluster) const {
  Words evaluators;
  Await("one node to evaluate the rules", [&] {
    evaluators = cluster.ids();
    std::erase_if(evaluators, [&](const std::string& id) {
      return !absl::StrContains(cluster.Get(id, "/metrics").body, "\nprometheus_rule_evaluations_total");
    });
    return evaluators.size() == 1;
  });
  return evaluators.front();
}

void Duties::ExpectDoneOnce(TestCluster& cluster) const {
  const auto ask = [&](const std::string& query) {
    return OnlyValue(cluster.Get(cluster.ids().front(), "/api/v1/query", {{"query", query}}));
  };
  for (const std::string window : {"ticks", "scrapes", "visits"}) {
    EXPECT_EQ(ask("max_over_time(" + window + "_count[1h])"), 1) << window;
  }
  // From its first sample on, the series has a value at each step.
  EXPECT_EQ(ask("sum(count_over_time((count_over_time(up[1h]) unless up)[1h:400ms]))"), 0);

  std::set<std::string> starts;
  for (const net::TestServer::Request& request : alertmanager_.requests()) {
    std::string start;
    std::string end;
    ASSERT_TRUE(RE2::PartialMatch(request.body, R"x("startsAt":"([^"]+)".*"endsAt":"([^"]+)")x", &start, &end));
    starts.insert(start);
    EXPECT_GT(ParseRfc3339(end).value_or(0), ParseRfc3339(start).value_or(0) + 4 * kMinuteMs - 1) << request.body;
  }
  EXPECT_THAT(starts, testing::SizeIs(1));
  EXPECT_EQ(ask("changes(ALERTS_FOR_STATE[1h])"), 0);
}

}  // namespace kiln::end_to_end
