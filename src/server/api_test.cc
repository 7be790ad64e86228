#include "server/api.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "ingest/events.h"
#include "ingest/remote_write_sink.h"
#include "server/http_client.h"
#include "server/http_server.h"
#include "server/routes.h"

namespace kiln::server {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr std::string_view kEvents = R"({"ts": 1000, "region": "eu", "gpu": 0, "util": 10, "power": 100.5}
{"ts": 1060, "region": "eu", "gpu": 0, "util": 20}
{"ts": 1060, "region": "us", "gpu": 1, "job.name": "a\"b", "util": 40}
{"ts": 90000, "zone": "late", "fan": 1}
)";

std::string Success(std::string_view data) { return fmt::format(R"({{"status":"success","data":{}}})", data); }

std::string Vector(std::string_view time, std::string_view value) {
  return Success(
      fmt::format(R"({{"resultType":"vector","result":[{{"metric":{{}},"value":[{},"{}"]}}]}})", time, value));
}

// The status and the body as one text, so that a failure shows both.
std::string Shown(const Response& response) { return fmt::format("{} {}", response.status, response.body); }

testing::Matcher<std::string> Fails(int status, std::string_view type, std::string_view cause) {
  return AllOf(testing::StartsWith(fmt::format(R"({} {{"status":"error","errorType":"{}",)", status, type)),
               HasSubstr(cause));
}

std::string PathOf(const Route& route) { return absl::StrReplaceAll(route.pattern, {{"*", "gpu"}}); }

class ApiTest : public testing::Test {
 protected:
  explicit ApiTest(ApiOptions options = {}) : api(std::move(options)) {
    api.Attach(store);
    EXPECT_EQ(Shown(client.Post("/api/v1/events", kEvents)), "204 ");
  }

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

TEST_F(ApiTest, AnswersInstantQueriesByGetAndPost) {
  const Response reply = client.PostForm("/api/v1/query", {{"query", "sum(util)"}, {"time", "1970-01-01T00:17:40.5Z"}});
  EXPECT_EQ(reply.content_type, "application/json");
  EXPECT_EQ(reply.body, Vector("1060.500", "60"));
  EXPECT_EQ(Query("sum(util)", "1059.999"), Vector("1059.999", "10"));
  EXPECT_EQ(Query("1+1", "4"), Success(R"({"resultType":"scalar","result":[4,"2"]})"));
  EXPECT_EQ(Query("sum(util" + std::string((64 << 10) - 9, ' ') + ")", "1060"), Vector("1060", "60"));
}

TEST_F(ApiTest, AnswersRangeQueries) {
  EXPECT_EQ(Get("query_range", {{"query", "sum(util)"}, {"start", "940"}, {"end", "1100"}, {"step", "1m"}}),
            Success(R"({"resultType":"matrix","result":[{"metric":{},"values":[[1000,"10"],[1060,"60"]]}]})"));
}

TEST_F(ApiTest, TakesLookbackLimitAndStats) {
  const auto query = [&](const std::string& name, const std::string& value) {
    return Get("query", {{"query", "util"}, {"time", "1100"}, {name, value}});
  };
  EXPECT_EQ(query("lookback_delta", "40s"), Success(R"({"resultType":"vector","result":[]})"));
  EXPECT_THAT(query("lookback_delta", "41"), AllOf(HasSubstr("eu"), HasSubstr("us"), Not(HasSubstr("stats"))));
  EXPECT_THAT(query("limit", "1"), HasSubstr("results truncated due to limit"));
  EXPECT_THAT(query("limit", "2"), Not(HasSubstr("warnings")));
  EXPECT_THAT(query("stats", "all"), HasSubstr(R"("head":{"samples":2,)"));
}

TEST_F(ApiTest, TimesDefaultToNow) {
  ASSERT_EQ(client.Post("/api/v1/events", R"({"fresh": 7})").status, 204);
  EXPECT_THAT(Get("query", {{"query", "fresh"}}), HasSubstr(R"(,"7"])"));
}

TEST_F(ApiTest, ListsSeriesOnceAndInOrder) {
  EXPECT_EQ(Get("series", {{"match[]", "util"}, {"match[]", R"({region="eu"})"}}),
            Success(R"([{"__name__":"power","gpu":"0","region":"eu"},)"
                    R"({"__name__":"util","gpu":"0","region":"eu"},)"
                    R"({"__name__":"util","gpu":"1","job.name":"a\"b","region":"us"}])"));
  EXPECT_EQ(Get("series", {{"match[]", "absent"}}), Success("[]"));
  EXPECT_EQ(Get("series", {{"match[]", R"({__name__!=""})"}, {"start", "80000"}, {"end", "1e15"}}),
            Success(R"([{"__name__":"fan","zone":"late"}])"));
}

TEST_F(ApiTest, ListsLabelNamesAndValues) {
  EXPECT_EQ(Get("labels"), Success(R"(["__name__","gpu","job.name","region","zone"])"));
  EXPECT_EQ(Get("labels", {{"match[]", "power"}}), Success(R"(["__name__","gpu","region"])"));
  EXPECT_EQ(Get("label/__name__/values"), Success(R"(["fan","power","util"])"));
  EXPECT_EQ(Get("label/__name__/values", {{"start", "-292273086-05-16T16:47:06Z"}, {"end", "2000"}}),
            Success(R"(["power","util"])"));
  EXPECT_EQ(Get("label/region/values", {{"match[]", R"({gpu="1"})"}, {"match[]", "fan"}}), Success(R"(["us"])"));
  EXPECT_EQ(Get("label/U__job_2e_name/values"), Success(R"(["a\"b"])"));
  EXPECT_EQ(Get("label/unknown/values"), Success("[]"));
  EXPECT_EQ(Get("label/region/values", {{"limit", "1"}}),
            R"({"status":"success","data":["eu"],"warnings":["results truncated due to limit"]})");
}

TEST_F(ApiTest, NamesTheBadParameter) {
  for (const auto& [target, cause] : Fields{
           {"query", R"(\"query\")"},
           {"query?query=sum(", "1:5: parse error"},
           {"query?query=%zz", "invalid URL escape"},
           {"query?query=1&time=soon", R"(\"time\")"},
           {"query?query=1&time=1e300", "time is out of range"},
           {"query?query=1&limit=-1", R"(\"limit\")"},
           {"query?query=1&timeout=x", R"(\"timeout\")"},
           {"query?query=1&lookback_delta=-5", R"(\"lookback_delta\")"},
           {"query_range?query=1&end=1&step=1", R"(\"start\")"},
           {"query_range?query=1&start=2&end=1&step=1", "must not be before start"},
           {"query_range?query=1&start=1&end=2&step=0", "step"},
           {"query_range?query=1&start=0&end=11001&step=1", "11,000 points"},
           {"query_range?query=util[5m]&start=1&end=2&step=1", "range vector"},
           {"series", "no match[]"},
           {"series?match[]=sum(util)", R"(\"match[]\")"},
           {"labels?start=2&end=1", "must not be before start"},
           {"label/%ff/values", "invalid label name"},
       }) {
    EXPECT_THAT(Shown(client.Get("/api/v1/" + target)), Fails(400, "bad_data", cause)) << target;
  }
  EXPECT_EQ(client.Get("/api/v1/query_range?query=1&start=0&end=11000&step=1").status, 200);
}

TEST_F(ApiTest, AQueryThatCannotBeAnsweredIsA422) {
  EXPECT_THAT(Shown(client.Get("/api/v1/query", {{"query", R"({gpu="0"} * 2)"}, {"time", "1000"}})),
              Fails(422, "execution", "same labelset"));
}

TEST_F(ApiTest, ReadsEventsOfEveryTypeAndEncoding) {
  std::string gzipped;  // {"ts":2000,"v":1}
  ASSERT_TRUE(absl::Base64Unescape("H4sIAAAAAAAAA6tWKilWsjIyMDDQUSpTsjKsBQBwcJDzEQAAAA==", &gzipped));
  EXPECT_EQ(client.Post("/api/v1/events", gzipped, {{"Content-Encoding", "gzip"}}).status, 204);
  EXPECT_EQ(client.Post("/api/v1/events", R"([{"ts":2001,"v":2}])", {{"Content-Type", "application/json"}}).status,
            204);
  EXPECT_EQ(client.Post("/api/v1/events", "ts,v\n2002,4\n", {{"Content-Type", "text/csv; charset=utf-8"}}).status, 204);
  EXPECT_EQ(client.Post("/api/v1/events", "ts,v\n2003,8\n", {{"Content-Type", ""}}).status, 204);
  EXPECT_EQ(client.Post("/api/v1/events", "ts,v\n2004,16\n", {{"Transfer-Encoding", "chunked"}}).status, 204);
  EXPECT_EQ(Query("sum_over_time(v[1m])", "2004"), Vector("2004", "31"));

  EXPECT_THAT(Shown(client.Post("/api/v1/events", "x", {{"Content-Type", "application/vnd.apache.arrow.stream"}})),
              Fails(415, "bad_data", "Arrow"));
  EXPECT_THAT(Shown(client.Post("/api/v1/events", "x", {{"Content-Encoding", "br"}})), Fails(415, "bad_data", "br"));
  EXPECT_THAT(Shown(client.Post("/api/v1/events", "{}", {{"Content-Encoding", "gzip"}})),
              Fails(400, "bad_data", "gzip"));
}

TEST_F(ApiTest, TheParameterLabelsMakesNumbersLabels) {
  ASSERT_EQ(client.Post("/api/v1/events?labels=rack,row&labels=slot", "ts,rack,row,slot,t\n5,1,2,3,4\n").status, 204);
  EXPECT_EQ(Get("series", {{"match[]", "t"}}), Success(R"([{"__name__":"t","rack":"1","row":"2","slot":"3"}])"));
}

TEST_F(ApiTest, StoresTheGoodEventsAndCountsTheBad) {
  const Response reply =
      client.Post("/api/v1/events", "{\"ts\":1,\"v\":1}\n{\"ts\":\"soon\",\"v\":2}\n{\"ts\":3,\"v\":4}\n");
  EXPECT_THAT(Shown(reply), AllOf(Fails(400, "bad_data", "line 2"), HasSubstr("soon"),
                                  HasSubstr(R"("data":{"events":2,"samples":2,"rejectedEvents":1,"firstBadLine":2,)")));
  EXPECT_EQ(Query("sum_over_time(v[1m])", "3"), Vector("3", "5"));
}

TEST_F(ApiTest, TakesRemoteWriteOneAndNothingElse) {
  std::string body;
  ingest::RemoteWriteSink encoder([&](std::string_view encoded) { body = encoded; });
  ingest::DecodeEvents(R"({"ts":7,"v":0.1})", {}, encoder);
  const auto write = [&](const std::string& type, const std::string& encoding) {
    return Shown(client.Post("/api/v1/write", body, {{"Content-Type", type}, {"Content-Encoding", encoding}}));
  };
  EXPECT_THAT(write("application/x-protobuf;proto=io.prometheus.write.v2.Request", "snappy"),
              Fails(415, "bad_data", "1.0"));
  EXPECT_THAT(write("application/json", "snappy"), Fails(415, "bad_data", "application/json"));
  EXPECT_THAT(write("application/x-protobuf", "zstd"), Fails(415, "bad_data", "zstd"));
  EXPECT_EQ(Get("series", {{"match[]", "v"}}), Success("[]"));

  EXPECT_EQ(write("application/x-protobuf", "snappy"), "204 ");
  EXPECT_EQ(write("application/x-protobuf; proto=prometheus.WriteRequest", "snappy"), "204 ");
  EXPECT_EQ(write("", ""), "204 ");
  EXPECT_EQ(Query("sum_over_time(v[1m])", "7"), Vector("7", "0.1"));
}

TEST_F(ApiTest, FlushEmptiesTheHead) {
  EXPECT_THAT(Get("status/tiers"), HasSubstr(R"({"head":{"samples":5,"bytes":)"));
  EXPECT_EQ(Shown(client.Post("/api/v1/admin/flush", "")), "204 ");
  EXPECT_THAT(Get("status/tiers"), AllOf(HasSubstr(R"("head":{"samples":0,)"), HasSubstr(R"("hot":{"samples":0,)"),
                                         HasSubstr(R"("warm":{"samples":5,)"), HasSubstr(R"("cold":{"samples":0,)")));
  EXPECT_EQ(Query("sum(util)", "1060"), Vector("1060", "60"));
}

TEST_F(ApiTest, DescribesItself) {
  Query("util", "1060");
  client.Get("/no/such/route");
  EXPECT_THAT(client.Get("/metrics").body,
              AllOf(HasSubstr("\nkiln_series 4\n"), HasSubstr("\nkiln_tier_samples{tier=\"head\"} 5\n"),
                    HasSubstr("\nkiln_ingest_events_total{protocol=\"events\"} 4\n"),
                    HasSubstr("\nkiln_query_duration_seconds_count 1\n"),
                    HasSubstr("\nkiln_query_samples_total{backend=\"cpu\",tier=\"head\"} 2\n"),
                    HasSubstr("\nkiln_http_requests_total{code=\"404\",handler=\"unknown\"} 1\n")));
  EXPECT_THAT(Get("status/buildinfo"), testing::ContainsRegex(R"("version":"[0-9]+\.[0-9]+\.[0-9]+")"));
}

TEST_F(ApiTest, UnknownRoutesAndMethodsAreJsonErrors) {
  EXPECT_THAT(Shown(client.Get("/api/v1/label/a/b/values")), Fails(404, "not_found", "/api/v1/label/a/b/values"));
  for (const Route& route : Routes()) {
    const Response response = api.Handle({.method = "DELETE", .path = PathOf(route)});
    EXPECT_THAT(Shown(response), Fails(405, "bad_data", route.pattern));
    EXPECT_EQ(FindField(response.headers, "Allow"), route.methods);
    // A link or an image on any page can cause a GET.
    EXPECT_EQ(route.Allows("GET"), route.access == Access::kProbe || route.access == Access::kRead) << route.pattern;
  }
}

TEST_F(ApiTest, AForeignPageMayNotWriteOrAdminister) {
  for (const Route& route : Routes()) {
    const auto is_forbidden = [&](const std::string& origin, const std::string& host) {
      const std::string method = route.Allows("POST") ? "POST" : "GET";
      return api.Handle({.method = method, .path = PathOf(route), .headers = {{"origin", origin}, {"host", host}}})
                 .status == 403;
    };
    SCOPED_TRACE(route.pattern);
    const bool changes = route.access == Access::kWrite || route.access == Access::kAdmin;
    EXPECT_EQ(is_forbidden("https://pages.example", "127.0.0.1:9490"), changes);
    EXPECT_EQ(is_forbidden("null", "127.0.0.1:9490"), changes);
    EXPECT_EQ(is_forbidden("http://127.0.0.1:3000", "127.0.0.1:9490"), changes);
    EXPECT_EQ(is_forbidden("http://rebound.example:9490", "rebound.example:9490"), changes);
    EXPECT_FALSE(is_forbidden("http://localhost:9490", "localhost:9490"));
  }
}

class SmallApiTest : public ApiTest {
 protected:
  SmallApiTest() : ApiTest({.query_memory_bytes_max = 4096, .decoded_bytes_max = 1024}) {}
};

TEST_F(SmallApiTest, APassedLimitIsA422ForAQueryAndA413ForAWrite) {
  EXPECT_THAT(Shown(client.Get("/api/v1/query_range?query=util&start=0&end=10000&step=1")),
              Fails(422, "execution", "--query-memory"));
  std::string body;
  ingest::RemoteWriteSink encoder([&](std::string_view encoded) { body = encoded; });
  ingest::DecodeEvents(fmt::format(R"({{"v":1,"label":"{}"}})", std::string(2000, 'x')), {}, encoder);
  EXPECT_THAT(Shown(client.Post("/api/v1/write", body, {{"Content-Type", ""}})), Fails(413, "bad_data", "1024"));
}

TEST(StartingApi, IsHealthyButNotReady) {
  Api api({});
  EXPECT_EQ(api.Handle({.method = "GET", .path = "/-/healthy"}).status, 200);
  EXPECT_THAT(Shown(api.Handle({.method = "GET", .path = "/-/ready"})), Fails(503, "unavailable", "starting"));
  EXPECT_EQ(api.Handle({.method = "POST", .path = "/api/v1/events", .body = R"({"v":1})"}).status, 503);
}

}  // namespace
}  // namespace kiln::server
