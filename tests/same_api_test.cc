// Kiln and a real Prometheus hold the same samples, and must then say the same to a client and to promtool.
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <re2/re2.h>

#include "ingest/events.h"
#include "ingest/remote_write_sink.h"
#include "peers.h"

namespace kiln::end_to_end {
namespace {

// No two counts of /status/tsdb tie for first place.
constexpr std::string_view kEvents = R"({"ts": 1000, "gpu": "0", "util": 10, "power": 1e21}
{"ts": 1000.05, "gpu": "1", "job.name": "a\"b\\ é\n", "util": 0.0000001}
{"ts": 1030, "gpu": "0", "util": NaN, "power": -Infinity}
{"ts": 1060, "gpu": "2", "util": 123456789.125}
{"ts": 1060, "gpu": "3", "util": -3}
)";

// Under /api/v1/. The answers must be equal byte for byte.
constexpr std::string_view kSameAnswers = R"(
query?query=1%2B1&time=4
query?query=1e-7&time=1.2345
query?query=1e21&time=-1.5
query?query=1&time=2020-01-01T00:00:00.25%2B01:00&limit=%2B1&timeout=1m&unknown=1
query?query="a"&time=1.5
query?query=power&time=1000.5
query?query=util{gpu="1"}&time=1001&time=5
query?query=power&time=1100&lookback_delta=70
query?query=power&time=1100&lookback_delta=70.001
query?query=power&time=1100&lookback_delta=-1
query?query=power[5m]&time=1100
query?query=util{gpu="0"}&time=1100&limit=1
query?query=absent_metric&time=1100
query_range?query=util&start=990&end=1070&step=20.5
query_range?query=util&start=990&end=1070&step=40s&limit=2
query_range?query=1&start=0&end=0.004&step=0.0019
query_range?query=absent_metric&start=0&end=11000&step=1
query_range?query=1&start=2&end=1&step=1
query_range?query=1&start=1&end=2&step=0
query_range?query=1&start=1&end=2&step=x
query?query=1&limit=-1
query?query=1&timeout=x
series
series?match[]=util&match[]={gpu="0"}
series?match[]=util&match[]=power&limit=2
series?match[]={"job.name"=~"a.*"}&start=1970-01-01T00:00:00Z
series?match[]=util&start=2000
series?match[]=util&start=2&end=1
labels
labels?limit=2
labels?limit=3
labels?match[]=power&start=-292273086-05-16T16:47:06Z&end=292277025-08-18T07:12:54.999999999Z
labels?end=999
label/__name__/values
label/gpu/values?limit=3
label/gpu/values?match[]=power&match[]={gpu="3"}
label/U__job_2e_name/values
label/job.name/values
label/U__job_zz/values
label/U__/values
metadata?metric=absent_metric
query_exemplars?query=test&start=1798156800000&end=1798158600000
query_exemplars?query=util&start=2&end=1
format_query?query=sum(rate(util{b="1",a='2'}[90s]))by(gpu)
)";

// These must fail with the same status and errorType, in any words.
constexpr std::string_view kSameFailures = R"(
query
query?query=sum(
query_range?query=1&start=0&end=11001&step=1
query?query=rate(util)
query?query=1&time=0x10
query?query=1&limit=x
query?query=1&lookback_delta=x
query?query=util%2Bon()util&time=1060
query_range?query=1&end=1&step=1
query_range?query=1&start=1&end=2
query_range?query=util[1m]&start=1&end=1&step=1
query_range?query="a"&start=1&end=1&step=1
series?match[]=
series?match[]={a=""}
series?match[]=a[1m]
series?match[]=a&start=x
labels?match[]={a=~".*"}
label/%ff/values
metadata?limit=x
metadata?limit_per_metric=x
query_exemplars
format_query?query=sum(
status/tsdb?limit=0
)";

Words LinesOf(std::string_view text) { return absl::StrSplit(text, '\n', absl::SkipEmpty()); }

std::string Ask(server::HttpClient& client, const std::string& target) {
  const server::Response reply = client.Get("/api/v1/" + target);
  return fmt::format("{} {} {}", reply.status, reply.content_type, reply.body);
}

Outcome RunPromtool(Words arguments, const ChildProcess::Options& options = {}) {
  arguments.insert(arguments.begin(), PeerProgram("promtool"));
  ChildProcess process(arguments, options);
  const int status = process.Wait();
  return {status, process.Output(), process.Errors()};
}

class SameApiTest : public testing::Test {
 protected:
  void SetUp() override {
    KILN_NEEDS_PEERS("prometheus", "promtool");
    prometheus.emplace("", Words{"--web.enable-remote-write-receiver"});
    ingest::RemoteWriteSink sink([this](std::string_view body) {
      for (server::HttpClient* client : {&kiln.client(), &prometheus->client()}) {
        ASSERT_EQ(client->Post("/api/v1/write", body, {{"Content-Type", "application/x-protobuf"}}).status, 204);
      }
    });
    ASSERT_TRUE(ingest::DecodeEvents(kEvents, {}, sink).ok());
  }

  Server kiln;
  std::optional<Prometheus> prometheus;
};

TEST_F(SameApiTest, AnswersAndFailuresAreTheSame) {
  for (const std::string& target : LinesOf(kSameAnswers)) {
    EXPECT_EQ(Ask(kiln.client(), target), Ask(prometheus->client(), target)) << target;
  }
  for (const std::string& target : LinesOf(kSameFailures)) {
    const std::string expected = Ask(prometheus->client(), target);
    ASSERT_THAT(expected, testing::HasSubstr(R"("error":)")) << target;
    EXPECT_THAT(Ask(kiln.client(), target), testing::StartsWith(expected.substr(0, expected.find(R"("error":)"))))
        << target;
  }
  std::string cardinality = Ask(prometheus->client(), "status/tsdb?limit=1");
  RE2::Replace(&cardinality, R"("chunkCount":\d+)", R"("chunkCount":0)");
  EXPECT_EQ(Ask(kiln.client(), "status/tsdb?limit=1"), cardinality);
}

TEST_F(SameApiTest, PromtoolPrintsTheSame) {
  for (const Words& command : std::vector<Words>{
           {"instant", "--time=1040", R"({gpu="0",__name__="power"})"},
           {"instant", "--time=1100", "--format=json", "power[5m]"},
           {"range", "--start=990", "--end=1100", "--step=15s", "util"},
           {"range", "--start=990", "--end=1100", "sum(util)"},
           {"series", "--start=0", "--match=util", "--match=power"},
           {"labels", "--start=0", "--match=util", "gpu"},
           {"labels", "--start=0", "job.name"},
       }) {
    const auto run = [&](const std::string& url) {
      Words words = {"query", command[0], url};
      words.insert(words.end(), command.begin() + 1, command.end());
      const Outcome outcome = RunPromtool(words);
      EXPECT_EQ(outcome.status, 0) << outcome.errors;
      EXPECT_GT(outcome.output.size(), 2U);
      return outcome.output;
    };
    EXPECT_EQ(run(kiln.url()), run(prometheus->url())) << command.back();
  }
  EXPECT_THAT(RunPromtool({"query", "instant", kiln.url(), "sum("}).errors, testing::HasSubstr("bad_data"));
}

TEST(PromtoolTest, ChecksKilnAndPushesToIt) {
  KILN_NEEDS_PEERS("promtool");
  Server kiln;
  const TemporaryDirectory directory;
  for (const char* probe : {"healthy", "ready"}) {
    EXPECT_EQ(RunPromtool({"check", probe, "--url=" + kiln.url()}).status, 0);
  }
  const std::string pushed =
      WriteFile(directory.path() / "pushed", "# HELP fan Speed.\n# TYPE fan gauge\nfan{gpu=\"0\"} 7 5000\n");
  EXPECT_EQ(RunPromtool({"push", "metrics", kiln.url() + "/api/v1/write", pushed}).status, 0);
  EXPECT_THAT(Ask(kiln.client(), "query?query=fan&time=5"), testing::HasSubstr(R"("job":"promtool"},"value":[5,"7"])"));
  EXPECT_THAT(Ask(kiln.client(), "metadata"), testing::HasSubstr(R"("fan":[{"type":"gauge","help":"Speed.",)"));

  const Outcome lint = RunPromtool({"check", "metrics"},
                                   {.input = WriteFile(directory.path() / "own", kiln.client().Get("/metrics").body)});
  EXPECT_EQ(lint.status, 0) << lint.errors;
}

}  // namespace
}  // namespace kiln::end_to_end
