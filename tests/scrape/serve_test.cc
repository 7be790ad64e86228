#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <simdjson.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <set>

#include "model/sample.h"
#include "net/test_server.h"
#include "peers.h"

namespace kiln::end_to_end {
namespace {

using net::TestServer;
using Facts = std::set<std::string>;

constexpr const char* kText = R"(# HELP DCGM_FI_DEV_GPU_UTIL GPU utilization (in %).\nA \\ and a \"quote\".
# TYPE DCGM_FI_DEV_GPU_UTIL gauge
DCGM_FI_DEV_GPU_UTIL{gpu="0",UUID="GPU-a",modelName="NVIDIA H100 80GB HBM3",pod=""} 97
DCGM_FI_DEV_GPU_UTIL{gpu="1",UUID="GPU-b",modelName="Größe \"x\"\n\\ \d",pod="train-0",} 0.1

# TYPE latency histogram
latency_bucket{le="0.00001"} 1
latency_bucket{le="1"} 2
latency_bucket{le="2500000"} 3
latency_bucket{le="+inf"} 4
latency_count 4
# TYPE pause summary
pause{quantile="1"} NaN
pause{quantile="0.50"} -Inf
# TYPE plain untyped
plain{le="1"} -0
clash { job = "theirs" , instance="", exported_job="more" }	1e-320
twice 1
twice 2
{"dotted.name","dotted.label"="é"} 18446744073709551615
)";

constexpr const char* kOpenMetrics = R"(# TYPE energy_joules counter
# UNIT energy_joules joules
# HELP energy_joules Used, \"so far\".
energy_joules_total{gpu="0"} 12.5 # {trace="a # b"} 1 1700000000
energy_joules_created{gpu="0"} 1700000000.5
# TYPE build info
build_info{version="1"} 1
# TYPE queue gaugehistogram
queue_bucket{le="1"} 1
# EOF
)";

constexpr const char* kConfig = R"(
global: {scrape_interval: 1s}
scrape_configs:
  - job_name: plain
    static_configs: [{targets: ["@plain", "@plain", "@closed"], labels: {site: eu, __hidden: h}}]
  - job_name: honoured
    honor_labels: true
    honor_timestamps: false
    enable_compression: false
    scrape_protocols: [PrometheusText1.0.0, OpenMetricsText0.0.1]
    metric_name_escaping_scheme: dots
    file_sd_configs: [{files: ["@folder/*.json"]}]
  - job_name: relabelled
    metrics_path: /probe me
    params: {module: [one, two], "a&b": ["c d"]}
    http_sd_configs: [{url: "http://@plain/targets", refresh_interval: 1s}]
    relabel_configs:
      - {source_labels: [__meta_role], regex: spare, action: drop}
      - {source_labels: [__address__], target_label: __param_target}
      - {source_labels: [__address__], regex: "(?P<host>.*):\\d+", target_label: instance, replacement: "${host}_$1_$1"}
      - {source_labels: [__address__], action: hashmod, modulus: 1000, target_label: shard}
      - {target_label: __address__, replacement: "@plain"}
      - {target_label: __param_module, replacement: three}
      - {target_label: __scrape_timeout__, replacement: 900ms}
      - {action: labelmap, regex: __meta_(r.*)}
    metric_relabel_configs:
      - {source_labels: [__name__], regex: latency.*, action: drop}
      - {source_labels: [modelName], action: uppercase, target_label: model}
      - {source_labels: [__name__, gpu], separator: "/", regex: "DCGM_FI_DEV_(.*)/0", target_label: __name__}
      - {action: labeldrop, regex: UUID|modelName}
  - job_name: open
    metrics_path: /open
    scheme: https
    basic_auth: {username: me, password_file: "@folder/password"}
    http_headers: {X-Team: {values: [a], secrets: [b]}}
    tls_config: {ca_file: "@folder/ca", cert_file: "@folder/cert", key_file: "@folder/key", server_name: exporter.test}
    static_configs: [{targets: ["@secure"]}]
  - {job_name: broken, metrics_path: /broken, static_configs: [{targets: ["@plain"]}]}
  - {job_name: too_many, sample_limit: 3, static_configs: [{targets: ["@plain"]}]}
  - {job_name: too_wide, label_limit: 5, static_configs: [{targets: ["@plain"]}]}
  - {job_name: too_large, body_size_limit: 100B, static_configs: [{targets: ["@plain"]}]}
)";
constexpr int kActiveTargets = 10;

int64_t NowMs() { return Env::System().NowMs(); }

// The items of the array at `pointer`, each cut down to `keys`.
void AddItems(const std::string& json, const std::string& pointer, const Words& keys, Facts& facts) {
  simdjson::dom::parser parser;
  for (const simdjson::dom::element item : simdjson::dom::array(parser.parse(json).at_pointer(pointer))) {
    std::string fact = pointer;
    for (const std::string& key : keys) fact += ' ' + simdjson::minify(item[key].value());
    facts.insert(fact);
  }
}

// All that a server holds and says of its targets, but for what depends on timing and the wording of errors.
Facts FactsOf(server::HttpClient& client) {
  Facts facts;
  for (const char* query : {R"({__name__=~".+", __name__!~"scrape_duration_seconds|scrape_series_added"})",
                            "scrape_series_added and up == 1", "timestamp(stamped{job='plain'})"}) {
    for (const auto& [labels, samples] : Query(client, query, NowMs())) {
      facts.insert(fmt::format("{} {}", labels, FromBits(samples.begin()->second)));
    }
  }
  const std::string targets = client.Get("/api/v1/targets").body;
  AddItems(targets, "/data/activeTargets",
           {"discoveredLabels", "labels", "scrapePool", "scrapeUrl", "health", "scrapeInterval", "scrapeTimeout"},
           facts);
  AddItems(targets, "/data/droppedTargets", {"discoveredLabels", "scrapePool"}, facts);
  AddItems(client.Get("/api/v1/targets/metadata", {{"match_target", R"({job=~"plain|open"})"}}).body, "/data",
           {"target", "metric", "type", "help", "unit"}, facts);
  facts.insert(client.Get("/api/v1/scrape_pools").body);
  return facts;
}

std::string Differences(const Facts& kiln, const Facts& prometheus) {
  std::string text;
  for (const std::string& fact : kiln) text += prometheus.contains(fact) ? "" : "only Kiln: " + fact + '\n';
  for (const std::string& fact : prometheus) text += kiln.contains(fact) ? "" : "only Prometheus: " + fact + '\n';
  return text;
}

int CountWith(const Facts& facts, const std::string& text) {
  return static_cast<int>(
      std::ranges::count_if(facts, [&](const std::string& fact) { return absl::StrContains(fact, text); }));
}

// Only the first of each kind, since Prometheus 3.5 repeats `http_headers` once more in each later one.
Facts RequestsOf(const TestServer& server, const std::string& agent) {
  Facts facts;
  Facts kinds;
  for (const TestServer::Request& request : server.requests()) {
    if (!absl::StartsWithIgnoreCase(request.Header("user-agent"), agent)) continue;
    if (!kinds.insert(request.target + request.Header("accept")).second) continue;
    std::string fact = request.target;
    for (const char* name : {"host", "accept", "authorization", "x-team", "x-prometheus-scrape-timeout-seconds",
                             "x-prometheus-refresh-interval-seconds"}) {
      fact += ' ' + request.Header(name);
    }
    facts.insert(fact + (request.target == "/targets" ? "" : request.Header("accept-encoding")));
  }
  return facts;
}

TEST(Scraping, EndsWithWhatPrometheusHas) {
  KILN_NEEDS_PEERS("prometheus");
  std::atomic<bool> has_changed = false;
  const auto answer = [&, stamp_ms = NowMs() - 1234](const TestServer::Request& request) {
    if (request.target == "/targets") {
      return TestServer::Answer(200, R"([{"targets": ["n1:9400", "n2:9400"], "labels": {"__meta_role": "train"}},
                                         {"targets": ["n3:9400"], "labels": {"__meta_role": "spare"}}])",
                                {{"Content-Type", "application/json"}});
    }
    const bool is_open = request.target == "/open";
    const std::string body = is_open ? kOpenMetrics
                                     : fmt::format("{}stamped 1 {}\n{}\n", kText, stamp_ms,
                                                   request.target == "/broken" ? "a{"
                                                   : has_changed               ? "second 2"
                                                                               : "first 1");
    net::Fields headers = {{"Content-Type", is_open ? "application/openmetrics-text; version=1.0.0" : "text/plain"}};
    if (request.Header("accept-encoding") != "gzip") return TestServer::Answer(200, body, headers);
    headers.emplace_back("Content-Encoding", "gzip");
    return TestServer::Answer(200, TestServer::Gzip(body), headers);
  };
  const net::TestCertificate certificate("DNS:exporter.test");
  const net::TestCertificate client("DNS:client.test");
  const TestServer plain(answer);
  const TestServer secure(answer, {{.certificate = certificate, .client_authority = client.cert}});
  const TestServer closed([](const TestServer::Request&) { return "Connection: close"; });

  const TemporaryDirectory folder;
  WriteFile(folder.path() / "ca", certificate.cert);
  WriteFile(folder.path() / "cert", client.cert);
  WriteFile(folder.path() / "key", client.key);
  WriteFile(folder.path() / "password", "hush\n");
  WriteFile(folder.path() / "a.json",
            fmt::format(R"([{{"targets": ["{}"], "labels": {{"rack": "7"}}}}])", plain.address()));
  const std::string config = absl::StrReplaceAll(kConfig, {{"@plain", plain.address()},
                                                           {"@secure", secure.address()},
                                                           {"@closed", closed.address()},
                                                           {"@folder", folder.path().string()}});
  Prometheus prometheus(config, {"--scrape.discovery-reload-interval=100ms"});
  Server kiln({"serve", "--data", folder.path() / "data", "--config.file", WriteFile(folder.path() / "p.yml", config)});

  for (const char* metric : {"\"first\"", "\"second\""}) {
    std::string differences;
    Facts expected;
    ASSERT_TRUE(Eventually([&] {
      expected = FactsOf(prometheus.client());
      differences = Differences(FactsOf(kiln.client()), expected);
      const bool is_settled = CountWith(expected, R"(("__name__", "up"))") == kActiveTargets &&
                              CountWith(expected, fmt::format("(\"__name__\", {})", metric)) == 4;
      return is_settled && differences.empty();
    })) << differences
        << fmt::format("Prometheus has:\n{}", fmt::join(expected, "\n"));
    has_changed = true;
  }
  EXPECT_EQ(Differences(RequestsOf(plain, "kiln"), RequestsOf(plain, "prometheus")), "");
  EXPECT_EQ(Differences(RequestsOf(secure, "kiln"), RequestsOf(secure, "prometheus")), "");
  EXPECT_FALSE(absl::StrContains(kiln.client().Get("/api/v1/status/config").body + kiln.process().Errors(), "hush"));
}

TEST(Scraping, OneFlagIsEnoughForAnExporter) {
  const TestServer exporter([](const TestServer::Request&) { return TestServer::Answer(200, kText); });
  const TemporaryDirectory folder;
  Server kiln({"serve", "--data", folder.path(), "--scrape", exporter.address(), "--scrape-interval", "100ms"});
  const std::string query = fmt::format(R"(DCGM_FI_DEV_GPU_UTIL{{gpu="0", instance="{}"}}[1h])", exporter.address());
  SeriesBits seen;
  int64_t time_ms = 0;
  ASSERT_TRUE(Eventually([&] {
    seen = Query(kiln.client(), query, time_ms = NowMs() - 500);
    return seen.size() == 1 && seen.begin()->second.size() >= 3;
  }));
  EXPECT_TRUE(absl::StrContains(kiln.client().Get("/api/v1/metadata").body, "GPU utilization"));

  kiln.CrashAndRestart();
  const SeriesBits kept = Query(kiln.client(), query, time_ms);
  EXPECT_TRUE(std::ranges::includes(kept.at(seen.begin()->first), seen.begin()->second));
  EXPECT_EQ(kiln.Stop(SIGTERM), 0);
}

TEST(Scraping, AReloadEndsTheSeriesOfAJobThatHasGone) {
  const TestServer exporter([](const TestServer::Request&) { return TestServer::Answer(200, "a 1\n"); });
  const TemporaryDirectory folder;
  const auto configure = [&](const std::string& job) {
    return WriteFile(folder.path() / "p.yml",
                     fmt::format("scrape_configs:\n- job_name: {}\n  scrape_interval: 200ms\n  consul_sd_configs: []\n"
                                 "  static_configs: [targets: ['{}']]\n",
                                 job, exporter.address()));
  };
  Server kiln({"serve", "--data", folder.path() / "data", "--config.file", configure("old")});
  EXPECT_TRUE(absl::StrContains(kiln.process().Errors(), "p.yml:4:3: Kiln does not support consul_sd_configs"));
  const auto has_only = [&](const std::string& job) {
    return Eventually([&] {
      const SeriesBits series = Query(kiln.client(), "up", NowMs());
      return series.size() == 1 && server::FindField(series.begin()->first, "job") == job;
    });
  };
  ASSERT_TRUE(has_only("old"));
  configure("new");
  kiln.process().Signal(SIGHUP);
  EXPECT_TRUE(has_only("new"));
}

}  // namespace
}  // namespace kiln::end_to_end
