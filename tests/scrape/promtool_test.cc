#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "base/error.h"
#include "config/config.h"
#include "peers.h"

namespace kiln::end_to_end {
namespace {

// Where a case stands in the file, and the cases, one a line.
const std::map<std::string, std::string> kCases = {{"{}", R"(
{}
global:
scrape_configs:
unknown: 1
[]
{global: {}, global: {}}
rule_files: [a/*.yml, /b.yml]
rule_files: ["*/a.yml"]
rule_files: a.yml
scrape_config_files: ["*/a.yml"]
scrape_config_files: [none/*.yml]
remote_write: [{url: "http://127.0.0.1:1/"}]
{storage: {tsdb: {out_of_order_time_window: 1h}}, runtime: {gogc: 50}, otlp: {}, remote_read: []}
scrape_configs: [{job_name: a}, {job_name: a}]
scrape_configs: [{metrics_path: /}]
scrape_configs: [null]
scrape_configs: [&a {job_name: a, scheme: https}, {<<: *a, job_name: b}]
{global: {scrape_interval: 1m, scrape_timeout: 30s}, scrape_configs: [{job_name: a, scrape_interval: 1s}]}
alerting: {alertmanagers: [{api_version: v1}]}
alerting: {alertmanagers: [{api_version: v2, timeout: 1s, path_prefix: a, static_configs: [{targets: ["a:1"]}]}]}
alerting: {alertmanagers: [{static_configs: [{targets: ["http://a:1"]}]}]}
alerting: {alertmanagers: [{job_name: a}]}
alerting: {alert_relabel_configs: [{action: labeldrop, regex: a}], alertmanagers: [{alert_relabel_configs: []}]}
alerting: {alert_relabel_configs: [{action: hashmod}]}
)"},
                                                   {"global: {{{}}}", R"(
scrape_interval: 0s
scrape_interval: 15
scrape_interval: 1.5s
scrape_interval: 1s1m
scrape_interval: -1s
scrape_interval: 100ms, evaluation_interval: 1w, rule_query_offset: 1m
scrape_timeout: 2m
external_labels: {a.b: 1, c: "$$"}
external_labels: {"": x}
external_labels: [a]
body_size_limit: 0
body_size_limit: 1000
body_size_limit: 10kB
body_size_limit: 1.5GiB
body_size_limit: 1GB512MB
sample_limit: 1e3, target_limit: 1_000, label_limit: 0x10, keep_dropped_targets: 1
sample_limit: -1
sample_limit: many
scrape_protocols: []
scrape_protocols: [PrometheusProto]
scrape_protocols: [Text]
scrape_protocols: [PrometheusText0.0.4, PrometheusText0.0.4]
metric_name_validation_scheme: legacy, metric_name_escaping_scheme: dots
always_scrape_classic_histograms: true, convert_classic_histograms_to_nhcb: true, query_log_file: q
honor_labels: true
)"},
                                                   {"scrape_configs: [{{job_name: a, {}}}]", R"(
scrape_interval: 1s, scrape_timeout: 2s
scrape_interval: 1s, scrape_timeout: 1s
honor_labels: yes, honor_timestamps: Off, track_timestamps_staleness: true, enable_compression: false
honor_labels: 1
params: {a: [b, 1]}
params: {a: b}
fallback_scrape_protocol: PrometheusText1.0.0
fallback_scrape_protocol: text
metric_name_validation_scheme: ascii
metric_name_validation_scheme: legacy, metric_name_escaping_scheme: allow-utf-8
metric_name_escaping_scheme: slashes
native_histogram_bucket_limit: 1, native_histogram_min_bucket_factor: 1.1, scrape_failure_log_file: f
static_configs: [{targets: [a, "[::1]:1"], labels: {a: 1}}, {}]
static_configs: [{targets: ["http://a/b"]}]
static_configs: [{targets: ["http://a/b"]}], relabel_configs: [{target_label: __address__, replacement: "b:1"}]
static_configs: [{targets: [""]}]
static_configs: [{targets: a}]
static_configs: [{target: [a]}]
static_configs: [null]
file_sd_configs: [{files: [a.json, b/*.YML], refresh_interval: 1s}]
file_sd_configs: [{files: [a.txt]}]
file_sd_configs: [{files: ["*/a.json"]}]
file_sd_configs: [{}]
http_sd_configs: [{url: "https://127.0.0.1:1/", refresh_interval: 1s, basic_auth: {username: a}}]
http_sd_configs: [{url: "ftp://127.0.0.1:1/"}]
http_sd_configs: [{url: "http://"}]
http_sd_configs: [{}]
dns_sd_configs: [{names: [a]}]
mystery_sd_configs: []
basic_auth: {username_file: a, password: b}
basic_auth: {username: a, username_file: a}
basic_auth: {password: a, password_file: b}
basic_auth: {username: a}, bearer_token: b
bearer_token: a, bearer_token_file: b
bearer_token_file: b
authorization: {type: Token, credentials_file: a}
authorization: {type: basic}
authorization: {credentials: a}, bearer_token: b
oauth2: {client_id: a, token_url: b, scopes: [c], endpoint_params: {d: e}, tls_config: {}, proxy_url: f}
oauth2: {client_id: a}
oauth2: {token_url: a}
oauth2: {client_id: a, token_url: b}, basic_auth: {}
tls_config: {ca_file: a, cert_file: b, key_file: c, server_name: d, insecure_skip_verify: true, min_version: TLS12}
tls_config: {ca: a, ca_file: b}
tls_config: {cert: a}
tls_config: {key_file: a}
tls_config: {min_version: TLS14}
proxy_url: "http://a", no_proxy: b, proxy_connect_header: {c: [d]}, follow_redirects: false, enable_http2: false
no_proxy: a
proxy_connect_header: {c: [d]}
proxy_from_environment: true, proxy_url: "http://a"
http_headers: {X-A: {values: [a], secrets: [b], files: [c]}}
http_headers: {host: {values: [a]}}
http_headers: {X-A: a}
metric_relabel_configs: [null]
)"},
                                                   {"scrape_configs: [{{job_name: a, relabel_configs: [{{{}}}]}}]", R"(
source_labels: [a]
source_labels: a, target_label: b
source_labels: [""], target_label: b
action: REPLACE, target_label: "${1", regex: "(?P<a>.)(?<b>.)(?i)\\pL"
action: null, target_label: a
action: rename, target_label: a
target_label: a, regex: "("
target_label: a, regex: '(?=a)'
target_label: a, regex: "a{1001}"
target_label: a, regex: true, replacement: 1
action: keep
action: drop, regex: ""
action: hashmod, target_label: a
action: hashmod, modulus: 2
action: hashmod, target_label: a, modulus: 2
action: labelmap, regex: a
action: labelmap, replacement: ""
action: labeldrop, regex: a, replacement: $1, separator: ";"
action: labeldrop, source_labels: [a]
action: labelkeep, target_label: a
action: keepequal, source_labels: [a], target_label: b
action: dropequal, regex: a, target_label: b
action: lowercase, target_label: a
action: uppercase, target_label: a, replacement: b
)"}};

TEST(Promtool, TakesAndRefusesTheConfigurationsThatKilnDoes) {
  KILN_NEEDS_PEERS("promtool");
  const TemporaryDirectory folder;
  Words command = {PeerProgram("promtool"), "check", "config", "--syntax-only"};
  std::map<std::string, std::string> texts;
  for (const auto& [frame, cases] : kCases) {
    for (const std::string_view line : absl::StrSplit(cases, '\n', absl::SkipEmpty())) {
      const std::string text = fmt::format(fmt::runtime(frame), line);
      command.push_back(WriteFile(folder.path() / fmt::format("{}.yml", texts.size()), text));
      texts[command.back()] = text;
    }
  }
  ChildProcess promtool(command);
  ASSERT_EQ(promtool.Wait(), 1) << promtool.Errors();  // It has refused some, and has not crashed.
  const std::string verdicts = promtool.Output();
  for (const auto& [path, text] : texts) {
    std::string fault;
    try {
      config::LoadConfig(path);
    } catch (const Error& error) {
      fault = error.what();
      EXPECT_TRUE(fault.starts_with(path + ":1:")) << fault;
    }
    EXPECT_EQ(fault.empty(), absl::StrContains(verdicts, fmt::format("SUCCESS: {} ", path))) << text << '\n' << fault;
  }
}

}  // namespace
}  // namespace kiln::end_to_end
