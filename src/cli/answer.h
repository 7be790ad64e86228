#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "server/http_message.h"

namespace kiln::cli {

// A query's result, as read from the API's body. Every source of `kiln query` goes through that body, which is why
// they all print the same.
struct Answer {
  struct Point {
    int64_t time_ms = 0;
    std::string value;
  };
  struct Series {
    server::Fields labels;  // Sorted by name.
    std::vector<Point> points;
  };

  bool is_string = false;
  std::vector<Series> series;      // A scalar or a string is one series without labels.
  std::vector<std::string> notes;  // Warnings and infos.
};

// Throws kBadInput if `body` is not a successful answer to a query.
Answer ReadAnswer(const std::string& body);

// What a response that is not a success says, whether it comes from Kiln or from something else at that URL.
std::string FailureOf(const server::Response& response);

}  // namespace kiln::cli
