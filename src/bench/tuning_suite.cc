#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <future>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "bench/fleet_store.h"
#include "bench/memory_topic.h"
#include "bench/suites.h"
#include "promql/result_json.h"
#include "tuning/tuner.h"

namespace kiln::bench {
namespace {

using tuning::Knob;

constexpr auto kTuningRows =
    std::to_array<std::string_view>({"crossover-trickle", "crossover-flood", "launch-trickle", "launch-flood",
                                     "write-trickle", "write-flood", "stream-trickle", "stream-flood"});

constexpr int64_t kTrickleContestMs = 4000;
// Each turn of a flood fills its queues and drains them again, which should be a small part of it.
constexpr int64_t kFloodContestMs = 6500;
constexpr double kLearningShare = 0.3;
constexpr size_t kContestRounds = 7;
constexpr size_t kContestGpus = 8192;
constexpr size_t kFloodWriters = 32;
constexpr std::chrono::milliseconds kTricklePause{2};

// Works for about as many seconds as it is given, and returns the mean seconds of one operation.
using Workload = std::function<double(double seconds)>;

// Self-tuning against fixed values of one knob, on one load.
class Contest {
 public:
  Contest(const Options& options, Knob knob, bool is_flood) : options_(options), knob_(knob), is_flood_(is_flood) {}

  std::string_view name() const { return kTuningRows[2 * static_cast<size_t>(knob_) + (is_flood_ ? 1 : 0)]; }
  bool is_flood() const { return is_flood_; }
  Knob knob() const { return knob_; }

  // Self-tuning first learns, and goes on trying other values while it is timed. All settings then take turns, so that
  // a drift of the machine hits them alike. The other knobs are held by `pins`.
  Row Hold(tuning::Tuner& tuner, tuning::Pins pins, const std::vector<uint64_t>& fixed, const Workload& work) const {
    const double seconds = Seconds(options_.duration_ms.value_or(is_flood_ ? kFloodContestMs : kTrickleContestMs));
    const size_t rounds = options_.repeats.value_or(kContestRounds);
    const auto run = [&](std::optional<uint64_t> value, double run_seconds) {
      pins[static_cast<size_t>(knob_)] = value;
      tuner.SetPins(pins);
      return work(run_seconds);
    };
    run(std::nullopt, seconds * kLearningShare);
    std::vector<Row> settings(fixed.size() + 1);
    const double turn_seconds = seconds * (1 - kLearningShare) / static_cast<double>(rounds * settings.size());
    for (size_t turn = 0; turn < rounds * settings.size(); ++turn) {
      const size_t i = (turn + turn / settings.size()) % settings.size();
      settings[i].seconds.push_back(run(i < fixed.size() ? std::optional(fixed[i]) : std::nullopt, turn_seconds));
    }

    Row row = std::move(settings.back());
    settings.pop_back();
    row.name = name();
    const double best = std::ranges::min(settings, {}, &Row::MedianSeconds).MedianSeconds();
    tuner.SetPins({});
    row.figures = {{"ratio_to_best_fixed", row.MedianSeconds() / best},
                   {"tuned_value", static_cast<double>(tuner.choices()[static_cast<size_t>(knob_)].value)}};
    for (size_t i = 0; i < fixed.size(); ++i) {
      row.figures.push_back({fmt::format("ms_at_{}", fixed[i]), settings[i].MedianSeconds() * 1e3});
    }
    return row;
  }

  // Each client calls `operate(client)` again and again, which returns the seconds that it took.
  Workload Clients(size_t flood_clients, std::function<double(size_t client)> operate) const {
    return [this, clients = is_flood_ ? flood_clients : 1, operate = std::move(operate)](double seconds) {
      const Stopwatch stopwatch;
      std::atomic<size_t> operations = 0;
      const auto keep_operating = [&](size_t client) {
        double spent = 0;
        do {
          if (!is_flood_) std::this_thread::sleep_for(kTricklePause);
          spent += operate(client);
          ++operations;
        } while (stopwatch.Seconds() < seconds);
        return spent;
      };
      std::vector<std::future<double>> running(clients);
      for (size_t i = 0; i < clients; ++i) running[i] = std::async(std::launch::async, keep_operating, i);
      double spent = 0;
      for (std::future<double>& client : running) spent += client.get();
      // A flood is judged by its throughput.
      return (is_flood_ ? stopwatch.Seconds() : spent) / static_cast<double>(operations);
    };
  }

 private:
  const Options& options_;
  Knob knob_;
  bool is_flood_;
};

// A dashboard's panels, for one host and for ever larger parts of the fleet.
std::vector<promql::Query> PanelsFor(const Contest& contest, TimeRange history) {
  std::vector<std::string> matchers = {fmt::format(R"(region="{}")", sim::kRegions[0])};
  if (contest.is_flood()) matchers.emplace_back();
  std::vector<int64_t> starts_ms = {history.min_ms};
  if (contest.knob() == Knob::kCrossoverSeries) {
    matchers.push_back(matchers[0] + R"(,gpu="0")");
    matchers.push_back(fmt::format(R"(Hostname="{}")", sim::HostName(0)));
    starts_ms.push_back(history.max_ms - kHourMs);
  }
  std::vector<promql::Query> panels;
  for (const std::string& matcher : matchers) {
    for (const int64_t start_ms : starts_ms) {
      panels.push_back({.text = fmt::format("avg by (region) (avg_over_time({}{{{}}}[5m]))",
                                            sim::MetricName(sim::Metric::kUtilization), matcher),
                        .start_ms = history.max_ms - (history.max_ms - start_ms) / (5 * kMinuteMs) * (5 * kMinuteMs),
                        .end_ms = history.max_ms,
                        .step_ms = 5 * kMinuteMs});
    }
  }
  return panels;
}

// Each setting's last answers must be those of the CPU.
Row ContestQueries(const Contest& contest, storage::Store& store, tuning::Tuner& tuner, TimeRange history) {
  constexpr auto kCrossover = static_cast<size_t>(Knob::kCrossoverSeries);
  const std::vector<promql::Query> panels = PanelsFor(contest, history);
  tuning::Pins pins = tuning::UsualPins();
  pins[kCrossover] = UINT32_MAX;
  tuner.SetPins(pins);
  std::vector<Answer> expected;
  uint64_t samples = 0;
  for (const promql::Query& panel : panels) {
    const promql::Result result = promql::Evaluate(store, panel);
    expected.push_back(ParseAnswer(promql::ResultJson(result)));
    samples += result.stats.samples();
  }

  std::vector<promql::Result> last(panels.size());
  const Workload asking = contest.Clients(UsableCores(), [&](size_t client) {
    const Stopwatch stopwatch;
    for (size_t i = 0; i < panels.size(); ++i) {
      promql::Result result = promql::Evaluate(store, panels[(client + i) % panels.size()]);
      if (client == 0) last[i] = std::move(result);
    }
    return stopwatch.Seconds();
  });
  const auto asking_and_checking = [&](double seconds) {
    const double mean = asking(seconds);
    for (size_t i = 0; i < panels.size(); ++i) {
      CompareAnswers(panels[i].text, ParseAnswer(promql::ResultJson(last[i])), expected[i]);
    }
    return mean;
  };
  pins[kCrossover] = 0;
  const std::vector<uint64_t> fixed = contest.knob() == Knob::kCrossoverSeries
                                          ? std::vector<uint64_t>{0, 32, 512, 4096}
                                          : std::vector<uint64_t>{tuning::kWindowsBySize, 1, 2, 3, 5, 8, 12, 18};
  Row row = contest.Hold(tuner, pins, fixed, asking_and_checking);
  row.work = fmt::format("a dashboard of {} range queries", panels.size());
  row.samples = samples;
  return row;
}

Row QueryContest(const Contest& contest, const Options& options, const std::shared_ptr<tuning::Tuner>& tuner) {
  const int64_t length_ms = options.history_ms.value_or(kDayMs);
  const sim::Fleet fleet({.gpus = options.gpus.value_or(kContestGpus),
                          .metrics = {sim::Metric::kUtilization},
                          .history = HistoryOf(length_ms)});
  FleetStore store(options, fleet, {.hot_age_ms = 2 * length_ms, .warm_age_ms = 2 * length_ms, .tuner = tuner});
  store.Load(fleet.options().history.max_ms);
  return ContestQueries(contest, store.store(), *tuner, fleet.options().history);
}

void RequireStored(const storage::Store& store, uint64_t samples) {
  if (const uint64_t stored = store.status().stored_samples_total; stored != samples) {
    throw Error(ErrorKind::kInternal, fmt::format("wrote {} samples, but the store has {}", samples, stored));
  }
}

// Each client writes the next scrape of a host of its own.
Row WriteContest(const Contest& contest, storage::Store& store, tuning::Tuner& tuner) {
  const sim::Fleet fleet({.gpus = kFloodWriters * sim::kGpusPerHost, .history = HistoryOf(kDayMs)});
  std::vector<int64_t> next_ms(kFloodWriters, fleet.options().history.min_ms);
  std::atomic<uint64_t> writes = 0;
  const Workload writing = contest.Clients(kFloodWriters, [&](size_t host) {
    const Stopwatch stopwatch;
    const int64_t from_ms = std::exchange(next_ms[host], next_ms[host] + kSecondMs);
    fleet.Feed({from_ms, next_ms[host] - 1}, host * sim::kGpusPerHost, (host + 1) * sim::kGpusPerHost, store);
    ++writes;
    return stopwatch.Seconds();
  });
  Row row = contest.Hold(tuner, tuning::UsualPins(), {0, 200, 600, 2000}, writing);
  row.work = "a durable write of one host's scrape";
  row.samples = sim::kGpusPerHost * fleet.options().metrics.size();
  RequireStored(store, writes * row.samples);
  return row;
}

Row StreamContest(const Contest& contest, storage::Store& store, tuning::Tuner& tuner) {
  MemoryTopic topic(store, tuner.stream_batch);
  const Workload one_by_one = contest.Clients(1, [&](size_t /*client*/) { return topic.TimeOneMessage(); });
  const Workload backlog = [&](double seconds) { return topic.TimeBacklog(seconds); };
  Row row = contest.Hold(tuner, tuning::UsualPins(), {256 << 10, 512 << 10, 1 << 20, 2 << 20, 4 << 20, 8 << 20},
                         contest.is_flood() ? backlog : one_by_one);
  row.work = "a message of JSON events, from a topic in RAM until it is acknowledged";
  row.samples = MemoryTopic::kMessageSamples;
  RequireStored(store, topic.Close() * row.samples);
  return row;
}

Row RunContest(const Contest& contest, const Options& options) {
  const auto tuner = std::make_shared<tuning::Tuner>();
  if (contest.knob() <= Knob::kLaunchWindows) return QueryContest(contest, options, tuner);
  const TemporaryDirectory directory;
  storage::Store store({.directory = directory.path(),
                        .accelerator = options.hardware.accelerator,
                        .threads = options.threads,
                        .tuner = tuner});
  return (contest.knob() == Knob::kWriteWaitUs ? WriteContest : StreamContest)(contest, store, *tuner);
}

}  // namespace

std::span<const std::string_view> TuningRowNames() { return kTuningRows; }

void RunTuning(const Options& options, const AddRow& add) {
  for (const Knob knob : {Knob::kCrossoverSeries, Knob::kLaunchWindows, Knob::kWriteWaitUs, Knob::kStreamBatchBytes}) {
    for (const bool is_flood : {false, true}) {
      const Contest contest(options, knob, is_flood);
      if (!IsChosen(options, contest.name())) continue;
      if (knob <= Knob::kLaunchWindows && !options.hardware.accelerator) {
        LogInfo(fmt::format("tuning {} is left out: it needs a GPU", contest.name()));
      } else {
        add(RunContest(contest, options));
      }
    }
  }
}

}  // namespace kiln::bench
