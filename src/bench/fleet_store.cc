#include "bench/fleet_store.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "bench/churn.h"
#include "promql/result_json.h"
#include "tuning/tuner.h"

namespace kiln::bench {
namespace {

constexpr int64_t kEndMs = 1'767'271'400'000;  // 2026-01-01T12:43:20Z
constexpr size_t kGpusPerWrite = 2048;
// Unless told how often, a query is run until it has had this long, within these counts.
constexpr double kQuerySeconds = 1;
constexpr size_t kRepeatsMin = 5;
constexpr size_t kRepeatsMax = 51;

class HistoryUntil : public History {
 public:
  HistoryUntil(const History& whole, int64_t until_ms) : whole_(whole), until_ms_(until_ms), series_(whole.series()) {
    for (Series& series : series_) series.range.max_ms = until_ms;
  }
  const std::vector<Series>& series() const override { return series_; }
  void Read(size_t series, TimeRange range, Samples& samples) const override {
    whole_.Read(series, {range.min_ms, std::min(range.max_ms, until_ms_)}, samples);
  }

 private:
  const History& whole_;
  int64_t until_ms_;
  std::vector<Series> series_;
};

class CountingSink : public Sink {
 public:
  explicit CountingSink(Sink& next) : next_(next) {}
  void Write(const Batch& batch) override {
    next_.Write(batch);
    samples_ += batch.samples();
  }
  uint64_t samples() const { return samples_; }

 private:
  Sink& next_;
  std::atomic<uint64_t> samples_ = 0;
};

}  // namespace

TimeRange HistoryOf(int64_t length_ms) { return {kEndMs - length_ms + 1, kEndMs}; }

uint64_t DirectoryBytes(const std::filesystem::path& directory) {
  uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
    if (entry.is_regular_file()) bytes += entry.file_size();
  }
  return bytes;
}

bool IsChosen(const Options& options, std::string_view row) {
  return options.rows.empty() || std::ranges::count(options.rows, row) > 0;
}

storage::Options StoreOptionsFor(const Options& options, storage::Options tiers, const std::filesystem::path& folder) {
  tiers.directory = folder;
  tiers.accelerator = options.hardware.accelerator;
  tiers.threads = options.threads;
  if (!tiers.tuner) tiers.tuner = std::make_shared<tuning::Tuner>();
  return tiers;
}

void RequireFastestTier(const Options& options, const storage::Status& status) {
  const auto samples_in = [&](compute::Tier tier) { return status.tiers[static_cast<size_t>(tier)].samples; };
  const bool on_gpu = options.hardware.accelerator != nullptr;
  const uint64_t slow = samples_in(compute::Tier::kCold) + (on_gpu ? samples_in(compute::Tier::kWarm) : 0);
  if (slow == 0) return;
  throw Error(ErrorKind::kLimitExceeded, fmt::format("{} samples do not fit in {}; lower --gpus or --history", slow,
                                                     on_gpu ? "the GPU's memory" : "RAM"));
}

FleetStore::FleetStore(const Options& options, const sim::Fleet& fleet)
    : FleetStore(options, fleet, {.hot_age_ms = kEndMs, .warm_age_ms = kEndMs}) {}

FleetStore::FleetStore(const Options& options, const sim::Fleet& fleet, storage::Options tiers)
    : options_(options),
      fleet_(fleet),
      pool_(options.threads),
      folder_(tiers.directory.empty() ? directory_.path() : tiers.directory),
      store_(StoreOptionsFor(options, std::move(tiers), folder_)) {}

TimeRange FleetStore::HistoryIn(TimeRange range) const { return Intersection(range, fleet_.options().history); }

uint64_t FleetStore::StoredSamples() const {
  uint64_t samples = 0;
  for (const storage::TierUsage& tier : store_.status().tiers) samples += tier.samples;
  return samples;
}

void FleetStore::Load(int64_t until_ms, int64_t lifetime_ms) {
  const HistoryUntil history(fleet_, until_ms);
  churn_ = {lifetime_ms, fleet_.options().history.max_ms};
  if (lifetime_ms == 0) return store_.Load(history);
  store_.Load(ChurnedHistory(history, churn_));
}

void FleetStore::Write(TimeRange range, int64_t slice_ms) {
  const uint64_t before = StoredSamples();
  const size_t gpus = fleet_.options().gpus;
  range = HistoryIn(range);
  ChurningSink churning(store_, churn_);
  CountingSink sink(churn_.lifetime_ms == 0 ? static_cast<Sink&>(store_) : churning);
  for (int64_t from_ms = range.min_ms; from_ms <= range.max_ms; from_ms += slice_ms) {
    const TimeRange slice = {from_ms, std::min(range.max_ms, from_ms + slice_ms - 1)};
    pool_.ParallelFor(CeilDiv(gpus, kGpusPerWrite), [&](size_t i) {
      fleet_.Feed(slice, i * kGpusPerWrite, std::min(gpus, (i + 1) * kGpusPerWrite), sink);
    });
  }
  store_.Settle();
  if (const uint64_t gained = StoredSamples() - before; gained != sink.samples()) {
    throw Error(ErrorKind::kInternal, fmt::format("wrote {} samples, but the store gained {}", sink.samples(), gained));
  }
}

promql::QueryStats FleetStore::Check(const FleetQuery& query, sim::Metric metric, TimeRange range) {
  range = HistoryIn(range);
  const promql::Result result = promql::Evaluate(store_, ToPromql(query, metric, fleet_.options().gpus, range));
  CheckAnswer(query, metric, fleet_, range, ParseAnswer(promql::ResultJson(result)), pool_, churn_);
  return result.stats;
}

Row FleetStore::Time(const FleetQuery& query, sim::Metric metric, TimeRange range,
                     const std::function<void()>& prepare) {
  prepare();
  Check(query, metric, range);
  const promql::Query promql = ToPromql(query, metric, fleet_.options().gpus, HistoryIn(range));
  Row row = {.name = std::string(query.name), .work = promql.text};
  if (promql.step_ms) row.work += " at step " + FormatDuration(*promql.step_ms);
  if (!query.timed_with_json) row.work += ", before JSON";

  const Stopwatch all_runs;
  const auto enough = [&](size_t runs) {
    if (options_.repeats) return runs >= *options_.repeats;
    return runs >= kRepeatsMax || (runs >= kRepeatsMin && all_runs.Seconds() >= kQuerySeconds);
  };
  while (!enough(row.seconds.size())) {
    prepare();
    const Stopwatch stopwatch;
    const promql::Result result = promql::Evaluate(store_, promql);
    if (query.timed_with_json) promql::ResultJson(result);
    row.seconds.push_back(stopwatch.Seconds());
    row.samples = result.stats.samples();
    if (!result.stats.scans.empty()) row.backend = result.stats.scans.front().backend;
  }
  return row;
}

void FleetStore::AddShareOfCeiling(const FleetQuery& query, sim::Metric metric, Row& row) {
  promql::Query promql = ToPromql(query, metric, fleet_.options().gpus, fleet_.options().history);
  promql.explains = true;
  const promql::Result result = promql::Evaluate(store_, promql);
  double bytes = 0;
  double seconds_at_ceiling = 0;
  for (const promql::PlanPart& part : result.explanation) {
    for (const auto& [cost, ceiling] : part.scans) {
      if (!ceiling) return;
      bytes += static_cast<double>(cost.bytes);
      seconds_at_ceiling += static_cast<double>(cost.bytes) / *ceiling;
    }
  }
  row.figures.push_back({"bytes_read", bytes});
  row.figures.push_back({"share_of_ceiling", seconds_at_ceiling / row.MedianSeconds()});
}

}  // namespace kiln::bench
