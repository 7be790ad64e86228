#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/env.h"
#include "base/error.h"
#include "base/log.h"
#include "base/thread_pool.h"
#include "base/time.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/service.h"
#include "cli/stop_signals.h"
#include "cli/terminal.h"
#include "promql/engine.h"
#include "sim/fleet.h"
#include "sim/troubled_fleet.h"

namespace kiln::cli {
namespace {

constexpr uint64_t kGpusMax = 1'000'000;
constexpr int64_t kHistoryMsMax = 365 * kDayMs;
constexpr uint64_t kGpusPerCore = 1024;
constexpr size_t kCoresMax = 32;
// A sample takes under 2 bytes, so the demo leaves most of the RAM and the disk alone.
constexpr uint64_t kRoomBytesPerSample = 8;
// Six fields come every second, and the rest as often as Prometheus commonly scrapes.
constexpr int64_t kSlowIntervalMs = 15 * kSecondMs;
constexpr uint64_t kSamplesPerSecondMax = 8;
// Tells a folder that the demo made from one with real data.
constexpr std::string_view kMarkerFile = "DEMO";

int64_t SpanMs(TimeRange range) { return range.max_ms - range.min_ms + 1; }

// The fleet that the machine's cores simulate and store in a few seconds, if it has the room.
uint64_t FittingGpus(TimeRange history, size_t threads, const std::filesystem::path& directory) {
  const uint64_t cores = std::min({threads == 0 ? kCoresMax : threads, UsableCores(), kCoresMax});
  const uint64_t room_bytes = std::min(UsableMemoryBytes(), std::filesystem::space(directory).available);
  const uint64_t samples_per_gpu = kSamplesPerSecondMax * (SpanMs(history) / kSecondMs);
  const uint64_t gpus = std::min(cores * kGpusPerCore, room_bytes / kRoomBytesPerSample / samples_per_gpu);
  return std::max<uint64_t>(gpus / sim::kGpusPerHost, 1) * sim::kGpusPerHost;
}

// A fleet whose history cannot be read once the user has asked to stop, which ends a long load.
class StoppableFleet : public sim::TroubledFleet {
 public:
  StoppableFleet(const sim::StoryOptions& options, const StopSignals& stop)
      : TroubledFleet(options, kSecondMs, kSlowIntervalMs), stop_(stop) {}

  void Read(size_t series, TimeRange range, Samples& samples) const override {
    if (stop_.requested()) throw Error(ErrorKind::kUnavailable, "stopped before the history was stored");
    TroubledFleet::Read(series, range, samples);
  }

 private:
  const StopSignals& stop_;
};

// It only reads, since a store that may write would at once apply the demo's retention and tiers.
bool HoldsRealData(storage::Options options) {
  if (Env::System().Exists(options.directory / kMarkerFile)) return false;
  options.read_only = true;
  options.warm_bytes = 0;
  options.retention_ms.reset();
  try {
    return !storage::Store(options).status().user_times.empty();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kBadInput) throw;
    return false;  // It is no data folder yet.
  }
}

storage::Store& ClaimFolder(Service& service, const storage::Options& options) {
  if (HoldsRealData(options)) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("{} holds real data, which the demo would mix with its own; give another --data",
                            options.directory.string()));
  }
  storage::Store& store = service.Open(options.directory);
  Env& env = Env::System();
  const std::filesystem::path marker = options.directory / kMarkerFile;
  if (!env.Exists(marker)) env.Create(marker)->Append("This folder holds simulated data from `kiln demo`.\n");
  return store;
}

void ShowAnswer(storage::Store& store, std::string_view question, const promql::Query& query) {
  const promql::Result result = promql::Evaluate(store, query);
  std::string text = fmt::format("\n{}\n  {}\n", question, query.text);
  const LabelRows rows(result.labels);
  std::vector<Label> labels;
  for (const uint32_t row : result.order) {
    rows.Get(row, labels);
    result.ForEachPoint(row, [&](int64_t /*time_ms*/, double value) {
      text += fmt::format("  {:12.1f}{}\n", value, labels.empty() ? "" : "  " + FormatSeries(labels));
    });
  }
  PrintResult(text + fmt::format("  {} samples scanned in {:.1f} ms\n", fmt::group_digits(result.stats.samples()),
                                 result.stats.seconds * 1000));
}

void ShowAnswers(storage::Store& store, TimeRange history) {
  const std::string span = FormatDuration(SpanMs(history));
  const auto show = [&](std::string_view question, std::string text) {
    ShowAnswer(store, question, {.text = std::move(text), .start_ms = history.max_ms, .end_ms = history.max_ms});
  };
  show("How busy was each region, in percent?",
       fmt::format("avg by (region) (avg_over_time(DCGM_FI_DEV_GPU_UTIL[{}]))", span));
  show("Which hosts were least busy?",
       fmt::format("bottomk(3, avg by (Hostname) (avg_over_time(DCGM_FI_DEV_GPU_UTIL[{}])))", span));
  show("How many kilowatt-hours did the fleet use?",
       fmt::format("sum(increase(DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION[{}])) / 3.6e9", span));
  show("How many kilowatts does it draw now?", "sum(DCGM_FI_DEV_POWER_USAGE) / 1000");
}

void FeedUntilStopped(const sim::TroubledFleet& fleet, int64_t fed_ms, storage::Store& store, const StopSignals& stop) {
  // After the machine has slept, the feed catches up a little at a time, and so can still be stopped.
  constexpr int64_t kFeedMsMax = 30 * kSecondMs;
  while (!stop.Wait(kSecondMs)) {
    const int64_t until_ms = std::min(Env::System().NowMs(), fed_ms + kFeedMsMax);
    if (until_ms <= fed_ms) continue;
    fleet.Feed({fed_ms + 1, until_ms}, store);
    fed_ms = until_ms;
  }
}

int Demo(const Arguments& arguments) {
  const StopSignals stop;
  const std::optional<uint64_t> gpus = arguments.Count("gpus", 1, kGpusMax);
  const std::optional<int64_t> history_ms = arguments.Duration("history");
  if (history_ms && (history_ms < kMinuteMs || history_ms > kHistoryMsMax)) {
    arguments.Reject("history", "a duration from 1m to 1y");
  }
  std::optional<TemporaryDirectory> scratch;  // Outlives the store.
  Service service(arguments, ApiOptionsOf(arguments));
  const std::optional<std::string> data = arguments.Text("data");
  const std::filesystem::path directory = data ? std::filesystem::path(*data) : scratch.emplace().path();
  storage::Store& store = data ? ClaimFolder(service, StoreOptionsOf(arguments)) : service.OpenScratch(directory);

  const int64_t now_ms = Env::System().NowMs();
  sim::StoryOptions size = {
      .history = {now_ms - history_ms.value_or((service.has_gpu() ? 6 : 2) * kHourMs) + 1, now_ms},
      .is_showcase = true};
  size.gpus = gpus.value_or(FittingGpus(size.history, ThreadsOf(arguments), directory));
  const StoppableFleet fleet(size, stop);
  LogInfo(fmt::format("simulating {} of {} GPUs, each with {} metrics", FormatDuration(SpanMs(size.history)), size.gpus,
                      sim::TroubledFleet::kFields));
  const Stopwatch loading;
  store.Load(fleet);
  store.Settle();
  uint64_t samples = 0;
  for (const storage::TierUsage& tier : store.status().tiers) samples += tier.samples;
  PrintResult(fmt::format("Stored {} samples of {} simulated GPUs in {:.1f} s.\n", fmt::group_digits(samples),
                          fmt::group_digits(size.gpus), loading.Seconds()));
  ShowAnswers(store, size.history);

  service.Ready();
  PrintResult(
      fmt::format("\nServing with a live feed, until Ctrl-C. Add it to Grafana as a Prometheus, or try:\n"
                  "  {1} doctor --url {0}\n"
                  "  {1} query --url {0} 'topk(5, avg_over_time(DCGM_FI_DEV_GPU_TEMP[10m]))'\n"
                  "\nTo see the fleet, open {0}\n",
                  service.url(), program_invocation_name));
  FeedUntilStopped(fleet, now_ms, store, stop);
  if (data) service.Stop();
  return kExitDone;
}

}  // namespace

Command DemoCommand() {
  std::vector<Flag> flags = {
      {"data", "DIR", "Keeps the data here; by default it lies in a temporary folder that is removed at exit"},
      {"gpus", "N", "The size of the fleet; by default fitted to the machine"},
      {"history", "DURATION", "How much of its past is stored; by default 2h, or 6h with a GPU"},
  };
  std::ranges::move(ServingFlags(), std::back_inserter(flags));
  return {.name = "demo",
          .summary = "Serve a simulated GPU fleet, with history and a live feed",
          .flags = std::move(flags),
          .run = Demo,
          .has_concurrent_queries = true};
}

}  // namespace kiln::cli
