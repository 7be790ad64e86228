#include <algorithm>
#include <array>

#include "doctor/activity.h"
#include "doctor/episode.h"

namespace kiln::doctor {
namespace {

// The measure whose graph shows a condition best, of those that are collected.
Origin ShownFor(Kind kind, const Gpu& gpu) {
  using enum Measure;
  const auto first_of = [&](std::initializer_list<Measure> measures) {
    for (const Measure measure : measures) {
      if (gpu[measure]) return gpu.OriginOf(measure);
    }
    return gpu.OriginOf(gpu[kUtilization] ? kUtilization : gpu[kEngine] ? kEngine : kSm);
  };
  switch (kind) {
    case Kind::kLaunchBound:
      return first_of({kSm});
    case Kind::kTransferBound:
      return first_of(
          {gpu[kPcieSent].Mean(gpu.span) > gpu[kPcieReceived].Mean(gpu.span) ? kPcieSent : kPcieReceived, kPcieSent});
    case Kind::kCommunicationBound:
      return first_of({kNvlinkSent, kNvlinkBoth, kPcieSent});
    case Kind::kMemoryBound:
      return first_of({kDram, kMemoryBusy});
    case Kind::kNoTensorCores:
      return first_of({kTensor});
    case Kind::kHung:
      return first_of({kPower, kDram, kMemoryBusy});
    default:
      return first_of({});
  }
}

// Gives each bin to one condition at most. Those that one bin shows, and that have sharp edges, go first. The others
// are judged by means over half the least duration, in the time that is left.
class WorkloadFinder {
 public:
  WorkloadFinder(const Case& of, uint32_t gpu, Episodes& found)
      : of_(of), number_(gpu), gpu_(of.history.gpus[gpu]), found_(found), is_free_(gpu_.seen), kinds_(gpu_.span.end) {
    for (uint32_t bin = gpu_.span.begin; bin < gpu_.span.end; ++bin) kinds_[bin] = KindOver({bin, bin + 1});
  }

  void Run() {
    FindFrozen();
    FindSolid(Kind::kHung);
    for (const Span span : FreeSpans()) {
      const size_t first = found_.size();
      FindLeaks(of_, {number_, span}, found_);
      for (size_t i = first; i < found_.size(); ++i) Claim(found_[i].where.span);
    }
    FindSolid(Kind::kIdle);
    for (const Span span : FreeSpans()) FindSmoothed(span);
  }

 private:
  std::optional<Kind> KindOver(Span span) const { return Classify(meter_.Over(span), ratings_, of_.limits); }

  std::vector<Span> FreeSpans() const {
    std::vector<Span> spans = RunsWhere(gpu_.span, 0, [&](uint32_t bin) { return is_free_[bin]; });
    std::erase_if(spans, [&](Span span) { return !of_.Lasts(gpu_, span); });
    return spans;
  }

  void Claim(Span span) { std::fill(is_free_.begin() + span.begin, is_free_.begin() + span.end, false); }

  // A card that draws power must use energy. Equal readings alone prove nothing.
  void FindFrozen() {
    const Track& power = gpu_[Measure::kPower];
    const auto stands_still = [&](uint32_t bin) {
      return gpu_[Measure::kEnergy][bin] == 0 && power[bin] > 0 &&
             (bin == 0 || !(std::abs(power[bin] - power[bin - 1]) > 0));
    };
    if (!gpu_[Measure::kEnergy]) return;
    for (Span run : RunsWhere(gpu_.span, 0, stands_still)) {
      // The first frozen reading still rose from the one before it.
      if (run.begin > gpu_.span.begin && power[run.begin - 1] == power[run.begin]) --run.begin;
      if (!of_.Lasts(gpu_, run) || run.size() < 4 * gpu_.spacing) continue;
      Claim(run);
      found_.push_back({{.kind = Kind::kFrozenTelemetry, .evidence = {{"power_watts", power[run.begin]}}},
                        {number_, run},
                        gpu_.OriginOf(Measure::kPower)});
    }
  }

  void FindSolid(Kind kind) {
    const auto holds = [&](uint32_t bin) { return kinds_[bin] == kind; };
    for (const Span span : FreeSpans()) {
      for (const Span run : of_.LastingRuns(gpu_, span, holds)) {
        // What was bridged may be real work, between the waits of a starved GPU.
        for (const Span part : KindOver(run) == kind ? std::vector{run} : RunsWhere(run, 0, holds)) {
          if (of_.Lasts(gpu_, part)) Report(kind, part);
        }
      }
    }
  }

  void FindSmoothed(Span span) {
    const uint32_t reach = std::max(of_.Lasting(gpu_) / 4, gpu_.spacing);
    std::vector<std::optional<Kind>> smoothed(span.end);
    std::vector<bool> is_nearly_starved(span.end);
    uint32_t present = 0;
    for (uint32_t bin = span.begin; bin < span.end; ++bin) {
      const Activity activity = meter_.Over(span.Within({bin - std::min(bin, reach), bin + reach + 1}));
      smoothed[bin] = Classify(activity, ratings_, of_.limits);
      is_nearly_starved[bin] = !smoothed[bin] && activity.busy < (1 + of_.limits.starved_busy_max) / 2;
      if (smoothed[bin] == Kind::kIdle) smoothed[bin] = Kind::kInputStarved;  // Too short to be idle: a long wait.
      if (smoothed[bin]) present |= 1U << static_cast<int>(*smoothed[bin]);
    }
    for (const Kind kind : {Kind::kTransferBound, Kind::kCommunicationBound, Kind::kMemoryBound, Kind::kNoTensorCores,
                            Kind::kLaunchBound, Kind::kInputStarved}) {
      if ((present >> static_cast<int>(kind) & 1) == 0) continue;
      // A starved GPU's readings are noisy, so those that stray upwards do not divide a run that is starved as a whole.
      if (kind == Kind::kInputStarved) {
        ReportRuns(kind, span, reach, [&](uint32_t bin) { return smoothed[bin] == kind || is_nearly_starved[bin]; });
      }
      ReportRuns(kind, span, reach, [&](uint32_t bin) { return smoothed[bin] == kind; });
    }
  }

  template <typename Holds>
  void ReportRuns(Kind kind, Span span, uint32_t reach, Holds&& holds) {
    for (const Span free : RunsWhere(span, 0, [&](uint32_t bin) { return is_free_[bin]; })) {
      for (const Span rough : RunsWhere(free, of_.Bridge(gpu_), holds)) {
        const Span run = Sharpen(kind, rough, free, reach);
        if (of_.Lasts(gpu_, run) && KindOver(run) == kind && IsSteady(kind, run)) Report(kind, run);
      }
    }
  }

  // Means blur the edges of a run, so single bins decide those.
  Span Sharpen(Kind kind, Span run, Span bounds, uint32_t reach) const {
    const auto fits = [&](uint32_t bin) {
      return is_free_[bin] && (kinds_[bin] == kind || (kind == Kind::kInputStarved && kinds_[bin] == Kind::kIdle));
    };
    const Span widest = bounds.Within({run.begin - std::min(run.begin, reach), run.end + reach});
    while (!run.empty() && !fits(run.begin)) ++run.begin;
    while (!run.empty() && !fits(run.end - 1)) --run.end;
    if (run.empty()) return {};
    while (run.begin > widest.begin && fits(run.begin - 1)) --run.begin;
    while (run.end < widest.end && fits(run.end)) ++run.end;
    return run;
  }

  // A GPU near the threshold crosses it now and then by chance, so the shorter the run, the further below it must be.
  // And a starved GPU works in both halves of the run. A pause beside the next job's start-up is no such pattern.
  bool IsSteady(Kind kind, Span run) const {
    if (kind != Kind::kInputStarved) return true;
    const double margin = 0.1 * of_.Lasting(gpu_) / run.size();
    if (meter_.Over(run).busy >= (1 - margin) * of_.limits.starved_busy_max) return false;
    const auto begins_within = [&](const Tenure& tenure) {
      return tenure.span.begin > run.begin && run.Has(tenure.span.begin);
    };
    if (run.size() < 2 * of_.Lasting(gpu_) && std::ranges::any_of(gpu_.tenures, begins_within)) return false;
    const uint32_t middle = run.begin + run.size() / 2;
    const auto works = [&](Span half) { return KindOver(half) != Kind::kIdle; };
    return works({run.begin, middle}) && works({middle, run.end});
  }

  bool HoldsMemory(uint32_t bin) const { return gpu_[Measure::kMemoryUsed][bin] >= held_mib_min_; }

  // Cut where the owners change, or an idle GPU's memory, if both sides last by themselves.
  std::vector<Span> PiecesOf(Kind kind, Span run) const {
    std::vector<uint32_t> cuts;
    for (const Tenure& tenure : gpu_.tenures) {
      if (tenure.span.Overlaps(run)) cuts.insert(cuts.end(), {tenure.span.begin, tenure.span.end});
    }
    for (uint32_t bin = run.begin + 1; kind == Kind::kIdle && bin < run.end; ++bin) {
      if (HoldsMemory(bin) != HoldsMemory(bin - 1)) cuts.push_back(bin);
    }
    std::ranges::sort(cuts);
    std::vector<Span> pieces = {run};
    for (const uint32_t cut : cuts) {
      if (!of_.Lasts(gpu_, {pieces.back().begin, cut}) || !of_.Lasts(gpu_, {cut, run.end})) continue;
      pieces.back().end = cut;
      pieces.push_back({cut, run.end});
    }
    return pieces;
  }

  void Report(Kind kind, Span run) {
    Claim(run);
    for (const Span piece : PiecesOf(kind, run)) {
      const Activity activity = meter_.Over(piece);
      Verdict verdict = {.kind = kind, .evidence = EvidenceOf(activity)};
      verdict.evidence.Add("memory_used_mib", gpu_[Measure::kMemoryUsed].Mean(piece));
      uint32_t holding = 0;
      for (uint32_t bin = piece.begin; kind == Kind::kIdle && bin < piece.end; ++bin)
        holding += HoldsMemory(bin) ? 1 : 0;
      if (2 * holding > piece.size()) verdict.kind = Kind::kIdleHoldingMemory;
      if (kind == Kind::kMemoryBound) verdict.severity = Severity::kInfo;
      if (kind == Kind::kHung) {
        verdict.severity = Severity::kCritical;
        const Span before = {run.begin - std::min(run.begin, of_.Lasting(gpu_)), run.begin};
        verdict.evidence.Add("power_before_watts", gpu_[Measure::kPower].Mean(before));
      }
      found_.push_back({std::move(verdict), {number_, piece}, ShownFor(kind, gpu_), LostShare(kind, activity)});
    }
  }

  const Case& of_;
  const uint32_t number_;
  const Gpu& gpu_;
  Episodes& found_;
  const ActivityMeter meter_{gpu_};
  const Ratings ratings_ = {gpu_.RatedWatts(), gpu_[Measure::kPower].Max(gpu_.span),
                            gpu_.card == nullptr ? kUnknown : gpu_.card->pcie_bytes};
  const double held_mib_min_ = std::min(of_.limits.held_memory_mib_min, KnownOr(gpu_.MemoryMib() / 20, HUGE_VAL));
  std::vector<bool> is_free_;
  std::vector<std::optional<Kind>> kinds_;  // Of each bin by itself.
};

}  // namespace

void FindWorkload(const Case& of, uint32_t gpu, Episodes& found) { WorkloadFinder(of, gpu, found).Run(); }

}  // namespace kiln::doctor
