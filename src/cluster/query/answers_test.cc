// A cluster's answers are a single node's. KILN_SEED tries other cases, and KILN_QUERIES sets how many are asked.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cluster/partitioning.h"
#include "cluster/query/test_cluster.h"
#include "compute/emulated_accelerator.h"
#include "promql/testing/awkward_fleet.h"
#include "promql/testing/oracle/oracle.h"
#include "promql/testing/random_query.h"
#include "promql/testing/script_runner.h"
#include "storage/test_setting.h"

namespace kiln::cluster {
namespace {

using promql::Series;

promql::Answer AskNode(TestCluster& cluster, size_t node, const promql::Query& query) {
  return promql::AnswerOf(promql::Evaluate(*cluster.node(node).federation().NewReader({}), query));
}

class ClusterSubject : public promql::Subject {
 public:
  void Clear() override { cluster_.Clear(); }
  void Load(std::span<const Series> series) override { promql::WriteSeries(cluster_, series); }
  promql::Answer Ask(const promql::Query& query) override { return AskNode(cluster_, asked_++ % 2, query); }

 private:
  TestCluster cluster_{{.partitions = 3, .nodes_per_set = 2}};
  size_t asked_ = 0;
};

void ExpectScriptsToPass(const std::filesystem::path& path) {
  ClusterSubject subject;
  const promql::ScriptOutcome outcome = promql::RunScriptsAt(path, subject);
  EXPECT_GT(outcome.passed, 0);
  EXPECT_TRUE(outcome.failures.empty()) << fmt::to_string(fmt::join(outcome.failures, "\n"));
}

TEST(ClusterScripts, Own) { ExpectScriptsToPass(promql::kOwnScripts); }

TEST(ClusterScripts, Prometheus) {
  const std::filesystem::path folder = promql::SharedFolder() / "scripts";
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << folder << " is absent";
  ExpectScriptsToPass(folder);
}

void ExpectAgreementWithOracle(TestCluster::Shape shape, uint64_t test) {
  constexpr int kFaultsMax = 10;
  const TimeRange times = {-kHourMs, 2 * kHourMs};
  promql::Dice dice(Setting("KILN_SEED", 0) * 16 + test);
  const std::vector<Series> fleet =
      promql::MakeAwkwardFleet({.hosts = 6, .gpus_per_host = 3, .times = times, .interval_ms_min = 5000}, dice);
  TestCluster cluster(std::move(shape));
  promql::WriteSeries(cluster, fleet);
  promql::oracle::Tally tally;
  const uint32_t queries = Setting("KILN_QUERIES", 400);
  for (uint32_t i = 0, faults = 0; i < queries && faults < kFaultsMax; ++i) {
    if (i == queries / 2) cluster.Flush();
    const promql::RandomQuery made = promql::MakeRandomQuery(times, dice);
    const promql::oracle::Outcome outcome = promql::oracle::Evaluate(fleet, made.plain);
    const std::string fault = promql::oracle::FindFault(outcome, [&] { return AskNode(cluster, i % 3, made.query); });
    EXPECT_EQ(fault, "") << promql::Describe(made.query);
    faults += fault.empty() ? 0 : 1;
    tally.Add(outcome);
  }
  EXPECT_TRUE(tally.IsTelling()) << tally.Describe();
}

TEST(ClusterAgreesWithOracle, OnTheCpu) { ExpectAgreementWithOracle({.partitions = 7}, 1); }
TEST(ClusterAgreesWithOracle, OnEmulatedGpus) {
  ExpectAgreementWithOracle({.partitions = 4, .accelerator = compute::NewEmulatedAccelerator()}, 2);
}

// The hash decides where stored data lies.
TEST(ClusterPartitions, NeverChangeAndPassOverMetadata) {
  const auto partition_of = [](std::vector<Label> labels) {
    std::string key;
    AppendLabelKey(labels, key);
    return ClusterPartitionOf(key, kClusterPartitionsMax);
  };
  EXPECT_EQ(partition_of({}), 0xef46db37U >> 22);  // The published XXH64 of no bytes.
  EXPECT_EQ(partition_of({{"gpu", "3"}, {"host", "n1"}}), 98);
  EXPECT_EQ(partition_of({{"__type__", "gauge"}, {"__unit__", "watts"}, {"gpu", "3"}, {"host", "n1"}}), 98);
}

// A minute of whole numbers from each of some hosts, in two regions.
std::vector<Series> PlainFleet(int hosts) {
  promql::Dice dice(7);
  std::vector<Series> fleet;
  for (int host = 0; host < hosts; ++host) {
    for (const char* metric : {"used", "free"}) {
      Series& series = fleet.emplace_back(
          Series{{{"__name__", metric}, {"host", fmt::format("h{}", host)}, {"region", host % 2 == 0 ? "eu" : "us"}}});
      for (int second = host % 5; second < 60; ++second)
        series.samples.Add(second * kSecondMs, static_cast<double>(dice.Between(1, 4)));
    }
  }
  return fleet;
}

promql::Query OverTheMinute(std::string text) {
  return {.text = std::move(text), .start_ms = 0, .end_ms = kMinuteMs, .step_ms = 10 * kSecondMs};
}

std::string Spelled(const promql::Answer& answer) {
  std::string text;
  for (const auto& [labels, samples] : answer.series) {
    text += fmt::format("{} {} {}\n", promql::Describe(labels), samples.times_ms, samples.values);
  }
  return text;
}

TEST(ClusterTraffic, OfAggregatesDoesNotGrowWithTheFleet) {
  TestCluster small({});
  TestCluster large({});
  promql::WriteSeries(small, PlainFleet(100));
  promql::WriteSeries(large, PlainFleet(1000));
  const auto bytes_of = [](TestCluster& cluster, const std::string& query) {
    const uint64_t before = cluster.node(0).federation().counts().received_bytes;
    EXPECT_FALSE(AskNode(cluster, 0, OverTheMinute(query)).series.empty()) << query;
    return cluster.node(0).federation().counts().received_bytes - before;
  };
  for (const char* query :
       {"avg by (region) (avg_over_time(used[10s]))", "max(used / (used + free))", "count(used > 2 and free)",
        "sum(clamp_max(-used, -2) * time())", "stddev by (region) (used)", "count_values(\"n\", used)",
        "topk(1, max_over_time(used[1m] @ 60))", "absent(used) or vector(2)", "sum(used @ 30)",
        "sum(max_over_time(rate(used[10s])[30s:5s]))", "sum(used) / sum(free)"}) {
    EXPECT_LT(bytes_of(large, query), 1.2 * bytes_of(small, query)) << query;
  }
  EXPECT_GT(bytes_of(large, "quantile(0.5, used)"), 5 * bytes_of(small, "quantile(0.5, used)"));
}

TEST(ClusterLiveWindows, AreThoseOfOneNode) {
  const std::vector<storage::LiveRule> rules = {{.name = "live",
                                                 .matchers = {Matcher("__name__", MatchOp::kEqual, "used")},
                                                 .by = {"region"},
                                                 .bin_ms = 2 * kSecondMs,
                                                 .window_ms = 2 * kMinuteMs}};
  TestCluster cluster({.live_rules = rules});
  promql::TestStore single(nullptr, {.live_rules = rules});
  std::vector<Series> fleet = PlainFleet(12);
  // It closes the bins of one partition, and leaves the others open.
  fleet.push_back({{{"__name__", "used"}, {"host", "ahead"}}, {{10 * kMinuteMs}, {1}}});
  fleet.push_back({{{"__name__", "plain"}, {"region", "eu"}}, {{0}, {3}}});
  promql::WriteSeries(cluster, fleet);
  promql::WriteSeries(*single, fleet);
  for (const char* text :
       {"live_count", "live_min", "max_over_time(live_sum[20s])", "live_sum / live_count", "sum(live_max)",
        "live_count + plain", R"(avg by (__name__) ({region="eu"}))", R"({__name__=~"live_m.*|plain"})"}) {
    const promql::Query query = OverTheMinute(text);
    EXPECT_EQ(Spelled(AskNode(cluster, 1, query)), Spelled(promql::AnswerOf(promql::Evaluate(*single, query)))) << text;
    EXPECT_FALSE(AskNode(cluster, 2, query).series.empty()) << text;
  }
  const promql::Query raw = {.text = R"({region="us"}[1m])", .start_ms = kMinuteMs};
  EXPECT_EQ(Spelled(AskNode(cluster, 0, raw)), Spelled(promql::AnswerOf(promql::Evaluate(*single, raw))));
  const std::vector<compute::Selection> all(1);
  EXPECT_EQ(cluster.node(0).federation().NewReader({})->Series(all).rows(), single->Series(all).rows());
}

TEST(ClusterSnapshot, GivesRowsInAnyOrder) {
  TestCluster cluster({});
  const std::vector<Series> fleet = PlainFleet(40);
  promql::WriteSeries(cluster, fleet);
  const auto reader = cluster.node(0).federation().NewReader({});
  const std::vector<compute::Selection> used = {{{Matcher("__name__", MatchOp::kEqual, "used")}, {0, kMinuteMs}}};
  const auto snapshot = reader->Open(used, {});
  const LabelColumn hosts = snapshot->Labels(0).Column("host");
  ASSERT_EQ(hosts.codes.size(), 40);
  ASSERT_TRUE(snapshot->CanSkipRows(0));
  const std::vector<uint32_t> rows = {39, 0, 1, 2, 3, 4, 20, 2, 21, 38};
  const compute::HostMatrix last = snapshot->backend().Download(
      snapshot->ScanSome({0, compute::WindowFunction::kSum, {kMinuteMs, 1, kHourMs}}, rows));
  Samples samples;
  for (size_t i = 0; i < rows.size(); ++i) {
    const Samples& written = fleet[2 * std::stoul(std::string(hosts[rows[i]].substr(1)))].samples;
    snapshot->ReadSamples(0, rows[i], samples);
    EXPECT_EQ(samples.times_ms, written.times_ms);
    EXPECT_EQ(samples.values, written.values);
    EXPECT_EQ(last.Row(i)[0], std::reduce(written.values.begin(), written.values.end()));
  }
  const storage::Status status = reader->WholeStatus();
  EXPECT_EQ(status.series, 80);
  EXPECT_EQ(status.tiers[0].samples, 80 * 58);
  EXPECT_EQ(status.user_times.max_ms, 59 * kSecondMs);
}

}  // namespace
}  // namespace kiln::cluster
