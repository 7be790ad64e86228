#include "net/token_cache.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <map>
#include <utility>

#include "net/url.h"

namespace kiln::net {
namespace {

constexpr auto kExpiryMargin = std::chrono::seconds(10);

// The members of a token endpoint's answer, which is JSON, or a form from some older servers.
std::map<std::string, std::string> ReadMembers(const std::string& body) {
  simdjson::dom::parser parser;
  simdjson::dom::object object;
  if (parser.parse(body).get(object) != simdjson::SUCCESS) {
    const Fields fields = DecodeForm(body);
    return {fields.begin(), fields.end()};
  }
  std::map<std::string, std::string> members;
  for (const auto [name, value] : object) {
    if (std::string_view text; value.get(text) == simdjson::SUCCESS) {
      members.emplace(name, text);
    } else if (double number = 0; value.get(number) == simdjson::SUCCESS) {
      members.emplace(name, fmt::to_string(number));
    }
  }
  return members;
}

Request TokenRequest(const OAuth2& oauth2, const std::string& secret, bool secret_goes_in_body, int64_t timeout_ms) {
  HttpOptions options{.tls = oauth2.tls, .proxy = oauth2.proxy, .follow_redirects = false};
  Fields form = oauth2.endpoint_params;
  if (std::ranges::find(form, "grant_type", &Fields::value_type::first) == form.end()) {
    form.emplace_back("grant_type", "client_credentials");
  }
  if (!oauth2.scopes.empty()) form.emplace_back("scope", absl::StrJoin(oauth2.scopes, " "));
  if (secret_goes_in_body) {
    form.insert(form.end(), {{"client_id", oauth2.client_id}, {"client_secret", secret}});
  } else {
    const auto encoded = [](const std::string& text) { return EncodeForm({{"", text}}).substr(1); };
    options.basic_auth = {.username = {encoded(oauth2.client_id)}, .password = {encoded(secret)}};
  }
  return {.url = oauth2.token_url,
          .options = std::make_shared<HttpOptions>(std::move(options)),
          .body = EncodeForm(form),
          .timeout_ms = timeout_ms,
          .reply_bytes_max = 1 << 20};
}

}  // namespace

void TokenCache::Get(const OAuth2& options, int64_t timeout_ms, Done done) {
  auto entry = std::ranges::find_if(
      entries_, [&](const Entry& each) { return each.timeout_ms == timeout_ms && each.options == options; });
  if (entry == entries_.end()) entry = entries_.insert(entry, {.options = options, .timeout_ms = timeout_ms});
  std::string secret = options.client_secret.Read();
  if (!entry->authorization.empty() && secret == entry->secret && Clock::now() < entry->expiry) {
    done(entry->authorization, "");
    return;
  }
  entry->waiting.push_back(std::move(done));
  if (entry->waiting.size() > 1) return;
  entry->secret = std::move(secret);
  entry->authorization.clear();
  Fetch(*entry, timeout_ms, false);
}

void TokenCache::Fetch(Entry& entry, int64_t timeout_ms, bool is_second_try) {
  const auto take = [this, &entry, timeout_ms, is_second_try, start = Clock::now()](const Reply& reply) {
    std::map<std::string, std::string> members = ReadMembers(reply.body);
    std::string error = reply.error;
    if (error.empty() && (reply.status / 100 != 2 || members["access_token"].empty())) {
      // Servers differ in where they want the secret, and nothing tells but trying.
      entry.secret_goes_in_body = !entry.secret_goes_in_body;
      if (!is_second_try) {
        const int64_t spent_ms = std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - start).count();
        Fetch(entry, timeout_ms == 0 ? 0 : std::max<int64_t>(1, timeout_ms - spent_ms), true);
        return;
      }
      error = fmt::format("HTTP status {}, {}", reply.status,
                          members["error"].empty() ? "no token" : absl::CHexEscape(members["error"].substr(0, 100)));
    }
    if (error.empty()) {
      const std::string& type = members["token_type"];
      entry.authorization = fmt::format(
          "{} {}", type.empty() || absl::EqualsIgnoreCase(type, "bearer") ? "Bearer" : type, members["access_token"]);
      double seconds = 0;
      const bool expires = absl::SimpleAtod(members["expires_in"], &seconds) && seconds > 0 && seconds < 1e9;
      entry.expiry = expires ? start + std::chrono::seconds(static_cast<int64_t>(seconds)) - kExpiryMargin
                             : Clock::time_point::max();
    } else {
      error = fmt::format("cannot get an OAuth2 token from {}: {}", HidePassword(entry.options.token_url), error);
    }
    for (const Done& done : std::exchange(entry.waiting, {})) done(entry.authorization, error);
  };
  send_(TokenRequest(entry.options, entry.secret, entry.secret_goes_in_body, timeout_ms), take);
}

}  // namespace kiln::net
