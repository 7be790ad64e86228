#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/error.h"
#include "base/log.h"
#include "bench/fleet_store.h"
#include "bench/job_info.h"
#include "bench/queries.h"
#include "bench/suites.h"

namespace kiln::bench {
namespace {

constexpr size_t kFullGpus = 100'000;
constexpr size_t kGpusPerCore = 1'000;
constexpr int64_t kLiveMs = 10 * kMinuteMs;

// Some metrics of a fleet, at 1 Hz. The queries name the first.
struct DataSet {
  std::vector<sim::Metric> metrics;
  int64_t jitter_ms = 0;
  double bytes_per_second_max = 0;  // Of one GPU. A generous guess, for choosing a size.
  std::span<const FleetQuery> queries;
  int64_t lifetime_ms = 0;  // Of each series, or 0 if they last.
};

std::vector<FleetQuery> Chosen(const Options& options, std::span<const FleetQuery> queries) {
  std::vector<FleetQuery> chosen;
  for (const FleetQuery& query : queries) {
    if (IsChosen(options, query.name)) chosen.push_back(query);
  }
  return chosen;
}

size_t GpusThatFit(const Options& options, double bytes_per_gpu) {
  const auto& accelerator = options.hardware.accelerator;
  uint64_t room =
      std::min<uint64_t>(UsableMemoryBytes(), std::filesystem::space(std::filesystem::temp_directory_path()).available);
  if (accelerator) room = std::min(room, accelerator->device().memory_bytes());
  const auto fit = static_cast<size_t>(static_cast<double>(room) * 0.55 / bytes_per_gpu);
  const size_t wanted = accelerator ? kFullGpus : std::min(kFullGpus, kGpusPerCore * UsableCores());
  return std::clamp<size_t>(fit, sim::kGpusPerHost, wanted);
}

std::string Describe(const sim::FleetOptions& fleet) {
  return fmt::format("{} GPUs x {} every {}{}", fleet.gpus,
                     FormatDuration(fleet.history.max_ms - fleet.history.min_ms + 1), FormatDuration(fleet.interval_ms),
                     fleet.jitter_ms == 0 ? "" : fmt::format(" +-{}ms", fleet.jitter_ms));
}

// Of blocks and head together, and how many samples are in the head.
std::vector<Figure> SizeFigures(FleetStore& store) {
  const storage::Status status = store.store().status();
  uint64_t bytes = 0;
  for (const storage::TierUsage& tier : status.tiers) bytes += tier.bytes;
  return {{"bytes_per_sample", static_cast<double>(bytes) / static_cast<double>(store.StoredSamples())},
          {"head_samples", static_cast<double>(status.tiers[static_cast<size_t>(compute::Tier::kHead)].samples)}};
}

void TimeQueries(FleetStore& store, const sim::Fleet& fleet, std::span<const FleetQuery> queries, sim::Metric metric,
                 const AddRow& add) {
  for (const FleetQuery& query : queries) {
    if (query.shape == FleetQuery::Shape::kTrainingBy) store.store().Load(JobInfo(fleet));
    Row row = store.Time(query, metric);
    store.AddShareOfCeiling(query, metric, row);
    add(std::move(row));
  }
}

void Run(const DataSet& set, const Options& options, const AddRow& add) {
  const std::vector<FleetQuery> queries = Chosen(options, set.queries);
  if (queries.empty()) return;
  const int64_t length_ms = options.history_ms.value_or(kDayMs);
  const sim::Fleet fleet({
      .gpus =
          options.gpus.value_or(GpusThatFit(options, set.bytes_per_second_max * static_cast<double>(length_ms) / 1000)),
      .metrics = set.metrics,
      .jitter_ms = set.jitter_ms,
      .history = HistoryOf(length_ms),
  });
  const std::string work = fmt::format("{}, {}", sim::MetricName(set.metrics.front()), Describe(fleet.options()));
  LogInfo("loading " + work);

  FleetStore store(options, fleet);
  const Stopwatch stopwatch;
  const int64_t loaded_until_ms = fleet.options().history.max_ms - std::min(kLiveMs, length_ms / 2);
  store.Load(loaded_until_ms, set.lifetime_ms);
  store.Write({.min_ms = loaded_until_ms + 1}, kMinuteMs);
  const double seconds = stopwatch.Seconds();
  RequireFastestTier(options, store.store().status());
  add({.name = "load",
       .work = work,
       .seconds = {seconds},
       .samples = store.StoredSamples(),
       .figures = SizeFigures(store)});

  TimeQueries(store, fleet, queries, set.metrics.front(), add);
}

}  // namespace

void RunFleet(const Options& options, const AddRow& add) {
  Run({{sim::Metric::kUtilization}, 0, 1.2, GaugeQueries()}, options, add);
}

void RunJitter(const Options& options, const AddRow& add) {
  Run({{sim::Metric::kUtilization}, 50, 2.2, GaugeQueries()}, options, add);
}

void RunPower(const Options& options, const AddRow& add) {
  Run({{sim::Metric::kPower}, 0, 2.8, GaugeQueries()}, options, add);
  Run({{sim::Metric::kEnergy}, 0, 2.8, CounterQueries()}, options, add);
}

void RunRatio(const Options& options, const AddRow& add) {
  Run({{sim::Metric::kMemoryUsed, sim::Metric::kMemoryFree}, 0, 2, MemoryQueries()}, options, add);
}

void RunChurn(const Options& options, const AddRow& add) {
  const std::array queries = {QueryNamed("headline"), QueryNamed("sliding-max")};
  Run({{sim::Metric::kUtilization}, 0, 1.5, queries, kHourMs}, options, add);
}

void RunScrapes(const Options& options, const AddRow& add) {
  constexpr int64_t kIntervalMs = 15 * kSecondMs;
  const sim::Fleet fleet({
      .gpus = options.gpus.value_or(kGpusPerCore * std::min<size_t>(UsableCores(), 10)),
      .interval_ms = kIntervalMs,
      .history = HistoryOf(options.history_ms.value_or(kDayMs)),
  });
  const std::string work = fmt::format("{} metrics, {}", fleet.options().metrics.size(), Describe(fleet.options()));
  LogInfo("writing " + work);

  FleetStore store(options, fleet);
  const Stopwatch stopwatch;
  store.Write({}, kIntervalMs);
  const double seconds = stopwatch.Seconds();
  RequireFastestTier(options, store.store().status());
  add({.name = "write",
       .work = work,
       .seconds = {seconds},
       .samples = store.StoredSamples(),
       .figures = SizeFigures(store)});

  std::vector<FleetQuery> of_gauges = Chosen(options, GaugeQueries());
  // Its series would count in the size.
  std::erase_if(of_gauges, [](const FleetQuery& query) { return query.shape == FleetQuery::Shape::kTrainingBy; });
  TimeQueries(store, fleet, of_gauges, sim::Metric::kUtilization, add);
  TimeQueries(store, fleet, Chosen(options, CounterQueries()), sim::Metric::kEnergy, add);

  store.store().Flush();
  store.Check({}, sim::Metric::kPower);
  const double bytes_per_sample = static_cast<double>(store.FolderBytes()) / static_cast<double>(store.StoredSamples());
  add({.name = "size",
       .work = "the data folder after a flush",
       .samples = store.StoredSamples(),
       .figures = {{"bytes_per_sample", bytes_per_sample}}});
}

}  // namespace kiln::bench
