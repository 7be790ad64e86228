#include <fmt/format.h>

#include <array>
#include <deque>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "bench/answer.h"
#include "bench/child_server.h"
#include "bench/fleet_store.h"
#include "bench/queries.h"
#include "bench/sql_peer.h"
#include "bench/suites.h"
#include "ingest/remote_write_sink.h"

namespace kiln::bench {
namespace {

constexpr size_t kPeerGpusDefault = 2'000;  // And the only size of a loader's fleet.
constexpr size_t kPeerRepeatsDefault = 20;
constexpr int64_t kLoaderStartMs = 1'797'724'800'000;     // 2026-12-20T00:00Z
constexpr int64_t kSimulatorStartMs = 1'767'225'600'000;  // 2026-01-01T00:00Z
constexpr int kLoaderSamplesPerSeries = 30;               // In one request.
constexpr int64_t kWrittenMsMax = 30 * kMinuteMs;         // For timing writes.
constexpr size_t kSqlRepeatsMax = 3;

constexpr auto kPeerMetrics = std::to_array({sim::Metric::kUtilization, sim::Metric::kPower});
constexpr auto kPeerRowNames = std::to_array<std::string_view>({"half-hour-max", "remote-write", "size"});

std::vector<std::pair<FleetQuery, sim::Metric>> PeerQueries() {
  const FleetQuery half_hour_max = {.name = "half-hour-max",
                                    .function = FleetQuery::Function::kMax,
                                    .window_ms = 30 * kMinuteMs,
                                    .step_ms = kMinuteMs};
  return {{QueryNamed("headline"), sim::Metric::kUtilization},
          {half_hour_max, sim::Metric::kPower},
          {QueryNamed("topk-max"), sim::Metric::kPower},
          {QueryNamed("quantile"), sim::Metric::kPower},
          {QueryNamed("stddev"), sim::Metric::kPower}};
}

int64_t SecondsIn(TimeRange history) { return (history.max_ms - history.min_ms + 1) / kSecondMs; }

// Sends the first `seconds` of the fleet, or of the loader's, with so many samples of each series in a request.
void SendFleet(const Options& options, const sim::Fleet& fleet, int64_t seconds, int samples_per_request,
               ChildServer& server) {
  if (!options.loader_program.empty()) {
    ChildProcess loader({options.loader_program, "rw", std::to_string(server.port()), std::to_string(seconds),
                         std::to_string(samples_per_request)});
    if (loader.Wait() == 0) return;
    throw Error(ErrorKind::kUnavailable, "the loader failed: " + loader.Output() + loader.Errors());
  }
  ingest::RemoteWriteSink sink([&](std::string_view body) {
    const server::Fields headers = {{"Content-Type", "application/x-protobuf"},
                                    {"Content-Encoding", "snappy"},
                                    {"X-Prometheus-Remote-Write-Version", "0.1.0"}};
    RequireSuccess(server.client().Post("/api/v1/write", body, headers), "a remote write");
  });
  const int64_t start_ms = fleet.options().history.min_ms;
  for (int64_t second = 0; second < seconds; second += samples_per_request) {
    const int64_t end = std::min(seconds, second + samples_per_request);
    fleet.Feed({start_ms + second * kSecondMs, start_ms + end * kSecondMs - 1}, sink);
  }
}

void FlushKiln(ChildServer& kiln) { RequireSuccess(kiln.client().Post("/api/v1/admin/flush", ""), "the flush"); }

void FlushPeer(ChildServer& peer) {
  peer.AwaitQuiet();
  RequireSuccess(peer.client().Get("/internal/force_flush"), "VictoriaMetrics's forced flush");
}

// VictoriaMetrics keeps the name where max_over_time drops it.
Answer WithoutMetricNames(const Answer& answer) {
  Answer nameless;
  for (const auto& [series, samples] : answer) nameless[series.substr(series.find('{'))] = samples;
  return nameless;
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
Row TimeQuery(const Options& options, ChildServer& server, const promql::Query& query) {
  Row row = {.work = query.text + " over HTTP"};
  const double cpu_before = server.CpuSeconds();
  while (row.seconds.size() < options.repeats.value_or(kPeerRepeatsDefault)) {
    const Stopwatch stopwatch;
    server.Query(query);
    row.seconds.push_back(stopwatch.Seconds());
  }
  row.figures = {{"cpu_ms", (server.CpuSeconds() - cpu_before) * 1000 / static_cast<double>(row.seconds.size())}};
  return row;
}

// The rows of one piece of work. The first is Kiln's on the CPU, and the others get the ratio of their first figures.
class Comparison {
 public:
  Comparison(std::string_view name, uint64_t samples, const AddRow& add) : name_(name), samples_(samples), add_(add) {}

  void Add(std::string_view program, Row row) {
    row.name = name_;
    row.backend = program;
    row.samples = samples_;
    if (of_kiln_) row.figures.push_back({"times_kilns", row.figures[0].value / *of_kiln_});
    of_kiln_ = of_kiln_.value_or(row.figures[0].value);
    add_(std::move(row));
  }

 private:
  std::string_view name_;
  uint64_t samples_;
  const AddRow& add_;
  std::optional<double> of_kiln_;
};

// Fresh servers. Their CPU time includes a flush and the background work that follows.
void CompareWrites(const Options& options, const sim::Fleet& fleet, const AddRow& add) {
  const TimeRange history = fleet.options().history;
  const int64_t seconds = std::min(kWrittenMsMax / kSecondMs, SecondsIn(history));
  const uint64_t samples = fleet.series().size() * seconds;
  const int64_t end_ms = history.min_ms - 1 + seconds * kSecondMs;
  const promql::Query count = {
      .text = fmt::format(R"(sum(count_over_time({}[{}s])))", MetricName(kPeerMetrics[0]), seconds),
      .start_ms = end_ms,
      .end_ms = end_ms};
  Comparison comparison("remote-write", samples, add);
  const auto time = [&](std::string_view program, ChildServer server, void (*flush)(ChildServer&)) {
    const double cpu_before = server.CpuSeconds();
    const Stopwatch stopwatch;
    SendFleet(options, fleet, seconds, 1, server);
    Row row = {.work = "remote write of one sample of each series in a request", .seconds = {stopwatch.Seconds()}};
    flush(server);
    server.AwaitQuiet();
    row.figures = {{"cpu_ns_per_sample", (server.CpuSeconds() - cpu_before) * 1e9 / static_cast<double>(samples)}};
    CompareAnswers(count.text, ParseAnswer(server.Query(count)),
                   {{"{}", {{end_ms}, {static_cast<double>(fleet.options().gpus * seconds)}}}});
    comparison.Add(program, std::move(row));
  };
  time("kiln", ChildServer::Kiln(options, "cpu"), FlushKiln);
  time("victoria-metrics", ChildServer::VictoriaMetrics(options), FlushPeer);
}

std::deque<SqlPeer> LoadSqlPeers(const Options& options, const ChildServer& kiln) {
  std::deque<SqlPeer> peers;
  if (options.duckdb_program.empty() && options.clickhouse_program.empty()) return peers;
  LogInfo("exporting the fleet to the SQL databases");
  const TemporaryDirectory directory;
  const std::filesystem::path parquet = directory.path() / "fleet.parquet";
  ChildProcess exporter(
      {options.kiln_program, "export", R"({__name__=~"DCGM.*"})", "--url", kiln.url(), "--output", parquet});
  if (exporter.Wait() != 0) throw Error(ErrorKind::kUnavailable, "the export failed: " + exporter.Errors());
  for (const auto& [kind, program] : {std::pair(SqlPeer::Kind::kDuckDb, options.duckdb_program),
                                      {SqlPeer::Kind::kClickHouse, options.clickhouse_program}}) {
    if (!program.empty()) peers.emplace_back(kind, program, parquet, kPeerMetrics);
  }
  return peers;
}

void CompareQueries(const Options& options, const sim::Fleet& fleet, ChildServer& kiln, ChildServer& peer,
                    const AddRow& add) {
  const size_t gpus = fleet.options().gpus;
  const TimeRange history = fleet.options().history;
  const int64_t seconds = SecondsIn(history);
  const std::deque<SqlPeer> sql_peers = LoadSqlPeers(options, kiln);
  std::unique_ptr<ChildServer> on_gpu;
  if (options.hardware.accelerator) {
    on_gpu = ChildServer::NewKiln(options, options.device());
    SendFleet(options, fleet, seconds, kLoaderSamplesPerSeries, *on_gpu);
  }
  ThreadPool pool(options.threads);
  for (const auto& [query, metric] : PeerQueries()) {
    if (!IsChosen(options, query.name)) continue;
    const promql::Query promql = ToPromql(query, metric, gpus, history);
    const Answer answer = ParseAnswer(kiln.Query(promql));
    if (options.loader_program.empty()) CheckAnswer(query, metric, fleet, history, answer, pool);
    Comparison comparison(query.name, gpus * seconds, add);
    for (const auto& [program, server] :
         {std::pair("kiln", &kiln), {"kiln-cuda", on_gpu.get()}, {"victoria-metrics", &peer}}) {
      if (server == nullptr) continue;
      CompareAnswers(promql.text, WithoutMetricNames(ParseAnswer(server->Query(promql))), answer);
      // Also the other's background work would slow it.
      kiln.AwaitQuiet();
      peer.AwaitQuiet();
      comparison.Add(program, TimeQuery(options, *server, promql));
    }
    const size_t repeats = std::min(kSqlRepeatsMax, options.repeats.value_or(kSqlRepeatsMax));
    for (const SqlPeer& sql : sql_peers) comparison.Add(sql.name(), sql.Time(query, metric, promql, answer, repeats));
  }
}

// Stops both.
void CompareSizes(const sim::Fleet& fleet, ChildServer& kiln, ChildServer& peer, const AddRow& add) {
  const TimeRange history = fleet.options().history;
  const uint64_t samples = fleet.series().size() * SecondsIn(history);
  FlushKiln(kiln);
  MergeAll(peer);
  for (const sim::Metric metric : kPeerMetrics) {
    const promql::Query query = ToPromql({}, metric, fleet.options().gpus, history);
    CompareAnswers(query.text, ParseAnswer(kiln.Query(query)), ParseAnswer(peer.Query(query)));
  }
  kiln.Stop();
  peer.Stop();
  std::filesystem::remove_all(peer.directory() / "cache");  // Saved at exit, and not part of the data.
  Comparison comparison("size", samples, add);
  for (const auto& [program, server] : {std::pair("kiln", &kiln), {"victoria-metrics", &peer}}) {
    const auto bytes = static_cast<double>(DirectoryBytes(server->directory()));
    comparison.Add(program, {.work = "the data folder, flushed and merged, with its index",
                             .figures = {{"bytes_per_sample", bytes / static_cast<double>(samples)}}});
  }
}

}  // namespace

std::span<const std::string_view> PeerRowNames() { return kPeerRowNames; }

void RunPeer(const Options& options, const AddRow& add) {
  const bool simulated = options.loader_program.empty();
  const size_t gpus = options.gpus.value_or(kPeerGpusDefault);
  if (!simulated && gpus != kPeerGpusDefault) {
    throw Error(ErrorKind::kBadInput, "--gpus does not go with --loader, which has its own fleet");
  }
  const int64_t seconds = options.history_ms.value_or(6 * kHourMs) / kSecondMs;
  const int64_t start_ms = simulated ? kSimulatorStartMs : kLoaderStartMs;
  const sim::Fleet fleet({.gpus = gpus,
                          .metrics = {kPeerMetrics.begin(), kPeerMetrics.end()},
                          .history = {start_ms + 1, start_ms + seconds * kSecondMs}});
  if (IsChosen(options, "remote-write")) CompareWrites(options, fleet, add);
  if (options.rows == std::vector<std::string>{"remote-write"}) return;

  ChildServer kiln = ChildServer::Kiln(options, "cpu");
  ChildServer peer = ChildServer::VictoriaMetrics(options);
  LogInfo(fmt::format("writing 2 metrics, {} GPUs x {}, to both servers", gpus, FormatDuration(seconds * kSecondMs)));
  for (ChildServer* server : {&kiln, &peer}) SendFleet(options, fleet, seconds, kLoaderSamplesPerSeries, *server);
  FlushPeer(peer);
  CompareQueries(options, fleet, kiln, peer, add);
  if (IsChosen(options, "size")) CompareSizes(fleet, kiln, peer, add);
}

}  // namespace kiln::bench
