// A real Prometheus scrapes an exporter and sends remote write; Kiln must then hold what Prometheus holds.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <atomic>

#include "base/time.h"
#include "ingest/testing.h"
#include "peers.h"
#include "server/http_server.h"

namespace kiln::end_to_end {
namespace {

constexpr std::string_view kConfig = R"(
global: {{scrape_interval: 100ms, scrape_timeout: 100ms}}
scrape_configs:
  - {{job_name: exporter, static_configs: [{{targets: ["{exporter}"]}}]}}
  - {{job_name: kiln, static_configs: [{{targets: ["{kiln}"]}}]}}
remote_write:
  - url: http://{kiln}/api/v1/write
    protobuf_message: {message}
    send_native_histograms: true
    queue_config: {{batch_send_deadline: 100ms, max_backoff: 100ms}}
    metadata_config: {{send_interval: 1s}}
)";

// Awkward values, a counter that resets, and a series that comes and goes, which makes stale markers.
// Not -0, which Prometheus's encoder leaves off the wire like any other zero.
std::string Exposition(int scrape) {
  std::string text = fmt::format(
      "# HELP energy_total Joules.\n# TYPE energy_total counter\nenergy_total{{gpu=\"0\"}} {}\n"
      "power{{gpu=\"0\",note=\"é \\\"quoted\\\" \\\\ \\n\"}} {}\n"
      "odd{{kind=\"nan\"}} NaN\nodd{{kind=\"infinite\"}} -Inf\nodd{{kind=\"tiny\"}} 5e-324\n",
      scrape % 7 * 1000, 600.0 / (scrape + 3));
  if (scrape % 4 < 2) text += fmt::format("pod_running {}\n", scrape);
  return text;
}

class PrometheusTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    KILN_NEEDS_PEERS("prometheus");
    // Only with its metadata in its log can it send that by 2.0.
    prometheus.emplace(
        fmt::format(kConfig, fmt::arg("exporter", exporter.address().ToString()), fmt::arg("kiln", kiln.address()),
                    fmt::arg("message", GetParam())),
        Words{"--enable-feature=metadata-wal-records,native-histograms", "--web.enable-remote-write-receiver"});
  }

  void AwaitScrapes(int count) {
    const int target = scrapes + count;
    Eventually([&] { return scrapes >= target || !prometheus->process().Running(); });
    ASSERT_GE(scrapes, target) << prometheus->process().Errors();
  }

  // Compares all up to a moment ago, which both still have to receive.
  void ExpectKilnCatchesUp() {
    const int64_t time_ms = Env::System().NowMs();
    AwaitScrapes(10);
    server::HttpClient& reference = prometheus->client();
    const std::string everything = R"({job=~".+"}[1h])";
    Eventually([&] { return Query(kiln.client(), everything, time_ms) == Query(reference, everything, time_ms); });
    const SeriesBits stored = Query(kiln.client(), everything, time_ms);
    ASSERT_EQ(stored, Query(reference, everything, time_ms)) << prometheus->process().Errors();
    EXPECT_THAT(stored, testing::Contains(testing::Key(testing::Contains(testing::Pair("__name__", "kiln_series")))));

    // A range selector hides stale markers; an instant one shows whether they arrived.
    const SeriesBits ups = Query(reference, R"(up{job="exporter"}[1h])", time_ms);
    ASSERT_EQ(ups.size(), 1U);
    size_t absences = 0;
    for (const auto& [scrape_ms, up] : ups.begin()->second) {
      const SeriesBits running = Query(kiln.client(), "pod_running", scrape_ms);
      ASSERT_EQ(running, Query(reference, "pod_running", scrape_ms));
      absences += running.empty() ? 1 : 0;
    }
    EXPECT_GE(absences, 4U);
  }

  // Prometheus passes on what it receives, in requests that hold scraped floats too. Each histogram is empty.
  void RelayNativeHistograms(int count) {
    using ingest::BytesField;
    using ingest::VarintField;
    for (int i = 0; i < count; ++i) {
      const std::string series = BytesField(1, BytesField(1, "__name__") + BytesField(2, "native")) +
                                 BytesField(4, VarintField(1, 0) + VarintField(15, Env::System().NowMs()));
      const server::Response reply = prometheus->client().Post("/api/v1/write", ingest::Snappy(BytesField(1, series)),
                                                               {{"Content-Type", "application/x-protobuf"}});
      ASSERT_EQ(reply.status, 204) << reply.body;
      ASSERT_NO_FATAL_FAILURE(AwaitScrapes(3));
    }
  }

  bool KilnShows(std::string_view target, std::string_view text) {
    return Eventually([&] { return kiln.client().Get(target).body.find(text) != std::string::npos; });
  }

  Server kiln;
  std::atomic<int> scrapes = 0;
  server::HttpServer exporter{{.port = 0}, [this](const server::Request&) {
                                return server::Response{200, "text/plain; version=0.0.4", Exposition(scrapes++)};
                              }};
  std::optional<Prometheus> prometheus;
};

TEST_P(PrometheusTest, FloatsComeBackEqualAfterACrashAndBesideNativeHistograms) {
  ASSERT_NO_FATAL_FAILURE(AwaitScrapes(20));
  ASSERT_NO_FATAL_FAILURE(ExpectKilnCatchesUp());
  // Prometheus sends again only what was not acknowledged.
  kiln.CrashAndRestart([this] { AwaitScrapes(5); });
  ASSERT_NO_FATAL_FAILURE(AwaitScrapes(5));
  ExpectKilnCatchesUp();
  EXPECT_THAT(prometheus->process().Errors(), testing::Not(testing::HasSubstr("non-recoverable")));
  EXPECT_TRUE(KilnShows("/api/v1/metadata", R"("energy_total":[{"type":"counter","help":"Joules.","unit":""}])"));

  // Native histograms cost no floats, and are not sent again.
  ASSERT_NO_FATAL_FAILURE(RelayNativeHistograms(3));
  ASSERT_NO_FATAL_FAILURE(ExpectKilnCatchesUp());
  EXPECT_TRUE(KilnShows("/metrics", "\nkiln_ingest_skipped_histograms_total{protocol=\"remote_write\"} 3\n"));
  EXPECT_THAT(prometheus->client().Get("/metrics").body,
              testing::ContainsRegex("\nprometheus_remote_storage_samples_failed_total[^ ]* 0\n"));
}

INSTANTIATE_TEST_SUITE_P(RemoteWrite, PrometheusTest,
                         testing::Values("prometheus.WriteRequest", "io.prometheus.write.v2.Request"),
                         [](const auto& info) { return "Version" + std::to_string(info.index + 1); });

}  // namespace
}  // namespace kiln::end_to_end
