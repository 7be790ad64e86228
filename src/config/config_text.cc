#include <fmt/format.h>
#include <yaml-cpp/emitter.h>

#include <map>

#include "config/config.h"
#include "net/url.h"

namespace kiln::config {
namespace {

constexpr const char* kHidden = "<secret>";

// It writes from the structures and never from the file, so what Kiln does not understand cannot leak. Empty values
// are left out.
class Writer {
 public:
  std::string Text(const Config& config) {
    out_ << YAML::BeginMap;
    Mapping("global", [&] {
      Settings(config.global.scrape);
      Duration("evaluation_interval", config.global.evaluation_interval_ms);
      Duration("rule_query_offset", config.global.rule_query_offset_ms);
      Labels("external_labels", config.global.external_labels);
    });
    if (!config.alertmanagers.empty() || !config.alert_relabel_configs.empty()) {
      Mapping("alerting", [&] {
        Rules("alert_relabel_configs", config.alert_relabel_configs);
        Mappings("alertmanagers", config.alertmanagers, [&](const AlertmanagerConfig& each) { Alertmanager(each); });
      });
    }
    Texts("rule_files", config.rule_files);
    Mappings("scrape_configs", config.scrape_configs, [&](const ScrapeConfig& job) { Job(job); });
    out_ << YAML::EndMap;
    return std::string(out_.c_str()) + '\n';
  }

 private:
  void Value(const std::string& key, const std::string& value) { out_ << YAML::Key << key << YAML::Value << value; }
  void Optional(const std::string& key, const std::string& value) {
    if (!value.empty()) Value(key, value);
  }
  void Switch(const std::string& key, bool on) { Value(key, on ? "true" : "false"); }
  void Count(const std::string& key, uint64_t count) { Optional(key, count == 0 ? "" : std::to_string(count)); }
  void Duration(const std::string& key, int64_t ms) { Optional(key, ms == 0 ? "" : FormatDuration(ms)); }

  template <typename Body>
  void Mapping(const std::string& key, Body body) {
    out_ << YAML::Key << key << YAML::Value << YAML::BeginMap;
    body();
    out_ << YAML::EndMap;
  }

  template <typename Item, typename Write>
  void List(const std::string& key, const std::vector<Item>& items, Write write) {
    if (items.empty()) return;
    out_ << YAML::Key << key << YAML::Value << YAML::BeginSeq;
    for (const Item& item : items) write(item);
    out_ << YAML::EndSeq;
  }

  template <typename Item>
  void Texts(const std::string& key, const std::vector<Item>& items) {
    List(key, items, [&](const Item& item) { out_ << std::string(item); });
  }

  template <typename Item, typename Body>
  void Mappings(const std::string& key, const std::vector<Item>& items, Body body) {
    List(key, items, [&](const Item& item) {
      out_ << YAML::BeginMap;
      body(item);
      out_ << YAML::EndMap;
    });
  }

  template <typename Pairs>
  void Labels(const std::string& key, const Pairs& labels) {
    if (labels.empty()) return;
    Mapping(key, [&] {
      for (const auto& [name, value] : labels) Value(name, value);
    });
  }

  void ListsByName(const std::string& key, const net::Fields& fields, bool are_secret) {
    if (fields.empty()) return;
    std::map<std::string, std::vector<std::string>> lists;
    for (const auto& [name, value] : fields) lists[name].push_back(are_secret ? kHidden : value);
    Mapping(key, [&] {
      for (const auto& [name, values] : lists) Texts(name, values);
    });
  }

  void Secret(const std::string& key, const net::Secret& secret, bool is_shown = false) {
    Optional(key, is_shown || secret.text.empty() ? secret.text : kHidden);
    Optional(key + "_file", secret.file);
  }

  void Connection(const net::TlsOptions& tls, const net::ProxyOptions& proxy) {
    const auto version = [&](const std::string& key, net::TlsVersion chosen) {
      if (chosen != net::TlsVersion::kDefault) Value(key, fmt::format("TLS1{}", static_cast<int>(chosen) - 1));
    };
    if (tls != net::TlsOptions()) {
      Mapping("tls_config", [&] {
        Secret("ca", tls.ca, true);
        Secret("cert", tls.cert, true);
        Secret("key", tls.key);
        Optional("server_name", tls.server_name);
        Switch("insecure_skip_verify", tls.insecure_skip_verify);
        version("min_version", tls.min_version);
        version("max_version", tls.max_version);
      });
    }
    Optional("proxy_url", net::HidePassword(proxy.url));
    Optional("no_proxy", proxy.no_proxy);
    if (proxy.from_environment) Switch("proxy_from_environment", true);
    ListsByName("proxy_connect_header", proxy.connect_headers, true);
  }

  void Headers(const std::vector<net::ExtraHeader>& headers) {
    std::map<std::string, std::map<std::string, std::vector<std::string>>> by_name;
    for (const auto& [name, value, is_secret] : headers) {
      if (!value.file.empty()) {
        by_name[name]["files"].push_back(value.file);
      } else {
        by_name[name][is_secret ? "secrets" : "values"].push_back(is_secret ? kHidden : value.text);
      }
    }
    for (const auto& header : by_name) {
      Mapping(header.first, [&] {
        for (const auto& [kind, values] : header.second) Texts(kind, values);
      });
    }
  }

  void Http(const net::HttpOptions& http) {
    if (http.basic_auth) {
      Mapping("basic_auth", [&] {
        Secret("username", http.basic_auth->username, true);
        Secret("password", http.basic_auth->password);
      });
    }
    if (http.authorization) {
      Mapping("authorization", [&] {
        Value("type", http.authorization->type);
        Secret("credentials", http.authorization->credentials);
      });
    }
    if (http.oauth2) {
      Mapping("oauth2", [&] {
        Value("client_id", http.oauth2->client_id);
        Secret("client_secret", http.oauth2->client_secret);
        Value("token_url", net::HidePassword(http.oauth2->token_url));
        Texts("scopes", http.oauth2->scopes);
        Labels("endpoint_params", http.oauth2->endpoint_params);
        Connection(http.oauth2->tls, http.oauth2->proxy);
      });
    }
    Connection(http.tls, http.proxy);
    Switch("follow_redirects", http.follow_redirects);
    Switch("enable_http2", http.enable_http2);
    if (!http.headers.empty()) Mapping("http_headers", [&] { Headers(http.headers); });
  }

  void Rules(const std::string& key, const std::vector<RelabelRule>& rules) {
    Mappings(key, rules, [&](const RelabelRule& rule) {
      Texts("source_labels", rule.source_labels);
      Value("separator", rule.separator);
      if (rule.regex != Regex()) Value("regex", rule.regex.pattern());
      Count("modulus", rule.modulus);
      Optional("target_label", rule.target_label);
      Value("replacement", rule.replacement);
      Value("action", std::string(NameOf(rule.action)));
    });
  }

  void Discovery(const DiscoveryConfig& discovery) {
    Mappings("static_configs", discovery.static_groups, [&](const TargetGroup& group) {
      List("targets", group.targets, [&](const std::string& target) { out_ << net::HidePassword(target); });
      Labels("labels", group.labels);
    });
    Mappings("file_sd_configs", discovery.files, [&](const FileDiscovery& files) {
      Texts("files", files.patterns);
      Duration("refresh_interval", files.refresh_interval_ms);
    });
    Mappings("http_sd_configs", discovery.http, [&](const HttpDiscovery& source) {
      Value("url", net::HidePassword(source.url));
      Duration("refresh_interval", source.refresh_interval_ms);
      Http(source.http);
    });
  }

  void Settings(const ScrapeSettings& settings) {
    Duration("scrape_interval", settings.interval_ms);
    Duration("scrape_timeout", settings.timeout_ms);
    List("scrape_protocols", settings.protocols, [&](ScrapeProtocol each) { out_ << std::string(NameOf(each)); });
    const ScrapeLimits& limits = settings.limits;
    if (limits.body_bytes != 0) Value("body_size_limit", fmt::format("{}B", limits.body_bytes));
    Count("sample_limit", limits.samples);
    Count("target_limit", limits.targets);
    Count("label_limit", limits.labels);
    Count("label_name_length_limit", limits.label_name_bytes);
    Count("label_value_length_limit", limits.label_value_bytes);
    Count("keep_dropped_targets", limits.dropped_targets);
    Value("metric_name_validation_scheme", settings.legacy_names ? "legacy" : "utf8");
    Value("metric_name_escaping_scheme", settings.escaping);
  }

  void Job(const ScrapeConfig& job) {
    Value("job_name", job.job_name);
    Switch("honor_labels", job.honor_labels);
    Switch("honor_timestamps", job.honor_timestamps);
    Switch("track_timestamps_staleness", job.track_timestamps_staleness);
    ListsByName("params", job.params, false);
    Settings(job.settings);
    if (job.fallback_protocol) Value("fallback_scrape_protocol", std::string(NameOf(*job.fallback_protocol)));
    Value("metrics_path", job.metrics_path);
    Value("scheme", job.scheme);
    Switch("enable_compression", job.enable_compression);
    Http(job.http);
    Rules("relabel_configs", job.relabel_configs);
    Rules("metric_relabel_configs", job.metric_relabel_configs);
    Discovery(job.discovery);
  }

  void Alertmanager(const AlertmanagerConfig& alertmanager) {
    Value("scheme", alertmanager.scheme);
    Optional("path_prefix", alertmanager.path_prefix);
    Duration("timeout", alertmanager.timeout_ms);
    Value("api_version", "v2");
    Http(alertmanager.http);
    Rules("relabel_configs", alertmanager.relabel_configs);
    Rules("alert_relabel_configs", alertmanager.alert_relabel_configs);
    Discovery(alertmanager.discovery);
  }

  YAML::Emitter out_;
};

}  // namespace

std::string ConfigText(const Config& config) { return Writer().Text(config); }

}  // namespace kiln::config
