// Queries while owners fail.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "base/expect_error.h"
#include "cluster/query/test_cluster.h"
#include "compute/emulated_accelerator.h"
#include "promql/testing/series.h"

namespace kiln::cluster {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr int kHosts = 30;

class ClusterFaults : public ::testing::Test {
 protected:
  TestCluster& Start(TestCluster::Shape shape) {
    std::vector<promql::Series> fleet;
    fleet.reserve(kHosts);
    for (int host = 0; host < kHosts; ++host)
      fleet.push_back({{{"__name__", "up"}, {"host", fmt::format("h{}", host)}}, {{0}, {1}}});
    promql::WriteSeries(cluster.emplace(std::move(shape)), fleet);
    return *cluster;
  }

  // The first value, as node 0 gives it.
  double Ask(const storage::ReadTerms& terms = {}, const promql::Query& query = {.text = "sum(up)"}) {
    const auto reader = cluster->node(0).federation().NewReader(terms);
    const promql::Answer answer = promql::AnswerOf(promql::Evaluate(*reader, query));
    warnings = reader->warnings();
    return answer.series.at(0).samples.values.at(0);
  }

  static TestCluster::Node::Fault From(wire::Verb first, const std::string& answer) {
    return [=, has_begun = false](wire::Verb verb) mutable {
      has_begun |= verb == first;
      return has_begun ? std::optional(answer) : std::nullopt;
    };
  }

  const std::string refusal = net::TestServer::Answer(503, "starting");
  std::optional<TestCluster> cluster;
  std::vector<std::string> warnings;
};

TEST_F(ClusterFaults, AnotherReplicaAnswersForOneThatFailsOrFreezesAtAnyPoint) {
  for (const wire::Verb verb : {wire::Verb::kOpen, wire::Verb::kEvaluate}) {
    for (const std::string& answer : {refusal, std::string(), net::TestServer::Answer(200, "\x01")}) {
      Start({.replica_sets = 2, .nodes_per_set = 2, .options = {.patience_ms = 600}}).node(1).Plant(From(verb, answer));
      EXPECT_EQ(Ask(), kHosts);
      EXPECT_THAT(warnings, IsEmpty());
      EXPECT_GE(cluster->node(0).federation().counts().failovers, 1);
    }
  }
}

TEST_F(ClusterFaults, AStaleOwnerDoesNotAnswerUnlessThatIsAllowed) {
  Start({.options = {.owner_wait_ms = 1000}}).node(1).StallAt(0);
  EXPECT_THAT(ErrorOf(ErrorKind::kUnavailable, [&] { Ask(); }),
              HasSubstr("no owner serves partitions 1, 4 of 5 (node n1: it is behind"));
  EXPECT_EQ(Ask({.allows_stale = true}), kHosts);
  cluster->log().SetReachable(false);
  EXPECT_THROW(Ask(), Error);
  EXPECT_EQ(Ask({.allows_stale = true}), kHosts);
  EXPECT_EQ(Ask({}, {.text = "vector(2)"}), 2);
}

TEST_F(ClusterFaults, APartialAnswerSaysWhatItLacks) {
  Start({});
  EXPECT_EQ(Ask({.allows_partial = true}), kHosts);
  EXPECT_THAT(warnings, IsEmpty());
  cluster->node(2).Plant(From(wire::Verb::kOpen, refusal));
  const double hosts = Ask({.allows_partial = true});
  EXPECT_TRUE(hosts > 0 && hosts < kHosts) << hosts;
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("partition 2 of 5 (node n2: it answered 503: starting)")));
}

TEST_F(ClusterFaults, AQueryWaitsForAPartitionThatChangesHands) {
  Start({}).node(1).Plant([this, left = 3](wire::Verb verb) mutable {
    return verb == wire::Verb::kOpen && left-- > 0 ? std::optional(refusal) : std::nullopt;
  });
  EXPECT_EQ(Ask(), kHosts);
}

TEST_F(ClusterFaults, AnOwnerThatIsBusyButAliveIsWaitedForUntilTheQueryTimesOut) {
  Start({.replica_sets = 2, .nodes_per_set = 1}).node(0).Plant([](wire::Verb verb) {
    return verb == wire::Verb::kEvaluate ? std::optional<std::string>("") : std::nullopt;
  });
  EXPECT_THAT(ErrorOf(ErrorKind::kTimeout, [&] { Ask({}, {.text = "sum(up)", .timeout_ms = 2500}); }),
              HasSubstr("timed out"));
  EXPECT_TRUE(net::Await([&] { return cluster->OpenSnapshots() == 0; }));
}

TEST_F(ClusterFaults, ASnapshotThatNobodyRenewsIsDropped) {
  Start({.nodes_per_set = 1, .options = {.lease_ms = 1000}});
  const auto reader = cluster->node(0).federation().NewReader({});
  const auto snapshot = reader->Open(std::vector<compute::Selection>(1), {});
  EXPECT_EQ(snapshot->Labels(0).rows(), kHosts);
  cluster->node(0).Plant(
      [this](wire::Verb verb) { return verb == wire::Verb::kRenew ? std::optional(refusal) : std::nullopt; });
  EXPECT_TRUE(net::Await([&] { return cluster->OpenSnapshots() == 0; }));
  EXPECT_THROW(snapshot->Scan({}), compute::SnapshotLost);
}

TEST_F(ClusterFaults, AnOwnersGpuFaultMovesTheQueryToTheCpu) {
  const auto gpu = compute::NewEmulatedAccelerator();
  Start({.accelerator = gpu});
  const uint64_t moved = promql::QueriesMovedToCpu();
  gpu->PlantFault(3, compute::GpuFault::kPassing);
  EXPECT_EQ(Ask(), kHosts);
  EXPECT_EQ(promql::QueriesMovedToCpu(), moved + 1);
}

TEST_F(ClusterFaults, ErrorsOfTheQueryComeBackAsTheyAre) {
  Start({});
  EXPECT_THAT(ErrorOf(ErrorKind::kExecution, [&] { Ask({}, {.text = "topk(NaN, up)", .start_ms = 0}); }),
              HasSubstr("Parameter value is NaN"));
  EXPECT_THAT(ErrorOf(ErrorKind::kLimitExceeded,
                      [&] { Ask({}, {.text = "up", .end_ms = 10'000, .step_ms = 1, .memory_bytes_max = 1 << 20}); }),
              HasSubstr("--query-memory"));
  EXPECT_EQ(cluster->node(0).federation().counts().failovers, 0);
}

TEST_F(ClusterFaults, DamagedRequestsAreAnswered) {
  Federation& federation = Start({.nodes_per_set = 1}).node(0).federation();
  const auto request = [](wire::Verb verb, const auto&... arguments) {
    wire::Writer writer = wire::Request(verb, 1);
    writer.Put(arguments...);
    return writer.Take();
  };
  const promql::Query query = {.text = "avg(up) + topk(1, up)"};
  const promql::Plan plan = promql::MakePlan(query);
  const wire::Opening opening = {
      "n0", cluster->log().id(), {}, {{0, 0}, {1, 0}}, 0, 1 << 20, {plan.selections, {.memory_bytes_max = 1 << 20}}};
  const std::vector<std::string> requests = {
      request(wire::Verb::kOpen, opening),
      request(wire::Verb::kList, 0),
      request(wire::Verb::kScan, compute::ScanRequest{.group_by = {{compute::Aggregation::kTotals}}}, Shard::Rows()),
      request(wire::Verb::kScan, compute::ScanRequest(), Shard::Rows(std::vector<uint32_t>{0, 1})),
      request(wire::Verb::kEvaluate, std::optional(query), promql::ShapeOf(plan),
              promql::Fragment{promql::Fragment::Kind::kAggregate, 0, 1}),
      request(wire::Verb::kReadSamples, 0, 0, 9),
      request(wire::Verb::kClose)};
  const auto is_done = [&](const std::string& bytes) {
    return wire::Reader(federation.Answer(bytes)).Get<wire::Outcome>() == wire::Outcome::kDone;
  };
  for (const std::string& sound : requests) EXPECT_TRUE(is_done(sound));

  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    std::vector<std::string> damaged = requests;
    std::string& one = damaged[random() % (damaged.size() - 1)];
    one[random() % one.size()] = static_cast<char>(random() % (random() % 2 == 0 ? 256 : 20));
    for (const std::string& bytes : damaged) refused += is_done(bytes) ? 0 : 1;
  }
  EXPECT_GT(refused, 500);
}

}  // namespace
}  // namespace kiln::cluster
