#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <functional>
#include <utility>

#include "agent/destination.h"
#include "base/escapes.h"
#include "base/time.h"
#include "net/http_loop.h"
#include "storage/frame.h"

namespace kiln::agent {
namespace {

constexpr int64_t kPushTimeoutMs = 15 * kSecondMs;
constexpr size_t kShownReplyBytesMax = 300;

// A wrong path or token is mended by an operator, and the samples wait for that.
Destination::Outcome OutcomeOfStatus(int status) {
  if (status / 100 == 2) return Destination::Outcome::kTaken;
  if (status == 400 || status == 409 || status == 413 || status == 422) return Destination::Outcome::kRefused;
  return status == 500 ? Destination::Outcome::kFailed : Destination::Outcome::kAway;
}

class HttpDestination : public Destination {
 public:
  HttpDestination(net::Url url, net::HttpOptions http) {
    if (!http.basic_auth && !http.authorization && !url.user.empty()) {
      http.basic_auth = {.username = {url.user}, .password = {url.password}};
    }
    http.follow_redirects = false;  // A page to log in on would pass for a success.
    http_ = std::make_shared<const net::HttpOptions>(std::move(http));
    while (url.path.ends_with('/')) url.path.pop_back();
    if (!url.path.ends_with("/write") && !url.path.ends_with("/push")) url.path += "/api/v1/write";
    url_ = url.Text();
  }

  std::string name() const override { return url_; }

  Answer Send(const std::string& body, const std::stop_token& stop) override {
    // So that live windows count a repeated request once.
    const std::string key = fmt::format("agent-{:016x}{:08x}", std::hash<std::string>()(body), storage::Checksum(body));
    const net::Reply reply = loop_.Fetch({.url = url_,
                                          .options = http_,
                                          .headers = {{"Content-Type", "application/x-protobuf"},
                                                      {"Content-Encoding", "snappy"},
                                                      {"X-Prometheus-Remote-Write-Version", "0.1.0"},
                                                      {"Idempotency-Key", key}},
                                          .body = body,
                                          .timeout_ms = kPushTimeoutMs,
                                          .reply_bytes_max = 1 << 20},
                                         stop);
    if (!reply.error.empty()) return {Outcome::kAway, reply.error};
    const std::string_view text = std::string_view(reply.body).substr(0, kShownReplyBytesMax);
    return {OutcomeOfStatus(reply.status),
            fmt::format("it answered {} {}", reply.status, EscapeControls(absl::StripAsciiWhitespace(text)))};
  }

 private:
  std::string url_;
  std::shared_ptr<const net::HttpOptions> http_;
  net::HttpLoop loop_;
};

}  // namespace

std::unique_ptr<Destination> OpenHttpDestination(net::Url url, net::HttpOptions http) {
  return std::make_unique<HttpDestination>(std::move(url), std::move(http));
}

}  // namespace kiln::agent
