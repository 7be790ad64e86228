// What the CPU's vectors and its cores each add.

#include <absl/cleanup/cleanup.h>
#include <fmt/format.h>
#include <hwy/targets.h>

#include <array>

#include "base/log.h"
#include "bench/fleet_store.h"
#include "bench/queries.h"
#include "bench/suites.h"
#include "compute/simd/simd_backend.h"

namespace kiln::bench {
namespace {

constexpr std::array kSimdQueries = {"headline", "max", "stddev", "quantile"};
constexpr sim::Metric kSimdMetric = sim::Metric::kPower;
constexpr size_t kGpusInCache = 8;  // A day of theirs takes 1.6 MB.
constexpr size_t kGpusInRam = 2'000;

void AddSpeedUp(Row row, double base_seconds, const AddRow& add) {
  row.figures.push_back({"speed_up", base_seconds / row.MedianSeconds()});
  add(std::move(row));
}

// The baseline comes first. It works on one 64-bit word at a time, as a GPU's thread does.
void TimeInstructionSets(FleetStore& store, const FleetQuery& query, std::string_view place, const AddRow& add) {
  std::vector<int64_t> targets = hwy::SupportedAndGeneratedTargets();
  std::ranges::reverse(targets);
  const absl::Cleanup restore = [] { hwy::SetSupportedTargetsForTest(0); };
  std::optional<double> base_seconds;
  for (const int64_t target : targets) {
    hwy::SetSupportedTargetsForTest(target);
    Row row = store.Time(query, kSimdMetric);
    row.name += fmt::format("-in-{}", place);
    row.backend = base_seconds ? compute::SimdInstructionSet() : "scalar";
    base_seconds = base_seconds.value_or(row.MedianSeconds());
    AddSpeedUp(std::move(row), *base_seconds, add);
  }
}

// `options` has one thread.
void TimeThreads(const Options& options, const sim::Fleet& fleet, const storage::Options& tiers, size_t threads_max,
                 const AddRow& add) {
  std::optional<double> base_seconds;
  for (Options some = options;; some.threads = std::min(2 * some.threads, threads_max)) {
    Row row = FleetStore(some, fleet, tiers).Time(QueryNamed("headline"), kSimdMetric);
    row.name = fmt::format("threads-{}", some.threads);
    base_seconds = base_seconds.value_or(row.MedianSeconds());
    AddSpeedUp(std::move(row), *base_seconds, add);
    if (some.threads == threads_max) return;
  }
}

}  // namespace

void RunSimd(const Options& options, const AddRow& add) {
  Options all_threads = options;
  all_threads.hardware = {};
  Options one_thread = all_threads;
  one_thread.threads = 1;
  for (const bool is_in_cache : {true, false}) {
    const sim::Fleet fleet({.gpus = is_in_cache ? kGpusInCache : options.gpus.value_or(kGpusInRam),
                            .metrics = {kSimdMetric},
                            .history = HistoryOf(options.history_ms.value_or(kDayMs))});
    LogInfo(fmt::format("loading the power of {} GPUs", fleet.options().gpus));
    const TemporaryDirectory folder;
    const storage::Options tiers = {.directory = folder.path(), .warm_age_ms = kTimeMsMax};
    FleetStore(all_threads, fleet, tiers).Load(fleet.options().history.max_ms);
    {
      FleetStore store(one_thread, fleet, tiers);
      for (const std::string_view name : kSimdQueries) {
        FleetQuery query = QueryNamed(name);
        query.timed_with_json = false;  // Writing it is the same code for every instruction set.
        if (IsChosen(options, name)) TimeInstructionSets(store, query, is_in_cache ? "cache" : "ram", add);
      }
    }
    if (is_in_cache || !IsChosen(options, "headline")) continue;
    TimeThreads(one_thread, fleet, tiers, options.threads != 0 ? options.threads : UsableCores(), add);
  }
}

}  // namespace kiln::bench
