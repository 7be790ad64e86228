#include "migrate/connection.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <fmt/format.h>
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <utility>

#include "ingest/exposition.h"
#include "promql/text.h"

namespace kiln::migrate {
namespace {

constexpr int64_t kRequestTimeoutMs = 5 * kMinuteMs;
constexpr int kRetriesMax = 8;              // About two minutes, in which a server can restart.
constexpr int kFirstContactRetriesMax = 2;  // A wrong URL is noticed soon.
constexpr uint64_t kProbeBytesMax = 64 << 10;
constexpr size_t kShownBodyBytesMax = 300;

bool IsTooLarge(const net::Reply& reply) { return reply.error.starts_with("body size limit"); }

// Servers agree on no status for a request that asks too much, so their words tell.
bool AsksTooMuch(const net::Reply& reply) {
  if (!reply.error.empty()) {
    return IsTooLarge(reply) || reply.error.starts_with("Operation timed out");
  }
  if (reply.status == 413 || reply.status == 422 || reply.status == 504) return true;
  if (reply.status != 400 && reply.status != 500 && reply.status != 503) return false;
  const std::string start = absl::AsciiStrToLower(std::string_view(reply.body).substr(0, kShownBodyBytesMax));
  constexpr auto kWords = std::to_array<std::string_view>({"limit", "exceed", "too many", "timed out", "timeout"});
  return std::ranges::any_of(kWords, [&](std::string_view word) { return absl::StrContains(start, word); });
}

bool IsPassing(const net::Reply& reply) {
  return !AsksTooMuch(reply) && (!reply.error.empty() || reply.status == 408 || reply.status == 429 ||
                                 (reply.status >= 500 && reply.status != 501));
}

}  // namespace

std::string SelectorText(const Selector& selector) {
  constexpr std::array<std::string_view, 4> kOperators = {"=", "!=", "=~", "!~"};
  std::string text;
  for (const Matcher& matcher : selector) {
    text += fmt::format("{}{}{}{}", text.empty() ? "" : ",",
                        ingest::IsLegacyName(matcher.name(), false) ? matcher.name() : promql::Quoted(matcher.name()),
                        kOperators[static_cast<size_t>(matcher.op())], promql::Quoted(matcher.value()));
  }
  return '{' + text + '}';
}

std::string ApiTime(int64_t time_ms) { return fmt::format("{:.3f}", Seconds(time_ms)); }

Connection::Connection(ConnectionOptions options) : options_(std::move(options)), base_url_(options_.url.Text()) {
  while (base_url_.ends_with('/')) base_url_.pop_back();
  net::HttpOptions http = options_.http;
  if (!http.basic_auth && !http.authorization && !options_.url.user.empty()) {
    http.basic_auth = {.username = {options_.url.user}, .password = {options_.url.password}};
  }
  http_ = std::make_shared<const net::HttpOptions>(std::move(http));
}

net::Reply Connection::Get(std::string_view path, const net::Fields& parameters, uint64_t reply_bytes_max) {
  return Send(
      {.url = fmt::format("{}{}{}{}", base_url_, path, parameters.empty() ? "" : "?", net::EncodeForm(parameters)),
       .reply_bytes_max = reply_bytes_max},
      nullptr);
}

net::Reply Connection::Post(std::string_view path, std::string body, net::Fields headers,
                            const std::function<std::string(const net::Reply&)>& fault_of) {
  return Send({.url = base_url_ + std::string(path),
               .headers = std::move(headers),
               .body = std::move(body),
               .reply_bytes_max = options_.reply_bytes_max},
              fault_of);
}

net::Reply Connection::Send(net::Request request, const std::function<std::string(const net::Reply&)>& fault_of) {
  request.options = http_;
  request.timeout_ms = kRequestTimeoutMs;
  for (int retries = 0;; ++retries) {
    net::Reply reply = loop_.Fetch(request);
    has_answered_ |= reply.status != 0;
    if (reply.status == 401) {
      throw Error(ErrorKind::kUnavailable,
                  fmt::format("{} answered 401, {}", base_url_,
                              http_->basic_auth || http_->authorization
                                  ? "so it does not accept the credentials"
                                  : "so give a user in its URL and --password-file, or --bearer-token-file"));
    }
    std::string cause;
    if (IsPassing(reply)) cause = FailureOf(reply);
    if (reply.status == 200 && fault_of) cause = fault_of(reply);
    if (cause.empty()) return reply;
    if (retries >= (has_answered_ ? kRetriesMax : kFirstContactRetriesMax)) throw Error(ErrorKind::kUnavailable, cause);
    options_.pause(cause, options_.first_pause_ms << retries);
  }
}

std::optional<bool> Connection::Lists(const std::vector<Selector>& selectors, TimeRange range) {
  net::Fields parameters = {{"start", ApiTime(range.min_ms)}, {"end", ApiTime(range.max_ms)}, {"limit", "1"}};
  for (const Selector& selector : selectors) parameters.emplace_back("match[]", SelectorText(selector));
  const net::Reply reply = Get("/api/v1/series", parameters, kProbeBytesMax);
  simdjson::dom::parser parser;
  simdjson::dom::element root;
  simdjson::dom::array series;
  if (IsTooLarge(reply)) return true;  // An older server ignores the limit.
  if (reply.status != 200 || parser.parse(reply.body).get(root) != simdjson::SUCCESS ||
      root["data"].get(series) != simdjson::SUCCESS) {
    return std::nullopt;
  }
  if (series.size() > 0) return true;
  bool is_partial = false;
  if (root["isPartial"].get(is_partial) == simdjson::SUCCESS && is_partial) return std::nullopt;
  return root["warnings"].at(0).error() == simdjson::SUCCESS ? std::nullopt : std::optional(false);
}

void Connection::RequireSuccess(const net::Reply& reply) const {
  if (reply.status == 200) return;
  throw Error(AsksTooMuch(reply) ? ErrorKind::kLimitExceeded : ErrorKind::kUnavailable, FailureOf(reply));
}

std::string Connection::FailureOf(const net::Reply& reply) const {
  if (!reply.error.empty()) return fmt::format("no answer from {}: {}", base_url_, reply.error);
  simdjson::dom::parser parser;
  std::string_view message;
  if (parser.parse(reply.body)["error"].get(message) != simdjson::SUCCESS) message = reply.body;
  return fmt::format("{} answered {}: {}", base_url_, reply.status,
                     absl::StripAsciiWhitespace(message.substr(0, kShownBodyBytesMax)));
}

}  // namespace kiln::migrate
