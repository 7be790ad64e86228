#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>

#include "base/error.h"
#include "base/log.h"
#include "bench/fleet_store.h"
#include "bench/suites.h"

namespace kiln::bench {
namespace {

using Function = FleetQuery::Function;
using Shape = FleetQuery::Shape;

constexpr size_t kFullGpus = 100'000;
constexpr size_t kGpusPerCore = 1'000;
constexpr int64_t kLiveMs = 10 * kMinuteMs;

constexpr auto kGaugeQueries = std::to_array<FleetQuery>({
    {.name = "headline"},
    {.name = "by-host", .by = "Hostname", .timed_with_json = false},
    {.name = "plain-sum", .function = Function::kLatest, .shape = Shape::kSumBy},
    {.name = "one-device", .function = Function::kLatest, .step_ms = 15 * kSecondMs, .shape = Shape::kOneDevice},
    {.name = "max", .function = Function::kMax},
    {.name = "short-windows", .window_ms = kMinuteMs, .step_ms = kMinuteMs},
    {.name = "sliding-hour", .window_ms = kHourMs, .step_ms = kMinuteMs},
    {.name = "topk", .window_ms = 0, .step_ms = 0, .shape = Shape::kTopTen},
    {.name = "changes", .function = Function::kChanges},
    {.name = "stddev", .function = Function::kDeviation},
    {.name = "quantile", .function = Function::kQuantile, .window_ms = kHourMs, .step_ms = kHourMs},
    {.name = "subquery", .function = Function::kSubquery, .window_ms = kHourMs, .step_ms = kHourMs},
    {.name = "quantile-by", .function = Function::kLatest, .shape = Shape::kQuantileBy},
    {.name = "compare", .function = Function::kLatest, .shape = Shape::kCountAboveBy},
    {.name = "join", .function = Function::kLatest, .shape = Shape::kJoinBy},
});
constexpr auto kCounterQueries = std::to_array<FleetQuery>({
    {.name = "rate", .function = Function::kRate, .shape = Shape::kSumBy},
    {.name = "irate", .function = Function::kInstantRate, .shape = Shape::kSumBy},
    {.name = "deriv", .function = Function::kSlope, .shape = Shape::kSumBy},
});

// One metric of a fleet, at 1 Hz.
struct DataSet {
  sim::Metric metric;
  int64_t jitter_ms = 0;
  double bytes_per_sample_max = 0;  // A generous guess, for choosing a size.
  std::span<const FleetQuery> queries;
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

void Run(const DataSet& set, const Options& options, const AddRow& add) {
  const std::vector<FleetQuery> queries = Chosen(options, set.queries);
  if (queries.empty()) return;
  const int64_t length_ms = options.history_ms.value_or(kDayMs);
  const sim::Fleet fleet({
      .gpus =
          options.gpus.value_or(GpusThatFit(options, set.bytes_per_sample_max * static_cast<double>(length_ms) / 1000)),
      .metrics = {set.metric},
      .jitter_ms = set.jitter_ms,
      .history = HistoryOf(length_ms),
  });
  const std::string work = fmt::format("{}, {}", sim::MetricName(set.metric), Describe(fleet.options()));
  LogInfo("loading " + work);

  FleetStore store(options, fleet);
  const Stopwatch stopwatch;
  const int64_t loaded_until_ms = fleet.options().history.max_ms - std::min(kLiveMs, length_ms / 2);
  store.Load(loaded_until_ms);
  store.Write({.min_ms = loaded_until_ms + 1}, kMinuteMs);
  const double seconds = stopwatch.Seconds();
  RequireFastestTier(options, store.store().status());
  add({.name = "load",
       .work = work,
       .seconds = {seconds},
       .samples = store.StoredSamples(),
       .figures = SizeFigures(store)});

  for (const FleetQuery& query : queries) add(store.Time(query, set.metric));
}

}  // namespace

std::vector<std::string_view> QueryNames() {
  std::vector<std::string_view> names;
  names.reserve(kGaugeQueries.size() + kCounterQueries.size());
  for (const FleetQuery& query : kGaugeQueries) names.push_back(query.name);
  for (const FleetQuery& query : kCounterQueries) names.push_back(query.name);
  return names;
}

void RunFleet(const Options& options, const AddRow& add) {
  Run({sim::Metric::kUtilization, 0, 1.2, kGaugeQueries}, options, add);
}

void RunJitter(const Options& options, const AddRow& add) {
  Run({sim::Metric::kUtilization, 50, 2.2, kGaugeQueries}, options, add);
}

void RunPower(const Options& options, const AddRow& add) {
  Run({sim::Metric::kPower, 0, 2.8, kGaugeQueries}, options, add);
  Run({sim::Metric::kEnergy, 0, 2.8, kCounterQueries}, options, add);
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

  for (const FleetQuery& query : Chosen(options, kGaugeQueries)) add(store.Time(query, sim::Metric::kUtilization));
  for (const FleetQuery& query : Chosen(options, kCounterQueries)) add(store.Time(query, sim::Metric::kEnergy));

  store.store().Flush();
  store.Check({}, sim::Metric::kPower);
  const double bytes_per_sample = static_cast<double>(store.FolderBytes()) / static_cast<double>(store.StoredSamples());
  add({.name = "size",
       .work = "the data folder after a flush",
       .samples = store.StoredSamples(),
       .figures = {{"bytes_per_sample", bytes_per_sample}}});
}

}  // namespace kiln::bench
