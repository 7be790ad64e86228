#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <string>
#include <string_view>
#include <utility>

#include "server/api.h"
#include "server/http_client.h"
#include "server/http_server.h"
#include "storage/store.h"

// For the tests of this folder.
namespace kiln::server {

inline std::string Success(std::string_view data) { return fmt::format(R"({{"status":"success","data":{}}})", data); }

inline std::string Vector(std::string_view time, std::string_view value, std::string_view labels = "") {
  return Success(fmt::format(R"({{"resultType":"vector","result":[{{"metric":{{{}}},"value":[{},"{}"]}}]}})", labels,
                             time, value));
}

// The status and the body as one text, so that a failure shows both.
inline std::string Shown(const Response& response) { return fmt::format("{} {}", response.status, response.body); }

inline testing::Matcher<std::string> Fails(int status, std::string_view type, std::string_view cause) {
  return testing::AllOf(testing::StartsWith(fmt::format(R"({} {{"status":"error","errorType":"{}",)", status, type)),
                        testing::HasSubstr(cause));
}

// An empty store behind the API, on a free port.
class EmptyApiTest : public testing::Test {
 protected:
  explicit EmptyApiTest(ApiOptions options = {}) : api(std::move(options)) { api.Attach(store); }

  std::string Query(const std::string& query, const std::string& time) {
    return client.Get("/api/v1/query", {{"query", query}, {"time", time}}).body;
  }
  std::string Get(std::string_view route, const Fields& parameters = {}) {
    return client.Get(fmt::format("/api/v1/{}", route), parameters).body;
  }

  TemporaryDirectory directory;
  storage::Store store{{.directory = directory.path()}};
  Api api;
  HttpServer server{{.port = 0}, [this](const Request& request) { return api.Handle(request); }};
  HttpClient client{server.address().ToString()};
};

}  // namespace kiln::server
