#include "ingest/testing.h"
#include "model/sample.h"
#include "server/testing.h"

namespace kiln::server {
namespace {

using ingest::BytesField;
using ingest::VarintField;
using testing::AllOf;
using testing::HasSubstr;

using WriteTest = EmptyApiTest;

constexpr const char* kVersion1 = "application/x-protobuf";
constexpr const char* kVersion2 = "application/x-protobuf;proto=io.prometheus.write.v2.Request";

std::string Sample(double value) {
  return BytesField(2, ingest::Fixed64Field(1, BitsOf(value)) + VarintField(2, 7000));
}

// Each has one series, `v`, with the fields `rest`.
std::string Body1(const std::string& rest) {
  return ingest::Snappy(BytesField(1, BytesField(1, BytesField(1, "__name__") + BytesField(2, "v")) + rest));
}
std::string Body2(const std::string& rest) {
  return ingest::Snappy(BytesField(4, "") + BytesField(4, "__name__") + BytesField(4, "v") +
                        BytesField(5, BytesField(1, "\x01\x02") + rest));
}

// The status, then the counts of samples, histograms and exemplars.
std::string Written(const Response& response) {
  std::string shown = std::to_string(response.status);
  for (const char* kind : {"samples", "histograms", "exemplars"}) {
    const std::string name = fmt::format("x-prometheus-remote-write-{}-written", kind);
    shown += fmt::format(" {}", FindField(response.headers, name).value_or("-"));
  }
  return shown;
}

TEST_F(WriteTest, TheContentTypeChoosesTheVersionOfRemoteWrite) {
  const auto write = [&](const std::string& body, const std::string& type, const std::string& encoding = "snappy") {
    return client.Post("/api/v1/write", body, {{"Content-Type", type}, {"Content-Encoding", encoding}});
  };
  const std::string first = Body1(Sample(0.1));
  const std::string second = Body2(Sample(0.2));
  EXPECT_THAT(Shown(write(first, "application/json")), Fails(415, "bad_data", "application/json"));
  EXPECT_THAT(Shown(write(first, kVersion1, "zstd")), Fails(415, "bad_data", "zstd"));
  EXPECT_EQ(Written(write(second, "application/x-protobuf;proto=io.prometheus.write.v3.Request")), "415 0 0 0");
  EXPECT_EQ(Written(write(second, kVersion2, "gzip")), "415 0 0 0");
  EXPECT_EQ(Written(write(first, kVersion2)), "400 0 0 0");
  EXPECT_EQ(Written(write(second, kVersion1)), "400 - - -");
  EXPECT_EQ(Get("series", {{"match[]", "v"}}), Success("[]"));

  EXPECT_EQ(Written(write(first, kVersion1)), "204 - - -");
  EXPECT_EQ(Shown(write(first, "application/x-protobuf; proto=prometheus.WriteRequest")), "204 ");
  EXPECT_EQ(Shown(write(first, "", "")), "204 ");
  EXPECT_EQ(Written(write(second, kVersion2)), "204 1 0 0");
  EXPECT_EQ(Written(write(second, R"(Application/X-Protobuf; Proto="io.prometheus.write.v2.Request")")), "204 1 0 0");
  EXPECT_EQ(Query("sum_over_time(v[1m])", "7"), Vector("7", "0.1"));
}

TEST_F(WriteTest, RemoteWrite1StoresTheFloatsBesideNativeHistogramsAndSucceeds) {
  const Response reply =
      client.Post("/api/v1/write", Body1(Sample(3) + BytesField(4, "")), {{"Content-Type", kVersion1}});
  EXPECT_EQ(reply.status, 204);
  EXPECT_EQ(FindField(reply.headers, "kiln-note"), "1 native histograms were not stored");
  EXPECT_EQ(Query("sum(v)", "7"), Vector("7", "3"));
}

TEST_F(WriteTest, RemoteWrite2SaysWhatItWrote) {
  const auto write = [&](const std::string& rest) {
    return client.Post("/api/v1/write", Body2(rest), {{"Content-Type", kVersion2}});
  };
  const Response partial = write(Sample(3) + BytesField(3, "") + BytesField(3, ""));
  EXPECT_EQ(Written(partial), "400 1 0 0");
  EXPECT_THAT(partial.body, HasSubstr("stored 1 event (1 sample), skipped 2 native histograms"));
  EXPECT_EQ(Query("sum(v)", "7"), Vector("7", "3"));

  EXPECT_EQ(Written(write(Sample(3) + BytesField(4, "") + BytesField(5, VarintField(1, 2)))), "204 1 0 0");
  EXPECT_EQ(Get("metadata"), Success(R"({"v":[{"type":"gauge","help":"","unit":""}]})"));
  EXPECT_EQ(Written(write(Sample(3) + BytesField(2, VarintField(2, INT64_MAX)))), "400 1 0 0");
  EXPECT_THAT(client.Get("/metrics").body,
              AllOf(HasSubstr("\nkiln_ingest_skipped_histograms_total{protocol=\"remote_write\"} 2\n"),
                    HasSubstr("\nkiln_ingest_skipped_exemplars_total{protocol=\"remote_write\"} 1\n")));
}

std::string OtlpJson(std::string_view metrics) {
  return fmt::format(R"({{"resourceMetrics":[{{"scopeMetrics":[{{"metrics":[{}]}}]}}]}})", metrics);
}

TEST_F(WriteTest, OtlpAnswersInTheEncodingOfTheRequest) {
  const std::string gauge =
      R"({"name":"gpu.power","unit":"W","gauge":{"dataPoints":[{"timeUnixNano":7e9,"asInt":5}]}})";
  const std::string delta = R"({"name":"d","sum":{"aggregationTemporality":1,"dataPoints":[{}]}})";
  const Fields json = {{"Content-Type", "application/json; charset=utf-8"}};
  const Fields protobuf = {{"Content-Type", "application/x-protobuf"}};
  const auto shown = [](const Response& reply) { return reply.content_type + " " + Shown(reply); };

  EXPECT_THAT(shown(client.Post("/v1/metrics", OtlpJson(delta + "," + gauge), json)),
              AllOf(testing::StartsWith(R"(application/json 200 {"partialSuccess":{"rejectedDataPoints":"1",)"),
                    HasSubstr("delta")));
  EXPECT_EQ(Query("gpu_power_watts", "7"), Vector("7", "5", R"("__name__":"gpu_power_watts")"));
  EXPECT_EQ(Get("metadata"), Success(R"({"gpu_power_watts":[{"type":"gauge","help":"","unit":"watts"}]})"));
  EXPECT_EQ(shown(client.Post("/api/v1/otlp/v1/metrics", ingest::Gzip(OtlpJson(gauge)),
                              {json[0], {"Content-Encoding", "gzip"}})),
            "application/json 200 {}");
  EXPECT_EQ(shown(client.Post("/v1/metrics", "", protobuf)), "application/x-protobuf 200 ");

  EXPECT_THAT(shown(client.Post("/v1/metrics", "{", json)), HasSubstr(R"(application/json 400 {"code":3,"message":")"));
  EXPECT_EQ(shown(client.Post("/v1/metrics", "\x0b", protobuf)),
            "application/x-protobuf 400 " + VarintField(1, 3) +
                BytesField(2, "the protobuf message is malformed: a field has an unknown wire type"));
  EXPECT_EQ(client.Post("/v1/metrics", "{}", {{"Content-Type", "text/plain"}}).status, 415);
  EXPECT_EQ(client.Post("/v1/metrics", "{}", {json[0], {"Content-Encoding", "zstd"}}).status, 415);
}

TEST_F(WriteTest, TakesTheLineProtocolOfBothVersions) {
  EXPECT_EQ(Shown(client.Post("/write?db=fleet&precision=s", "gpu util=1 7\ngpu util=100 7")), "204 ");
  EXPECT_EQ(Shown(client.Post("/api/v2/write?org=o&bucket=b&precision=ms", ingest::Gzip("gpu,db=fleet util=2 6000"),
                              {{"Content-Encoding", "gzip"}})),
            "204 ");
  EXPECT_THAT(Shown(client.Post("/write?db=fleet", "gpu util=x\ngpu util=4 5000000000")),
              AllOf(Fails(400, "bad_data", R"("firstBadLine":1,)"),
                    HasSubstr(R"(},"code":"invalid","message":"partial write: stored 1 event)")));
  EXPECT_EQ(Query("sum_over_time(gpu_util[1m])", "7"), Vector("7", "7", R"("db":"fleet")"));
  EXPECT_THAT(Shown(client.Post("/write?precision=d", "gpu util=1 7")), Fails(400, "bad_data", R"(\"precision\")"));

  const Response pong = client.Get("/ping");
  EXPECT_EQ(pong.status, 204);
  EXPECT_TRUE(FindField(pong.headers, "x-influxdb-version"));
}

TEST(StartingApi, TellsEverySenderToTryAgain) {
  Api api({});
  for (const char* path : {"/api/v1/write", "/v1/metrics", "/write", "/api/v2/write"}) {
    EXPECT_EQ(api.Handle({.method = "POST", .path = path, .headers = {{"content-type", kVersion2}}}).status, 503);
  }
}

}  // namespace
}  // namespace kiln::server
