// The write path under a steady load, at its peak, and beyond it.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "base/thread_pool.h"
#include "bench/peak_watch.h"
#include "bench/suites.h"
#include "bench/write_trial.h"

namespace kiln::bench {
namespace {

// Long enough for the log to fill at the default size, so that every partition is sealed.
constexpr int64_t kSustainedMs = 150 * kSecondMs;
constexpr size_t kSustainedDevicesPerCore = 6'250;
constexpr size_t kSustainedFields = 10;
constexpr size_t kSustainedRequestEvents = 500;
constexpr size_t kSustainedConnections = 20;

constexpr int64_t kPeakMs = 30 * kSecondMs;
constexpr size_t kPeakDevices = 10'000;
constexpr size_t kPeakFields = 2;
constexpr size_t kPeakJsonRequestEvents = 20'000;
constexpr size_t kPeakArrowRequestEvents = 50'000;
constexpr int64_t kPeakTickMs = 100;

constexpr int64_t kOverloadMs = kMinuteMs;
constexpr double kOverloadTimes = 3;
constexpr size_t kOverloadConnectionsMax = 700;

constexpr std::chrono::milliseconds kShortPause(10);

void Note(Row& row, std::string name, auto amount) {
  row.figures.push_back({std::move(name), static_cast<double>(amount)});
}

void SleepUntil(const Stopwatch& stopwatch, double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds - stopwatch.Seconds()));
}

// Runs each on a thread of its own.
void RunSenders(size_t count, const std::function<void(size_t)>& send) {
  std::vector<std::future<void>> senders;
  senders.reserve(count);
  for (size_t i = 0; i < count; ++i) senders.push_back(std::async(std::launch::async, send, i));
  for (std::future<void>& sender : senders) sender.get();
}

std::vector<double> Together(const std::vector<std::vector<double>>& lists) {
  std::vector<double> all;
  for (const std::vector<double>& list : lists) all.insert(all.end(), list.begin(), list.end());
  return all;
}

// Shares the devices out, so that each series has one sender and comes in order.
std::vector<EventBody> BodiesFor(size_t devices, size_t count, size_t events, BodyShape shape) {
  std::vector<EventBody> bodies;
  for (size_t i = 0; i < count; ++i) {
    shape.first_device = devices * i / count;
    shape.devices = devices * (i + 1) / count - shape.first_device;
    shape.ticks = std::max<size_t>(events / shape.devices, 1);
    bodies.emplace_back(shape);
  }
  return bodies;
}

// Far enough back for the quickest run to stay in the past, and within the hot tier.
int64_t PeakStartMs() { return Env::System().NowMs() / kHourMs * kHourMs - 12 * kHourMs; }

Row TimePeak(const Options& options, bool is_arrow, double seconds) {
  const size_t devices = options.gpus.value_or(kPeakDevices);
  const size_t request_events = is_arrow ? kPeakArrowRequestEvents : kPeakJsonRequestEvents;
  std::vector<EventBody> bodies = BodiesFor(devices, std::min(devices, 2 * UsableCores()), request_events,
                                            {.is_arrow = is_arrow, .fields = kPeakFields, .tick_ms = kPeakTickMs});
  Row row = {.name = is_arrow ? "arrow" : "json",
             .work = fmt::format("events of two fields from {} GPUs, about {} a request on {} connections, durably",
                                 devices, request_events, bodies.size())};
  LogInfo(fmt::format("posting as {}: {}", row.name, row.work));
  const int64_t start_ms = PeakStartMs();
  WriteTrial trial(options, kPeakFields, start_ms);
  const double cpu_before = trial.server().CpuSeconds();
  const Stopwatch stopwatch;
  RunSenders(bodies.size(), [&](size_t i) {
    server::HttpClient client(trial.server().url());
    for (int64_t time_ms = start_ms; time_ms == start_ms || stopwatch.Seconds() < seconds;
         time_ms += bodies[i].length_ms()) {
      bodies[i].Renew(time_ms);
      while (!trial.Offer(client, bodies[i], time_ms)) std::this_thread::sleep_for(kShortPause);
    }
  });
  row.seconds = {stopwatch.Seconds()};
  row.samples = trial.events() * kPeakFields;
  const auto events = static_cast<double>(trial.events());
  Note(row, "events_per_second", events / row.seconds[0]);
  Note(row, "server_cpu_ns_per_event", (trial.server().CpuSeconds() - cpu_before) * 1e9 / events);
  Note(row, "value_bytes_per_second", static_cast<double>(row.samples * sizeof(double)) / row.seconds[0]);
  Note(row, "log_syncs", trial.server().OwnMetric("kiln_log_syncs_total"));
  Note(row, "seals", trial.server().OwnMetric("kiln_seals_total"));
  Note(row, "merges", trial.server().OwnMetric("kiln_merges_total"));
  trial.CheckAfterCrash();
  return row;
}

}  // namespace

void RunSustained(const Options& options, const AddRow& add) {
  const size_t devices = options.gpus.value_or(kSustainedDevicesPerCore * std::min<size_t>(UsableCores(), 16));
  const int64_t rounds = CeilDiv(options.duration_ms.value_or(kSustainedMs), kSecondMs);
  std::vector<EventBody> bodies =
      BodiesFor(devices, CeilDiv(devices, kSustainedRequestEvents), 1, {.fields = kSustainedFields});
  Row row = {.name = "json",
             .work = fmt::format("an event of {} fields a second from each of {} GPUs, in {} requests, beside queries",
                                 kSustainedFields, devices, bodies.size())};
  LogInfo("posting " + row.work);
  const int64_t start_ms = Env::System().NowMs() / kSecondMs * kSecondMs;
  WriteTrial trial(options, kSustainedFields, start_ms);

  // A request's time runs from when it was due, so one that is held up cannot hide the delay of those behind it.
  std::vector<std::vector<double>> latencies(std::min(bodies.size(), kSustainedConnections));
  std::atomic<uint64_t> refusals = 0;
  const auto send = [&](int64_t first_round, int64_t count) {
    const Stopwatch stopwatch;
    RunSenders(latencies.size(), [&](size_t sender) {
      server::HttpClient client(trial.server().url());
      latencies[sender].clear();
      for (int64_t round = 0; round < count; ++round) {
        for (size_t i = sender; i < bodies.size(); i += latencies.size()) {
          const int64_t time_ms = start_ms + (first_round + round) * kSecondMs;
          const double due =
              static_cast<double>(round) + static_cast<double>(i + 1) / static_cast<double>(bodies.size());
          bodies[i].Renew(time_ms);
          SleepUntil(stopwatch, due);
          for (; !trial.Offer(client, bodies[i], time_ms); ++refusals) std::this_thread::sleep_for(kShortPause);
          latencies[sender].push_back(stopwatch.Seconds() - due);
        }
      }
    });
    return stopwatch.Seconds();
  };
  send(0, 1);
  const std::vector<double> creating = Together(latencies);
  const uint64_t events_before = trial.events();
  QueryLoad queries(trial);
  row.seconds = {send(1, rounds)};
  row.samples = (trial.events() - events_before) * kSustainedFields;
  Note(row, "events_per_second", static_cast<double>(trial.events() - events_before) / row.seconds[0]);
  AddLatencies("write", Together(latencies), row);
  AddLatencies("query", queries.Stop(), row);
  Note(row, "new_series_write_max_ms", std::ranges::max(creating) * kSecondMs);
  Note(row, "refusals", refusals.load());
  Note(row, "seals", trial.server().OwnMetric("kiln_seals_total"));
  trial.CheckAfterCrash();
  add(std::move(row));
}

void RunPeak(const Options& options, const AddRow& add) {
  const double seconds = Seconds(options.duration_ms.value_or(kPeakMs));
  const double disk = SyncedBytesPerSecond(seconds / 10);
  for (const bool is_arrow : {false, true}) {
    Row row = TimePeak(options, is_arrow, seconds);
    Note(row, "disk_synced_bytes_per_second", disk);
    add(std::move(row));
  }
}

void RunOverload(const Options& options, const AddRow& add) {
  const double seconds = Seconds(options.duration_ms.value_or(kOverloadMs));
  const double capacity = TimePeak(options, /*is_arrow=*/false, seconds / 6).figures[0].value;
  // Enough connections to go on offering while two seconds' worth of requests wait.
  const size_t devices = options.gpus.value_or(kPeakDevices);
  const size_t connections = std::min({static_cast<size_t>(2 * capacity / kPeakJsonRequestEvents) + 4 * UsableCores(),
                                       kOverloadConnectionsMax, devices});
  std::vector<EventBody> bodies =
      BodiesFor(devices, connections, kPeakJsonRequestEvents, {.fields = kPeakFields, .tick_ms = kPeakTickMs});
  Row row = {.name = "json",
             .work = fmt::format("{} times the peak, offered on {} connections that ignore Retry-After, beside queries",
                                 kOverloadTimes, connections)};
  LogInfo("posting " + row.work);
  const int64_t start_ms = PeakStartMs();
  WriteTrial trial(options, kPeakFields, start_ms);
  bodies[0].Renew(start_ms);
  KILN_CHECK(trial.Offer(trial.server().client(), bodies[0], start_ms));

  constexpr int kPeriods = 6;
  auto memory = std::async(std::launch::async, [&, pid = trial.server().pid()] {
    std::array<int64_t, kPeriods> peaks = {};
    const Stopwatch watched;
    for (int period = 0; period < kPeriods; ++period) {
      do {
        peaks[period] = std::max(peaks[period], AnonymousBytesOf(pid));
        std::this_thread::sleep_for(kShortPause);
      } while (watched.Seconds() < seconds * (period + 1) / kPeriods);
    }
    return peaks;
  });
  QueryLoad queries(trial);
  std::vector<std::vector<double>> refusals(connections);
  std::vector<std::vector<double>> successes(connections);
  std::atomic<uint64_t> offered = 0;
  // One schedule for all: a connection that is free takes the next request that is due.
  const Stopwatch stopwatch;
  std::atomic<uint64_t> scheduled = 0;
  RunSenders(connections, [&](size_t i) {
    server::HttpClient client(trial.server().url());
    EventBody& body = bodies[i];
    int64_t time_ms = start_ms + body.length_ms();
    body.Renew(time_ms);
    while (true) {
      const double due = static_cast<double>(scheduled.fetch_add(body.events())) / (kOverloadTimes * capacity);
      if (std::max(due, stopwatch.Seconds()) >= seconds) return;
      SleepUntil(stopwatch, due);
      offered += body.events();
      const Stopwatch request;
      const bool is_stored = trial.Offer(client, body, time_ms);
      (is_stored ? successes : refusals)[i].push_back(request.Seconds());
      if (is_stored) body.Renew(time_ms += body.length_ms());
    }
  });
  row.seconds = {std::max(stopwatch.Seconds(), seconds)};
  row.samples = trial.events() * kPeakFields;
  const auto refused = static_cast<double>(Together(refusals).size());
  Note(row, "peak_events_per_second", capacity);
  Note(row, "offered_events_per_second", static_cast<double>(offered) / seconds);
  Note(row, "stored_events_per_second", static_cast<double>(trial.events()) / row.seconds[0]);
  Note(row, "refused_share", refused / (refused + static_cast<double>(Together(successes).size())));
  AddLatencies("write", Together(successes), row);
  AddLatencies("refusal", Together(refusals), row);
  AddLatencies("query", queries.Stop(), row);
  const auto peaks = memory.get();
  for (int i = 0; i < kPeriods; ++i) Note(row, fmt::format("peak_anonymous_bytes_in_sixth_{}", i + 1), peaks[i]);
  trial.CheckAfterCrash();
  add(std::move(row));
}

}  // namespace kiln::bench
