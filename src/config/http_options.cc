#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "config/section.h"
#include "ingest/text.h"

namespace kiln::config {
namespace {

// From `key`, or from the file that `key_file` names.
net::Secret TakeSecret(Section& section, const std::string& key) {
  net::Secret secret;
  section.Read(key, secret.text);
  if (const auto file = section.Take(key + "_file")) secret.file = section.PathOf(*file);
  if (!secret.text.empty() && !secret.file.empty()) {
    section.At(key).Fail(fmt::format("give {0} or {0}_file, not both", key));
  }
  if (key != "bearer_token") section.TakeUnsupported({key + "_ref"}, "there is no secret manager");
  return secret;
}

net::TlsVersion TakeTlsVersion(Section& section, std::string_view key) {
  constexpr std::array<std::string_view, 5> kNames = {"", "TLS10", "TLS11", "TLS12", "TLS13"};
  std::string name;
  section.Read(key, name);
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end()) section.At(key).Fail(fmt::format("{} must be TLS10, TLS11, TLS12 or TLS13", key));
  return static_cast<net::TlsVersion>(found - kNames.begin());
}

net::TlsOptions TakeTls(Section& parent) {
  std::optional<Section> section = parent.TakeSection("tls_config");
  if (!section) return {};
  net::TlsOptions tls{.ca = TakeSecret(*section, "ca"),
                      .cert = TakeSecret(*section, "cert"),
                      .key = TakeSecret(*section, "key"),
                      .min_version = TakeTlsVersion(*section, "min_version"),
                      .max_version = TakeTlsVersion(*section, "max_version")};
  section->Read("server_name", tls.server_name);
  section->Read("insecure_skip_verify", tls.insecure_skip_verify);
  section->Finish();
  if (tls.cert.empty() != tls.key.empty()) section->yaml().Fail("a client certificate needs both a cert and a key");
  if (tls.max_version != net::TlsVersion::kDefault && tls.max_version < tls.min_version) {
    section->At("max_version").Fail("max_version is below min_version");
  }
  return tls;
}

net::ProxyOptions TakeProxy(Section& section) {
  net::ProxyOptions proxy;
  section.Read("proxy_url", proxy.url);
  section.Read("no_proxy", proxy.no_proxy);
  section.Read("proxy_from_environment", proxy.from_environment);
  if (const auto headers = section.Take("proxy_connect_header")) proxy.connect_headers = ReadListsByName(*headers);
  if (proxy.from_environment && (!proxy.url.empty() || !proxy.no_proxy.empty())) {
    section.At("proxy_from_environment").Fail("proxy_from_environment rules out proxy_url and no_proxy");
  }
  if (proxy.url.empty() && !proxy.no_proxy.empty()) section.At("no_proxy").Fail("no_proxy needs proxy_url");
  if (proxy.url.empty() && !proxy.from_environment && !proxy.connect_headers.empty()) {
    section.At("proxy_connect_header").Fail("proxy_connect_header needs proxy_url or proxy_from_environment");
  }
  return proxy;
}

net::Authorization ReadAuthorization(Section section) {
  net::Authorization authorization{.credentials = TakeSecret(section, "credentials")};
  std::string type;
  section.Read("type", type);
  section.Finish();
  absl::StripAsciiWhitespace(&type);
  if (absl::EqualsIgnoreCase(type, "basic")) section.At("type").Fail("for the type Basic, use basic_auth");
  if (!type.empty()) authorization.type = type;
  return authorization;
}

net::OAuth2 ReadOAuth2(Section section) {
  net::OAuth2 oauth2{
      .client_secret = TakeSecret(section, "client_secret"), .tls = TakeTls(section), .proxy = TakeProxy(section)};
  section.Read("client_id", oauth2.client_id);
  section.Read("token_url", oauth2.token_url);
  section.Read("scopes", oauth2.scopes);
  LabelSet parameters;
  section.Read("endpoint_params", parameters);
  oauth2.endpoint_params.assign(parameters.begin(), parameters.end());
  if (const auto grant = section.Take("grant_type"); grant && grant->Text() != "client_credentials") {
    section.Notify("grant_type", "grant_type", "the grant is always client_credentials");
  }
  section.TakeUnsupported({"client_certificate_key", "client_certificate_key_file", "client_certificate_key_id",
                           "client_certificate_key_ref", "signature_algorithm", "iss", "audience", "claims"},
                          "the grant is always client_credentials");
  section.Finish();
  if (oauth2.client_id.empty() || oauth2.token_url.empty()) section.yaml().Fail("oauth2 needs client_id and token_url");
  return oauth2;
}

void CheckHeaderName(const Yaml& name) {
  const auto in_token = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("!#$%&'*+-.^_`|~", c); };
  if (name.Text().empty() || !std::ranges::all_of(name.Text(), in_token)) {
    name.Fail(fmt::format("{} is not the name of a header", ingest::Excerpt(name.Text())));
  }
  if (ingest::IsOneOf(
          name.Text(),
          {"Authorization", "Host", "Content-Encoding", "Content-Length", "Content-Type", "User-Agent", "Connection",
           "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Www-Authenticate", "Accept-Encoding",
           "X-Prometheus-Remote-Write-Version", "X-Prometheus-Remote-Read-Version",
           "X-Prometheus-Scrape-Timeout-Seconds", "X-Amz-Date", "X-Amz-Security-Token", "X-Amz-Content-Sha256"})) {
    name.Fail(fmt::format("header {} cannot be set here", name.Text()));
  }
}

std::vector<net::ExtraHeader> TakeHeaders(Section& parent) {
  std::vector<net::ExtraHeader> headers;
  const std::optional<Yaml> all = parent.Take("http_headers");
  if (!all) return headers;
  for (const auto& [name, values] : all->Entries()) {
    CheckHeaderName(name);
    Section section = parent.Nested(values, "a header");
    for (const Yaml& value : section.TakeItems("values")) headers.push_back({name.Text(), {value.Text()}, false});
    for (const Yaml& value : section.TakeItems("secrets")) headers.push_back({name.Text(), {value.Text()}, true});
    for (const Yaml& file : section.TakeItems("files")) {
      headers.push_back({name.Text(), {.file = section.PathOf(file)}, true});
    }
    section.Finish();
  }
  return headers;
}

}  // namespace

net::Fields ReadListsByName(const Yaml& yaml) {
  net::Fields fields;
  for (const auto& [name, values] : yaml.Entries()) {
    for (std::string& value : values.Texts()) fields.emplace_back(name.Text(), std::move(value));
  }
  std::ranges::stable_sort(fields, {}, &net::Fields::value_type::first);
  return fields;
}

net::HttpOptions TakeHttpOptions(Section& section) {
  net::HttpOptions http{.headers = TakeHeaders(section), .tls = TakeTls(section), .proxy = TakeProxy(section)};
  int ways = 0;
  if (std::optional<Section> basic = section.TakeSection("basic_auth")) {
    http.basic_auth = {.username = TakeSecret(*basic, "username"), .password = TakeSecret(*basic, "password")};
    basic->Finish();
    ++ways;
  }
  if (std::optional<Section> authorization = section.TakeSection("authorization")) {
    http.authorization = ReadAuthorization(std::move(*authorization));
    ++ways;
  }
  if (net::Secret token = TakeSecret(section, "bearer_token"); !token.empty()) {
    http.authorization = {.credentials = std::move(token)};
    ++ways;
  }
  if (std::optional<Section> oauth2 = section.TakeSection("oauth2")) {
    http.oauth2 = ReadOAuth2(std::move(*oauth2));
    ++ways;
  }
  if (ways > 1) section.yaml().Fail("give at most one of basic_auth, authorization, bearer_token and oauth2");
  section.Read("follow_redirects", http.follow_redirects);
  section.Read("enable_http2", http.enable_http2);
  return http;
}

}  // namespace kiln::config
