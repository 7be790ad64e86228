#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <re2/re2.h>

#include <filesystem>
#include <set>
#include <utility>

#include "promql/testing/oracle/oracle.h"
#include "promql/testing/random_query.h"
#include "promql/testing/script_runner.h"
#include "remote_promql.h"
#include "sim/fleet.h"
#include "sim/troubled_fleet.h"
#include "steps.h"
#include "storage/test_setting.h"

namespace kiln::end_to_end {
namespace {

class ClusterSubject : public promql::Subject {
 public:
  explicit ClusterSubject(TestCluster& cluster) : cluster_(cluster) {}

  server::HttpClient& NextClient() { return cluster_[ids_[turn_++ % ids_.size()]].client(); }

  void Clear() override {
    if (!std::exchange(is_loaded, false)) return;
    const server::Response reply =
        NextClient().PostForm("/api/v1/admin/tsdb/delete_series", {{"match[]", R"({__name__=~".*"})"}});
    EXPECT_EQ(reply.status, 204) << reply.body;
  }
  void Load(std::span<const promql::Series> series) override {
    is_loaded = true;
    ingest::RemoteWriteSink sink = promql::SinkOf(NextClient());
    promql::WriteSeries(sink, series);
  }
  promql::Answer Ask(const promql::Query& query) override { return promql::Ask(NextClient(), query); }

  bool is_loaded = true;

 private:
  TestCluster& cluster_;
  const Words ids_ = cluster_.ids();
  size_t turn_ = 0;
};

void FlushAt(server::HttpClient& client) {
  const server::Response reply = client.Post("/api/v1/admin/flush", "");
  EXPECT_EQ(reply.status, 204) << reply.body;
}

// But for the time that it took. Returns the body.
std::string ExpectSameBody(Server& single, ClusterSubject& cluster, std::string_view path,
                           const server::Fields& parameters = {}) {
  const auto ask = [&](server::HttpClient& client) {
    server::Response reply = client.Get(path, parameters);
    EXPECT_EQ(reply.status, 200) << path << reply.body;
    RE2::Replace(&reply.body, R"(("effort":\{[^}]*"seconds":)[^,]+)", R"(\1)");
    return reply.body;
  };
  std::string expected = ask(single.client());
  EXPECT_EQ(ask(cluster.NextClient()), expected) << path;
  return expected;
}

uint64_t SamplesInTiers(server::HttpClient& client) {
  const std::string tiers = client.Get("/api/v1/status/tiers").body;
  uint64_t total = 0;
  std::string_view rest = tiers;
  for (uint64_t samples = 0; RE2::FindAndConsume(&rest, R"("samples":(\d+))", &samples);) total += samples;
  return total;
}

}  // namespace

void ExpectScriptsToHold(TestCluster& cluster) {
  ClusterSubject subject(cluster);
  for (const std::filesystem::path& scripts :
       {std::filesystem::path(promql::kOwnScripts), promql::SharedFolder() / "scripts"}) {
    BeginStep(fmt::format("the scripts of {}{}", scripts.string(), exists(scripts) ? "" : " are absent"));
    if (!exists(scripts)) continue;
    const promql::ScriptOutcome outcome = promql::RunScriptsAt(scripts, subject, promql::Repeats::kNone);
    fmt::print("{} cases passed\n", outcome.passed);
    EXPECT_GT(outcome.passed, 0);
    if (!outcome.failures.empty()) ADD_FAILURE() << fmt::to_string(fmt::join(outcome.failures, "\n"));
  }
  subject.Clear();
}

// The fleet and the queries are those on which tests/differential holds Prometheus and a single node to the oracle.
void ExpectRandomQueriesToHold(TestCluster& cluster) {
  using promql::kShape;
  constexpr int kFaultsMax = 10;
  BeginStep("random queries");
  ClusterSubject subject(cluster);
  Server single;
  promql::Dice dice(Setting("KILN_SEED", 0));
  const std::vector<promql::Series> fleet = MakeAwkwardFleet(kShape, dice);
  const int64_t sealed_ms = kShape.times.max_ms - kHourMs;
  for (server::HttpClient* client : {&single.client(), &subject.NextClient()}) {
    promql::Write(*client, fleet, {kShape.times.min_ms - kMinuteMs, sealed_ms});
    FlushAt(*client);
    promql::Write(*client, fleet, {sealed_ms + 1, kShape.times.max_ms + kMinuteMs});
  }

  promql::oracle::Tally tally;
  int faults = 0;
  for (uint32_t i = 0, queries = Setting("KILN_QUERIES", 600); i < queries && faults < kFaultsMax; ++i) {
    const auto [query, plain] = MakeRandomQuery(kShape.times, dice);
    const promql::oracle::Outcome outcome = promql::oracle::Evaluate(fleet, plain);
    tally.Add(outcome);
    const std::string fault = promql::oracle::FindFault(outcome, [&] { return subject.Ask(query); });
    faults += fault.empty() ? 0 : 1;
    EXPECT_EQ(fault, "") << promql::Describe(query);
  }
  fmt::print("{}\n", tally.Describe());
  EXPECT_TRUE(tally.IsTelling());

  ExpectSameBody(single, subject, "/api/v1/series", {{"match[]", R"({job!=""})"}});
  ExpectSameBody(single, subject, "/api/v1/labels");
  ExpectSameBody(single, subject, "/api/v1/label/instance/values");
  ExpectSameBody(single, subject, "/api/v1/status/tsdb");
  const auto exported = [](server::HttpClient& client) {
    const std::string csv = client.Get("/api/v1/export", {{"match[]", "owner"}, {"format", "csv"}}).body;
    return std::multiset<std::string>(absl::StrSplit(csv, '\n'));
  };
  const std::multiset<std::string> rows = exported(single.client());
  EXPECT_GT(rows.size(), 100);
  EXPECT_TRUE(exported(subject.NextClient()) == rows);
  EXPECT_EQ(SamplesInTiers(subject.NextClient()), SamplesInTiers(single.client()));
  subject.Clear();
}

void ExpectTheDoctorToAgreeWithASingleNode(TestCluster& cluster) {
  BeginStep("the doctor and the fleet");
  ClusterSubject subject(cluster);
  Server single;
  const int64_t end_ms = promql::kStartMs + 30 * kDayMs;
  const sim::StoryOptions story = {.gpus = 32, .history = {end_ms - 2 * kHourMs + 1, end_ms}, .is_showcase = true};
  const sim::TroubledFleet fleet(story, 30 * kSecondMs, kMinuteMs);
  for (server::HttpClient* client : {&single.client(), &subject.NextClient()}) {
    ingest::RemoteWriteSink sink = promql::SinkOf(*client);
    fleet.Feed(story.history, sink);
  }
  // Neither is given a time, so the cluster must know where all its samples end.
  EXPECT_THAT(ExpectSameBody(single, subject, "/api/v1/doctor"),
              testing::AllOf(testing::HasSubstr(R"("gpus":32)"), testing::HasSubstr(R"("kind":)")));
  EXPECT_THAT(ExpectSameBody(single, subject, "/api/v1/fleet"), testing::HasSubstr(sim::HostName(3)));
  subject.Clear();
}

}  // namespace kiln::end_to_end
