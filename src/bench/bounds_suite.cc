#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>

#include "base/allocator.h"
#include "base/log.h"
#include "bench/fleet_store.h"
#include "bench/peak_watch.h"
#include "bench/suites.h"
#include "storage/ram_shares.h"

namespace kiln::bench {
namespace {

constexpr sim::Metric kBoundsMetric = sim::Metric::kPower;
constexpr size_t kBoundsGpusPerCore = 40;
constexpr uint64_t kTimesTheBudgets = 10;
constexpr int64_t kRounds = 4;

// What the fleet's history would take as blocks, judged by that of a few of its GPUs.
uint64_t NativeBytes(const Options& options, sim::FleetOptions fleet) {
  const size_t gpus = fleet.gpus;
  fleet.gpus = std::min<size_t>(gpus, 128);
  const sim::Fleet few(fleet);
  FleetStore store(options, few);
  store.Load(fleet.history.max_ms);
  uint64_t bytes = 0;
  for (const storage::TierUsage& tier : store.store().status().tiers) bytes += tier.bytes;
  return bytes * gpus / fleet.gpus;
}

}  // namespace

void RunBounds(const Options& options, const AddRow& add) {
  const int64_t length_ms = options.history_ms.value_or(4 * kDayMs);
  const TimeRange history = HistoryOf(length_ms);
  const sim::Fleet fleet({.gpus = options.gpus.value_or(kBoundsGpusPerCore * std::min<size_t>(UsableCores(), 16)),
                          .metrics = {kBoundsMetric},
                          .history = history});
  const uint64_t native_bytes = NativeBytes(options, fleet.options());
  const uint64_t hot_bytes = options.hardware.accelerator ? native_bytes / kTimesTheBudgets / 2 : 0;
  const uint64_t warm_bytes = native_bytes / kTimesTheBudgets - hot_bytes;
  Row row = {
      .name = "ten-times",
      .work = fmt::format("{} of {} GPUs x {} every 1s, written live, with {} queries over all of it",
                          sim::MetricName(kBoundsMetric), fleet.options().gpus, FormatDuration(length_ms), kRounds)};
  LogInfo("writing " + row.work);

  KeepFreedMemoryForReuse(storage::RamShares({.threads = options.threads, .warm_bytes = warm_bytes}).kept_bytes);
  malloc_trim(0);  // Or the store would grow unseen into what earlier work has freed.
  const PeakWatch anonymous(AnonymousBytes);
  const PeakWatch mapped(MappedBytes);
  const PeakWatch resident([] { return AnonymousBytes() + MappedBytes(); });
  // No age is reached, so that only the budgets move blocks. A small fleet gets a small head, or it would all stay
  // there.
  FleetStore store(options, fleet,
                   {.hot_age_ms = length_ms,
                    .warm_age_ms = length_ms,
                    .hot_bytes = hot_bytes,
                    .warm_bytes = warm_bytes,
                    .head_bytes_min = std::min(storage::Options().head_bytes_min, warm_bytes / 2)});
  const auto usage = [&](compute::Tier tier) { return store.store().status().tiers[static_cast<size_t>(tier)]; };
  const PeakWatch head([&] { return usage(compute::Tier::kHead).bytes; });
  const PeakWatch hot([&] { return usage(compute::Tier::kHot).bytes; });

  const Stopwatch stopwatch;
  for (int64_t round = 0; round < kRounds; ++round) {
    const int64_t until_ms = history.min_ms + length_ms * (round + 1) / kRounds - 1;
    store.Write({history.min_ms + length_ms * round / kRounds, until_ms}, 10 * kMinuteMs);
    store.Check({.window_ms = kHourMs, .step_ms = kHourMs}, kBoundsMetric, {.max_ms = until_ms});
  }
  row.seconds = {stopwatch.Seconds()};
  row.samples = store.StoredSamples();
  const auto note = [&](std::string name, auto amount) {
    row.figures.push_back({std::move(name), static_cast<double>(amount)});
  };
  note("native_bytes", native_bytes);
  note("cold_samples", usage(compute::Tier::kCold).samples);
  note("hot_budget_bytes", hot_bytes);
  note("peak_hot_bytes", hot.PeakGrowth());
  note("warm_budget_bytes", warm_bytes);
  note("peak_head_bytes", head.PeakGrowth());
  note("peak_anonymous_bytes", anonymous.PeakGrowth());
  note("peak_mapped_bytes", mapped.PeakGrowth());
  note("peak_resident_bytes", resident.PeakGrowth());
  KeepFreedMemoryForReuse();
  add(std::move(row));
}

}  // namespace kiln::bench
