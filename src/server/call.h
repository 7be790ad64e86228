#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "server/api.h"
#include "server/errors.h"
#include "server/http_message.h"

namespace kiln::server {

// What a route's handler gets.
struct Call {
  const Request& request;
  std::string_view segment;  // What stands for the `*` of the route's pattern.
  Services& services;

  // Throws Refusal while the server is starting.
  storage::Store& store() const {
    storage::Store* const attached = services.store;
    if (attached == nullptr) throw Refusal(503, "Kiln is starting");
    return *attached;
  }
};

// The API's success body around `data`, which is JSON.
inline Response SuccessResponse(std::string_view data, bool truncated = false) {
  std::string body = R"({"status":"success","data":)";
  body.append(data).append(truncated ? R"(,"warnings":["results truncated due to limit"]})" : "}");
  return {200, std::string(kJsonType), std::move(body)};
}

}  // namespace kiln::server
