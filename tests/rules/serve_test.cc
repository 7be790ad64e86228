// Rules in the real `kiln serve`, with a real Alertmanager and beside a real Prometheus.

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <re2/re2.h>

#include <csignal>
#include <mutex>

#include "peers.h"
#include "server/http_server.h"

namespace kiln::end_to_end {
namespace {

using absl::StrContains;
using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kRules = R"(groups:
- name: gpu
  interval: 100ms
  rules:
  - {record: "gpu:hot", expr: "gpu_hot * 1"}
  - alert: Hot
    expr: gpu:hot
    for: 200ms
    labels: {severity: page}
    annotations: {summary: "GPU {{ $labels.gpu }} is at {{ $value | humanize }}"}
  - {alert: Slow, expr: "gpu:hot", for: 1h}
)";

// Serves a text that can be changed.
class Exporter {
 public:
  std::string address() const { return server_.address().ToString(); }
  void Show(std::string text) {
    const std::lock_guard lock(mutex_);
    text_ = std::move(text);
  }

 private:
  std::mutex mutex_;
  std::string text_;
  server::HttpServer server_{{.port = 0}, [this](const server::Request& /*request*/) {
                               const std::lock_guard lock(mutex_);
                               return server::Response{200, "text/plain; version=0.0.4", text_};
                             }};
};

// It has its port from the start, and runs once it is told to.
class Alertmanager {
 public:
  const std::string& address() const { return address_; }

  void Start() {
    const std::string config = "route: {receiver: none}\nreceivers: [{name: none}]";
    process_.emplace(Words{PeerProgram("alertmanager"), "--cluster.listen-address=", "--web.listen-address=" + address_,
                           "--config.file=" + WriteFile(directory_.path() / "alertmanager.yml", config),
                           "--storage.path=" + (directory_.path() / "data").string()});
    ASSERT_TRUE(Eventually([&] { return !process_->Running() || client_.Get("/-/ready").status == 200; }));
    ASSERT_TRUE(process_->Running()) << process_->Errors();
  }
  // Those that fire.
  std::string Alerts() { return client_.Get("/api/v2/alerts").body; }
  std::string Metrics() { return client_.Get("/metrics").body; }

 private:
  TemporaryDirectory directory_;
  std::string address_ = fmt::format("127.0.0.1:{}", FreeLoopbackPort());
  server::HttpClient client_{address_};
  std::optional<ChildProcess> process_;
};

std::string Extract(const std::string& text, const std::string& pattern) {
  std::string found;
  EXPECT_TRUE(RE2::PartialMatch(text, pattern, &found)) << pattern << " is not in " << text;
  return found;
}

class ServeTest : public testing::Test {
 protected:
  std::string Write(const std::string& name, std::string_view text) const { return WriteFile(Path(name), text); }
  std::string Path(const std::string& name) const { return directory.path() / name; }
  Words Serve(Words flags) const {
    flags.insert(flags.begin(), {"serve", "--device", "cpu", "--data", Path("data")});
    return flags;
  }
  std::string Get(std::string_view path) { return kiln->client().Get(path).body; }
  bool Shows(std::string_view path, std::string_view text) {
    return Eventually([&] { return StrContains(Get(path), text); });
  }
  bool Logs(std::string_view text) {
    return Eventually([&] { return StrContains(kiln->process().Errors(), text); });
  }

  TemporaryDirectory directory;
  std::optional<Server> kiln;
};

TEST_F(ServeTest, AnAlertOutlastsOutagesOfAlertmanagerAndKilnAndThenResolves) {
  KILN_NEEDS_PEERS("alertmanager");
  Exporter exporter;
  exporter.Show("gpu_hot{gpu=\"3\"} 91500\n");
  Alertmanager alertmanager;
  kiln.emplace(
      Serve({"--scrape", exporter.address(), "--scrape-interval", "500ms", "--rules", Write("r.yml", kRules),
             "--alertmanager", alertmanager.address(), "--web.external-url", "https://kiln.test/", "--config.file",
             Write("p.yml", "global: {external_labels: {dc: eu}}"), "--rules.alert.resend-delay", "1h"}));
  ASSERT_TRUE(Logs("cannot send alerts to Alertmanager")) << kiln->process().Errors();
  ASSERT_NO_FATAL_FAILURE(alertmanager.Start());
  ASSERT_TRUE(Eventually([&] { return StrContains(alertmanager.Alerts(), R"("alertname":"Hot")"); }));
  EXPECT_THAT(alertmanager.Alerts(),
              testing::AllOf(HasSubstr("GPU 3 is at 91.5k"), HasSubstr(R"("dc":"eu")"), Not(HasSubstr("Slow")),
                             HasSubstr("https://kiln.test/graph?g0.expr=gpu%3Ahot")));

  const auto received = [&](std::string_view status) {
    return Extract(alertmanager.Metrics(),
                   fmt::format(R"(alerts_received_total\{{status="{}",version="v2"\}} (\d+))", status));
  };
  const std::string alerts = Get("/api/v1/alerts");
  EXPECT_THAT(alerts, testing::AllOf(HasSubstr(R"("state":"firing")"), HasSubstr(R"("state":"pending")")));
  const std::string received_before = received("firing");
  kiln->CrashAndRestart();
  EXPECT_EQ(Get("/api/v1/alerts"), alerts);
  EXPECT_TRUE(Eventually([&] { return received("firing") != received_before; }));
  EXPECT_EQ(Get("/api/v1/alerts"), alerts);
  EXPECT_EQ(received("resolved"), "0");

  // A scraper ends only the series that it has seen since it started.
  ASSERT_TRUE(Shows("/api/v1/targets", R"("health":"up")"));
  exporter.Show("");
  ASSERT_TRUE(Eventually([&] { return !StrContains(alertmanager.Alerts(), "Hot"); }));
  EXPECT_TRUE(Shows("/api/v1/alerts", R"("alerts":[])"));
  EXPECT_EQ(kiln->Stop(SIGTERM), 0);
}

TEST_F(ServeTest, AReloadTakesAllOrNothing) {
  const std::string rules = "groups: [{name: g, rules: [{alert: Kept, expr: 1, for: 1h}, {record: NAME, expr: 1}]}]";
  const std::string config = "global: {evaluation_interval: 100ms}\nrule_files: ['*.rules']\n";
  Write("a.rules", absl::StrReplaceAll(rules, {{"NAME", "first"}}));
  kiln.emplace(Serve({"--config", Write("prometheus.yml", config + "remote_read: [{url: 'http://127.0.0.1:1'}]")}));
  EXPECT_THAT(kiln->process().Errors(), HasSubstr("remote_read"));
  ASSERT_TRUE(Shows("/api/v1/alerts", "Kept"));
  const std::string alerts = Get("/api/v1/alerts");

  Write("prometheus.yml", config + "alerting: {alertmanagers: [{static_configs: [{targets: ['127.0.0.1:1']}]}]}");
  Write("a.rules", absl::StrReplaceAll(rules, {{"NAME", "second"}}));
  Write("b.rules", "groups: [{name: bad, rules: [{record: x, expr: 'sum('}]}]");
  kiln->process().Signal(SIGHUP);
  ASSERT_TRUE(Logs("b.rules:1:"));
  const server::Response refusal = kiln->client().Post("/-/reload", "");
  EXPECT_EQ(refusal.status, 500);
  EXPECT_THAT(refusal.body, HasSubstr("b.rules:1:"));
  EXPECT_THAT(Get("/metrics"), HasSubstr("config_last_reload_successful 0\n"));
  EXPECT_THAT(Get("/api/v1/rules"), HasSubstr("first"));
  EXPECT_THAT(Get("/api/v1/alertmanagers") + Get("/api/v1/status/config"), Not(HasSubstr("127.0.0.1:1")));

  Write("b.rules", "");
  kiln->process().Signal(SIGHUP);
  ASSERT_TRUE(Logs("reloaded the configuration"));
  EXPECT_THAT(Get("/metrics"), HasSubstr("config_last_reload_successful 1\n"));
  EXPECT_THAT(Get("/metrics"), HasSubstr("prometheus_rule_evaluation_failures_total{rule_group=\"" + Path("a.rules")));
  EXPECT_THAT(Get("/api/v1/alertmanagers"), HasSubstr("http://127.0.0.1:1/api/v2/alerts"));
  EXPECT_EQ(Get("/api/v1/alerts"), alerts);
  EXPECT_TRUE(Eventually([&] {
    const SeriesBits series = Query(kiln->client(), "{__name__=~'first|second'}", Env::System().NowMs());
    return series.size() == 1 && series.begin()->first.at(0).second == "second";
  }));
  EXPECT_EQ(kiln->client().Post("/-/reload", "").status, 200);
}

TEST_F(ServeTest, AHangupReloadsEvenWithoutAConfigurationAndUnderNohup) {
  for (const auto disposition : {SIG_IGN, SIG_DFL}) {
    std::signal(SIGHUP, disposition);
    kiln.emplace(Serve({}));
    kiln->process().Signal(SIGHUP);
    EXPECT_TRUE(Logs("reloaded the configuration"));
    EXPECT_EQ(kiln->Stop(SIGTERM), 0);
  }
}

TEST_F(ServeTest, ABadConfigurationTouchesNothing) {
  const std::tuple<Words, int, std::string> cases[] = {
      {{"--config.file", Write("p.yml", "scrape_config: []")}, 1, "p.yml:1:1"},
      {{"--config.file", Path("absent.yml")}, 1, "absent.yml"},
      {{"--rules", Write("r.yml", "groups: [{name: g, rules: [{alert: A}]}]")}, 1, "needs an `expr`"},
      {{"--rules", Path("absent.yml")}, 1, "there is no file"},
      {{"--alertmanager", "ftp://127.0.0.1"}, 2, "--alertmanager"},
      {{"--scrape", "ftp://127.0.0.1"}, 2, "--scrape"},
      {{"--scrape-interval", "0s"}, 2, "--scrape-interval"},
      {{"--web.external-url", "kiln"}, 2, "--web.external-url"},
      {{"--query.max-concurrency", "0"}, 2, "--query.max-concurrency"},
  };
  for (const auto& [flags, status, message] : cases) {
    const Outcome outcome = RunKiln(Serve(flags));
    EXPECT_EQ(outcome.status, status) << outcome.errors;
    EXPECT_THAT(outcome.errors, HasSubstr(message));
    EXPECT_FALSE(std::filesystem::exists(Path("data")));
  }
}

TEST_F(ServeTest, FlagsReachTheRulesAndShowNoPassword) {
  const std::string rules = Write("r.yml", "groups: [{name: g, interval: 100ms, rules: [{record: a, expr: old}]}]");
  kiln.emplace(Serve({"--rules", rules, "--query.lookback-delta", "1h", "--enable-feature", "exemplar-storage",
                      "--alertmanager", "http://u:secret@127.0.0.1:1"}));
  EXPECT_THAT(kiln->process().Errors(), HasSubstr("'exemplar-storage' has no effect"));
  const std::string event = fmt::format(R"({{"timestamp": {}, "old": 1}})", Env::System().NowMs() - 30 * 60'000);
  ASSERT_EQ(kiln->client().Post("/api/v1/events", event, {{"Content-Type", "application/json"}}).status, 204);
  EXPECT_TRUE(Eventually([&] { return !Query(kiln->client(), "a", Env::System().NowMs()).empty(); }));
  for (const char* path : {"/api/v1/status/flags", "/api/v1/status/config", "/api/v1/alertmanagers", "/metrics"}) {
    EXPECT_THAT(Get(path),
                testing::AllOf(HasSubstr("127.0.0.1:1"), Not(HasSubstr(":secret")), Not(HasSubstr(" secret"))));
  }
}

TEST_F(ServeTest, AnExperimentalFunctionNeedsItsFeature) {
  const std::string feature = "--enable-feature=promql-experimental-functions";
  const std::string rules = Write("r.yml", "groups: [{name: g, rules: [{record: a, expr: 'limitk(1, up)'}]}]");
  EXPECT_THAT(RunKiln(Serve({"--rules", rules})).errors, HasSubstr("promql-experimental-functions"));
  kiln.emplace(Serve({"--rules", rules, feature}));
  EXPECT_THAT(Get("/api/v1/rules"), HasSubstr("limitk(1, up)"));

  const std::string file = Write("events.csv", "timestamp,v\n1800000000,2\n");
  EXPECT_EQ(RunKiln({"query", "limitk(1, v)", "--file", file}).status, 1);
  const Outcome outcome = RunKiln({"query", "quantile(2, limitk(1, v))", "--file", file, "--format=csv", feature});
  EXPECT_THAT(outcome.output, testing::AllOf(HasSubstr("+Inf"), Not(HasSubstr("warning"))));
  EXPECT_THAT(outcome.errors, HasSubstr("PromQL warning"));
}

// Without what depends on the moment, and with the escapes that only Go makes undone.
std::string Comparable(const server::Response& response) {
  if (response.status != 200) return std::to_string(response.status);
  std::string text = absl::StrReplaceAll(response.body, {{"\\u003e", ">"}, {"\\u003c", "<"}});
  RE2::GlobalReplace(&text, R"re("(evaluationTime|activeAt|groupNextToken)":[^,}]+)re", "\\1");
  RE2::GlobalReplace(&text, R"re("lastEvaluation":"2[^"]+")re", "lastEvaluation");
  return text;
}

TEST_F(ServeTest, TheRoutesAnswerAsPrometheusDoes) {
  KILN_NEEDS_PEERS("prometheus");
  const std::string rules = Write("r.yml", R"(groups:
- name: a
  interval: 200ms
  limit: 5
  labels: {team: x}
  rules:
  - {record: "a:b", expr: "1.5+1", labels: {raw: "{{x}}"}}
  - alert: Fires
    expr: sum(a:b)by(raw)
    keep_firing_for: 90s
    labels: {team: "<{{ $value }}>", none: ""}
    annotations: {text: "{{ $labels }}", none: ""}
  - {alert: Waits, expr: "a:b", for: 1h}
  - {alert: Quiet, expr: absent_metric}
  - {alert: Fails, expr: "a:b[5m]"}
- {name: b, interval: 100y, rules: [{record: never, expr: up}]}
- {name: empty}
)");
  const std::string config = fmt::format("rule_files: ['{}']", rules);
  Prometheus prometheus(config);
  kiln.emplace(Serve({"--config.file", Write("p.yml", config)}));
  ASSERT_TRUE(Shows("/api/v1/rules", "lastError"));
  ASSERT_TRUE(Eventually([&] { return StrContains(prometheus.client().Get("/api/v1/rules").body, "lastError"); }));

  const std::vector<server::Fields> requests = {
      {},
      {{"type", "Alert"}, {"exclude_alerts", "true"}},
      {{"type", "record"}, {"group_limit", "1"}},
      {{"rule_name[]", "Waits"}, {"rule_name[]", "never"}, {"file[]", rules}},
      {{"rule_group[]", "b"}},
      {{"match[]", "{team=~'.+'}"}},
      {{"match[]", "{"}},
      {{"type", "x"}},
      {{"exclude_alerts", "x"}},
      {{"group_limit", "0"}},
      {{"group_next_token", "x"}},
      {{"group_limit", "1"}, {"group_next_token", "x"}},
  };
  for (const server::Fields& parameters : requests) {
    EXPECT_EQ(Comparable(kiln->client().Get("/api/v1/rules", parameters)),
              Comparable(prometheus.client().Get("/api/v1/rules", parameters)))
        << server::EncodeForm(parameters);
  }
  for (const char* path : {"/api/v1/alerts", "/api/v1/alertmanagers"}) {
    EXPECT_EQ(Comparable(kiln->client().Get(path)), Comparable(prometheus.client().Get(path)));
  }
}

}  // namespace
}  // namespace kiln::end_to_end
