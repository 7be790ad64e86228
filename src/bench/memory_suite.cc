#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>

#include "base/log.h"
#include "bench/fleet_store.h"
#include "bench/peak_watch.h"
#include "bench/suites.h"

namespace kiln::bench {
namespace {

constexpr size_t kFastSeries = 100'000;
constexpr size_t kSlowSeriesPerFast = 10;
constexpr uint64_t kRoomPerSeries = 12 << 10;  // With the simulator's own labels, and the blocks.

Row Measure(const Options& options, size_t series, int64_t interval_ms, int64_t scrapes) {
  const int64_t length_ms = options.history_ms.value_or(scrapes * interval_ms);
  const sim::Fleet fleet(
      {.gpus = CeilDiv(series, sim::AllMetrics().size()), .interval_ms = interval_ms, .history = HistoryOf(length_ms)});
  const std::string work = fmt::format("{} live series, {} samples each, every {}", fleet.series().size(),
                                       length_ms / interval_ms, FormatDuration(interval_ms));
  LogInfo("writing " + work);

  malloc_trim(0);  // Or the store would grow unseen into what earlier work has freed.
  const PeakWatch watch(AnonymousBytes);
  FleetStore store(options, fleet);
  const Stopwatch stopwatch;
  store.Write({}, interval_ms);
  const auto per_series = [&](int64_t bytes) {
    return static_cast<double>(bytes) / static_cast<double>(fleet.series().size());
  };
  Row row = {.name = "every-" + FormatDuration(interval_ms),
             .work = work,
             .seconds = {stopwatch.Seconds()},
             .samples = store.StoredSamples(),
             .figures = {{"final_bytes_per_series", per_series(watch.Growth())},
                         {"peak_bytes_per_series", per_series(watch.PeakGrowth())},
                         {"seals", static_cast<double>(store.store().status().seals_total)}}};
  store.Check({.window_ms = 0, .step_ms = 0}, sim::Metric::kPower);
  return row;
}

}  // namespace

void RunMemory(const Options& options, const AddRow& add) {
  const size_t series =
      options.series.value_or(std::min(kFastSeries, UsableMemoryBytes() / (kRoomPerSeries * kSlowSeriesPerFast)));
  add(Measure(options, series, kSecondMs, 2048));
  add(Measure(options, series * kSlowSeriesPerFast, 15 * kSecondMs,
              720));  // Three hours, which is longer than a block.
}

}  // namespace kiln::bench
