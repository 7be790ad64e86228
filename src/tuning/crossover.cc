#include "tuning/crossover.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "tuning/ladder.h"

namespace kiln::tuning {
namespace {

constexpr KnobFacts kCrossoverFacts = FactsOf(Knob::kCrossoverSeries);
constexpr size_t kOnCpu = 0;
constexpr size_t kOnGpu = 1;
constexpr std::array<const char*, 2> kBackendNames = {"cpu", "cuda"};

// A query that is asked only a few times stays where it is, unless there is much to gain.
constexpr uint64_t kCrossoverPatienceRuns = 24;
// The CPU can be a thousand times slower, so it gets a trial only where it is expected to be within one of these.
constexpr double kCpuTrialRatioMax = 3;
constexpr double kCpuTrialLossSecondsMax = 500e-6;

constexpr double kLearningRate = 0.25;
// Bounds what one stall can teach.
constexpr double kSurpriseMax = 3;

bool IsTunable(uint64_t series) { return series >= kCrossoverFacts.tuned.min && series < kCrossoverFacts.tuned.max; }
Kind WithSeries(const Crossover::Query& query) { return Kind(query.kind).AddSize(query.series); }

}  // namespace

void CostModel::Learn(double work, double seconds) {
  const double predicted = Predict(work);
  const double surprise = std::clamp(seconds / predicted, 1 / kSurpriseMax, kSurpriseMax);
  const double fixed_share = fixed_seconds / predicted;
  fixed_seconds *= std::pow(surprise, kLearningRate * fixed_share);
  seconds_per_work *= std::pow(surprise, kLearningRate * (1 - fixed_share));
}

bool Crossover::ChoosesGpu(const Query& query) {
  if (const std::optional<uint64_t> pinned = pin_.value()) return query.series >= *pinned;
  const bool usually = query.series >= kCrossoverFacts.usual;
  if (!IsTunable(query.series)) return usually;

  const auto make = [&] {
    return Known{query.series, Chooser(kBackendNames.size(), usually ? kOnGpu : kOnCpu, kCrossoverPatienceRuns)};
  };
  const std::lock_guard lock(mutex_);
  Known& known = kinds_.Use(WithSeries(query), make);
  std::array guesses = {models_.cpu.Predict(known.last.work), models_.gpu.Predict(known.last.work)};
  const double on_gpu = known.chooser.CostOf(kOnGpu).value_or(0);
  const double on_cpu = std::min(guesses[kOnCpu], known.chooser.CostOf(kOnCpu).value_or(guesses[kOnCpu]));
  if (on_cpu > std::max(kCpuTrialRatioMax * on_gpu, on_gpu + kCpuTrialLossSecondsMax)) {
    guesses[kOnCpu] = Chooser::kBarred;
  }
  return known.chooser.Choose(guesses) == kOnGpu;
}

void Crossover::Record(const Query& query, const Outcome& outcome) {
  if (!IsTunable(query.series) || pin_.value()) return;
  const std::lock_guard lock(mutex_);
  (outcome.on_gpu ? models_.gpu : models_.cpu).Learn(outcome.work, outcome.seconds);
  Known* const known = kinds_.Find(WithSeries(query));
  if (known == nullptr) return;
  known->last = outcome;
  RecordRun(known->chooser, outcome.on_gpu ? kOnGpu : kOnCpu, outcome.seconds, choice_);
}

Choice Crossover::choice() const {
  const std::optional<uint64_t> pinned = pin_.value();
  const std::lock_guard lock(mutex_);
  Choice choice = choice_;
  uint64_t fewest_on_gpu = kCrossoverFacts.usual;
  uint64_t most_on_cpu = 0;
  for (const Known* known : kinds_.Latest(kEvidenceMax)) {
    const Chooser& chooser = known->chooser;
    if (chooser.best() == kOnGpu) fewest_on_gpu = std::min(fewest_on_gpu, known->series);
    if (chooser.best() == kOnCpu) most_on_cpu = std::max(most_on_cpu, known->series);
    Evidence& evidence = choice.evidence.emplace_back(known->series, known->last.steps, kBackendNames[chooser.best()]);
    for (const size_t backend : {kOnCpu, kOnGpu}) {
      if (const auto cost = chooser.CostOf(backend)) {
        evidence.measured.push_back({kBackendNames[backend], *cost, chooser.RunsOf(backend)});
      }
    }
  }
  choice.is_pinned = pinned.has_value();
  choice.value = pinned.value_or(std::max(fewest_on_gpu, most_on_cpu + 1));
  return choice;
}

Crossover::Models Crossover::models() const {
  const std::lock_guard lock(mutex_);
  return models_;
}

}  // namespace kiln::tuning
