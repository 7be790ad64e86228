#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "server/http_message.h"

namespace kiln::server {

// Ends a request for a reason that only HTTP has a word for, such as 415.
class Refusal : public std::runtime_error {
 public:
  Refusal(int status, const std::string& message) : std::runtime_error(message), status_(status) {}
  int status() const { return status_; }

 private:
  int status_;
};

// The API's failure body. `data`, if given, is JSON.
Response ErrorResponse(int status, std::string_view message, std::string_view data = {});

// The answer to the exception being handled. A passed limit is a 413 for a write, and a 422 for a query.
Response CurrentErrorResponse(bool is_write);

}  // namespace kiln::server
