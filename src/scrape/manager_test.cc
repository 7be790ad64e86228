#include "scrape/manager.h"

#include <absl/strings/match.h>
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <mutex>
#include <set>

#include "base/env.h"
#include "base/error.h"
#include "model/metadata.h"
#include "model/partial_write.h"
#include "net/test_server.h"
#include "scrape/discovery.h"
#include "scrape/gathering_writer.h"
#include "scrape/testing.h"

namespace kiln::scrape {
namespace {

using net::Await;
using net::TestServer;
using Samples = std::map<int64_t, uint64_t>;

class MemorySink : public Sink {
 public:
  void Write(const Batch& batch) override {
    is_stalled.wait(true);
    if (is_failing) throw Error(ErrorKind::kUnavailable, "the disk is full");
    const std::lock_guard lock(mutex_);
    AddTo(stored_, batch);
    largest_ = std::max(largest_, batch.samples());
  }
  Samples Of(const std::string& series) {
    const std::lock_guard lock(mutex_);
    return stored_[series];
  }
  size_t largest() {
    const std::lock_guard lock(mutex_);
    return largest_;
  }

  std::atomic<bool> is_failing = false;
  std::atomic<bool> is_stalled = false;

 private:
  std::mutex mutex_;
  Stored stored_;
  size_t largest_ = 0;
};

// Serves what it was last given; with nothing, it does not answer.
class Exporter {
 public:
  explicit Exporter(std::string_view body) { Serve(200, body); }
  void Serve(int status, std::string_view body) {
    const std::lock_guard lock(mutex_);
    answer_ = status == 0 ? "" : TestServer::Answer(status, body);
  }
  const TestServer* operator->() const { return &server_; }

 private:
  std::mutex mutex_;
  std::string answer_;
  TestServer server_{[this](const TestServer::Request&) {
    const std::lock_guard lock(mutex_);
    return answer_;
  }};
};

// A scrape may time out on a loaded machine, so these tests wait for states and do not count scrapes.
class Scraping : public testing::Test {
 protected:
  static config::ScrapeConfig Job(const std::string& name, const std::string& address, int64_t interval_ms = 100) {
    config::ScrapeConfig job = config::JobOfTargets(std::vector{address}, name, interval_ms);
    job.discovery.static_groups[0].labels["instance"] = "i";
    return job;
  }
  void Apply(std::vector<config::ScrapeConfig> jobs) { manager_->Apply({.scrape_configs = std::move(jobs)}); }
  Samples Of(const std::string& metric, const std::string& job = "j") {
    return sink_.Of(fmt::format(R"({}{{instance="i", job="{}"}})", metric, job));
  }
  bool Becomes(const std::string& metric, double value, const std::string& job = "j") {
    return Await([&] {
      const Samples samples = Of(metric, job);
      return !samples.empty() && samples.rbegin()->second == BitsOf(value);
    });
  }
  bool TargetsShow(const std::string& text) {
    return Await([&] { return absl::StrContains(manager_->TargetsJson("", ""), text); });
  }

  Exporter exporter_{"# HELP a An \"a\".\n# TYPE a gauge\na 1\nb 2\n"};
  MemorySink sink_;
  MetadataStore metadata_;
  std::optional<Manager> manager_{std::in_place, sink_, metadata_, "kiln/test"};
};

TEST_F(Scraping, ATargetThatMovesToAnotherNodeGetsNoStaleMarkers) {
  std::atomic<bool> is_ours = true;
  std::atomic<int> refusals = 0;
  manager_.emplace(sink_, metadata_, "kiln/test", [&](std::string_view /*job*/, std::string_view /*url*/) {
    refusals += is_ours ? 0 : 1;
    return is_ours ? std::optional<int64_t>(1) : std::nullopt;
  });
  const auto move_away = [&] {
    is_ours = false;
    EXPECT_TRUE(Await([&, before = refusals.load()] { return refusals > before + 5; }));
  };
  Apply({Job("j", exporter_->address())});
  EXPECT_TRUE(Becomes("up", 1));
  move_away();
  const size_t requests = exporter_->requests().size();
  move_away();
  EXPECT_EQ(exporter_->requests().size(), requests);
  EXPECT_TRUE(TargetsShow(R"("activeTargets":[])"));

  exporter_.Serve(200, "a 3\n");
  is_ours = true;
  EXPECT_TRUE(Becomes("a", 3));
  move_away();
  Apply({});
  manager_.reset();
  for (const auto& [time_ms, bits] : Of("up")) EXPECT_NE(bits, BitsOf(StaleMarker()));
}

TEST_F(Scraping, StoresSamplesOnAGridAndEndsThoseThatGo) {
  Apply({Job("j", exporter_->address())});
  ASSERT_TRUE(Await([&] {
    std::map<int64_t, int> by_phase;
    return std::ranges::any_of(Of("up"), [&](const auto& sample) { return ++by_phase[sample.first % 100] == 5; });
  }));
  ASSERT_TRUE(Becomes("b", 2));
  const TestServer::Request request = exporter_->requests().at(0);
  EXPECT_EQ(request.target, "/metrics");
  EXPECT_EQ(request.Header("user-agent"), "kiln/test");
  EXPECT_EQ(request.Header("x-prometheus-scrape-timeout-seconds"), "0.1");

  exporter_.Serve(200, "a 3\n");
  ASSERT_TRUE(Becomes("a", 3));
  EXPECT_EQ(Of("b").rbegin()->second, kStaleBits);
  exporter_.Serve(503, "a 4\n");
  EXPECT_TRUE(TargetsShow(R"("lastError":"server returned HTTP status 503")"));
  EXPECT_TRUE(Becomes("up", 0) && Becomes("a", StaleMarker()));
  exporter_.Serve(200, "a 5\n");
  ASSERT_TRUE(Becomes("a", 5));

  Apply({});
  EXPECT_EQ(manager_->ScrapePoolsJson(), R"({"scrapePools":[]})");
  EXPECT_TRUE(Becomes("up", StaleMarker()) && Becomes("a", StaleMarker()));
}

TEST_F(Scraping, AShutdownEndsOnlyTheSeriesOfTargetsThatHaveLeft) {
  Apply({Job("j", exporter_->address()), Job("k", exporter_->address())});
  ASSERT_TRUE(Becomes("a", 1) && Becomes("a", 1, "k"));
  Apply({Job("j", exporter_->address())});
  manager_.reset();
  EXPECT_NE(Of("up").rbegin()->second, kStaleBits);
  EXPECT_EQ(Of("up", "k").rbegin()->second, kStaleBits);
}

TEST_F(Scraping, ASuccessorTakesOverWithoutAMarker) {
  const Exporter successor("a 7\n");
  config::ScrapeConfig job = Job("j", exporter_->address(), 500);
  Apply({job});
  ASSERT_TRUE(Becomes("b", 2));
  job.discovery.static_groups[0].targets = {successor->address()};
  Apply({job});
  ASSERT_TRUE(Becomes("b", StaleMarker()) && Becomes("a", 7));
  job.metric_relabel_configs = {{.target_label = "__name__", .replacement = "renamed"}};
  Apply({job});
  ASSERT_TRUE(Becomes("a", StaleMarker()) && Becomes("renamed", 7));
  for (const auto& [time_ms, bits] : Of("up")) EXPECT_NE(bits, kStaleBits);
}

TEST_F(Scraping, AReloadKeepsTargetsThatStay) {
  config::ScrapeConfig job = Job("j", exporter_->address());
  Apply({job});
  ASSERT_TRUE(TargetsShow(R"("health":"up")"));
  job.relabel_configs = {{.target_label = "__meta_unused", .replacement = "x"}};
  job.discovery.static_groups.push_back(job.discovery.static_groups[0]);
  Apply({job});
  const std::string targets = manager_->TargetsJson("active", "j");
  EXPECT_FALSE(absl::StrContains(targets, "unknown"));
  EXPECT_EQ(targets.find("scrapeUrl"), targets.rfind("scrapeUrl"));
}

TEST_F(Scraping, TargetsThatHangTimeOutWhileOthersGoOn) {
  Exporter hung("");
  hung.Serve(0, "");
  config::ScrapeConfig slow = Job("slow", hung->address());
  for (int i = 0; i < 20; ++i) slow.discovery.static_groups.push_back({{hung->address()}, {{"n", std::to_string(i)}}});
  Apply({slow, Job("j", exporter_->address())});
  EXPECT_TRUE(Becomes("up", 0, "slow") && TargetsShow("timed out"));
  EXPECT_TRUE(Await([&] { return Of("b").size() >= 3; }));
}

TEST_F(Scraping, GoesOnWhileTheSinkWaitsAndThenWritesAllAtOnce) {
  sink_.is_stalled = true;
  Apply({Job("j", exporter_->address())});
  EXPECT_TRUE(Await([&] { return exporter_->requests().size() >= 6; }));
  sink_.is_stalled = false;
  sink_.is_stalled.notify_all();
  EXPECT_TRUE(Await([&] { return Of("up").size() >= 5; }));
  EXPECT_GE(sink_.largest(), 15);
}

TEST_F(Scraping, ShowsAFailingSinkOnTheTarget) {
  sink_.is_failing = true;
  Apply({Job("j", exporter_->address())});
  EXPECT_TRUE(TargetsShow(R"("lastError":"cannot store scraped samples: the disk is full")"));
  sink_.is_failing = false;
  EXPECT_TRUE(TargetsShow(R"("health":"up")") && Becomes("a", 1));
}

TEST(GatheringWriter, BlamesOnlyTheScrapesThatALimitCut) {
  struct Limiting : Sink {
    void Write(const Batch& batch) override {
      has_begun.wait(false);
      const auto event = static_cast<uint32_t>(std::ranges::find(batch.field_values, 5) - batch.field_values.begin());
      if (event < batch.events()) throw PartialWrite(ErrorKind::kLimitExceeded, "full", {"full"}, {{event, 1, 0}});
    }
    std::atomic<bool> has_begun = false;
  } sink;
  std::vector<std::string> errors;
  {
    GatheringWriter writer(sink);
    for (int scrape = 0; scrape < 4; ++scrape) {
      const auto append = [&](Batch& batch, LiveSeries& /*live*/) {
        for (const int value : {2 * scrape, 2 * scrape + 1}) {
          batch.AddField(0, value);
          batch.EndEvent(0, 0);
        }
      };
      writer.Add(append, [&](const std::string& error) { errors.push_back(error); });
    }
    sink.has_begun = true;
    sink.has_begun.notify_all();
  }
  EXPECT_EQ(errors, (std::vector<std::string>{"", "", "some samples were not stored: full", ""}));
}

TEST_F(Scraping, HoldsToItsLimits) {
  config::ScrapeConfig job = Job("j", exporter_->address());
  job.settings.limits = {.body_bytes = 10, .targets = 1};
  job.discovery.static_groups.push_back({{exporter_->address()}});
  Apply({job});
  EXPECT_TRUE(TargetsShow("target_limit exceeded (number of targets: 2, limit: 1)") && Becomes("up", 0));
  EXPECT_TRUE(exporter_->requests().empty());
  job.discovery.static_groups.pop_back();
  Apply({job});
  EXPECT_TRUE(TargetsShow("body size limit exceeded"));
}

TEST_F(Scraping, ListsDroppedTargetsAndMetadata) {
  config::ScrapeConfig dropping = Job("k", "x:1");
  dropping.discovery.static_groups[0].targets.emplace_back("y:1");
  dropping.relabel_configs = {{.action = config::RelabelAction::kDrop}};
  dropping.settings.limits.dropped_targets = 1;
  Apply({dropping, Job("j", exporter_->address())});
  EXPECT_EQ(
      manager_->TargetsJson("dropped", "k"),
      R"({"activeTargets":[],"droppedTargets":[{"discoveredLabels":{"__address__":"x:1","__metrics_path__":"/metrics",)"
      R"("__scheme__":"http","__scrape_interval__":"100ms","__scrape_timeout__":"100ms","instance":"i","job":"k"},)"
      R"("scrapePool":"k"}],"droppedTargetCounts":{"j":0,"k":2}})");
  ASSERT_TRUE(TargetsShow(R"("health":"up")"));
  EXPECT_EQ(manager_->TargetMetadataJson({}, "", -1),
            R"([{"target":{"instance":"i","job":"j"},"metric":"a","type":"gauge","help":"An \"a\".","unit":""}])");
  EXPECT_EQ(manager_->TargetMetadataJson(std::vector{Matcher("job", MatchOp::kNotEqual, "j")}, "", -1), "[]");
  EXPECT_EQ(manager_->TargetMetadataJson({}, "b", -1), "[]");
  EXPECT_EQ(manager_->TargetMetadataJson({}, "", 0), "[]");
  EXPECT_EQ(metadata_.List("a").at("a").at(0).type, MetricType::kGauge);
}

TEST_F(Scraping, FollowsWhatDiscoveryFinds) {
  Exporter source(fmt::format(R"([{{"targets": ["{}"], "labels": {{"instance": "i"}}}}])", exporter_->address()));
  config::ScrapeConfig job = Job("j", "unused:1");
  job.discovery = {.http = {{.url = source->url(), .refresh_interval_ms = 100}}};
  Apply({job});
  ASSERT_TRUE(Becomes("a", 1));

  Exporter silent("");
  silent.Serve(0, "");
  config::ScrapeConfig waiting = job;
  waiting.discovery.http = {{.url = silent->url(), .refresh_interval_ms = kHourMs}};
  Apply({waiting});
  EXPECT_TRUE(absl::StrContains(manager_->TargetsJson("", ""), exporter_->address()));

  source.Serve(200, "[]");
  Apply({job});
  EXPECT_TRUE(Becomes("a", StaleMarker()));
}

bool Finds(const Discovery& discovery, const std::multiset<std::string>& expected) {
  return Await([&] {
    std::multiset<std::string> addresses;
    for (const config::LabelSet& target : discovery.Targets().targets) addresses.insert(target.at("__address__"));
    return addresses == expected;
  });
}

TEST(Discovery, FollowsFilesAndKeepsTheTargetsOfABrokenOne) {
  const TemporaryDirectory folder;
  const auto write = [&](const std::string& name, const std::string& text) {
    std::ofstream(folder.path() / "new") << text;
    std::filesystem::rename(folder.path() / "new", folder.path() / name);
  };
  write("a.json", "\xef\xbb\xbf[{\"targets\": [\"a:1\"], \"labels\": {\"face\": \"\\ud83d\\ude00\"}}]\r\n");
  net::HttpLoop loop;
  const Discovery discovery(
      loop, {.files = {{{folder.path() / "*.json", folder.path() / "*.yml", folder.path() / "a.json"}, 20}}});
  const config::LabelSet expected = {
      {"__address__", "a:1"}, {"__meta_filepath", folder.path() / "a.json"}, {"face", "\U0001f600"}};
  EXPECT_EQ(discovery.Targets().targets, std::vector{expected});

  int port = 0;
  for (const char* broken : {"", "[{\"targets\": [", "[null]", R"([{"target": []}])", R"([{"labels": {"gpu": 0}}])"}) {
    write("a.json", broken);
    for (int check = 0; check < 2; ++check) {  // The second change is seen by a check that began after the damage.
      write("b.yml", fmt::format("- targets: ['b:{}']", ++port));
      EXPECT_TRUE(Finds(discovery, {"a:1", fmt::format("b:{}", port)})) << broken;
    }
  }
  std::filesystem::remove(folder.path() / "a.json");
  write("b.yml", "");
  EXPECT_TRUE(Finds(discovery, {}));
}

TEST(Discovery, KeepsTheTargetsOfAServerThatFails) {
  Exporter source(R"([{"targets": ["a:1", "b:1"], "labels": null}])");
  net::HttpLoop loop;
  const Discovery discovery(loop, {.http = {{"http://me:hush@" + source->address(), 100}}});
  ASSERT_TRUE(Finds(discovery, {"a:1", "b:1"}));
  EXPECT_EQ(discovery.Targets().targets[0].at("__meta_url"), "http://me:xxxxx@" + source->address());
  for (const auto& [status, body] : std::map<int, std::string>{{500, "[]"}, {200, "<html>"}}) {
    source.Serve(status, body);
    const size_t before = source->requests().size();
    ASSERT_TRUE(Await([&] { return source->requests().size() >= before + 2; }));
    EXPECT_EQ(discovery.Targets().targets.size(), 2);
  }
}

}  // namespace
}  // namespace kiln::scrape
