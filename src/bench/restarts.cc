#include "bench/restarts.h"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <functional>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/thread_pool.h"
#include "bench/answer.h"
#include "bench/child_server.h"
#include "bench/fleet_store.h"
#include "model/labels.h"
#include "promql/result_json.h"
#include "storage/layout.h"

namespace kiln::bench {
namespace {

constexpr size_t kCleanRestarts = 3;
// So 10,000 GPUs with a history are followed by 100,000 events a second.
constexpr size_t kLiveGpusPerStored = 10;
constexpr size_t kGpusPerPost = 1000;
constexpr int64_t kRoundMs = 2 * kSecondMs;

// Posts each batch as JSON events. Not thread-safe.
class PostingSink : public Sink {
 public:
  explicit PostingSink(const std::string& url) : client_(url) {}

  void Write(const Batch& batch) override {
    std::string body;
    for (size_t event = 0, field = 0; event < batch.events(); ++event) {
      body += fmt::format("{{\"timestamp\":{}", batch.event_times_ms[event]);
      ForEachLabel(batch.label_keys[batch.event_labels[event]], [&](Label label) {
        promql::AppendJsonString(body += ',', label.name);
        promql::AppendJsonString(body += ':', label.value);
      });
      for (; field < batch.event_ends[event]; ++field) {
        promql::AppendJsonString(body += ',', batch.metrics[batch.field_metrics[field]]);
        body += fmt::format(FMT_COMPILE(":{}"), batch.field_values[field]);
      }
      body += "}\n";
    }
    RequireSuccess(client_.Post("/api/v1/events", body, {{"Content-Type", "application/x-ndjson"}}), "posting events");
    events_ += batch.events();
  }
  uint64_t events() const { return events_; }

 private:
  server::HttpClient client_;
  uint64_t events_ = 0;
};

ChildServer Serve(const Options& options, const ServedFolder& folder) {
  return ChildServer::Kiln(options, options.device(), folder.tiers.directory,
                           {"--hot-age=" + FormatDuration(folder.tiers.hot_age_ms),
                            "--warm-age=" + FormatDuration(folder.tiers.warm_age_ms)});
}

// Starts a server, adds its time to `row`, lets `check` look at it, and stops it. Returns the seconds from the start to
// the end of the first answer.
double TimeStart(const Options& options, const ServedFolder& folder, Row& row,
                 const std::function<void(ChildServer&)>& check) {
  const sim::Metric metric = folder.fleet.options().metrics.front();
  const Stopwatch stopwatch;
  ChildServer server = Serve(options, folder);
  row.seconds.push_back(stopwatch.Seconds());
  const std::string answer =
      server.Query(ToPromql(folder.query, metric, folder.fleet.options().gpus, folder.query_range));
  const double answered_seconds = stopwatch.Seconds();
  ThreadPool pool(options.threads);
  CheckAnswer(folder.query, metric, folder.fleet, folder.query_range, ParseAnswer(answer), pool);
  check(server);
  server.Stop();
  return answered_seconds;
}

struct Posted {
  TimeRange range;
  uint64_t events = 0;
};

// Stops where one more round might pass the log's bound, or at a seal, which shows that the head has reached its own.
Posted FillLog(const Options& options, const sim::Fleet& live, int64_t after_ms, ChildServer& server) {
  const size_t gpus = live.options().gpus;
  ThreadPool pool(2 * UsableCores());  // Each connection waits for the disk.
  const uint64_t seals = server.OwnMetric("kiln_seals_total");
  Posted posted = {{after_ms + 1, after_ms}};
  for (uint64_t log_bytes = server.OwnMetric("kiln_log_bytes");;) {
    const TimeRange round = {posted.range.max_ms + 1, posted.range.max_ms + kRoundMs};
    std::atomic<uint64_t> events = 0;
    pool.ParallelFor(CeilDiv(gpus, kGpusPerPost), [&](size_t i) {
      PostingSink sink(server.url());
      live.Feed(round, i * kGpusPerPost, std::min(gpus, (i + 1) * kGpusPerPost), sink);
      events += sink.events();
    });
    posted = {{posted.range.min_ms, round.max_ms}, posted.events + events};
    const uint64_t before = std::exchange(log_bytes, server.OwnMetric("kiln_log_bytes"));
    if (posted.events >= options.events.value_or(SIZE_MAX) || server.OwnMetric("kiln_seals_total") > seals ||
        log_bytes + 2 * (log_bytes - before) >= storage::Options().log_bytes_max) {
      return posted;
    }
  }
}

}  // namespace

Row TimeCleanRestart(const Options& options, const ServedFolder& folder) {
  Row row = {.name = std::string(kCleanRestartRow),
             .work = fmt::format("until ready after SIGTERM; the first answer is that of {}", folder.query.name)};
  Serve(options, folder).Stop();
  Row answers;
  while (row.seconds.size() < std::min(options.repeats.value_or(kCleanRestarts), kCleanRestarts)) {
    answers.seconds.push_back(TimeStart(options, folder, row, [](ChildServer&) {}));
  }
  row.figures = {{"first_answer_seconds", answers.MedianSeconds()}};
  return row;
}

Row TimeCrashRestart(const Options& options, const ServedFolder& folder) {
  const sim::Fleet live({.gpus = kLiveGpusPerStored * folder.fleet.options().gpus});
  LogInfo("filling the log");
  ChildServer doomed = Serve(options, folder);
  const Posted posted = FillLog(options, live, folder.fleet.options().history.max_ms, doomed);
  doomed.Stop(SIGKILL);
  const uint64_t log_bytes = DirectoryBytes(storage::Layout{folder.tiers.directory}.log());

  const size_t fields = live.options().metrics.size();
  Row row = {
      .name = std::string(kCrashRestartRow),
      .work = fmt::format("until ready after kill -9, with {} events of {} fields from {} GPUs at 1 Hz in the log",
                          posted.events, fields, live.options().gpus),
      .samples = posted.events * fields};
  const double answered_seconds = TimeStart(options, folder, row, [&](ChildServer& server) {
    const int64_t end_ms = posted.range.max_ms;
    for (const sim::Metric metric : live.options().metrics) {
      const std::string query = fmt::format("sum(count_over_time({}[{}]))", sim::MetricName(metric),
                                            FormatDuration(end_ms - posted.range.min_ms + 1));
      CompareAnswers(query, ParseAnswer(server.Query({.text = query, .start_ms = end_ms, .end_ms = end_ms})),
                     {{"{}", {{end_ms}, {static_cast<double>(posted.events)}}}});
    }
  });
  row.figures = {{"first_answer_seconds", answered_seconds}, {"log_bytes", static_cast<double>(log_bytes)}};
  return row;
}

}  // namespace kiln::bench
