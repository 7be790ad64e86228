#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "server/http_message.h"

namespace kiln::server {

// Ends a request for a reason that only HTTP has a word for, such as 415.
class Refusal : public std::runtime_error {
 public:
  Refusal(int status, const std::string& message, int retry_after_seconds = 0)
      : std::runtime_error(message), status_(status), retry_after_seconds_(retry_after_seconds) {}
  int status() const { return status_; }
  int retry_after_seconds() const { return retry_after_seconds_; }

 private:
  int status_;
  int retry_after_seconds_;
};

struct Failure {
  int status = 500;
  std::string message;
  bool is_timeout = false;      // Which shares its status with a server that is unavailable.
  int retry_after_seconds = 0;  // 0 if it is not known.
  uint64_t stored_samples = 0;  // Of a write that failed in part.
};

// What the exception being handled means. A passed limit is a 413 for a write, and a 422 for a query.
Failure CurrentFailure(bool is_write);

// The API's failure body. `data`, if given, is JSON.
Response ErrorResponse(const Failure& failure, std::string_view data = {});
inline Response ErrorResponse(int status, std::string_view message, std::string_view data = {}) {
  return ErrorResponse({status, std::string(message)}, data);
}

}  // namespace kiln::server
