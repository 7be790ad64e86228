#include <fmt/format.h>

#include <array>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "bench/answer.h"
#include "bench/child_server.h"
#include "bench/fleet_store.h"
#include "bench/suites.h"
#include "ingest/remote_write_sink.h"

namespace kiln::bench {
namespace {

constexpr size_t kPeerGpusDefault = 2'000;  // And the only size of a loader's fleet.
constexpr size_t kPeerRepeatsDefault = 50;
constexpr int64_t kLoaderStartMs = 1'797'724'800'000;     // 2026-12-20T00:00Z
constexpr int64_t kSimulatorStartMs = 1'767'225'600'000;  // 2026-01-01T00:00Z
constexpr int kLoaderSamplesPerSeries = 30;               // In one request.

constexpr auto kTimedQueries = std::to_array<std::pair<FleetQuery, sim::Metric>>({
    {{.name = "query"}, sim::Metric::kUtilization},
    {{.name = "stddev", .function = FleetQuery::Function::kDeviation}, sim::Metric::kPower},
    {{.name = "quantile", .function = FleetQuery::Function::kQuantile, .window_ms = kHourMs, .step_ms = kHourMs},
     sim::Metric::kPower},
});

void Simulate(const sim::Fleet& fleet, ChildServer& server) {
  ingest::RemoteWriteSink sink([&](std::string_view body) {
    const server::Fields headers = {{"Content-Type", "application/x-protobuf"},
                                    {"Content-Encoding", "snappy"},
                                    {"X-Prometheus-Remote-Write-Version", "0.1.0"}};
    RequireSuccess(server.client().Post("/api/v1/write", body, headers), "a remote write");
  });
  fleet.Feed(fleet.options().history, sink);
}

void RunLoader(const Options& options, int64_t length_ms, const ChildServer& server) {
  ChildProcess loader({options.loader_program, "rw", std::to_string(server.port()),
                       std::to_string(length_ms / kSecondMs), std::to_string(kLoaderSamplesPerSeries)});
  if (loader.Wait() != 0) {
    throw Error(ErrorKind::kUnavailable, "the loader failed: " + loader.Output() + loader.Errors());
  }
}

void MergeAll(ChildServer& peer) {
  RequireSuccess(peer.client().Get("/internal/force_merge"), "VictoriaMetrics's forced merge");
  do {
    std::this_thread::sleep_for(std::chrono::seconds(1));
  } while (RequireSuccess(peer.client().Get("/metrics"), "/metrics").find("\nvm_active_force_merges 1") !=
           std::string::npos);
  peer.AwaitQuiet();
}

// Its first figure is the server's CPU time for one run.
Row TimeQuery(const Options& options, ChildServer& server, const promql::Query& query, std::string name,
              uint64_t samples) {
  Row row = {.name = std::move(name), .work = query.text + " over HTTP", .backend = "cpu", .samples = samples};
  server.AwaitQuiet();
  const double cpu_before = server.CpuSeconds();
  while (row.seconds.size() < options.repeats.value_or(kPeerRepeatsDefault)) {
    const Stopwatch stopwatch;
    server.Query(query);
    row.seconds.push_back(stopwatch.Seconds());
  }
  row.figures = {{"cpu_ms", (server.CpuSeconds() - cpu_before) * 1000 / static_cast<double>(row.seconds.size())}};
  return row;
}

Row SizeRow(std::string name, uint64_t bytes, uint64_t samples) {
  return {.name = std::move(name),
          .work = "the data folder, flushed and merged, with its index",
          .samples = samples,
          .figures = {{"bytes_per_sample", static_cast<double>(bytes) / static_cast<double>(samples)},
                      {"bytes", static_cast<double>(bytes)}}};
}

// Gives Kiln's row the ratio of the two first figures.
void AddPair(Row ours, Row theirs, const AddRow& add) {
  ours.figures.push_back({"ratio_to_peer", ours.figures[0].value / theirs.figures[0].value});
  add(std::move(ours));
  add(std::move(theirs));
}

}  // namespace

void RunPeer(const Options& options, const AddRow& add) {
  const bool simulated = options.loader_program.empty();
  const size_t gpus = options.gpus.value_or(kPeerGpusDefault);
  if (!simulated && gpus != kPeerGpusDefault) {
    throw Error(ErrorKind::kBadInput, "--gpus does not go with --loader, which has its own fleet");
  }
  const int64_t length_ms = options.history_ms.value_or(2 * kHourMs) / kSecondMs * kSecondMs;
  const int64_t start_ms = simulated ? kSimulatorStartMs : kLoaderStartMs;
  const TimeRange history = {start_ms + 1, start_ms + length_ms};
  const uint64_t samples_per_metric = gpus * (length_ms / kSecondMs);
  const sim::Fleet fleet(
      {.gpus = gpus, .metrics = {sim::Metric::kUtilization, sim::Metric::kPower}, .history = history});

  ChildServer kiln = ChildServer::Kiln(options, "cpu");
  ChildServer peer = ChildServer::VictoriaMetrics(options);
  LogInfo(fmt::format("writing 2 metrics, {} GPUs x {}, to both servers", gpus, FormatDuration(length_ms)));
  for (ChildServer* server : {&kiln, &peer}) {
    simulated ? Simulate(fleet, *server) : RunLoader(options, length_ms, *server);
  }
  peer.AwaitQuiet();
  RequireSuccess(peer.client().Get("/internal/force_flush"), "VictoriaMetrics's forced flush");

  const auto check = [&] {
    ThreadPool pool(options.threads);
    for (const sim::Metric metric : fleet.options().metrics) {
      const promql::Query query = ToPromql({}, metric, gpus, history);
      const Answer answer = ParseAnswer(kiln.Query(query));
      CompareAnswers(query.text, answer, ParseAnswer(peer.Query(query)));
      if (simulated) CheckAnswer({}, metric, fleet, history, answer, pool);
    }
  };
  check();
  for (const auto& [query, metric] : kTimedQueries) {
    const promql::Query promql = ToPromql(query, metric, gpus, history);
    CompareAnswers(promql.text, ParseAnswer(kiln.Query(promql)), ParseAnswer(peer.Query(promql)));
    Row ours = TimeQuery(options, kiln, promql, fmt::format("kiln-{}", query.name), samples_per_metric);
    AddPair(std::move(ours), TimeQuery(options, peer, promql, fmt::format("peer-{}", query.name), samples_per_metric),
            add);
  }

  RequireSuccess(kiln.client().Post("/api/v1/admin/flush", ""), "the flush");
  MergeAll(peer);
  check();
  kiln.Stop();
  peer.Stop();
  std::filesystem::remove_all(peer.directory() / "cache");  // Saved at exit, and not part of the data.
  AddPair(SizeRow("kiln-size", DirectoryBytes(kiln.directory()), 2 * samples_per_metric),
          SizeRow("peer-size", DirectoryBytes(peer.directory()), 2 * samples_per_metric), add);
}

}  // namespace kiln::bench
