#include "server/api.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>
#include <latch>
#include <thread>

#include "compute/memory_budget.h"
#include "ingest/byte_stream.h"
#include "ingest/events.h"
#include "ingest/remote_write_sink.h"
#include "server/routes.h"
#include "server/testing.h"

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

std::string PathOf(const Route& route) { return absl::StrReplaceAll(route.pattern, {{"*", "gpu"}}); }

class ApiTest : public EmptyApiTest {
 protected:
  explicit ApiTest(ApiOptions options = {}) : EmptyApiTest(std::move(options)) {
    EXPECT_EQ(Shown(client.Post("/api/v1/events", kEvents)), "204 ");
  }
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
  EXPECT_EQ(Get("labels", {{"start", "1060"}, {"end", "1000"}}), Success("[]"));
  EXPECT_EQ(Get("label/unknown/values"), Success("[]"));
  EXPECT_EQ(Get("label/region/values", {{"limit", "1"}}),
            R"({"status":"success","data":["eu"],"warnings":["results truncated due to limit"]})");
}

TEST_F(ApiTest, NamesTheBadParameter) {
  for (const auto& [target, cause] : Fields{
           {"query", R"(\"query\")"},
           {"query?query=sum(", R"(\"query\": 1:5: parse error)"},
           {"query?query=mad_over_time(util[5m])", "not enabled"},
           {"query?query=%zz", "invalid URL escape"},
           {"query?query=1&time=soon", R"(\"time\")"},
           {"query?query=1&time=1e300", R"(\"time\": it is out of range)"},
           {"query?query=1&limit=-1", R"(\"limit\")"},
           {"query?query=1&timeout=x", R"(\"timeout\")"},
           {"query?query=1&lookback_delta=x", R"(\"lookback_delta\")"},
           {"query_range?query=1&end=1&step=1", R"(\"start\")"},
           {"query_range?query=1&start=2&end=1&step=1", "must not be before start"},
           {"query_range?query=1&start=1&end=2&step=0", "step"},
           {"query_range?query=1&start=0&end=11001&step=1", "11,000 points"},
           {"query_range?query=util[5m]&start=1&end=2&step=1", "range vector"},
           {"series", "no match[]"},
           {"series?match[]=sum(util)", R"(\"match[]\")"},
           {"label/U__/values", "invalid label name"},
           {"metadata?limit=x", R"(\"limit\")"},
           {"status/tsdb?limit=0", R"(\"limit\")"},
           {"query_exemplars?query=sum(", "parse error"},
           {"format_query?query=sum(", "parse error"},
           {"label/%ff/values", "invalid label name"},
       }) {
    EXPECT_THAT(Shown(client.Get("/api/v1/" + target)), Fails(400, "bad_data", cause)) << target;
  }
  EXPECT_EQ(client.Get("/api/v1/query_range?query=1&start=0&end=11000&step=1").status, 200);
}

TEST_F(ApiTest, NamesTheBadParameterOfRulesAndTargets) {
  for (const auto& [route, name] : Fields{{"rules", "match[]"},
                                          {"rules", "group_limit"},
                                          {"targets/metadata", "match_target"},
                                          {"targets/metadata", "limit"}}) {
    EXPECT_THAT(Shown(client.Get("/api/v1/" + route, {{name, "{"}})),
                Fails(400, "bad_data", fmt::format(R"(invalid parameter \"{}\")", name)));
  }
}

TEST_F(ApiTest, AQueryThatCannotBeAnsweredIsA422) {
  EXPECT_THAT(Shown(client.Get("/api/v1/query", {{"query", R"({gpu="0"} * 2)"}, {"time", "1000"}})),
              Fails(422, "execution", "same labelset"));
}

TEST_F(ApiTest, ARunningQueryEndsWithItsTimeoutOrItsClient) {
  const auto ask = [&](const std::string& timeout, bool has_left) {
    const std::string endless = "max_over_time(quantile_over_time(0.5, vector(time())[100000s:1s])[1000000s:1s])";
    return Shown(api.Handle({.method = "GET",
                             .path = "/api/v1/query",
                             .query = EncodeForm({{"query", endless}, {"timeout", timeout}}),
                             .is_abandoned = [=] { return has_left; }}));
  };
  EXPECT_THAT(ask("0.1", false), Fails(503, "timeout", "timed out"));
  EXPECT_THAT(ask("0", false), Fails(503, "timeout", "timed out"));
  EXPECT_THAT(ask("1m", true), Fails(499, "canceled", "canceled"));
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
              Fails(400, "bad_data", "not valid Arrow"));
  EXPECT_THAT(Shown(client.Post("/api/v1/events", "x", {{"Content-Type", "image/png"}})),
              Fails(415, "bad_data", "png"));
  EXPECT_THAT(Shown(client.Post("/api/v1/events", "x", {{"Content-Encoding", "br"}})), Fails(415, "bad_data", "br"));
  EXPECT_THAT(Shown(client.Post("/api/v1/events", "{}", {{"Content-Encoding", "gzip"}})),
              Fails(400, "bad_data", "gzip"));
}

TEST_F(ApiTest, TheParameterLabelsMakesNumbersLabels) {
  ASSERT_EQ(client.Post("/api/v1/events?labels=rack,row&labels=slot", "ts,rack,row,slot,t\n5,1,2,3,4\n").status, 204);
  EXPECT_EQ(Get("series", {{"match[]", "t"}}), Success(R"([{"__name__":"t","rack":"1","row":"2","slot":"3"}])"));
}

TEST_F(ApiTest, ParametersSettleWhatALogLeavesOpen) {
  const std::string log = "index, utilization.gpu [%]\n0, 5 %\n0, 7 %\n";
  EXPECT_THAT(Shown(client.Post("/api/v1/events", log)), Fails(400, "bad_data", "first-time="));
  EXPECT_THAT(Shown(client.Post("/api/v1/events?timezone=nowhere", log)), Fails(400, "bad_data", "timezone="));
  const std::string target = "/api/v1/events?first-time=1970-01-01T01:00:01&timezone=+01:00&interval=2s&set-label=a=b";
  ASSERT_EQ(client.Post(target, log).status, 204);
  EXPECT_EQ(Query(R"(sum(DCGM_FI_DEV_GPU_UTIL{a="b"}))", "2"), Vector("2", "5"));
  EXPECT_EQ(Query(R"(sum(DCGM_FI_DEV_GPU_UTIL{a="b"}))", "3"), Vector("3", "7"));
}

TEST_F(ApiTest, StoresTheGoodEventsAndCountsTheBad) {
  const Response reply =
      client.Post("/api/v1/events", "{\"ts\":1,\"v\":1}\n{\"ts\":\"soon\",\"v\":2}\n{\"ts\":3,\"v\":4}\n");
  EXPECT_THAT(Shown(reply), AllOf(Fails(400, "bad_data", "line 2"), HasSubstr("soon"),
                                  HasSubstr(R"("data":{"events":2,"samples":2,"rejectedEvents":1,"firstBadLine":2,)")));
  EXPECT_EQ(Query("sum_over_time(v[1m])", "3"), Vector("3", "5"));
}

TEST_F(ApiTest, ListsMetadata) {
  api.metadata().Record("power", MetricType::kGauge, "A \"draw\".", "watts");
  api.metadata().Record("power", MetricType::kUnknown, "Old.", "");
  api.metadata().Record("energy", MetricType::kCounter, "", "");
  const std::string energy = R"("energy":[{"type":"counter","help":"","unit":""}])";
  const std::string power = R"("power":[{"type":"gauge","help":"A \"draw\".","unit":"watts"})";
  const std::string all = Success("{" + energy + "," + power + R"(,{"type":"unknown","help":"Old.","unit":""}]})");
  EXPECT_EQ(Get("metadata"), all);
  EXPECT_EQ(Get("metadata", {{"limit", "-1"}, {"limit_per_metric", "0"}}), all);
  EXPECT_EQ(Get("metadata", {{"limit", "1"}}), Success("{" + energy + "}"));
  EXPECT_EQ(Get("metadata", {{"limit", "0"}}), Success("{}"));
  EXPECT_EQ(Get("metadata", {{"metric", "power"}, {"limit_per_metric", "1"}}), Success("{" + power + "]}"));
  EXPECT_EQ(Get("metadata", {{"metric", "absent"}}), Success("{}"));
}

TEST_F(ApiTest, RanksCardinality) {
  EXPECT_EQ(Get("status/tsdb", {{"limit", "1"}}),
            Success(R"({"headStats":{"numSeries":4,"numLabelPairs":9,"chunkCount":0,"minTime":1000000,)"
                    R"("maxTime":90000000},"seriesCountByMetricName":[{"name":"util","value":2}],)"
                    R"("labelValueCountByLabelName":[{"name":"__name__","value":3}],)"
                    R"("memoryInBytesByLabelName":[{"name":"__name__","value":56}],)"
                    R"("seriesCountByLabelValuePair":[{"name":"__name__=util","value":2}]})"));
}

// The calls of Grafana's Prometheus data source, as it spells them.
TEST_F(ApiTest, ServesGrafana) {
  const auto post = [&](const std::string& route, std::string_view form) {
    return client.Post("/api/v1/" + route, form, {{"Content-Type", "application/x-www-form-urlencoded"}}).body;
  };
  // Save and test, then loading a page.
  EXPECT_EQ(post("query", "query=1%2B1&time=4"), Success(R"({"resultType":"scalar","result":[4,"2"]})"));
  EXPECT_THAT(Get("status/buildinfo"), AllOf(HasSubstr(R"("version":"3.)"), Not(HasSubstr("features"))));
  EXPECT_THAT(Get("rules"), HasSubstr(R"("data":{"groups":[])"));
  EXPECT_EQ(Get("query_exemplars?query=test&start=1798156800000&end=1798158600000"), Success("[]"));
  // Panels.
  EXPECT_EQ(post("query_range", "end=1060.5&query=sum%28util%29&start=1030&step=30.5&timeout=60s"),
            Success(R"({"resultType":"matrix","result":[{"metric":{},"values":[[1030,"10"],[1060.500,"60"]]}]})"));
  EXPECT_EQ(post("query_exemplars", "end=1060&query=sum%28util%29&start=1000"), Success("[]"));
  // Variables and the query builder.
  const std::string span = "start=900&end=1100&limit=40000";
  EXPECT_EQ(post("labels", span + "&match%5B%5D=%7B__name__%3D%22power%22%7D"),
            Success(R"(["__name__","gpu","region"])"));
  EXPECT_EQ(Get("label/U__job_2e_name/values?match%5B%5D=util&" + span), Success(R"(["a\"b"])"));
  EXPECT_EQ(Get("label/__name__/values?match%5B%5D=%7B__name__%3D~%22(%3Fi).*OW.*%22%7D&" + span),
            Success(R"(["power"])"));
  EXPECT_EQ(post("series", "match%5B%5D=%7B__name__!%3D%22%22%7D&start=900&end=1100&limit=1"),
            R"({"status":"success","data":[{"__name__":"power","gpu":"0","region":"eu"}],)"
            R"("warnings":["results truncated due to limit"]})");
  EXPECT_EQ(Get("metadata?limit=40000"), Success("{}"));
  EXPECT_EQ(post("format_query", "query=sum(util)by(gpu)"), Success(R"-("sum by (gpu) (util)")-"));
}

TEST_F(ApiTest, GzipsLargeAnswersForThoseWhoAsk) {
  const auto ask = [&](const std::string& steps, const std::string& accepted) {
    return api.Handle({.method = "GET",
                       .path = "/api/v1/query_range",
                       .query = "query=1.23456789&start=0&step=1&end=" + steps,
                       .headers = {{"accept-encoding", accepted}}});
  };
  const std::string plain = ask("11000", "").body;
  for (const char* accepted : {"gzip", "br, GZIP ; q=0.5", "*", "*;q=0, gzip"}) {
    const Response reply = ask("11000", accepted);
    EXPECT_EQ(FindField(reply.headers, "Content-Encoding"), "gzip");
    EXPECT_LT(reply.body.size(), plain.size() / 4);
    std::string storage;
    EXPECT_EQ(ingest::PlainBody(reply.body, UINT32_MAX, storage), plain);
  }
  for (const char* accepted : {"identity", "br", "gzip;q=0", "*, gzip; q=0.000", "gzipped"}) {
    EXPECT_EQ(ask("11000", accepted).body, plain) << accepted;
  }
  EXPECT_THAT(ask("1", "gzip").body, HasSubstr("success"));
}

TEST(ApiMemoryTest, AnAnswerCountsAgainstTheMemoryOfAllQueriesUntilItIsSent) {
  const TemporaryDirectory directory;
  storage::Store store({.directory = directory.path()});
  Api api({});
  api.Attach(store);
  const auto take_all_that_queries_share = [] {
    const uint64_t bytes = UsableMemoryBytes() / 4;
    const auto first = compute::MemoryBudget(bytes, compute::MemoryBudget::Place::kRam).Reserve(bytes);
    compute::MemoryBudget(bytes, compute::MemoryBudget::Place::kRam).Reserve(bytes);
  };

  Response unsent = api.Handle({.method = "GET",
                                .path = "/api/v1/query_range",
                                .query = "query=1&start=0&step=1&end=11000",
                                .headers = {{"accept-encoding", "gzip"}}});
  EXPECT_EQ(unsent.status, 200);
  EXPECT_THAT(take_all_that_queries_share, testing::ThrowsMessage<Error>(HasSubstr("together need")));
  unsent = {};
  EXPECT_NO_THROW(take_all_that_queries_share());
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
  EXPECT_THAT(Get("status/buildinfo"), testing::ContainsRegex(R"("kilnVersion":"[0-9]+\.[0-9]+\.[0-9]+")"));
  EXPECT_THAT(Get("status/runtimeinfo"), HasSubstr(R"("reloadConfigSuccess":true)"));
  api.NoteReload(false);
  EXPECT_THAT(Get("status/runtimeinfo"), HasSubstr(R"("reloadConfigSuccess":false)"));
}

TEST_F(ApiTest, UnknownRoutesAndMethodsAreJsonErrors) {
  EXPECT_THAT(Shown(client.Get("/api/v1/label/a/b/values")), Fails(404, "not_found", "/api/v1/label/a/b/values"));
  for (const Route& route : Routes()) {
    const Response response = api.Handle({.method = "DELETE", .path = PathOf(route)});
    EXPECT_THAT(Shown(response), Fails(405, "bad_data", route.pattern));
    EXPECT_EQ(FindField(response.headers, "Allow"), route.methods);
    // A link or an image on any page can cause a GET.
    EXPECT_EQ(route.Allows("GET"), !Changes(route.access) && route.access != Access::kNode) << route.pattern;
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
    const bool is_for_nodes = route.access == Access::kNode;
    const bool changes = Changes(route.access) || is_for_nodes;
    EXPECT_EQ(is_forbidden("https://pages.example", "127.0.0.1:9490"), changes);
    EXPECT_EQ(is_forbidden("null", "127.0.0.1:9490"), changes);
    EXPECT_EQ(is_forbidden("http://127.0.0.1:3000", "127.0.0.1:9490"), changes);
    EXPECT_EQ(is_forbidden("http://rebound.example:9490", "rebound.example:9490"), route.access != Access::kProbe);
    EXPECT_EQ(is_forbidden("http://localhost:9490", "localhost:9490"), is_for_nodes);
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

class TunedApiTest : public ApiTest {
 protected:
  TunedApiTest()
      : ApiTest({.features = {.experimental_functions = true},
                 .lookback_ms = 40 * kSecondMs,
                 .flags = {{"data", "a\"b"}, {"threads", ""}}}) {}
};

TEST_F(TunedApiTest, ShowsAndUsesItsOptions) {
  EXPECT_EQ(Get("status/flags"), Success(R"({"data":"a\"b","threads":""})"));
  EXPECT_EQ(Query("sum(mad_over_time(util[5m]))", "1099"), Vector("1099", "5"));
  api.SetSubqueryStep(10 * kSecondMs);
  EXPECT_EQ(Query("count_over_time(vector(1)[5m:])", "1099"), Vector("1099", "30"));
  EXPECT_EQ(Query("sum(util)", "1099"), Vector("1099", "60"));
  EXPECT_EQ(Query("sum(util)", "1100"), Success(R"({"resultType":"vector","result":[]})"));
}

// Every query waits for ever.
class BusyApiTest : public ApiTest {
 protected:
  BusyApiTest() : ApiTest({.queries_at_once_max = 0, .query_timeout_ms = 100}) {}
};

TEST_F(BusyApiTest, TheWaitForASlotEndsWithTheTimeoutOrTheClient) {
  for (const char* target : {"query?query=1&timeout=1ms", "query?query=1&timeout=1y", "labels", "series?match[]=a"}) {
    EXPECT_THAT(Shown(client.Get(std::string("/api/v1/") + target)), Fails(503, "timeout", "query queue"));
  }
  for (const char* path : {"/api/v1/query", "/api/v1/labels"}) {
    const Request request = {.method = "GET", .path = path, .query = "query=1", .is_abandoned = [] { return true; }};
    EXPECT_THAT(Shown(api.Handle(request)), Fails(499, "canceled", "query queue"));
  }
  EXPECT_THAT(Shown(client.Get("/api/v1/doctor?timeout=1ms")), Fails(503, "timeout", "timed out"));
  const Request left = {.method = "GET", .path = "/api/v1/doctor", .is_abandoned = [] { return true; }};
  EXPECT_THAT(Shown(api.Handle(left)), Fails(499, "canceled", "canceled"));
}

// All four slots are held, by queries that wait to hear whether their clients are still there.
class CrowdedApiTest : public EmptyApiTest {
 protected:
  CrowdedApiTest() : EmptyApiTest({.queries_at_once_max = kSlots}) {
    std::string events;
    for (int gpu = 0; gpu < 33; ++gpu) events += fmt::format(R"({{"ts":1,"gpu":{},"v":1}})", gpu) + '\n';
    EXPECT_EQ(client.Post("/api/v1/events", events, {{"Content-Type", "application/json"}}).status / 100, 2);
    std::latch holding(kSlots);
    for (std::jthread& holder : holders) {
      holder = std::jthread([&] {
        const auto wait = [&, has_come = false]() mutable {
          if (!std::exchange(has_come, true)) holding.count_down();
          released.wait();
          return true;
        };
        api.Handle({.method = "GET", .path = "/api/v1/query", .query = "query=v&time=2", .is_abandoned = wait});
      });
    }
    holding.wait();
  }
  ~CrowdedApiTest() override { released.count_down(); }

  std::string Ask(const std::string& query, const std::string& timeout) {
    return Shown(client.Get("/api/v1/query", {{"query", query}, {"time", "2"}, {"timeout", timeout}}));
  }

  static constexpr size_t kSlots = 4;
  std::latch released{1};
  std::array<std::jthread, kSlots> holders;
};

TEST_F(CrowdedApiTest, OnlyLightQueriesPassThoseThatHoldTheSlots) {
  // A machine that stalls can make any query too slow to be light.
  std::string answer;
  for (int tries = 0; tries < 10 && !answer.starts_with("200"); ++tries) answer = Ask(R"(sum(v{gpu!="0"}))", "1s");
  EXPECT_EQ(answer, "200 " + Vector("2", "32"));
  EXPECT_THAT(Ask("sum(", "1m"), Fails(400, "bad_data", "query"));
  for (const char* query : {"sum(v)", R"(sum(v{gpu!="0"}) + sum(v{gpu="0"}))"}) {
    EXPECT_THAT(Ask(query, "500ms"), Fails(503, "timeout", "timed out"));
  }
}

TEST(StartingApi, IsHealthyButNotReady) {
  Api api({});
  EXPECT_EQ(api.Handle({.method = "GET", .path = "/-/healthy"}).status, 200);
  EXPECT_THAT(Shown(api.Handle({.method = "GET", .path = "/-/ready"})), Fails(503, "unavailable", "starting"));
  EXPECT_EQ(api.Handle({.method = "POST", .path = "/api/v1/events", .body = R"({"v":1})"}).status, 503);
}

}  // namespace
}  // namespace kiln::server
