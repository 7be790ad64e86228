#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>

#include "net/http_message.h"

namespace kiln::net {

// Carries any number of requests at once on one thread, and keeps their connections and OAuth2 tokens. Thread-safe.
class HttpLoop {
 public:
  using Ticket = uint64_t;

  HttpLoop();
  // Cancels the requests that are left.
  ~HttpLoop();

  // `done` is called exactly once, on the loop's thread. It must be quick and must not throw; it may call Start.
  Ticket Start(Request request, std::function<void(Reply)> done);
  // The request soon ends with an error, unless it has ended already.
  void Cancel(Ticket ticket);

  // Waits for the reply, which is an error as soon as `stop` is requested.
  Reply Fetch(Request request, const std::stop_token& stop = {});

 private:
  class Core;
  std::unique_ptr<Core> core_;
};

}  // namespace kiln::net
