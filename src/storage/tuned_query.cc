#include "storage/tuned_query.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <numeric>

#include "tuning/crowd.h"
#include "tuning/tuner.h"

namespace kiln::storage {
namespace {

using compute::WindowFunction;

static_assert(tuning::FactsOf(tuning::Knob::kLaunchWindows).pinned.max == compute::kTileStepsMax);

// All stores of a process share its cores and its cards, of which a scan takes all.
constinit std::atomic<uint64_t> tuned_queries_running = 0;
constinit tuning::CardTraffic card_traffic;

// Roughly, on one core. The cost models learn the scale, but a query among others is charged by these as they are.
constexpr double kSecondsPerSeries = 200e-9;
constexpr double kSecondsPerCell = 40e-9;
double SecondsPerSample(WindowFunction function) {
  if (function <= WindowFunction::kPresent) return 0;
  if (function <= WindowFunction::kMax) return 0.4e-9;
  if (function <= WindowFunction::kShareWithBits) return 1e-9;
  return function <= WindowFunction::kPrediction ? 4e-9 : 12e-9;
}

uint64_t SamplesOf(const compute::ScanCounts& counts) {
  return std::reduce(counts.samples.begin(), counts.samples.end());
}

tuning::LaunchTuner::Scan LaunchOf(size_t rows, const compute::ScanSpec& spec) {
  const compute::Windows& windows = spec.windows;
  tuning::Kind kind;
  kind.Add(static_cast<uint64_t>(spec.function)).Add(spec.grouping != nullptr ? 1 : 0);
  kind.AddSize(windows.range_ms).AddSize(windows.step_ms);
  return {kind, rows, windows.steps, compute::TileStepsBySize(rows, windows.steps)};
}

}  // namespace

TunedQuery::~TunedQuery() {
  if (!query_) return;
  const uint64_t running = tuned_queries_running--;
  if (std::uncaught_exceptions() > 0) return;
  outcome_.seconds = stopwatch_.Seconds();
  options_.tuner->crossover.Record(*query_, tuning::Charged(outcome_, running));
}

bool TunedQuery::ChoosesGpu(const tuning::Crossover::Query& query) {
  if (!options_.tuner) return query.series >= options_.accelerated_series_min;
  outcome_.on_gpu = options_.tuner->crossover.ChoosesGpu(query);
  query_ = query;
  ++tuned_queries_running;
  stopwatch_ = {};
  return outcome_.on_gpu;
}

compute::Matrix TunedQuery::Scan(const compute::Backend& backend, size_t rows, compute::ScanSpec spec,
                                 const compute::ScanCounts& counts,
                                 absl::FunctionRef<compute::Matrix(const compute::ScanSpec&)> scan) {
  if (!query_) return scan(spec);
  std::optional<tuning::CardVisit> visit;
  if (backend.name() == "cuda") visit.emplace(card_traffic, options_.tuner->launch);
  const tuning::LaunchTuner::Scan launch = LaunchOf(rows, spec);
  // A function without a state always has a thread for each window.
  if (visit && spec.function < WindowFunction::kQuantile) spec.tile_steps = visit->Choose(launch);

  const uint64_t samples_before = SamplesOf(counts);
  const Stopwatch stopwatch;
  compute::Matrix matrix = scan(spec);
  if (visit) visit->Record(launch, spec.tile_steps, stopwatch.Seconds());

  outcome_.steps = std::max(outcome_.steps, launch.steps);
  outcome_.work += static_cast<double>(launch.series) * (kSecondsPerSeries + kSecondsPerCell * spec.windows.steps) +
                   static_cast<double>(SamplesOf(counts) - samples_before) * SecondsPerSample(spec.function);
  return matrix;
}

}  // namespace kiln::storage
