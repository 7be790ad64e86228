#include "storage/tuned_query.h"

#include <algorithm>
#include <exception>
#include <numeric>

#include "tuning/tuner.h"

namespace kiln::storage {
namespace {

using compute::WindowFunction;

static_assert(tuning::FactsOf(tuning::Knob::kLaunchWindows).pinned.max == compute::kTileStepsMax);

// Roughly, on one core. Only the proportions matter, since the cost models learn the scale.
constexpr double kSecondsPerSeries = 200e-9;
constexpr double kSecondsPerCell = 40e-9;
double SecondsPerSample(WindowFunction function) {
  if (function <= WindowFunction::kPresent) return 0;
  if (function <= WindowFunction::kMax) return 0.4e-9;
  if (function <= WindowFunction::kResets) return 1e-9;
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
  if (!query_ || std::uncaught_exceptions() > 0) return;
  outcome_.seconds = stopwatch_.Seconds();
  options_.tuner->crossover.Record(*query_, outcome_);
}

bool TunedQuery::ChoosesGpu(const tuning::Crossover::Query& query) {
  if (!options_.tuner) return query.series >= options_.accelerated_series_min;
  outcome_.on_gpu = options_.tuner->crossover.ChoosesGpu(query);
  query_ = query;
  stopwatch_ = {};
  return outcome_.on_gpu;
}

compute::Matrix TunedQuery::Scan(compute::Backend& backend, const compute::ScanInput& input, compute::ScanSpec spec,
                                 compute::ScanCounts& counts) {
  if (!query_) return backend.Scan(input, spec, counts);
  tuning::LaunchTuner& tuner = options_.tuner->launch;
  const tuning::LaunchTuner::Scan launch = LaunchOf(input.series.size(), spec);
  // A function without a state always has a thread for each window.
  if (backend.name() == "cuda" && spec.function < WindowFunction::kQuantile) spec.tile_steps = tuner.Choose(launch);

  const uint64_t samples_before = SamplesOf(counts);
  const Stopwatch stopwatch;
  compute::Matrix matrix = backend.Scan(input, spec, counts);
  tuner.Record(launch, spec.tile_steps, stopwatch.Seconds());

  outcome_.steps = std::max(outcome_.steps, launch.steps);
  outcome_.work += static_cast<double>(launch.series) * (kSecondsPerSeries + kSecondsPerCell * spec.windows.steps) +
                   static_cast<double>(SamplesOf(counts) - samples_before) * SecondsPerSample(spec.function);
  return matrix;
}

}  // namespace kiln::storage
