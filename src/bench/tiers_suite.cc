#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/log.h"
#include "bench/fleet_store.h"
#include "bench/restarts.h"
#include "bench/suites.h"

namespace kiln::bench {
namespace {

constexpr sim::Metric kTiersMetric = sim::Metric::kUtilization;
constexpr size_t kTiersGpusMax = 10'000;
constexpr size_t kTiersGpusPerCore = 625;
constexpr auto kColdTier = static_cast<size_t>(compute::Tier::kCold);
// The history has eight parts, which by default are days. The oldest is cold, and the newest hot.
constexpr int64_t kParts = 8;

struct TierQuery {
  FleetQuery query;
  int64_t first_part;
  int64_t last_part;

  TimeRange In(TimeRange history) const {
    const int64_t part_ms = (history.max_ms - history.min_ms + 1) / kParts;
    return {history.min_ms + first_part * part_ms, history.min_ms + (last_part + 1) * part_ms - 1};
  }
};

constexpr FleetQuery OneDevice(std::string_view name) {
  return {.name = name, .window_ms = kHourMs, .step_ms = kHourMs, .shape = FleetQuery::Shape::kOneDevice};
}

constexpr TierQuery kFleetWeek = {{.name = "fleet-week", .window_ms = kHourMs, .step_ms = kHourMs}, 1, 7};
constexpr auto kTierQueries = std::to_array<TierQuery>({
    {OneDevice("device-hot"), 7, 7},
    {OneDevice("device-warm"), 1, 6},
    {OneDevice("device-cold"), 0, 0},
    {{.name = "region", .window_ms = kHourMs, .step_ms = kHourMs, .by = "Hostname", .region = sim::kRegions[0]}, 0, 7},
    kFleetWeek,
});

void Fill(FleetStore& store, const sim::FleetOptions& fleet, const AddRow& add) {
  const std::string work = fmt::format("{}, {} GPUs x {} every 1s", sim::MetricName(kTiersMetric), fleet.gpus,
                                       FormatDuration(fleet.history.max_ms - fleet.history.min_ms + 1));
  LogInfo("loading " + work);
  const int64_t loaded_until_ms = fleet.history.max_ms - 10 * kMinuteMs;
  const Stopwatch loading;
  store.Load(loaded_until_ms);
  add({.name = "load", .work = work, .seconds = {loading.Seconds()}, .samples = store.StoredSamples()});

  const Stopwatch spilling;
  store.store().Settle();
  const double seconds = spilling.Seconds();
  const storage::Status status = store.store().status();
  if (status.blocks_to_spill > 0 || status.cold_files == 0) {
    throw Error(ErrorKind::kInternal, "the oldest blocks did not become Parquet");
  }
  const storage::TierUsage cold = status.tiers[kColdTier];
  add({.name = "spill",
       .work = "the oldest blocks to Parquet on local disk, durable and verified",
       .seconds = {seconds},
       .samples = cold.samples,
       .figures = {{"bytes_per_sample", static_cast<double>(cold.bytes) / static_cast<double>(cold.samples)},
                   {"files", static_cast<double>(status.cold_files)}}});
  store.Write({.min_ms = loaded_until_ms + 1}, kMinuteMs);
}

void TimeAcrossTiers(FleetStore& store, const TierQuery& tiered, TimeRange history, const AddRow& add) {
  const FleetQuery& query = tiered.query;
  const TimeRange range = tiered.In(history);
  uint64_t cold_samples = 0;
  for (const compute::ScanStats& scan : store.Check(query, kTiersMetric, range).scans) {
    cold_samples += scan.samples[kColdTier];
  }
  if (tiered.first_part > 0) {
    if (cold_samples == 0) return add(store.Time(query, kTiersMetric, range));
    throw Error(ErrorKind::kLimitExceeded,
                fmt::format("{} read {} cold samples, which should have fitted in RAM; lower --gpus or --history",
                            query.name, cold_samples));
  }

  for (const bool cached : {false, true}) {
    const auto read_bytes = [&] { return store.store().status().cold_read_bytes_total; };
    uint64_t before_last_run = 0;
    Row row = store.Time(query, kTiersMetric, range, [&] {
      if (!cached) store.store().EmptyColdCache();
      before_last_run = read_bytes();
    });
    if (cached) row.name += "-cached";
    row.work += cached ? ", with the cold cache filled" : ", with the cold cache emptied";
    row.figures = {{"cold_samples", static_cast<double>(cold_samples)},
                   {"cold_bytes_read", static_cast<double>(read_bytes() - before_last_run)}};
    add(std::move(row));
  }
}

}  // namespace

std::vector<std::string_view> TierRowNames() {
  std::vector<std::string_view> names = {kCleanRestartRow, kCrashRestartRow};
  for (const TierQuery& tiered : kTierQueries) names.push_back(tiered.query.name);
  return names;
}

void RunTiers(const Options& options, const AddRow& add) {
  const int64_t length_ms = options.history_ms.value_or(kParts * kDayMs);
  // A sample takes under a byte, and the warm tier may have half of the RAM.
  const uint64_t room =
      std::min<uint64_t>(UsableMemoryBytes(), std::filesystem::space(std::filesystem::temp_directory_path()).available);
  const size_t fit = std::min<size_t>(room / 3 / (length_ms / kSecondMs), kTiersGpusPerCore * UsableCores());
  const TimeRange history = HistoryOf(length_ms);
  const sim::Fleet fleet({.gpus = options.gpus.value_or(std::clamp(fit, sim::kGpusPerHost, kTiersGpusMax)),
                          .metrics = {kTiersMetric},
                          .history = history});
  const TemporaryDirectory directory;
  const int64_t part_ms = length_ms / kParts;
  const ServedFolder folder = {
      .fleet = fleet,
      .tiers = {.directory = directory.path(), .hot_age_ms = part_ms, .warm_age_ms = length_ms - part_ms},
      .query = kFleetWeek.query,
      .query_range = kFleetWeek.In(history)};
  {
    FleetStore store(options, fleet, folder.tiers);
    Fill(store, fleet.options(), add);
    for (const TierQuery& tiered : kTierQueries) {
      if (IsChosen(options, tiered.query.name)) TimeAcrossTiers(store, tiered, history, add);
    }
  }
  if (IsChosen(options, kCleanRestartRow)) add(TimeCleanRestart(options, folder));
  if (IsChosen(options, kCrashRestartRow)) add(TimeCrashRestart(options, folder));
}

}  // namespace kiln::bench
