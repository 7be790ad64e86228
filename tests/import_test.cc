// `kiln import`: Parquet, Kiln's own exports, the history of a real Prometheus, and what the command says.
#include <absl/strings/match.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <fstream>
#include <random>

#include "base/time.h"
#include "columnar/testing.h"
#include "ingest/exposition.h"
#include "ingest/remote_write_sink.h"
#include "ingest/testing.h"
#include "migrate/copy.h"
#include "model/labels.h"
#include "net/test_server.h"
#include "peers.h"

namespace kiln::end_to_end {
namespace {

using columnar::FileRow;
using net::TestServer;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using Rows = std::vector<FileRow>;

constexpr int64_t kHistoryStartMs = 1'700'000'000'000;

// In time order, at uneven steps. `nan_bits` is the only NaN besides the stale marker.
void AddRandomSeries(Batch& batch, std::string_view metric, std::vector<Label> labels, int64_t time_ms, int count,
                     uint64_t nan_bits, std::mt19937_64& random) {
  std::string key;
  AppendLabelKey(labels, key);
  const uint32_t label_set = batch.label_keys.Add(key);
  const uint32_t name = batch.metrics.Add(metric);
  // Their differences lie at the edges of the widths in Prometheus's chunks.
  const auto steps_ms = std::to_array<int64_t>({1, 1, 1, 2, 8193, 8194, 65537, 65538, 524289, 524290});
  const auto odd_bits =
      std::to_array<uint64_t>({kStaleBits, nan_bits, BitsOf(-0.0), 0, 1, BitsOf(HUGE_VAL), BitsOf(97)});
  for (int i = 0; i < count; ++i) {
    const uint64_t finite_bits = random() & ~(uint64_t{1} << 62);
    batch.AddField(name, FromBits(random() % 2 == 0 ? odd_bits[random() % odd_bits.size()] : finite_bits));
    batch.EndEvent(label_set, time_ms);
    time_ms += steps_ms[random() % steps_ms.size()];
  }
}

void SendBatch(const Batch& batch, server::HttpClient& client) {
  ingest::RemoteWriteSink([&](std::string_view body) {
    const server::Response reply = client.Post(
        "/api/v1/write", body, {{"Content-Type", "application/x-protobuf"}, {"Content-Encoding", "snappy"}});
    ASSERT_EQ(reply.status, 204) << reply.body;
  }).Write(batch);
}

// Sorted. `source` is --url, --data or --file, with its value.
Rows Exported(const Words& source) {
  Words words = {"export", "--format", "parquet"};
  words.insert(words.end(), source.begin(), source.end());
  const Outcome outcome = RunKiln(words);
  EXPECT_EQ(outcome.status, 0) << outcome.errors;
  Rows rows = columnar::ReadParquetFile(outcome.output).rows;
  std::ranges::sort(rows);
  return rows;
}

class ImportTest : public testing::Test {
 protected:
  std::string Path(std::string_view name) const { return directory.path() / name; }

  // `select` is SQL.
  std::string ParquetOf(std::string_view select, std::string_view options = "") const {
    ChildProcess duckdb({PeerProgram("duckdb"), "-c",
                         fmt::format("SET autoinstall_known_extensions = false; COPY ({}) TO '{}' (FORMAT parquet{})",
                                     select, Path("table"), options)});
    EXPECT_EQ(duckdb.Wait(), 0) << duckdb.Errors();
    return Path("table");
  }

  const TemporaryDirectory directory;
  std::mt19937_64 random{11};
};

TEST_F(ImportTest, EachFormatOfExportComesBack) {
  for (const std::string format : {"parquet", "arrow", "csv"}) {
    SCOPED_TRACE(format);
    const uint64_t nan_bits = format == "csv" ? BitsOf(std::nan("")) : 0xfff8000000001234;
    Batch batch;
    AddRandomSeries(batch, "power", {{"gpu", "007"}, {"GPU", "1.0"}, {"value", "N/A"}, {"time", "noon"}},
                    kHistoryStartMs, 300, nan_bits, random);
    AddRandomSeries(batch, "größe, \"x\"",
                    {{"timestamp", "=1+1"}, {"Day", " a\nb "}, {"__label_%41", "é"}, {"ts", "5"}}, -kHourMs, 50,
                    nan_bits, random);
    AddRandomSeries(batch, "up", {}, 0, 3, nan_bits, random);
    Server server;
    SendBatch(batch, server.client());
    const Rows expected = Exported({"--url", server.url()});
    ASSERT_EQ(expected.size(), batch.samples());

    const std::string file = Path("export");
    ASSERT_EQ(RunKiln({"export", "--url", server.url(), "--format", format, "--output", file}).status, 0);
    EXPECT_EQ(Exported({"--file", file}), expected);
    const std::string zipped = WriteFile(Path("zipped"), ingest::Gzip(ReadFile(file)));
    const Outcome outcome = RunKiln({"import", "-", "--data", Path(format)}, {.input = zipped});
    EXPECT_EQ(outcome.status, 0) << outcome.errors;
    EXPECT_EQ(Exported({"--data", Path(format)}), expected);
  }
}

TEST_F(ImportTest, ColdFilesComeBack) {
  Words words = {"import", "--data", Path("data")};
  Rows expected;
  for (const auto& entry : std::filesystem::recursive_directory_iterator("src/storage/testdata/format-1/cold")) {
    if (!entry.is_regular_file()) continue;
    words.push_back(entry.path());
    std::ranges::copy(columnar::ReadParquetFile(ReadFile(entry.path())).rows, std::back_inserter(expected));
  }
  ASSERT_FALSE(expected.empty());
  std::ranges::sort(expected);
  ASSERT_EQ(RunKiln(words).status, 0);
  EXPECT_EQ(Exported({"--data", Path("data")}), expected);
}

TEST_F(ImportTest, WideAndLongParquetOfAnotherWriter) {
  KILN_NEEDS_PEERS("duckdb");
  const Rows expected = {{{{"__name__", "power"}, {"gpu", "3"}, {"host", "n1"}}, 1'798'156'800'250, BitsOf(612.5)},
                         {{{"__name__", "util"}, {"gpu", "3"}, {"host", "n1"}}, 1'798'156'800'250, BitsOf(97)}};
  const std::string wide = ParquetOf(
      "SELECT TIMESTAMP '2026-12-25 00:00:00.250999' AS ts, 'n1' AS host, [1, 2] AS list, 3 AS gpu, 97 AS util, "
      "612.5 AS power, NULL::DOUBLE AS heat");
  EXPECT_EQ(Exported({"--file", wide}), expected);
  EXPECT_THAT(RunKiln({"query", "util", "--file", wide}).errors, HasSubstr("\"list\" is left out"));
  EXPECT_EQ(Exported({"--file", ParquetOf("SELECT 1798156800250 AS time, 'n1' AS host, 3 AS gpu, * "
                                          "FROM (VALUES ('util', 97), ('power', 612.5)) t(metric_name, value)",
                                          ", COMPRESSION gzip")}),
            expected);
}

TEST_F(ImportTest, DamageCostsOnlyItsRowGroup) {
  KILN_NEEDS_PEERS("duckdb");
  std::string bytes = ReadFile(ParquetOf("SELECT i AS ts, i AS v FROM range(6144) t(i)", ", ROW_GROUP_SIZE 2048"));
  const Outcome cut =
      RunKiln({"import", WriteFile(Path("cut"), bytes.substr(0, bytes.size() / 2)), "--data", Path("data")});
  EXPECT_EQ(cut.status, 1);
  EXPECT_THAT(cut.errors, HasSubstr("cut short"));

  bytes.replace(5, 20, 20, '\xff');
  const Outcome damaged = RunKiln({"import", WriteFile(Path("damaged"), bytes), "--data", Path("data")});
  EXPECT_EQ(damaged.status, 1);
  EXPECT_THAT(damaged.output, AllOf(HasSubstr("rejected 2048 events"), HasSubstr("row group 1 is damaged")));
  const Rows rows = Exported({"--data", Path("data")});
  ASSERT_EQ(rows.size(), 4096);
  EXPECT_EQ(rows.front().value_bits, BitsOf(2048));
}

TEST_F(ImportTest, TheSummaryTellsOfEachFileAndOfRepeats) {
  const std::string scrape = WriteFile(Path("scrape"), "a{b=\"c\"} 1\nd 2\n");
  const std::string timed = WriteFile(Path("timed"), "d 1 1000\nd oops\nd 2 2000\n");
  const std::string zip = WriteFile(Path("zip"), "PK\x03\x04");
  const Words words = {"import", Path("absent"), zip, scrape, timed, "--data", Path("data")};
  const Outcome first = RunKiln(words);
  EXPECT_EQ(first.status, 1);
  EXPECT_THAT(first.output,
              AllOf(testing::StartsWith("imported 4 events (4 samples)"),
                    HasSubstr("events rejected: 1; files not read: 2"), HasSubstr("absent: not read"),
                    HasSubstr("zip: not read"), HasSubstr("scrape: Prometheus text, 2 samples of 2 series at 20"),
                    HasSubstr("timed: Prometheus text, 2 samples of 1 series from 1970-01-01T00:00:01Z to "
                              "1970-01-01T00:00:02Z; rejected 1 event, the first at line 2: expected a number"),
                    HasSubstr("in all: 2 series from 1970"), Not(HasSubstr("already"))));
  EXPECT_THAT(first.errors, AllOf(HasSubstr("last modified"), Not(HasSubstr("\r"))));

  const Rows rows = Exported({"--data", Path("data")});
  WriteFile(timed, "d 1 1000\nd 3 2000\n");
  EXPECT_THAT(RunKiln(words).output, HasSubstr("there already: 4 samples, 1 with another value"));
  EXPECT_EQ(Exported({"--data", Path("data")}), rows);
}

TEST_F(ImportTest, FlagsSettleWhatAFileLeavesOpen) {
  const std::string scrapes = WriteFile(Path("scrapes"), "a 1\na 2\n");
  EXPECT_THAT(RunKiln({"query", "a", "--file", scrapes}).errors, HasSubstr("--first-time and --interval"));
  EXPECT_EQ(RunKiln({"query", "a", "--file", scrapes, "--interval", "soon"}).status, 2);
  EXPECT_EQ(RunKiln({"query", "a", "--file", scrapes, "--first-time", "2026-12-25T10:00:00Z", "--interval", "1m",
                     "--set-label", "x=1,2", "--set-label", "y=3", "--format", "csv"})
                .output,
            "__name__,x,y,timestamp,value\na,\"1,2\",3,2026-12-25T10:01:00Z,2\n");
}

TEST_F(ImportTest, ATerminalShowsProgress) {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  if (terminal < 0) GTEST_SKIP() << "this machine gives no pseudo-terminal";
  ASSERT_EQ(unlockpt(terminal), 0);
  ASSERT_EQ(mkfifo(Path("pipe").c_str(), 0600), 0);
  ChildProcess kiln(KilnCommand({"import", Path("pipe"), "--data", Path("data")}),
                    {.environment = {"TERM=xterm"}, .errors = ptsname(terminal)});
  std::string shown;
  const auto shows = [&](std::string_view text) {
    std::array<char, 4096> bytes;
    shown.append(bytes.data(), std::max<ssize_t>(read(terminal, bytes.data(), bytes.size()), 0));
    return absl::StrContains(shown, text);
  };
  std::ofstream pipe(Path("pipe"));
  EXPECT_TRUE(Eventually([&] { return (pipe << "a 1 1\n").flush() && shows("\rreceiving "); })) << shown;
  pipe.close();
  EXPECT_EQ(kiln.Wait(), 0);
  EXPECT_TRUE(Eventually([&] { return shows("\r\x1b[K"); })) << shown;
  EXPECT_THAT(kiln.Output(), testing::StartsWith("imported "));
  close(terminal);
}

TEST_F(ImportTest, WhatALimitRefusesCostsNoOtherSampleAndFailsTheImport) {
  const Words files = {WriteFile(Path("far.csv"), "ts,far\n1,1\n9000000000,2\n"),
                       WriteFile(Path("later.csv"), "ts,later\n1,3\n")};
  Server server;
  const Outcome outcome = RunKiln({"import", files[0], files[1], "--url", server.url()});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.output, HasSubstr("--max-future"));
  EXPECT_EQ(Query(server.client(), "far or on(__name__) later", 1000).size(), 2);
  EXPECT_EQ(RunKiln({"import", files[0], "--data", Path("data")}).status, 0);
}

TEST_F(ImportTest, AnOverloadedServerIsWaitedFor) {
  std::atomic<int> requests = 0;
  const TestServer server([&](const TestServer::Request&) {
    return ++requests == 1 ? TestServer::Answer(503, "busy", {{"Retry-After", "1"}}) : TestServer::Answer(200, "");
  });
  EXPECT_EQ(RunKiln({"import", WriteFile(Path("a"), "a 1 1\n"), "--url", server.url()}).status, 0);
  ASSERT_EQ(server.requests().size(), 2);
  EXPECT_EQ(server.requests()[1].body, server.requests()[0].body);
}

// A Prometheus with three bursts of samples: a year apart, and the oldest written last.
class FromPrometheusTest : public ImportTest {
 protected:
  void SetUp() override {
    KILN_NEEDS_PEERS("prometheus");
    prometheus.emplace(
        "{global: {external_labels: {site: eu, region: west}}, storage: {tsdb: {out_of_order_time_window: 10y}}}",
        Words{"--web.enable-remote-write-receiver", "--query.max-samples=150", "--storage.tsdb.retention.time=99y"});
    for (const int64_t years : {0, 1, -1}) {
      const int64_t start_ms = kHistoryStartMs + years * 365 * kDayMs;
      Batch batch;
      for (const std::string_view gpu : {"0", "1", "2"}) {
        for (const std::string_view metric : {"power", "größe"}) {
          AddRandomSeries(batch, metric, {{"gpu", gpu}, {"region", gpu == "0" ? "east, \"é\"" : ""}}, start_ms, 40,
                          ingest::kPrometheusNanBits, random);
        }
      }
      SendBatch(batch, prometheus->client());
      SendBatch(batch, mirror.client());
    }
    all = Exported({"--url", mirror.url()});
    ASSERT_EQ(all.size(), 720);
  }

  template <typename Keeps>
  Rows Only(Keeps keeps) const {
    Rows rows;
    std::ranges::copy_if(all, std::back_inserter(rows), keeps);
    return rows;
  }
  Rows WithoutStaleMarkers() const {
    return Only([](const FileRow& row) { return row.value_bits != kStaleBits; });
  }

  Outcome Import(const std::string& url, const Words& flags = {}) const {
    Words words = {"import", "--from-prometheus", url, "--data", Path("data")};
    words.insert(words.end(), flags.begin(), flags.end());
    return RunKiln(words);
  }
  Rows Imported() const { return Exported({"--data", Path("data")}); }

  // Prometheus's answer, for a proxy in front of it.
  server::Response Forward(const TestServer::Request& request) const {
    server::HttpClient client(prometheus->url());
    if (request.method == "GET") return client.Get(request.target);
    return client.Post(request.target, request.body, {{"Content-Type", request.Header("content-type")}});
  }
  static std::string Pass(const server::Response& reply) {
    return TestServer::Answer(reply.status, reply.body, {{"Content-Type", reply.content_type}});
  }

  std::optional<Prometheus> prometheus;
  Server mirror{{"serve", "--data", Path("mirror"), "--device", "cpu", "--max-future", "200y"}};
  Rows all;
};

TEST_F(FromPrometheusTest, RemoteReadKeepsEveryBit) {
  const Outcome outcome = Import(prometheus->url());
  EXPECT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_THAT(outcome.output, HasSubstr("remote read, 720 samples of 6 series"));
  EXPECT_EQ(Imported(), all);
  EXPECT_THAT(Import(prometheus->url()).output, HasSubstr("there already: 720 samples\n"));

  Server kiln;
  const int64_t start_ms = all[10].time_ms;
  const int64_t end_ms = all[50].time_ms;
  EXPECT_EQ(RunKiln({"import", "--from-prometheus", prometheus->address(), "--url", kiln.url(), "--match",
                     R"({gpu=~"0|1",region!="a,}"})", "--match", "power", "--start", FormatRfc3339(start_ms), "--end",
                     FormatRfc3339(end_ms)})
                .status,
            0);
  EXPECT_EQ(Exported({"--url", kiln.url()}), Only([&](const FileRow& row) {
              return row.time_ms >= start_ms && row.time_ms <= end_ms &&
                     (row.texts.at("gpu") != "2" || row.texts.at("__name__") == "power");
            }));
}

TEST_F(FromPrometheusTest, TheQueryApiServesInSlicesThatTheServerAllows) {
  const Outcome outcome = Import(prometheus->url(), {"--from-api", "query"});
  EXPECT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_EQ(Imported(), WithoutStaleMarkers());
  EXPECT_THAT(prometheus->client().Get("/metrics").body,
              HasSubstr(R"(prometheus_http_requests_total{code="422",handler="/api/v1/query"})"));

  // As VictoriaMetrics does.
  const TestServer since_1970([&](const TestServer::Request& request) {
    if (request.target == "/api/v1/read") return TestServer::Answer(400, "unsupported path");
    if (absl::StrContains(request.target + request.body, "=-")) return TestServer::Answer(422, "cannot parse time");
    return Pass(Forward(request));
  });
  std::filesystem::remove_all(Path("data"));
  EXPECT_THAT(Import(since_1970.url()).errors, HasSubstr("does not offer remote read"));
  EXPECT_EQ(Imported(), WithoutStaleMarkers());

  Batch far;
  AddRandomSeries(far, "past", {}, -kMinuteMs, 20, ingest::kPrometheusNanBits, random);
  AddRandomSeries(far, "future", {}, 3 * kHistoryStartMs, 20, ingest::kPrometheusNanBits, random);
  SendBatch(far, mirror.client());
  all = Exported({"--url", mirror.url()});
  std::filesystem::remove_all(Path("data"));
  EXPECT_EQ(Import(mirror.url()).status, 0);
  EXPECT_EQ(Imported(), WithoutStaleMarkers());
}

TEST_F(FromPrometheusTest, AnExternalLabelThatSeriesHaveStaysWithThem) {
  Batch batch;
  AddRandomSeries(batch, "own", {{"site", "eu"}}, kHistoryStartMs, 10, ingest::kPrometheusNanBits, random);
  SendBatch(batch, prometheus->client());
  SendBatch(batch, mirror.client());
  all = Exported({"--url", mirror.url()});
  EXPECT_THAT(Import(prometheus->url()).errors, HasSubstr("external label \"site\""));
  EXPECT_EQ(Imported(), WithoutStaleMarkers());
}

TEST_F(FromPrometheusTest, FaultsAreRetriedAndAnswersStaySmall) {
  std::atomic<int> requests = 0;
  const TestServer proxy([&](const TestServer::Request& request) {
    const int number = ++requests;
    if (number % 7 == 0) return TestServer::Answer(502, "bad gateway");
    server::Response reply = Forward(request);
    if (number % 5 == 0 && request.target == "/api/v1/read") reply.body += "the disk failed";
    return Pass(reply);
  });
  for (const uint64_t reply_bytes_max : {1500, 100}) {
    Server kiln;
    ingest::RemoteWriteSink sink([&](std::string_view body) {
      kiln.client().Post("/api/v1/write", body, {{"Content-Type", "application/x-protobuf"}});
    });
    int pauses = 0;
    migrate::Copy copy({.connection = {.url = *net::Url::Parse(proxy.url()),
                                       .reply_bytes_max = reply_bytes_max,
                                       .pause = [&](std::string_view, int64_t) { ++pauses; }}});
    const auto run = [&] {
      while (!copy.done()) copy.Advance(sink);
    };
    if (reply_bytes_max == 100) {
      EXPECT_THAT(run, testing::ThrowsMessage<Error>(HasSubstr("--match")));
      continue;
    }
    run();
    EXPECT_EQ(copy.report().samples, all.size());
    EXPECT_EQ(Exported({"--url", kiln.url()}), all);
    EXPECT_GT(pauses, 0);
  }
}

TEST_F(FromPrometheusTest, AFailureSaysWhereToResumeAndShowsNoSecret) {
  std::atomic<int> answers_left = 4;
  const TestServer proxy([&](const TestServer::Request& request) {
    const std::string credentials = request.Header("authorization");
    if (credentials != "Basic bWU6czNjcmV0" && credentials != "Bearer s3cret") return TestServer::Answer(401, "");
    const server::Response reply = Forward(request);
    const bool fails = request.target == "/api/v1/read" && !reply.body.empty() && --answers_left < 0;
    return fails ? TestServer::Answer(403, "closed for the night") : Pass(reply);
  });
  const std::string secret = WriteFile(Path("secret"), "s3cret\n");
  EXPECT_THAT(Import(proxy.url()).errors, HasSubstr("--bearer-token-file"));
  EXPECT_THAT(Import("ftp://me:s3cret@" + proxy.address()).errors, AllOf(HasSubstr("URL"), Not(HasSubstr("s3cret"))));
  EXPECT_FALSE(std::filesystem::exists(Path("data")));

  const Outcome broken = Import("http://me:s3cret@" + proxy.address());
  EXPECT_EQ(broken.status, 1);
  EXPECT_THAT(broken.output + broken.errors, AllOf(HasSubstr("closed for the night"), Not(HasSubstr("s3cret"))));
  const size_t flag = broken.errors.rfind("--start ");
  ASSERT_NE(flag, std::string::npos) << broken.errors;
  const std::string start = broken.errors.substr(flag + 8, broken.errors.size() - flag - 9);
  EXPECT_EQ(Imported(), Only([&](const FileRow& row) { return row.time_ms < ParseRfc3339(start); }));

  answers_left = INT32_MAX;
  const Outcome resumed = Import(proxy.url(), {"--bearer-token-file", secret, "--start", start});
  EXPECT_EQ(resumed.status, 0) << resumed.errors;
  EXPECT_THAT(resumed.output, Not(HasSubstr("already")));
  EXPECT_EQ(Imported(), all);
  EXPECT_EQ(Import("http://me@" + proxy.address(), {"--password-file", secret}).status, 0);
}

}  // namespace
}  // namespace kiln::end_to_end
