// Real `kiln serve` nodes, on a real Kafka and a real S3 server.

#include <absl/strings/match.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>

#include "duties.h"
#include "objects/test_minio.h"
#include "steps.h"
#include "traffic.h"

namespace kiln::end_to_end {
namespace {

class RealCluster : public testing::Test {
 protected:
  void SetUp() override {
    KILN_NEEDS_PEERS("kafka", "minio");
    minio_.emplace();
    broker_.emplace();
  }

  Words Flags(Words more) const {
    more.insert(more.end(), {"--cluster-kafka", broker_->address(), "--cluster-store", minio_->Location("shared"),
                             "--cluster-partitions", "4"});
    return more;
  }

  std::optional<objects::Minio> minio_;
  std::optional<KafkaBroker> broker_;
};

TEST_F(RealCluster, AnswersAsASingleNodeAndKeepsToItsSettings) {
  {
    TestCluster cluster(
        Flags({"--enable-feature", "promql-experimental-functions", "--cluster-session-timeout", "1m"}));
    for (const char* id : {"a1", "a2", "a3"}) cluster.Start(id);
    cluster.AwaitSettled();
    ExpectScriptsToHold(cluster);
    ExpectRandomQueriesToHold(cluster);
    ExpectTheDoctorToAgreeWithASingleNode(cluster);
  }
  ExpectWrongSettingsToBeRefused(*broker_);
  ExpectAPartitionWithoutOwnerToBeAnError(*broker_);
  ExpectTokensToHoldBetweenNodes(*broker_);
}

TEST_F(RealCluster, LosesAndDoublesNothingUnderFaults) {
  const TemporaryDirectory directory;
  const std::string windows =
      WriteFile(directory.path() / "windows.yml", fmt::format("{}{}", Traffic::kLiveWindow, Duties::kLiveWindows));
  Duties duties;
  Words flags = duties.Flags();
  flags.insert(flags.end(), {"--live-windows", windows, "--cluster-session-timeout", "4s", "--cluster-publish-interval",
                             "5s", "--self-metrics-interval", "5s"});
  TestCluster cluster(Flags(flags));
  Traffic traffic;
  const auto start = [&](const std::string& id) { traffic.Open(id, cluster.Start(id).url()); };
  const auto expect_recovery = [&](const std::string& frozen = "") {
    traffic.AwaitProgress();
    cluster.AwaitSettled(frozen);
    duties.ExpectTheyGoOn(cluster, frozen);
    traffic.AwaitProgress();
  };

  BeginStep("two replica sets");
  for (const char* id : {"a1", "a2", "b1"}) cluster.Start(id);
  cluster.AwaitSettled();
  for (const std::string& id : cluster.ids()) traffic.Open(id, cluster[id].url());
  expect_recovery();

  BeginStep("a node is added");
  start("b2");
  expect_recovery();

  const std::string killed = duties.FindEvaluator(cluster);
  BeginStep(killed + ", which evaluates the rules, is killed");
  traffic.StopAsking(killed);
  cluster.Stop(killed, SIGKILL);
  expect_recovery();
  start(killed);
  expect_recovery();

  const std::string frozen = duties.FindEvaluator(cluster);
  BeginStep(frozen + ", which evaluates the rules, is frozen");
  traffic.StopAsking(frozen);
  cluster[frozen].process().Signal(SIGSTOP);
  expect_recovery(frozen);
  BeginStep("it thaws, and still holds what others have taken");
  cluster[frozen].process().Signal(SIGCONT);
  traffic.Open(frozen, cluster[frozen].url());
  expect_recovery();

  BeginStep("a node loses its disk");
  EXPECT_EQ(cluster["b1"].client().Post("/api/v1/admin/flush", "").status, 204);
  traffic.AwaitProgress();
  traffic.StopAsking("a1");
  cluster.Stop("a1", SIGKILL);
  std::filesystem::remove_all(cluster.FolderOf("a1"));
  start("a1");
  expect_recovery();

  BeginStep("the broker is restarted");
  traffic.AllowRefusals(true);
  broker_->Crash();
  EXPECT_GT(OnlyValue(cluster.Get("a1", "/api/v1/query", {{"query", "count(up)"}, {"stale", "true"}})), 0);
  EXPECT_EQ(cluster.Get("a1", "/metrics").status, 200);
  broker_->CrashAndRestart();
  expect_recovery();
  traffic.AllowRefusals(false);

  BeginStep("a node is restarted, as for an upgrade");
  traffic.StopAsking("b1");
  EXPECT_EQ(cluster.Stop("b1", SIGTERM), 0);
  start("b1");
  expect_recovery();

  traffic.Stop();
  for (const std::string& id : cluster.ids()) traffic.ExpectAllAt(cluster[id].url());
  duties.ExpectDoneOnce(cluster);
  const server::Fields instances = {{"query", "count(count by (instance) (last_over_time(kiln_series[1h])))"}};
  EXPECT_EQ(OnlyValue(cluster.Get("a1", "/api/v1/query", instances)), 4);

  BeginStep("all nodes are lost, and a new one has only Kafka and S3");
  for (const std::string& id : cluster.ids()) cluster.Stop(id, SIGKILL);
  cluster.Start("c1");
  cluster.AwaitSettled();
  traffic.ExpectAllAt(cluster["c1"].url());

  BeginStep("the live windows change, once those nodes have long been silent");
  Await("their silence",
        [&] { return !absl::StrContains(cluster.Get("c1", "/api/v1/status/cluster").body, "unreachable"); });
  EXPECT_EQ(cluster.Stop("c1", SIGTERM), 0);
  WriteFile(windows, Traffic::kLiveWindow);
  cluster.Start("c1");
  cluster.AwaitSettled();
  traffic.ExpectAllAt(cluster["c1"].url());
  const Outcome verified = RunKiln({"verify", "--cluster-store", minio_->Location("shared")});
  EXPECT_EQ(verified.status, 0) << verified.output << verified.errors;
}

}  // namespace
}  // namespace kiln::end_to_end
