#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <re2/re2.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "cluster/node/charter.h"
#include "steps.h"

namespace kiln::end_to_end {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr int kOperationHosts = 20;

Words Joined(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Words PlaceOf(const KafkaBroker& broker, const std::string& name, const std::string& store) {
  return {"--cluster-kafka", broker.address(), "--cluster", name, "--cluster-store", store};
}

// No session ends in these tests, so a partition moves only if it is handed over.
Words SteadyFlags(const KafkaBroker& broker, const std::string& name, const std::string& store) {
  return Joined(PlaceOf(broker, name, store), {"--cluster-partitions", "4", "--cluster-session-timeout", "10m",
                                               "--cluster-kafka-setting", "client.id=s3cret"});
}

// Half of the hosts are in each region.
std::string EventsOfHosts(std::string_view field = "util") {
  std::string events;
  for (int host = 0; host < kOperationHosts; ++host) {
    events += fmt::format(R"({{"timestamp":1700000000,"host":"h{}","region":"{}","{}":1}})", host,
                          host % 2 == 0 ? "eu" : "us", field);
    events += '\n';
  }
  return events;
}

const server::Fields kCountOfHosts = {{"query", "count(util)"}, {"time", "1700000000"}};

void ExpectRefusal(const Words& words, int status, std::string_view cause) {
  const Outcome outcome = RunKiln(words.front() == "serve" ? Joined(words, {"--listen", "127.0.0.1:0"}) : words);
  EXPECT_EQ(outcome.status, status) << outcome.errors;
  EXPECT_THAT(outcome.errors, HasSubstr(cause));
}

}  // namespace

void ExpectWrongSettingsToBeRefused(KafkaBroker& broker) {
  BeginStep("wrong settings");
  const TemporaryDirectory directory;
  const auto path = [&](std::string_view name) -> std::string { return directory.path() / name; };
  const Words place = PlaceOf(broker, "strict", path("store"));
  TestCluster cluster(Joined(place, {"--cluster-partitions", "2"}));
  broker.CreateTopic("events", 1);
  cluster.Start("a1", Joined(broker.Flags(), {"--topic", "events"}));
  broker.Send("events", 0, {.body = EventsOfHosts()});
  broker.Flush();
  Await("the topic's events",
        [&] { return OnlyValue(cluster.Get("a1", "/api/v1/query", kCountOfHosts)) == kOperationHosts; });

  const Words stranger = {"serve", "--device", "cpu", "--data", path("stranger")};
  const Words node = Joined(stranger, place);
  ExpectRefusal(Joined(stranger, {"--replica-set", "b"}), 2, "--replica-set needs --cluster-kafka");
  ExpectRefusal(Joined(stranger, {"--cluster-kafka", broker.address()}), 2, "needs --cluster-store");
  ExpectRefusal(Joined(node, {"--cold", path("cold")}), 2, "takes no --cold");
  ExpectRefusal(Joined(node, {"--node-id", "a b"}), 2, "--node-id takes");
  ExpectRefusal(Joined(node, {"--advertise-url", "kiln-1:9490/x"}), 2, "--advertise-url takes");
  ExpectRefusal(Joined(node, {"--cluster-partitions", "3"}), 1, "has 2 partitions");
  ExpectRefusal(Joined(stranger, PlaceOf(broker, "other", path("store"))), 1, "is that of the cluster strict");
  ExpectRefusal(Joined(stranger, PlaceOf(broker, "strict", path("elsewhere"))), 1, "another shared store");
  const std::string windows = WriteFile(path("windows.yml"), "- {name: w, match: util, bin: 1s, window: 1m}");
  ExpectRefusal(Joined(node, {"--live-windows", windows}), 1, "the node a1 has other live windows");
  const std::string events = WriteFile(path("events.json"), EventsOfHosts());
  EXPECT_EQ(RunKiln({"import", events, "--data", path("single")}).status, 0);
  ExpectRefusal(Joined({"serve", "--data", path("single")}, place), 1, "is a single node's data folder");
  ExpectRefusal(Joined({"resume"}, place), 1, "still has its log");

  EXPECT_THAT(cluster.Get("a1", "/api/v1/status/cluster").body, Not(HasSubstr("127.0.0.1-")))
      << "a stranger has joined";

  BeginStep("a gap in the log");
  EXPECT_EQ(cluster["a1"].client().Post("/api/v1/admin/flush", "").status, 204);
  EXPECT_EQ(cluster["a1"].client().Post("/api/v1/events", EventsOfHosts("lost")).status, 204);
  cluster.Stop("a1", SIGKILL);
  broker.DeleteBefore("strict.log", 1, RD_KAFKA_OFFSET_END);
  cluster.Start("a1");
  std::string offset;
  Await("the gap to show", [&] {
    return RE2::PartialMatch(cluster.Get("a1", "/api/v1/status/cluster").body,
                             R"("state":"stuck"[^}]*it now starts at offset (\d+))", &offset);
  });
  EXPECT_EQ(cluster.Get("a1", "/-/ready").status, 503);
  EXPECT_EQ(RunKiln(Joined({"resume", "--partition", "1", "--offset", offset}, place)).status, 0);
  cluster.AwaitSettled();
  EXPECT_EQ(OnlyValue(cluster.Get("a1", "/api/v1/query", kCountOfHosts)), kOperationHosts);

  EXPECT_EQ(cluster.Stop("a1", SIGTERM), 0);
  const std::string folder = cluster.FolderOf("a1");
  ExpectRefusal({"serve", "--data", folder}, 1, "is the folder of a cluster's node");
  ExpectRefusal({"import", events, "--data", folder}, 1, "is the folder of a cluster's node");
  ExpectRefusal(Joined({"serve", "--data", folder}, PlaceOf(broker, "other", path("new"))), 1, "of another cluster");

  BeginStep("a log that is lost");
  broker.DeleteTopic("strict.log");
  ExpectRefusal(cluster.CommandOf("a1"), 1, "kiln resume");
  const Outcome resumed = RunKiln(Joined({"resume"}, place));
  EXPECT_EQ(resumed.status, 0) << resumed.errors;
  cluster.Start("a1");
  cluster.AwaitSettled();
  EXPECT_EQ(OnlyValue(cluster.Get("a1", "/api/v1/query", kCountOfHosts)), kOperationHosts);
}

void ExpectAPartitionWithoutOwnerToBeAnError(KafkaBroker& broker) {
  BeginStep("a clean stop, with one replica set");
  const TemporaryDirectory store;
  TestCluster cluster(SteadyFlags(broker, "thin", store.path()));
  for (const char* id : {"a1", "a2", "a3"}) cluster.Start(id);
  cluster.AwaitSettled();
  EXPECT_EQ(cluster["a3"].client().Post("/api/v1/events", EventsOfHosts()).status, 204);
  EXPECT_EQ(cluster.Stop("a3", SIGTERM), 0);
  cluster.AwaitSettled();
  EXPECT_EQ(OnlyValue(cluster.Get("a1", "/api/v1/query", kCountOfHosts)), kOperationHosts);
  EXPECT_THAT(cluster.Get("a1", "/api/v1/status/flags").body, Not(HasSubstr("s3cret")));

  BeginStep("a partition with no owner");
  cluster.Stop("a2", SIGKILL);
  const server::Response whole = cluster.Get("a1", "/api/v1/query", kCountOfHosts);
  EXPECT_EQ(whole.status, 503);
  EXPECT_THAT(whole.body, AllOf(HasSubstr("no owner serves partitions"), HasSubstr("partial_response")));
  server::Fields partial = kCountOfHosts;
  partial.emplace_back("partial_response", "true");
  const double seen = OnlyValue(cluster.Get("a1", "/api/v1/query", partial));
  EXPECT_TRUE(seen > 0 && seen < kOperationHosts) << seen;
  for (const char* route : {"query", "labels", "status/tiers", "doctor", "fleet"}) {
    EXPECT_THAT(cluster.Get("a1", fmt::format("/api/v1/{}", route), partial).body,
                HasSubstr(R"("warnings":["the answer is partial)"));
  }
  const Outcome asked = RunKiln({"query", "util", "--url", cluster["a1"].url(), "--partial-response", "--stale"});
  EXPECT_EQ(asked.status, 0);
  EXPECT_THAT(asked.errors, HasSubstr("the answer is partial"));
  EXPECT_EQ(cluster.Get("a1", "/api/v1/labels", {{"partial_response", "maybe"}}).status, 400);
  EXPECT_THAT(cluster.Get("a1", "/api/v1/status/cluster").body,
              AllOf(HasSubstr(R"("settled":false)"), HasSubstr(R"("state":"unreachable")"),
                    testing::ContainsRegex(R"("node":"a1","replicaSet":"a","epoch":[0-9]+,"state":"serving")"),
                    HasSubstr(R"("lag":0)")));
  EXPECT_THAT(cluster.Get("a1", "/metrics").body,
              AllOf(testing::ContainsRegex("\nkiln_cluster_received_bytes_total [1-9]"),
                    testing::ContainsRegex("\nkiln_cluster_partial_reads_total [1-9]")));

  cluster.Start("a2");
  cluster.AwaitSettled();
  EXPECT_EQ(OnlyValue(cluster.Get("a1", "/api/v1/query", kCountOfHosts)), kOperationHosts);

  BeginStep("a snapshot becomes a new cluster");
  std::string name;
  const std::string made = cluster["a1"].client().Post("/api/v1/admin/tsdb/snapshot", "").body;
  ASSERT_TRUE(RE2::PartialMatch(made, R"x("name":"([^"]+)")x", &name)) << made;
  TestCluster restored(SteadyFlags(broker, "restored", store.path() / "snapshots" / name));
  restored.Start("a1");
  restored.AwaitSettled();
  EXPECT_EQ(OnlyValue(restored.Get("a1", "/api/v1/query", kCountOfHosts)), kOperationHosts);

  BeginStep("a frozen node is replaced under its id, and thaws");
  cluster["a2"].process().Signal(SIGSTOP);
  Words words = cluster.CommandOf("a2");
  std::ranges::replace(words, cluster.FolderOf("a2"), cluster.FolderOf("heir"));
  Server heir(words);
  cluster["a2"].process().Signal(SIGCONT);
  Await("the old process to end", [&] { return !cluster["a2"].process().Running(); });
  EXPECT_THAT(cluster["a2"].process().Errors(), HasSubstr("has taken the node id a2"));
  EXPECT_EQ(cluster.Stop("a2", SIGKILL), 1);
  cluster.AwaitSettled();
  EXPECT_EQ(OnlyValue(heir.client().Get("/api/v1/query", kCountOfHosts)), kOperationHosts);
}

void ExpectTokensToHoldBetweenNodes(KafkaBroker& broker) {
  BeginStep("tokens and TLS");
  const TemporaryDirectory store;
  const std::string certificate = broker.CertificateFile();
  const net::HttpOptions anonymous = {
      .tls = {.ca = {.file = certificate}, .cert = {.file = certificate}, .key = {.file = broker.KeyFile()}}};
  TestCluster cluster(Joined(SteadyFlags(broker, "guarded", store.path()),
                             {"--tls-cert", certificate, "--tls-key", broker.KeyFile(), "--tls-client-ca", certificate,
                              "--cluster-ca-cert", certificate}),
                      anonymous);
  const auto client = [&](const std::string& id, const std::string& secret) {
    net::HttpOptions options = anonymous;
    if (!secret.empty()) options.authorization = {.credentials = {.text = secret}};
    return server::HttpClient(cluster[id].url(), options);
  };
  const auto create = [&](const Words& words) {
    const Outcome created = RunKiln(Joined({"token", "create", "--data", cluster.FolderOf("a1")}, words));
    return std::string(absl::StripAsciiWhitespace(created.output));
  };
  for (const char* id : {"a1", "a2"}) cluster.Start(id);
  cluster.AwaitSettled();
  EXPECT_EQ(client("a2", "").Post("/api/v1/events", EventsOfHosts()).status, 204);

  const std::string admin = create({"ops", "--role", "admin"});
  const std::string europe = create({"eu", "--role", "admin", "--match", R"({region="eu"})"});
  Await("the node without tokens to close", [&] {
    return absl::StrContains(client("a2", "").Get("/api/v1/query", kCountOfHosts).body, "the cluster has tokens");
  });
  EXPECT_EQ(client("a2", "").Post("/api/v1/events", EventsOfHosts()).status, 503);
  EXPECT_EQ(client("a2", "").Get("/-/ready").status, 503);
  ExpectRefusal(cluster.CommandOf("a3"), 1, "the cluster has tokens, and this node has none");
  EXPECT_THAT(client("a1", admin).Get("/api/v1/status/cluster").body,
              HasSubstr("the nodes differ in their tokens: a1 against a2"));
  std::filesystem::copy(cluster.FolderOf("a1") + "/tokens", cluster.FolderOf("a2"));

  const std::string secret =
      cluster::Charter::Read(*objects::OpenObjectStore(Env::System(), store.path().string()))->secret;
  for (const std::string& id : cluster.ids()) {
    EXPECT_EQ(client(id, "").Get("/api/v1/query", kCountOfHosts).status, 401);
    EXPECT_EQ(OnlyValue(client(id, admin).Get("/api/v1/query", kCountOfHosts)), kOperationHosts);
    EXPECT_EQ(OnlyValue(client(id, europe).Get("/api/v1/query", kCountOfHosts)), kOperationHosts / 2);
    EXPECT_THAT(client(id, europe).Get("/api/v1/label/region/values").body, HasSubstr(R"(["eu"])"));
    EXPECT_EQ(client(id, europe).Get("/api/v1/status/cluster").status, 403);
    for (const std::string& token : {std::string(), admin, europe}) {
      for (const char* route : {"/api/v1/cluster/peer", "/api/v1/cluster/report"}) {
        EXPECT_EQ(client(id, token).Post(route, "status").status, 403) << route;
      }
    }
    for (const char* route : {"/api/v1/status/cluster", "/api/v1/status/flags", "/metrics"}) {
      EXPECT_THAT(client(id, admin).Get(route).body, Not(HasSubstr(secret)));
    }
    EXPECT_THAT(cluster[id].process().Errors(), Not(HasSubstr(secret)));
  }
  EXPECT_THAT(client("a2", admin).Get("/api/v1/status/cluster").body, HasSubstr(R"("problems":[])"));
  EXPECT_EQ(client("a2", europe).PostForm("/api/v1/admin/tsdb/delete_series", {{"match[]", "util"}}).status, 204);
  EXPECT_THAT(client("a1", admin).Get("/api/v1/label/region/values").body, HasSubstr(R"(["us"])"));
}

}  // namespace kiln::end_to_end
