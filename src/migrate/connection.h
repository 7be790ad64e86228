#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/time.h"
#include "model/matcher.h"
#include "model/sample.h"
#include "net/http_loop.h"
#include "net/url.h"

namespace kiln::migrate {

using Selector = std::vector<Matcher>;

// Prometheus counts the times of a query in nanoseconds, so these are about all that it can be asked for.
inline constexpr TimeRange kApiTimes = {-9'000'000'000'000, 9'000'000'000'000};

// As PromQL writes it, and as any version of Prometheus reads it unless a name needs quotes.
std::string SelectorText(const Selector& selector);
// Epoch seconds, as the HTTP API takes them.
std::string ApiTime(int64_t time_ms);

struct ConnectionOptions {
  net::Url url;  // Of the server, without /api/v1. Its user and password are sent, and never shown.
  net::HttpOptions http;
  uint64_t reply_bytes_max = 128 << 20;
  int64_t first_pause_ms = 500;  // Before a request is tried again. Pauses double from there.
  // Told why, and for how long, there will be a pause. It makes the pause, or throws to give up.
  std::function<void(std::string_view cause, int64_t pause_ms)> pause;
};

// Asks a server that speaks Prometheus's HTTP API. Not thread-safe.
class Connection {
 public:
  explicit Connection(ConnectionOptions options);

  uint64_t reply_bytes_max() const { return options_.reply_bytes_max; }

  // These repeat a request while the server is unreachable, overloaded or failing, and then throw kUnavailable. They
  // throw that at once for a 401. Any other answer is returned, as is a reply that was too large or too slow.
  net::Reply Get(std::string_view path, const net::Fields& parameters, uint64_t reply_bytes_max);
  // A 200 in which `fault_of` finds a fault is a failure too.
  net::Reply Post(std::string_view path, std::string body, net::Fields headers,
                  const std::function<std::string(const net::Reply&)>& fault_of);

  // Whether the server lists a series of `selectors` in `range`, as it may for one with samples only near that. Empty
  // if it does not tell.
  std::optional<bool> Lists(const std::vector<Selector>& selectors, TimeRange range);

  // Throws unless `reply` is a 200: kLimitExceeded if asking for less may help, and else kUnavailable.
  void RequireSuccess(const net::Reply& reply) const;

 private:
  net::Reply Send(net::Request request, const std::function<std::string(const net::Reply&)>& fault_of);
  std::string FailureOf(const net::Reply& reply) const;

  ConnectionOptions options_;
  std::shared_ptr<const net::HttpOptions> http_;
  std::string base_url_;
  bool has_answered_ = false;
  net::HttpLoop loop_;
};

}  // namespace kiln::migrate
