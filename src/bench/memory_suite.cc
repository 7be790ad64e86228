#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "bench/fleet_store.h"
#include "bench/suites.h"

namespace kiln::bench {
namespace {

constexpr size_t kFastSeries = 100'000;
constexpr size_t kSlowSeriesPerFast = 10;
constexpr uint64_t kRoomPerSeries = 12 << 10;  // With the simulator's own labels, and the blocks.

// Resident memory that no file backs, so sealed blocks, which are mapped, do not count.
int64_t AnonymousBytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (int64_t kib = 0; word == "RssAnon:" && status >> kib) return kib * 1024;
  }
  throw Error(ErrorKind::kUnavailable, "/proc/self/status does not give RssAnon");
}

// Follows the growth of anonymous memory from when it was made.
class MemoryWatch {
 public:
  int64_t Growth() const { return AnonymousBytes() - baseline_; }
  int64_t PeakGrowth() const { return std::max(peak_.load(), Growth()); }

 private:
  int64_t baseline_ = AnonymousBytes();
  std::atomic<int64_t> peak_ = 0;
  std::jthread poller_{[this](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(10))) peak_ = PeakGrowth();
  }};
};

Row Measure(const Options& options, size_t series, int64_t interval_ms, int64_t scrapes) {
  const int64_t length_ms = options.history_ms.value_or(scrapes * interval_ms);
  const sim::Fleet fleet(
      {.gpus = CeilDiv(series, sim::AllMetrics().size()), .interval_ms = interval_ms, .history = HistoryOf(length_ms)});
  const std::string work = fmt::format("{} live series, {} samples each, every {}", fleet.series().size(),
                                       length_ms / interval_ms, FormatDuration(interval_ms));
  LogInfo("writing " + work);

  malloc_trim(0);  // Or the store would grow unseen into what earlier work has freed.
  const MemoryWatch watch;
  FleetStore store(options, fleet);
  const Stopwatch stopwatch;
  store.Write(fleet.options().history.min_ms, interval_ms);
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
