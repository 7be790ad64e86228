// Whether large queries hold up small ones, or writes.

#include <absl/cleanup/cleanup.h>
#include <fmt/format.h>

#include <array>
#include <atomic>
#include <future>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "bench/fleet_store.h"
#include "bench/queries.h"
#include "bench/suites.h"
#include "bench/write_trial.h"

namespace kiln::bench {
namespace {

constexpr std::array kMixedQueries = {"one-device",  "headline", "one-region", "host-regex", "short-windows",
                                      "sliding-max", "topk-max", "quantile",   "join"};
constexpr sim::Metric kMixedMetric = sim::Metric::kUtilization;
constexpr size_t kMixedClients = 32;
constexpr size_t kMixedGpusOnCard = 100'000;
constexpr size_t kMixedGpusPerCore = 500;
constexpr size_t kMixedRequestEvents = 2'000;
constexpr int64_t kMixedMs = 20 * kSecondMs;

struct CheckedQuery {
  promql::Query promql;
  Answer answer;
};

// By query, the seconds of each run.
using MixedTimes = std::array<std::vector<double>, kMixedQueries.size()>;

void AwaitHotTier(ChildServer& server) {
  constexpr double kFillingSecondsMax = 120;
  for (const Stopwatch waited; server.OwnMetric(R"(kiln_tier_bytes{tier="warm"})") > 0;) {
    if (waited.Seconds() > kFillingSecondsMax) {
      throw Error(ErrorKind::kLimitExceeded, "the data does not fit in the GPU's memory; lower --gpus or --history");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

// Every other query is of one device.
MixedTimes AskInTurn(const std::string& url, std::span<const CheckedQuery> queries, size_t client_number,
                     const std::atomic<bool>& is_over) {
  server::HttpClient client(url);
  MixedTimes times;
  for (size_t turn = client_number; turn < client_number + 2 || !is_over; ++turn) {
    const size_t i = turn % 2 == 0 ? 0 : 1 + turn / 2 % (queries.size() - 1);
    const Stopwatch stopwatch;
    const std::string json = AskServer(client, queries[i].promql);
    times[i].push_back(stopwatch.Seconds());
    CompareAnswers(queries[i].promql.text, ParseAnswer(json), queries[i].answer);
  }
  return times;
}

// For `seconds` after `after_ms`. A request's time runs from when it was due.
Row WriteEachSecond(ChildServer& server, const sim::FleetOptions& fleet, int64_t after_ms, int64_t seconds) {
  constexpr size_t kFields = 10;
  std::vector<EventBody> bodies;
  for (size_t first = 0; first < fleet.gpus; first += kMixedRequestEvents) {
    bodies.emplace_back(BodyShape{
        .fields = kFields, .first_device = first, .devices = std::min(kMixedRequestEvents, fleet.gpus - first)});
  }
  Row row = {.name = "writes", .work = fmt::format("an event of {} fields a second from each GPU", kFields)};
  std::vector<double> latencies;
  const Stopwatch stopwatch;
  for (size_t request = 0; request < seconds * bodies.size(); ++request) {
    EventBody& body = bodies[request % bodies.size()];
    body.Renew(after_ms + static_cast<int64_t>(1 + request / bodies.size()) * kSecondMs);
    const double due = static_cast<double>(request + 1) / static_cast<double>(bodies.size());
    std::this_thread::sleep_for(std::chrono::duration<double>(due - stopwatch.Seconds()));
    RequireSuccess(
        server.client().Post("/api/v1/events", body.bytes(), {{"Content-Type", std::string(body.content_type())}}),
        "a write");
    latencies.push_back(stopwatch.Seconds() - due);
    row.samples += body.events() * kFields;
  }
  row.seconds = {stopwatch.Seconds()};
  AddLatencies("write", std::move(latencies), row);
  return row;
}

}  // namespace

void RunMixed(const Options& options, const AddRow& add) {
  const size_t gpus =
      options.gpus.value_or(options.hardware.accelerator ? kMixedGpusOnCard : kMixedGpusPerCore * UsableCores());
  const TimeRange history = HistoryOf(options.history_ms.value_or(kDayMs));
  const sim::Fleet fleet({.gpus = gpus, .metrics = {kMixedMetric}, .history = history});
  LogInfo(fmt::format("loading {} GPUs", gpus));
  const TemporaryDirectory folder;
  storage::Store({.directory = folder.path(), .threads = options.threads, .warm_age_ms = kTimeMsMax}).Load(fleet);
  ChildServer server =
      ChildServer::Kiln(options, options.device(), folder.path(),
                        {"--hot-age=2y", "--warm-age=2y", "--doctor-interval=0s", "--self-metrics-interval=0s"});
  if (options.hardware.accelerator) AwaitHotTier(server);

  std::vector<CheckedQuery> queries;
  ThreadPool pool(options.threads);
  for (const std::string_view name : kMixedQueries) {
    const promql::Query promql = ToPromql(QueryNamed(name), kMixedMetric, gpus, history);
    queries.push_back({promql, ParseAnswer(server.Query(promql))});
    CheckAnswer(QueryNamed(name), kMixedMetric, fleet, history, queries.back().answer, pool);
  }

  WriteEachSecond(server, fleet.options(), history.max_ms, 1);  // Untimed, since it makes the series.

  std::atomic<bool> is_over = false;
  std::vector<std::future<MixedTimes>> clients(kMixedClients);
  {
    const absl::Cleanup end = [&] { is_over = true; };
    for (size_t i = 0; i < clients.size(); ++i) {
      clients[i] = std::async(std::launch::async, AskInTurn, server.url(), std::span(queries), i, std::cref(is_over));
    }
    add(WriteEachSecond(server, fleet.options(), history.max_ms + kSecondMs,
                        CeilDiv(options.duration_ms.value_or(kMixedMs), kSecondMs)));
  }
  MixedTimes all;
  for (std::future<MixedTimes>& client : clients) {
    const MixedTimes times = client.get();
    for (size_t i = 0; i < all.size(); ++i) all[i].insert(all[i].end(), times[i].begin(), times[i].end());
  }
  for (size_t i = 0; i < all.size(); ++i) {
    Row row = {.name = kMixedQueries[i],
               .work = fmt::format("{} over HTTP, among {} clients", queries[i].promql.text, kMixedClients),
               .seconds = all[i]};
    AddLatencies("query", all[i], row);
    add(std::move(row));
  }
}

}  // namespace kiln::bench
