#include "server/guard.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "access/keyring.h"
#include "server/browser_checks.h"
#include "server/errors.h"

namespace kiln::server {
namespace {

using access::Denial;
using KeyringState = access::Keyring::State;

// So that a sender soon notices a limit that has been raised.
constexpr double kRetryAfterSecondsMax = 60;

std::string SchemeOf(const Request& head) {
  const std::string_view header = head.Header("authorization");
  return absl::AsciiStrToLower(header.substr(0, header.find(' ')));
}

// A browser never adds such a header by itself, as it may with basic auth. `Token` is InfluxDB's word.
bool IsBearer(const Request& head) { return SchemeOf(head) == "bearer" || SchemeOf(head) == "token"; }

// Empty if there is none.
std::string SecretOf(const Request& head) {
  const std::string scheme = SchemeOf(head);
  const std::string_view rest = absl::StripAsciiWhitespace(head.Header("authorization").substr(scheme.size()));
  if (IsBearer(head)) return std::string(rest);
  std::string pair;
  if (scheme != "basic" || !absl::Base64Unescape(rest, &pair) || pair.find(':') == std::string::npos) return "";
  return std::string(absl::StripAsciiWhitespace(pair.substr(pair.find(':') + 1)));
}

Refusal OverRate(int status, const access::Token& token, access::Quotas::Excess excess, std::string_view kind,
                 bool is_own_rate) {
  return {status,
          fmt::format("the token {} is over its limit of {} {}s a second; try again, or raise {}--{}{}-rate",
                      token.name, excess.rate, kind, is_own_rate ? "its " : "", is_own_rate ? "" : "token-", kind),
          static_cast<int>(std::min(std::ceil(excess.wait_seconds), kRetryAfterSecondsMax))};
}

}  // namespace

std::shared_ptr<const access::Token> Guard::Admit(Access access, const Request& head) {
  if (access == Access::kNode) RequireNode(head);
  if (!RoleFor(access)) return nullptr;
  std::shared_ptr<const access::Token> token = Authenticate(head);
  if (Changes(access) && !(token && IsBearer(head)) && IsFromForeignPage(head, options_.external_url)) {
    Refuse(Stranger::kOrigin, 403, "a web page from another Origin may not write to Kiln or administer it");
  }
  if (!token && !options_.allows_anonymous && MayBeRebound(head, options_.external_url)) {
    Refuse(Stranger::kHost, 403,
           "without tokens, a browser must reach Kiln as localhost or by its number; for a proxy, give "
           "--web.external-url or --allow-anonymous");
  }
  if (token) Authorize(*token, access);
  return token;
}

std::shared_ptr<const access::Token> Guard::Authenticate(const Request& head) {
  const std::string secret = SecretOf(head);
  const auto [state, tokens, token] = options_.keyring ? options_.keyring->Find(secret) : access::Keyring::Finding();
  if (state == KeyringState::kOpen) RequireOpenCluster();
  if (state == KeyringState::kOpen || token) return token;
  if (state == KeyringState::kBroken) {
    Refuse(Stranger::kTokenFile, 503, "Kiln cannot read its file of tokens; its log says why");
  }
  if (secret.empty()) {
    Refuse(Stranger::kNoToken, 401,
           "this server needs a token: as a bearer token, as the password of basic auth, or for kiln's commands in "
           "KILN_TOKEN or --token-file");
  }
  bad_token_warning_.Log("a request came with a token that is unknown or revoked");
  Refuse(Stranger::kBadToken, 401, "the token is unknown or revoked");
}

void Guard::RequireOpenCluster() {
  if (const cluster::Member* const member = member_; member == nullptr || !member->NeedsTokens()) return;
  Refuse(Stranger::kTokenFile, 503, "the cluster has tokens, and this node has none; give it their file");
}

void Guard::RequireNode(const Request& head) {
  if (const cluster::Member* const member = member_; member != nullptr && member->IsNodeSecret(SecretOf(head))) return;
  Refuse(Stranger::kNoNode, 403, "this route is for the other nodes of a cluster that this server has joined");
}

void Guard::Authorize(const access::Token& token, Access access) {
  if (const access::Role role = *RoleFor(access); !token.roles.Include(role)) {
    quotas_.CountDenial(token, Denial::kRole);
    throw Refusal(403, fmt::format("the token {} lacks the role {}", token.name, NameOf(role)));
  }
  if (token.is_narrowed() && IsOfWholeServer(access)) {
    quotas_.CountDenial(token, Denial::kNarrowed);
    throw Refusal(403, fmt::format("this route is about the whole server, and the token {} is narrowed to {}",
                                   token.name, token.selector));
  }
  if (access != Access::kWrite) return;
  if (const auto excess = quotas_.CheckWrite(token)) {
    quotas_.CountDenial(token, Denial::kSampleRate);
    // Prometheus drops the samples of a 429, unless it is set not to.
    throw OverRate(503, token, *excess, "sample", token.sample_rate.has_value());
  }
}

void Guard::TakeRead(const access::Token& token) {
  if (const auto excess = quotas_.TakeRead(token)) {
    quotas_.CountDenial(token, Denial::kReadRate);
    throw OverRate(429, token, *excess, "read", token.read_rate.has_value());
  }
}

void Guard::RefuseFullQueue(const access::Token& token) {
  quotas_.CountDenial(token, Denial::kQueue);
  throw Refusal(429,
                fmt::format("the token {} has {} requests waiting already; try again, or raise --token-queue",
                            token.name, options_.limits.queued_max),
                1);
}

void Guard::Refuse(Stranger why, int status, const std::string& message) {
  ++refusals_.at(static_cast<size_t>(why));
  throw Refusal(status, message);
}

std::string Guard::MetricsText() const {
  constexpr auto kReasons =
      std::to_array<std::string_view>({"no_token", "bad_token", "token_file", "origin", "host", "no_node"});
  std::string text = fmt::format(
      "# HELP kiln_tokens Tokens in force.\n# TYPE kiln_tokens gauge\nkiln_tokens {}\n"
      "# HELP kiln_access_refusals_total Requests that were refused for want of a valid token, or as a foreign "
      "page's.\n"
      "# TYPE kiln_access_refusals_total counter\n",
      options_.keyring ? options_.keyring->Status().tokens : 0);
  for (size_t i = 0; i < kReasons.size(); ++i) {
    text += fmt::format("kiln_access_refusals_total{{reason=\"{}\"}} {}\n", kReasons[i], refusals_.at(i).load());
  }
  return text + quotas_.MetricsText();
}

}  // namespace kiln::server
