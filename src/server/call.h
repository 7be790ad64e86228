#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/time.h"
#include "server/api.h"
#include "server/errors.h"
#include "server/http_message.h"
#include "server/shedder.h"

namespace kiln::server {

// What a route's handler gets.
struct Call {
  const Request& request;
  std::string_view segment;  // What stands for the `*` of the route's pattern.
  Services& services;
  Shedder* shedder = nullptr;  // Of a write.

  // What a write's decoder is to write to, so that its samples reach `destination` unless they are shed.
  Sink& Shedding(Sink& destination) const { return shedder->Before(destination); }

  // Throws Refusal while the server is starting.
  storage::Store& store() const {
    storage::Store* const attached = services.store;
    if (attached == nullptr) throw Refusal(503, "Kiln is starting");
    return *attached;
  }

  // Throws kTimeout if none is free in time, and kCanceled if the client leaves first.
  Slots::Held AwaitQuerySlot(int64_t timeout_ms) const {
    const Stopwatch waiting;
    return services.query_slots.Take([&] {
      if (request.is_abandoned && request.is_abandoned()) {
        throw Error(ErrorKind::kCanceled, "query was canceled in query queue");
      }
      if (waiting.Seconds() * kSecondMs >= static_cast<double>(timeout_ms)) {
        throw Error(ErrorKind::kTimeout, "query timed out in query queue");
      }
    });
  }
};

// The API's success body around `data`, which is JSON.
inline Response SuccessResponse(std::string_view data, bool truncated = false) {
  std::string body = R"({"status":"success","data":)";
  body.append(data).append(truncated ? R"(,"warnings":["results truncated due to limit"]})" : "}");
  return {200, std::string(kJsonType), std::move(body)};
}

}  // namespace kiln::server
