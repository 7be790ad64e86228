// The cold tier, retention, deleting, snapshots and damage, as an operator meets them.
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <re2/re2.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>

#include "base/time.h"
#include "ingest/events.h"
#include "ingest/remote_write_sink.h"
#include "peers.h"

namespace kiln::end_to_end {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;

const std::string kAdmin = "/api/v1/admin/";

Words ParquetFilesIn(const std::filesystem::path& folder) {
  Words files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.path().extension() == ".parquet") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

// Changes a byte of its first page.
void DamageParquetFile(const std::string& path) {
  std::string bytes = ReadFile(path);
  bytes[20] ^= 1;
  std::filesystem::remove(path);
  WriteFile(path, bytes);
}

// The events are 20 days, 10 days and a minute old, so with the default ages two are cold.
class LifeCycleTest : public testing::Test {
 protected:
  std::string Path(std::string_view name) const { return directory.path() / name; }

  Words Serve(Words flags = {}) const {
    flags.insert(flags.begin(), {"serve", "--device", "cpu", "--data", Path("data")});
    return flags;
  }

  void Fill(Server& kiln) const {
    ASSERT_EQ(RunKiln({"import", events, "--url", kiln.url()}).status, 0);
    ASSERT_EQ(kiln.client().Post(kAdmin + "flush", "").status, 204);
  }

  // Which of the values 1, 2 and 4 a source has, as their sum; or why it cannot say.
  static std::string SumIn(Words source) {
    source.insert(source.begin(), {"query", "sum(sum_over_time(v[1y]))", "--format", "csv"});
    const Outcome outcome = RunKiln(source);
    return outcome.status == 0 ? outcome.output.substr(outcome.output.rfind(',') + 1) : outcome.errors;
  }

  const TemporaryDirectory directory;
  const int64_t newest_ms = Env::System().NowMs() - kMinuteMs;
  const std::string events = WriteFile(
      Path("events.csv"),
      fmt::format("ts,gpu,v\n{},0,1\n{},0,2\n{},0,4\n", newest_ms - 20 * kDayMs, newest_ms - 10 * kDayMs, newest_ms));
};

TEST_F(LifeCycleTest, TheColdFolderIsRememberedAndMayMove) {
  {
    Server kiln(Serve({"--cold", Path("far")}));
    Fill(kiln);
    EXPECT_EQ(kiln.Stop(SIGTERM), 0);
  }
  EXPECT_THAT(ParquetFilesIn(Path("far")), SizeIs(2));
  EXPECT_THAT(ParquetFilesIn(Path("data")), IsEmpty());
  EXPECT_EQ(SumIn({"--data", Path("data")}), "7\n");

  std::filesystem::rename(Path("far"), Path("moved"));
  EXPECT_THAT(SumIn({"--data", Path("data")}), HasSubstr(Path("far")));
  EXPECT_EQ(SumIn({"--data", Path("data"), "--cold", Path("moved")}), "7\n");
  EXPECT_EQ(RunKiln({"verify", "--data", Path("data")}).status, 1);
  EXPECT_EQ(RunKiln({"verify", "--data", Path("data"), "--cold", Path("moved")}).status, 0);
}

TEST_F(LifeCycleTest, OnlyAServerSpillsAndExpires) {
  const std::string config = WriteFile(Path("kiln.yml"), fmt::format("retention: 15d\ncold: {}\n", Path("data/far")));
  EXPECT_EQ(SumIn({"--file", events, "--config", config}), "7\n");
  ASSERT_EQ(RunKiln({"import", events, "--data", Path("data"), "--config", config}).status, 0);
  EXPECT_EQ(SumIn({"--data", Path("data"), "--config", config}), "7\n");
  EXPECT_EQ(RunKiln({"demo", "--listen", "127.0.0.1:0", "--data", Path("data"), "--retention", "1h"}).status, 1);
  EXPECT_EQ(SumIn({"--data", Path("data")}), "7\n");
  EXPECT_THAT(ParquetFilesIn(directory.path()), IsEmpty());

  Server kiln(Serve({"--config", config}));
  EXPECT_THAT(kiln.client().Get("/api/v1/status/runtimeinfo").body, HasSubstr(R"("storageRetention":"15d")"));
  EXPECT_THAT(kiln.client().Get("/api/v1/status/flags").body, HasSubstr(R"("retention":"15d")"));
  EXPECT_TRUE(Eventually([&] { return SumIn({"--url", kiln.url()}) == "6\n"; }));
  ASSERT_EQ(kiln.client().Post(kAdmin + "flush", "").status, 204);
  EXPECT_THAT(ParquetFilesIn(Path("data/far")), SizeIs(1));
}

TEST_F(LifeCycleTest, WrongUsageIsNamedAndTouchesNothing) {
  for (const auto& [words, cause] : std::vector<std::pair<Words, std::string>>{
           {Serve({"--retention", "30"}), "with its unit"},
           {Serve({"--retention", "0s"}), "above zero"},
           {Serve({"--cold", "ftp://127.0.0.1/x"}), "--cold"},
           {Serve({"--cold", "s3://key:hunter2@bucket/x?endpoint_override=127.0.0.1:1&region=local"}), "credentials"},
           {{"verify"}, "needs --data"},
           {{"restore", "--data", Path("data")}, "needs SNAPSHOT"},
           {{"restore", Path("snapshot")}, "needs --data"},
       }) {
    const Outcome outcome = RunKiln(words, {.environment = {"AWS_EC2_METADATA_DISABLED=true"}});
    EXPECT_EQ(outcome.status, 2) << cause;
    EXPECT_THAT(outcome.errors, AllOf(HasSubstr(cause), Not(HasSubstr("hunter2"))));
  }
  EXPECT_EQ(RunKiln({"verify", "--data", Path("data")}).status, 1);
  EXPECT_FALSE(std::filesystem::exists(Path("data")));
}

TEST_F(LifeCycleTest, ACleanStopLeavesNothingToReplayUnlessTheDiskFails) {
  std::optional<Server> kiln(Serve());
  ASSERT_EQ(RunKiln({"import", events, "--url", kiln->url()}).status, 0);
  const auto has_in_head = [&](int samples) {
    return absl::StrContains(kiln->client().Get("/api/v1/status/tiers").body,
                             fmt::format(R"("head":{{"samples":{},)", samples));
  };
  const rlimit no_growth = {1, 1};
  ASSERT_EQ(prlimit(kiln->process().pid(), RLIMIT_FSIZE, &no_growth, nullptr), 0);
  EXPECT_EQ(kiln->Stop(SIGTERM), 0);

  kiln.emplace(Serve());
  EXPECT_EQ(SumIn({"--url", kiln->url()}), "7\n");
  ASSERT_EQ(kiln->client().Post("/api/v1/events", R"({"gpu": 0, "v": 8})").status, 204);
  EXPECT_FALSE(has_in_head(0));
  EXPECT_EQ(kiln->Stop(SIGTERM), 0);

  kiln.emplace(Serve());
  EXPECT_TRUE(has_in_head(0));
  EXPECT_EQ(SumIn({"--url", kiln->url()}), "15\n");
}

TEST_F(LifeCycleTest, ASnapshotRestoresWhatWasDeletedSince) {
  Server kiln(Serve());
  Fill(kiln);
  ASSERT_EQ(kiln.client().Post("/api/v1/events", R"({"gpu": 0, "v": 8})").status, 204);
  std::string name;
  ASSERT_TRUE(RE2::PartialMatch(kiln.client().Post(kAdmin + "tsdb/snapshot", "").body, R"re("name":"(.+)")re", &name));
  ASSERT_EQ(kiln.client().Post(kAdmin + "tsdb/delete_series?match[]=v", "").status, 204);
  kiln.CrashAndRestart();
  EXPECT_THAT(Query(kiln.client(), "v[1y]", Env::System().NowMs()), IsEmpty());
  ASSERT_EQ(kiln.client().Post(kAdmin + "tsdb/clean_tombstones", "").status, 204);

  const std::string snapshot = Path("data/snapshots/" + name);
  EXPECT_THAT(RunKiln({"verify", "--data", Path("data")}).errors, HasSubstr("verify a snapshot"));
  EXPECT_EQ(RunKiln({"verify", "--data", snapshot}).status, 0);
  const Words restore = {"restore", snapshot, "--data", Path("restored"), "--cold", Path("far")};
  EXPECT_EQ(RunKiln(restore).status, 0);
  EXPECT_EQ(RunKiln(restore).status, 1);
  EXPECT_THAT(ParquetFilesIn(Path("far")), SizeIs(2));

  const std::string damaged = ParquetFilesIn(snapshot).at(0);
  DamageParquetFile(damaged);
  EXPECT_THAT(RunKiln({"restore", snapshot, "--data", Path("other")}).errors, HasSubstr(damaged));
  std::filesystem::remove_all(snapshot);
  EXPECT_EQ(SumIn({"--data", Path("restored")}), "15\n");
}

TEST_F(LifeCycleTest, DamageIsNamedAndFailsOnlyWhatReadsIt) {
  {
    Server kiln(Serve());
    Fill(kiln);
    kiln.Stop(SIGTERM);
  }
  const Outcome sound = RunKiln({"verify", "--data", Path("data")});
  EXPECT_EQ(sound.status, 0) << sound.errors;
  EXPECT_EQ(sound.output, "");

  const Words files = ParquetFilesIn(Path("data"));
  ASSERT_THAT(files, SizeIs(2));
  DamageParquetFile(files[0]);
  std::filesystem::rename(files[1], Path("aside"));
  const Outcome unsound = RunKiln({"verify", "--data", Path("data")});
  EXPECT_EQ(unsound.status, 1);
  EXPECT_THAT(Words(absl::StrSplit(unsound.output, '\n', absl::SkipEmpty())),
              testing::UnorderedElementsAre(HasSubstr(files[0]), HasSubstr(files[1])));
  std::filesystem::rename(Path("aside"), files[1]);

  const std::string rules = WriteFile(Path("rules.yml"), R"yaml(groups:
- name: both
  interval: 100ms
  rules:
  - {record: "v:all", expr: "sum_over_time(v[1y])"}
  - {record: "v:recent", expr: "sum_over_time(v[15d])"}
)yaml");
  Server exporter;
  Server kiln(Serve({"--rules", rules, "--scrape", exporter.address(), "--scrape-interval", "100ms"}));
  const server::Response refused = kiln.client().Get("/api/v1/query", {{"query", "v[1y]"}});
  EXPECT_EQ(refused.status, 500);
  EXPECT_THAT(refused.body, HasSubstr(files[0]));
  EXPECT_TRUE(Eventually([&] { return absl::StrContains(kiln.client().Get("/api/v1/rules").body, files[0]); }));
  const std::string both_go_on = "count_over_time(v:recent[1h]) >= 3 and on () sum_over_time(up[1h]) >= 3";
  EXPECT_TRUE(Eventually([&] { return !Query(kiln.client(), both_go_on, Env::System().NowMs()).empty(); }));
  EXPECT_THAT(Query(kiln.client(), "v:all[1h]", Env::System().NowMs()), IsEmpty());
}

TEST(AdminApiTest, DeletesWhatPrometheusDeletes) {
  KILN_NEEDS_PEERS("prometheus");
  Server kiln;
  Prometheus prometheus("", {"--web.enable-remote-write-receiver", "--web.enable-admin-api"});
  std::string events = "ts,gpu,rack,util,power\n";
  for (int second = 1000; second < 1020; ++second) events += fmt::format("{0},0,a,1,2\n{0},1,,3,4\n", second);
  ingest::RemoteWriteSink sink([&](std::string_view body) {
    for (server::HttpClient* client : {&kiln.client(), &prometheus.client()}) {
      ASSERT_EQ(client->Post("/api/v1/write", body, {{"Content-Type", "application/x-protobuf"}}).status, 204);
    }
  });
  ASSERT_TRUE(ingest::DecodeEvents(events, {}, sink).ok());

  for (const char* target : {
           // First, since Prometheus 3.5 can fail to make a snapshot after a deletion with no end.
           "snapshot",
           "snapshot?skip_head=T",
           "snapshot?skip_head=x",
           "delete_series",
           "delete_series?match[]=",
           "delete_series?match[]=util[1m]",
           "delete_series?match[]=util&start=x",
           "delete_series?match[]=util&end=x",
           "delete_series?match[]=util&start=1010&end=1005",
           "delete_series?match[]={}",
           "delete_series?match[]=util&start=1003&end=1005",
           R"(delete_series?match[]={rack=""}&end=1001.5)",
           R"(delete_series?match[]=power{gpu="0"}&match[]={gpu="1"}&start=1970-01-01T00:16:57Z)",
           "clean_tombstones",
           R"(delete_series?match[]={__name__=~"p.*",gpu!="0"}&start=)",
       }) {
    const auto ask = [&](server::HttpClient& client) {
      server::Response reply = client.Post(kAdmin + "tsdb/" + target, "");
      RE2::Replace(&reply.body, R"re("(error|name)":".+")re", R"(\1)");
      return std::tuple(reply.status, reply.body, Query(client, R"({gpu!=""}[1h])", 2'000'000));
    };
    EXPECT_EQ(ask(kiln.client()), ask(prometheus.client())) << target;
  }
  EXPECT_THAT(Query(kiln.client(), R"({gpu!=""}[1h])", 2'000'000), SizeIs(3));
}

}  // namespace
}  // namespace kiln::end_to_end
