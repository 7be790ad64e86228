#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

// How to reach a server and prove who we are: the options of Prometheus's HTTP client.
namespace kiln::net {

// Names and values, in order; a name may repeat.
using Fields = std::vector<std::pair<std::string, std::string>>;

// Given in place, or in a file that is read at each use, so that it can be rotated.
struct Secret {
  std::string text;
  std::filesystem::path file;

  bool empty() const { return text.empty() && file.empty(); }
  // A file's text comes without the blanks at its ends. Throws kUnavailable if it cannot be read.
  std::string Read() const;
  bool operator==(const Secret&) const = default;
};

enum class TlsVersion { kDefault, k10, k11, k12, k13 };

struct TlsOptions {
  Secret ca;  // PEM, as are the next two. Empty trusts the system's authorities.
  Secret cert;
  Secret key;
  std::string server_name;  // What the server's certificate must name, if not the URL's host.
  bool insecure_skip_verify = false;
  TlsVersion min_version = TlsVersion::kDefault;  // 1.2
  TlsVersion max_version = TlsVersion::kDefault;

  bool operator==(const TlsOptions&) const = default;
};

struct ProxyOptions {
  std::string url;
  std::string no_proxy;           // Hosts, domains and CIDR ranges, between commas.
  bool from_environment = false;  // HTTP_PROXY, HTTPS_PROXY and NO_PROXY, in either case; never for loopback.
  Fields connect_headers;

  bool operator==(const ProxyOptions&) const = default;
};

struct BasicAuth {
  Secret username;
  Secret password;

  bool operator==(const BasicAuth&) const = default;
};

struct Authorization {
  std::string type = "Bearer";
  Secret credentials;

  bool operator==(const Authorization&) const = default;
};

// The client credentials grant.
struct OAuth2 {
  std::string client_id;
  Secret client_secret;
  std::string token_url;
  std::vector<std::string> scopes;
  Fields endpoint_params;
  TlsOptions tls;
  ProxyOptions proxy;

  bool operator==(const OAuth2&) const = default;
};

struct ExtraHeader {
  std::string name;
  Secret value;
  bool is_secret = false;

  bool operator==(const ExtraHeader&) const = default;
};

struct HttpOptions {
  // At most one of these three. Neither they nor `headers` follow a redirect to another server.
  std::optional<BasicAuth> basic_auth;
  std::optional<Authorization> authorization;
  std::optional<OAuth2> oauth2;
  std::vector<ExtraHeader> headers;

  TlsOptions tls;
  ProxyOptions proxy;
  bool follow_redirects = true;
  bool enable_http2 = true;

  bool operator==(const HttpOptions&) const = default;
};

}  // namespace kiln::net
