// Four nodes beside one node that has all their cores.

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/log.h"
#include "bench/child_cluster.h"
#include "bench/event_body.h"
#include "bench/fleet_store.h"
#include "bench/queries.h"
#include "bench/suites.h"

namespace kiln::bench {
namespace {

constexpr size_t kClusterNodes = 4;
constexpr size_t kClusterGpusPerCore = 6'250;
constexpr size_t kClusterRepeatsDefault = 15;

constexpr std::array kClusterQueries = {"headline", "one-device", "topk", "quantile-by", "join"};

uint64_t BytesBetweenNodes(ChildCluster& cluster) {
  return cluster.OwnMetric("kiln_cluster_sent_bytes_total") + cluster.OwnMetric("kiln_cluster_received_bytes_total");
}

// The two take turns, so that whatever else the machine does slows both.
void TimeInTurns(const Options& options, const FleetQuery& query, const sim::Fleet& fleet, ChildServer& single,
                 ChildCluster& cluster, const AddRow& add) {
  const sim::Metric metric = fleet.options().metrics.front();
  const promql::Query promql = ToPromql(query, metric, fleet.options().gpus, fleet.options().history);
  const Answer answer = ParseAnswer(single.Query(promql));
  ThreadPool pool(options.threads);
  CheckAnswer(query, metric, fleet, fleet.options().history, answer, pool);
  for (size_t i = 0; i < kClusterNodes; ++i)
    CompareAnswers(promql.text, ParseAnswer(cluster.node(i).Query(promql)), answer);

  Row one = {.name = fmt::format("single-{}", query.name),
             .work = promql.text + " over HTTP",
             .backend = std::string(options.device())};
  Row four = {.name = std::string(query.name),
              .work = fmt::format("the same on {} nodes of {} threads", kClusterNodes, cluster.threads_per_node()),
              .backend = std::string(options.device())};
  const auto time = [&](ChildServer& server, Row& row) {
    const Stopwatch stopwatch;
    server.Query(promql);
    row.seconds.push_back(stopwatch.Seconds());
  };
  const size_t repeats = options.repeats.value_or(kClusterRepeatsDefault);
  const uint64_t bytes_before = BytesBetweenNodes(cluster);
  for (size_t i = 0; i < repeats; ++i) {
    time(single, one);
    time(cluster.node(i % kClusterNodes), four);
  }
  four.figures = {
      {"share_of_single_speed", one.MedianSeconds() / four.MedianSeconds()},
      {"bytes_moved", static_cast<double>(BytesBetweenNodes(cluster) - bytes_before) / static_cast<double>(repeats)}};
  add(std::move(one));
  add(std::move(four));
}

// A query waits until the owners have applied all writes, so one now and then keeps them within what the mock retains.
Row TimeClusterWrites(const Options& options, const sim::Fleet& fleet, ChildCluster& cluster) {
  constexpr size_t kFields = 10;
  constexpr size_t kDevicesPerRequest = 2'000;
  constexpr size_t kEventsDefault = 2'000'000;
  const size_t devices = std::min(kDevicesPerRequest, fleet.options().gpus);
  std::vector<EventBody> bodies;
  for (size_t first = 0; first + devices <= fleet.options().gpus; first += devices) {
    bodies.emplace_back(BodyShape{.fields = kFields, .first_device = first, .devices = devices});
  }
  const size_t events_per_tick = bodies.size() * devices;
  const size_t ticks = CeilDiv(options.events.value_or(kEventsDefault), events_per_tick);
  const double cpu_before = cluster.CpuSeconds();
  const Stopwatch stopwatch;
  for (size_t tick = 1; tick <= ticks; ++tick) {
    const int64_t time_ms = fleet.options().history.max_ms + static_cast<int64_t>(tick) * kSecondMs;
    double sum = 0;
    for (size_t i = 0; i < bodies.size(); ++i) {
      bodies[i].Renew(time_ms);
      sum += static_cast<double>(bodies[i].sum_of_first_field());
      RequireSuccess(
          cluster.node(i % kClusterNodes)
              .client()
              .Post("/api/v1/events", bodies[i].bytes(), {{"Content-Type", std::string(bodies[i].content_type())}}),
          "a write");
    }
    const std::string query = fmt::format("sum({})", EventBody::FieldName(0));
    CompareAnswers(query, ParseAnswer(cluster.node(0).Query({.text = query, .start_ms = time_ms, .end_ms = time_ms})),
                   {{"{}", {{time_ms}, {sum}}}});
  }
  const auto events = static_cast<double>(ticks * events_per_tick);
  return {.name = "writes",
          .work = fmt::format("JSON events of {} fields, {} a request on one connection", kFields, devices),
          .seconds = {stopwatch.Seconds()},
          .samples = ticks * events_per_tick * kFields,
          .figures = {{"cpu_microseconds_per_event", (cluster.CpuSeconds() - cpu_before) * 1e6 / events},
                      {"log_bytes_per_event",
                       static_cast<double>(cluster.OwnMetric("kiln_cluster_appended_bytes_total")) / events}}};
}

}  // namespace

void RunCluster(const Options& options, const AddRow& add) {
  const sim::Fleet fleet({.gpus = options.gpus.value_or(kClusterGpusPerCore * UsableCores()),
                          .metrics = {sim::Metric::kUtilization},
                          .history = HistoryOf(options.history_ms.value_or(kDayMs))});
  LogInfo(fmt::format("loading {} GPUs into one node, and into {}", fleet.options().gpus, kClusterNodes));
  const TemporaryDirectory folder;
  storage::Store({.directory = folder.path(), .threads = options.threads, .warm_age_ms = INT64_MAX / 2}).Load(fleet);
  const std::vector<std::string> flags = {"--warm-age=2y", "--doctor-interval=0s", "--self-metrics-interval=0s"};
  ChildServer single = ChildServer::Kiln(options, options.device(), folder.path(), flags);
  ChildCluster cluster(options, kClusterNodes, fleet, flags);
  for (const std::string_view name : kClusterQueries) {
    if (IsChosen(options, name)) TimeInTurns(options, QueryNamed(name), fleet, single, cluster, add);
  }
  if (options.rows.empty()) add(TimeClusterWrites(options, fleet, cluster));
}

}  // namespace kiln::bench
