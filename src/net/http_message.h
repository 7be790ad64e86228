#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "net/http_options.h"

namespace kiln::net {

struct Request {
  std::string url;                             // http or https.
  std::shared_ptr<const HttpOptions> options;  // Null takes the defaults.
  Fields headers;                              // One with an empty value is not sent, not even with its default.
  std::optional<std::string> body;             // Makes it a POST.
  int64_t timeout_ms = 0;                      // For all of it, with its token and redirects. 0 waits for ever.
  uint64_t reply_bytes_max = 64 << 20;         // Once unpacked.
  bool accept_gzip = true;
};

struct Reply {
  std::string error;  // Why no whole answer came; it shows no secret. Empty for an answer of any status.
  int status = 0;
  std::string content_type;
  Fields headers;  // Names in lower case.
  std::string body;
};

}  // namespace kiln::net
