// What deploy/ ships works with the real `kiln`.
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>
#include <re2/re2.h>
#include <simdjson.h>

#include "base/time.h"
#include "cli/answer.h"
#include "harness.h"

namespace kiln::end_to_end {
namespace {

// With the values that Grafana gives its variables, for an hour of the whole fleet.
std::string Filled(std::string_view query) {
  return absl::StrReplaceAll(query,
                             {{"$__rate_interval", "40s"}, {"$__range", "1h"}, {"$region", ".*"}, {"$host", ".*"}});
}

bool HasANumber(const std::string& body) {
  return std::ranges::any_of(cli::ReadAnswer(body).series, [](const cli::Answer::Series& series) {
    return std::ranges::any_of(series.points, [](const auto& point) { return std::isfinite(std::stod(point.value)); });
  });
}

TEST(Deploy, EveryQueryOfTheDashboardsHasDataOnTheDemo) {
  Server demo(
      {"demo", "--gpus", "192", "--history", "1h", "--self-metrics-interval", "100ms", "--doctor-interval", "1s"});
  size_t queries = 0;
  size_t variables = 0;
  for (const auto& file : std::filesystem::directory_iterator("deploy/grafana/dashboards")) {
    simdjson::dom::parser parser;
    const simdjson::dom::element dashboard = parser.load(file.path().string());
    for (const simdjson::dom::element variable : dashboard["templating"]["list"]) {
      std::string selector;
      std::string label;
      if (std::string_view(variable["type"]) != "query") continue;
      ASSERT_TRUE(RE2::FullMatch(Filled(variable["query"]), R"(label_values\((.+), (\w+)\))", &selector, &label));
      EXPECT_THAT(demo.client().Get("/api/v1/label/" + label + "/values", {{"match[]", selector}}).body,
                  testing::HasSubstr(R"("data":[")"));
      ++variables;
    }
    for (const simdjson::dom::element panel : dashboard["panels"]) {
      for (const simdjson::dom::element target : panel["targets"]) {
        const std::string query = Filled(target["expr"]);
        const bool is_instant = target["instant"].error() == simdjson::SUCCESS;
        server::Response reply;
        EXPECT_TRUE(Eventually([&] {
          const int64_t now_ms = Env::System().NowMs();
          reply = demo.client().PostForm(is_instant ? "/api/v1/query" : "/api/v1/query_range",
                                         {{"query", query},
                                          {"start", FormatRfc3339(now_ms - kHourMs)},
                                          {"end", FormatRfc3339(now_ms)},
                                          {"step", "60"}});
          return reply.status != 200 || HasANumber(reply.body);
        })) << query;
        EXPECT_EQ(reply.status, 200) << query << ": " << reply.body;
        ++queries;
      }
    }
  }
  EXPECT_GT(queries, 30);
  EXPECT_GT(variables, 0);
}

TEST(Deploy, PromtoolAcceptsTheRulesAndTheyFire) {
  KILN_NEEDS_PEERS("promtool");
  for (const Words& words : {Words{"check", "deploy/alerts.yml"}, {"test", "deploy/alerts_test.yml"}}) {
    ChildProcess promtool({PeerProgram("promtool"), words[0], "rules", words[1]}, {});
    EXPECT_EQ(promtool.Wait(), 0) << promtool.Output() << promtool.Errors();
  }
}

// A misspelt name makes a rule that never fires.
TEST(Deploy, TheRulesNameRealMetrics) {
  const TemporaryDirectory data;
  Server kiln({"serve", "--data", data.path(), "--rules", "deploy/alerts.yml"});
  const std::string known =
      kiln.client().Get("/metrics").body + ReadFile("docs/streams.md") + ReadFile("docs/doctor.md");
  const std::string rules = ReadFile("deploy/alerts.yml");
  size_t names = 0;
  std::string name;
  for (std::string_view rest = rules; RE2::FindAndConsume(&rest, R"((kiln_\w+))", &name); ++names) {
    EXPECT_TRUE(RE2::PartialMatch(known, "\\b" + name + "\\b")) << name;
  }
  EXPECT_GT(names, 10);
}

TEST(Deploy, TheUnitsAndManifestsGiveRealFlags) {
  for (const auto& [command, file] : {std::pair("serve", "systemd/kiln.service"),
                                      {"serve", "kubernetes/server.yaml"},
                                      {"agent", "systemd/kiln-agent.service"},
                                      {"agent", "kubernetes/agent.yaml"}}) {
    const std::string help = RunKiln({command, "--help"}).output;
    const std::string text = ReadFile(std::filesystem::path("deploy") / file);
    std::string flag;
    for (std::string_view rest = text; RE2::FindAndConsume(&rest, R"( (--[\w.-]+))", &flag);) {
      EXPECT_THAT(help, testing::HasSubstr(flag + " ")) << file;
    }
    EXPECT_FALSE(flag.empty()) << file;
  }
}

}  // namespace
}  // namespace kiln::end_to_end
