#include "server/browser_checks.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include <optional>
#include <string>

#include "net/url.h"

namespace kiln::server {
namespace {

// Nobody else can point `localhost` or a number at this machine. `authority` may have a port.
bool IsBeyondDns(std::string_view authority) {
  const std::string name = absl::AsciiStrToLower(authority.substr(0, authority.find(':')));
  return name == "localhost" || name.ends_with(".localhost") || name.starts_with('[') ||
         name.find_first_not_of("0123456789.") == std::string::npos;
}

// Browsers leave the usual ports out.
std::string_view WithoutUsualPort(std::string_view authority) {
  return absl::StripSuffix(absl::StripSuffix(authority, ":80"), ":443");
}

bool IsExternal(std::string_view authority, const std::optional<net::Url>& external) {
  return external && absl::EqualsIgnoreCase(WithoutUsualPort(authority), WithoutUsualPort(external->Authority()));
}

bool HasHeader(const Request& request, std::string_view name) { return FindField(request.headers, name).has_value(); }

}  // namespace

// A page is the server's own if it came from where the request went. For a name, only a certificate proves that.
bool IsFromForeignPage(const Request& request, std::string_view external_url) {
  if (!HasHeader(request, "origin")) return false;
  std::string_view origin = request.Header("origin");
  const bool is_https = absl::ConsumePrefix(&origin, "https://");
  if (origin.empty() || (!is_https && !absl::ConsumePrefix(&origin, "http://"))) return true;
  const std::optional<net::Url> external = net::Url::Parse(external_url);
  if (IsExternal(origin, external) && is_https == (external->scheme == "https")) return false;
  const std::string_view host = request.Header("host");
  return host.empty() || !absl::EqualsIgnoreCase(origin, host) || !(is_https || IsBeyondDns(host));
}

// No script can take Accept-Language out, or put Via or Sec-Fetch-Site in. Browsers add the last only for https and
// localhost.
bool MayBeRebound(const Request& request, std::string_view external_url) {
  const std::string_view host = request.Header("host");
  const bool is_browser = HasHeader(request, "accept-language") || HasHeader(request, "origin") ||
                          request.Header("user-agent").starts_with("Mozilla/");
  return is_browser && !IsBeyondDns(host) && !HasHeader(request, "via") && !HasHeader(request, "sec-fetch-site") &&
         !IsExternal(host, net::Url::Parse(external_url));
}

}  // namespace kiln::server
