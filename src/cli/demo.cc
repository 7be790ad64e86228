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

namespace kiln::cli {
namespace {

constexpr uint64_t kGpusMax = 1'000'000;
constexpr int64_t kHistoryMsMax = 365 * kDayMs;
// Twice what a sample takes in a block, which may lie in RAM two times: mapped, and in a temporary folder.
constexpr uint64_t kMemoryBytesPerSample = 8;
// Tells a folder that the demo made from one with real data.
constexpr std::string_view kMarkerFile = "DEMO";

// What the machine's cores simulate and store in a few seconds.
sim::FleetOptions FitFleet(const Arguments& arguments, bool has_gpu, int64_t now_ms) {
  sim::FleetOptions fleet;
  const int64_t history_ms = arguments.Duration("history").value_or((has_gpu ? 6 : 2) * kHourMs);
  if (history_ms < kMinuteMs || history_ms > kHistoryMsMax) arguments.Reject("history", "a duration from 1m to 1y");
  fleet.history = {now_ms - history_ms + 1, now_ms};

  const size_t threads = ThreadsOf(arguments);
  const uint64_t by_cores = (has_gpu ? 512 : 256) * (threads == 0 ? UsableCores() : std::min(threads, UsableCores()));
  const uint64_t samples_per_gpu = fleet.metrics.size() * (history_ms / fleet.interval_ms);
  const uint64_t by_memory = UsableMemoryBytes() / 2 / kMemoryBytesPerSample / samples_per_gpu;
  const uint64_t hosts = std::max<uint64_t>(std::min(by_cores, by_memory) / sim::kGpusPerHost, 1);
  fleet.gpus = arguments.Count("gpus", 1, kGpusMax).value_or(hosts * sim::kGpusPerHost);
  return fleet;
}

void ClaimFolder(const std::filesystem::path& directory, const storage::Store& store) {
  Env& env = Env::System();
  if (env.Exists(directory / kMarkerFile)) return;
  if (store.status().series > 0) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("{} holds real data, which the demo would mix with its own; give another --data",
                            directory.string()));
  }
  env.Create(directory / kMarkerFile)->Append("This folder holds simulated data from `kiln demo`.\n");
}

void ShowAnswer(storage::Store& store, std::string_view question, const promql::Query& query) {
  const promql::Result result = promql::Evaluate(store, query);
  std::string text = fmt::format("\n{}\n  {}\n", question, query.text);
  const LabelRows rows(result.labels);
  std::vector<Label> labels;
  for (const uint32_t row : result.order) {
    rows.Get(row, labels);
    result.ForEachPoint(row, [&](int64_t /*time_ms*/, double value) {
      text += fmt::format("  {:12.1f}  {}\n", value, labels.empty() ? "" : FormatSeries(labels));
    });
  }
  PrintResult(text + fmt::format("  {} samples scanned in {:.1f} ms\n", fmt::group_digits(result.stats.samples()),
                                 result.stats.seconds * 1000));
}

void ShowAnswers(storage::Store& store, TimeRange history) {
  const std::string span = FormatDuration(history.max_ms - history.min_ms + 1);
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

void FeedUntilStopped(const sim::Fleet& fleet, storage::Store& store, const StopSignals& stop) {
  // After the machine has slept, the feed catches up a little at a time, and so can still be stopped.
  constexpr int64_t kFeedMsMax = 30 * kSecondMs;
  for (int64_t fed_ms = fleet.options().history.max_ms; !stop.Wait(fleet.options().interval_ms);) {
    const int64_t until_ms = std::min(Env::System().NowMs(), fed_ms + kFeedMsMax);
    if (until_ms <= fed_ms) continue;
    fleet.Feed({fed_ms + 1, until_ms}, store);
    fed_ms = until_ms;
  }
}

int Demo(const Arguments& arguments) {
  const StopSignals stop;
  std::optional<TemporaryDirectory> scratch;  // Outlives the store.
  Service service(arguments);
  const sim::Fleet fleet(FitFleet(arguments, service.has_gpu(), Env::System().NowMs()));
  const std::optional<std::string> data = arguments.Text("data");
  const std::filesystem::path directory = data ? std::filesystem::path(*data) : scratch.emplace().path();
  storage::Store& store = service.Open(directory);
  ClaimFolder(directory, store);

  const sim::FleetOptions& size = fleet.options();
  LogInfo(fmt::format("simulating {} of {} GPUs, each with {} metrics every second",
                      FormatDuration(size.history.max_ms - size.history.min_ms + 1), size.gpus, size.metrics.size()));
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
      fmt::format("\nServing at {0} with a live feed, until Ctrl-C. Add it to Grafana as a Prometheus, or try:\n"
                  "  {1} query --url {0} 'topk(5, avg_over_time(DCGM_FI_DEV_GPU_TEMP[10m]))'\n",
                  service.url(), program_invocation_name));
  FeedUntilStopped(fleet, store, stop);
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
          .run = Demo};
}

}  // namespace kiln::cli
