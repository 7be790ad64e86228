#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "base/log.h"
#include "base/thread_pool.h"
#include "bench/answer.h"
#include "bench/child_server.h"
#include "bench/fleet_store.h"
#include "bench/suites.h"
#include "sim/fleet.h"

namespace kiln::bench {
namespace {

constexpr size_t kEventsDefault = 3'000'000;
constexpr size_t kGpusDefault = 2'000;
constexpr size_t kRepeatsDefault = 3;
constexpr size_t kEventsPerRequest = 5'000;

// All that one connection sends: the events of its own GPUs, oldest first.
struct Sender {
  std::vector<std::string> bodies;
  size_t events = 0;
  double watts = 0;
};

Sender Prepare(const sim::Fleet& fleet, size_t gpu_begin, size_t gpu_end) {
  std::vector<Samples> utilization(gpu_end - gpu_begin);
  std::vector<Samples> power(utilization.size());
  for (size_t i = 0; i < power.size(); ++i) {
    fleet.Read(gpu_begin + i, {}, utilization[i]);
    fleet.Read(fleet.options().gpus + gpu_begin + i, {}, power[i]);
  }
  Sender sender;
  for (size_t tick = 0; tick < power[0].size(); ++tick) {
    for (size_t i = 0; i < power.size(); ++i) {
      if (sender.events++ % kEventsPerRequest == 0) sender.bodies.emplace_back();
      const size_t host = (gpu_begin + i) / sim::kGpusPerHost;
      fmt::format_to(std::back_inserter(sender.bodies.back()),
                     "{{\"timestamp\":{},\"region\":\"{}\",\"host\":\"{}\",\"gpu\":{},\"util\":{},\"power\":{}}}\n",
                     power[i].times_ms[tick], sim::kRegions[host % sim::kRegions.size()], sim::HostName(host),
                     (gpu_begin + i) % sim::kGpusPerHost, utilization[i].values[tick], power[i].values[tick]);
      sender.watts += power[i].values[tick];
    }
  }
  return sender;
}

void CheckTotal(ChildServer& server, const std::string& query, int64_t time_ms, double expected) {
  const Answer got = ParseAnswer(server.Query({.text = query, .start_ms = time_ms, .end_ms = time_ms}));
  CompareAnswers(query, got, {{"{}", {{time_ms}, {expected}}}});
}

}  // namespace

void RunEvents(const Options& options, const AddRow& add) {
  const size_t gpus = options.gpus.value_or(kGpusDefault);
  const auto length_ms = static_cast<int64_t>(CeilDiv(options.events.value_or(kEventsDefault), gpus)) * kSecondMs;
  const TimeRange history = HistoryOf(length_ms);
  const sim::Fleet fleet(
      {.gpus = gpus, .metrics = {sim::Metric::kUtilization, sim::Metric::kPower}, .history = history});

  // Two connections a core, since each waits for the disk.
  std::vector<Sender> senders(std::min(gpus, 2 * UsableCores()));
  ThreadPool pool(senders.size());
  pool.ParallelFor(senders.size(), [&](size_t i) {
    senders[i] = Prepare(fleet, gpus * i / senders.size(), gpus * (i + 1) / senders.size());
  });
  size_t events = 0;
  double watts = 0;
  for (const Sender& sender : senders) {
    events += sender.events;
    watts += sender.watts;
  }

  Row row = {.name = "json",
             .work = fmt::format("{} events of two fields from {} GPUs, {} a request on {} connections, durably",
                                 events, gpus, kEventsPerRequest, senders.size()),
             .samples = 2 * events};
  LogInfo("posting " + row.work);
  double cpu_seconds = 0;
  while (row.seconds.size() < options.repeats.value_or(kRepeatsDefault)) {
    ChildServer server = ChildServer::Kiln(options, options.device());
    const double cpu_before = server.CpuSeconds();
    const Stopwatch stopwatch;
    pool.ParallelFor(senders.size(), [&](size_t i) {
      server::HttpClient client(server.url());
      for (const std::string& body : senders[i].bodies) {
        RequireSuccess(client.Post("/api/v1/events", body, {{"Content-Type", "application/x-ndjson"}}),
                       "posting events");
      }
    });
    row.seconds.push_back(stopwatch.Seconds());
    cpu_seconds += server.CpuSeconds() - cpu_before;

    const std::string range = FormatDuration(length_ms);
    CheckTotal(server, fmt::format("sum(count_over_time(util[{}]))", range), history.max_ms,
               static_cast<double>(events));
    CheckTotal(server, fmt::format("sum(sum_over_time(power[{}]))", range), history.max_ms, watts);
  }
  row.figures = {{"events_per_second", static_cast<double>(events) / row.MedianSeconds()},
                 {"server_cpu_ns_per_event", cpu_seconds * 1e9 / static_cast<double>(events * row.seconds.size())}};
  add(std::move(row));
}

}  // namespace kiln::bench
