#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <string>
#include <vector>

#include "net/http_message.h"

namespace kiln::net {

// Gets OAuth2 tokens by the client credentials grant, and keeps them until they are about to expire. Requests that
// need the same token share one fetch. Not thread-safe.
class TokenCache {
 public:
  // Calls back later, on the thread that uses the cache.
  using Send = std::function<void(Request, std::function<void(Reply)>)>;
  // One is empty: the value of the Authorization header, or why there is none.
  using Done = std::function<void(const std::string& authorization, const std::string& error)>;

  explicit TokenCache(Send send) : send_(std::move(send)) {}

  // Calls `done` at once, or within `timeout_ms`. Throws if the client's secret cannot be read.
  void Get(const OAuth2& options, int64_t timeout_ms, Done done);

 private:
  using Clock = std::chrono::steady_clock;

  struct Entry {
    OAuth2 options;
    int64_t timeout_ms = 0;  // Part of the key, so that nobody waits for a fetch that may outlast their own limit.
    std::string secret;      // The one that the token was asked for with.
    bool secret_goes_in_body = false;
    std::string authorization;
    Clock::time_point expiry;
    std::vector<Done> waiting;
  };

  void Fetch(Entry& entry, int64_t timeout_ms, bool is_second_try);

  Send send_;
  std::list<Entry> entries_;
};

}  // namespace kiln::net
