#include <fmt/format.h>

#include <algorithm>

#include "catalogue/xids.h"
#include "doctor/episode.h"

namespace kiln::doctor {
namespace {

// The rises of a count that follow one another closely.
struct Burst {
  Span span;
  double count = 0;
};

class IncidentFinder {
 public:
  IncidentFinder(const Case& of, uint32_t gpu, Episodes& found)
      : of_(of), number_(gpu), gpu_(of.history.gpus[gpu]), found_(found) {}

  void Run() {
    FindXids();
    FindMemoryErrors();
    FindLinkErrors();
    for (const SetAside& bad : gpu_.set_aside) {
      found_.push_back({{.kind = Kind::kBadSamples,
                         .severity = Severity::kInfo,
                         .cause = bad.origin.metric->name,
                         .evidence = {{"samples", static_cast<double>(bad.samples)}}},
                        {number_, bad.span},
                        bad.origin});
    }
  }

 private:
  // The agent's counts of faults go on after a lost GPU's readings have ended.
  Span AllBins() const { return {0, of_.history.grid.bins}; }

  std::vector<Span> RunsOfState(Measure state, bool is_set) const {
    const Track& track = gpu_[state];
    if (!track) return {};
    return RunsWhere(AllBins(), 0, [&](uint32_t bin) { return is_set ? track[bin] > 0 : track[bin] == 0; });
  }

  // With `from_zero`, what the count has at its first sample is a rise too.
  std::vector<Burst> BurstsOf(Measure measure, bool from_zero) const {
    std::vector<Burst> bursts;
    if (gpu_[measure].is_constant() && !from_zero) return bursts;
    float before = from_zero ? 0 : kUnknown;
    gpu_[measure].ForEachKnown(AllBins(), [&](uint32_t bin, float count) {
      const float rise = count - std::exchange(before, count);
      if (!(rise > 0)) return;
      if (bursts.empty() || bin - bursts.back().span.end > near_) bursts.push_back({{bin, bin}});
      bursts.back().span.end = bin + 1;
      bursts.back().count += rise;
    });
    return bursts;
  }

  // What another metric shows near a known incident of its kind only adds evidence, so the gravest must come first.
  void Add(Verdict verdict, Span span, Measure shown) {
    for (size_t i = first_found_; i < found_.size(); ++i) {
      Episode& known = found_[i];
      if (known.verdict.kind != verdict.kind || known.shown.metric == gpu_.OriginOf(shown).metric ||
          !Span{known.where.span.begin, known.where.span.end + near_}.Overlaps({span.begin, span.end + near_})) {
        continue;
      }
      for (const auto& [name, value] : verdict.evidence.figures()) known.verdict.evidence.Add(name, value);
      return;
    }
    found_.push_back({std::move(verdict), {number_, span}, gpu_.OriginOf(shown)});
  }

  void FindXids() {
    const XidEvent* earlier = nullptr;
    for (const XidEvent& event : gpu_.xids) {
      const bool is_clean_up = event.code == catalogue::kCleanUpXid;
      const auto is_its_cause = [&](const XidEvent& other) {
        return other.code != event.code && other.bin == event.bin;
      };
      if (is_clean_up &&
          ((earlier != nullptr && event.bin - earlier->bin <= near_) || std::ranges::any_of(gpu_.xids, is_its_cause)))
        continue;
      earlier = &event;
      const bool is_fatal = std::ranges::count(of_.settings.fatal_xids, event.code) > 0;
      const std::string_view meaning = catalogue::MeaningOfXid(event.code);
      Verdict verdict = {
          .kind = Kind::kXid,
          .severity = is_fatal      ? Severity::kCritical
                      : is_clean_up ? Severity::kInfo
                                    : Severity::kWarning,
          .cause = fmt::format("xid_{}", event.code),
          .summary = fmt::format("XID {}{}{}{}.", event.code, meaning.empty() ? "" : ": ", meaning,
                                 event.is_dated ? "" : ", at or before the first sample"),
          .action = is_fatal
                        ? "Drain the node and reset the GPU. If it comes back, have the card checked."
                        : "Look at the program that ran then. If other programs cause it too, have the card checked.",
          .evidence = {{"xid", event.code}}};
      found_.push_back({std::move(verdict), {number_, {event.bin, event.bin + 1}}, event.origin});
    }
    for (const Span run : RunsOfState(Measure::kHealthy, false)) {
      Add({Kind::kXid,
           Severity::kCritical,
           "unhealthy",
           "The exporter calls the GPU unhealthy.",
           "Drain the node, and look for the cause in the kernel's log.",
           {{"health", 0}},
           IsOver(Measure::kHealthy, run)},
          run, Measure::kHealthy);
    }
  }

  bool IsOver(Measure state, Span run) const { return IsKnown(gpu_[state].Max({run.end, AllBins().end})); }

  void FindMemoryErrors() {
    using enum Measure;
    const auto add = [&](Severity severity, std::string cause, std::string summary, std::string action,
                         Evidence evidence, Span span, Measure shown, std::optional<bool> is_resolved = {}) {
      evidence.Add("remapped_rows", gpu_[kRemappedRows].Max(span));
      Add({Kind::kMemoryErrors, severity, std::move(cause), std::move(summary), std::move(action), std::move(evidence),
           is_resolved},
          span, shown);
    };
    for (const Span run : RunsOfState(kRemapFailed, true)) {
      add(Severity::kCritical, "remap_failed", "A bad row of memory could not be remapped.",
          "Drain the node and replace the GPU.", {}, run, kRemapFailed, IsOver(kRemapFailed, run));
    }
    for (const Span run : RunsOfState(kRemapPending, true)) {
      const bool is_over = IsOver(kRemapPending, run);
      add(is_over ? Severity::kInfo : Severity::kCritical, "reset_needed",
          is_over ? "A bad row of memory needed a reset, and has been remapped since."
                  : "A bad row of memory waits to be remapped.",
          is_over ? "Nothing: the reset resolved it." : "Drain the GPU and reset it.", {}, run, kRemapPending, is_over);
    }
    for (const Measure measure : {kUncorrectedErrors, kUncorrectedErrorsEver, kRemappedRows}) {
      for (const Burst& burst : BurstsOf(measure, /*from_zero=*/measure == kUncorrectedErrors)) {
        add(Severity::kCritical, "uncorrected", "Memory had errors that could not be corrected.",
            "Drain the GPU and reset it, and distrust what it computed then.", {{"uncorrected_errors", burst.count}},
            burst.span, measure);
      }
    }
    if (!gpu_[kRemapPending] && gpu_[kRemappedRows][gpu_.span.begin] > 0) {
      add(Severity::kInfo, "remapped",
          "Rows of memory were remapped for uncorrected errors, at or before the first sample.",
          fmt::format("Collect {} to learn whether it still needs a reset.", catalogue::FieldOf(kRemapPending)), {},
          {gpu_.span.begin, gpu_.span.begin + 1}, kRemappedRows);
    }
    for (const Burst& burst : BurstsOf(kCorrectedErrors, is_snapshot_)) {
      if (burst.count < of_.limits.corrected_errors_min) continue;
      add(Severity::kWarning, "corrected", "Memory had many errors, which were corrected.",
          "Watch it: these often come before errors that cannot be corrected.", {{"corrected_errors", burst.count}},
          burst.span, kCorrectedErrors);
    }
  }

  void FindLinkErrors() {
    using enum Measure;
    for (const auto& [measure, figure] : {std::pair<Measure, std::string_view>(kNvlinkRecoveries, "nvlink_recoveries"),
                                          {kNvlinkFlitErrors, "nvlink_flit_errors"},
                                          {kNvlinkDataErrors, "nvlink_data_errors"},
                                          {kNvlinkReplays, "nvlink_replays"},
                                          {kPcieReplays, "pcie_replays"}}) {
      const bool is_pcie = measure == kPcieReplays;
      for (const Burst& burst : BurstsOf(measure, is_snapshot_)) {
        if (burst.count < (measure == kNvlinkRecoveries ? 1 : of_.limits.link_errors_min)) continue;
        Add({Kind::kLinkErrors,
             Severity::kWarning,
             is_pcie ? "pcie" : "nvlink",
             is_pcie ? "The PCIe link had to send packets again." : "An NVLink had errors.",
             is_pcie ? "Reseat the card, and check its riser and slot."
                     : "Reset the GPU. If they go on, check the baseboard or bridge.",
             {{figure, burst.count}}},
            burst.span, measure);
      }
    }
    FindNarrowLink(kLinkWidth, kLinkWidthMax, "pcie_lanes", "pcie_lanes_max");
    if (!is_snapshot_) FindNarrowLink(kLinkGeneration, kLinkGenerationMax, "pcie_generation", "pcie_generation_max");
  }

  // An idle card slows its link down by itself.
  void FindNarrowLink(Measure now, Measure best, std::string_view now_figure, std::string_view best_figure) {
    const double most = std::fmax(gpu_[best].Max(gpu_.span), gpu_[now].Max(gpu_.span));
    const auto is_narrow = [&](uint32_t bin) {
      return gpu_[now][bin] > 0 && gpu_[now][bin] < most && gpu_.Busy(bin) >= 0.3F;
    };
    if (!IsKnown(most)) return;
    for (const Span run :
         is_snapshot_ ? RunsWhere(gpu_.span, near_, is_narrow) : of_.LastingRuns(gpu_, gpu_.span, is_narrow)) {
      Add({Kind::kLinkErrors,
           Severity::kWarning,
           "pcie_degraded",
           "The PCIe link is narrower or slower than it can be.",
           "Reseat the card, and check its riser and slot.",
           {{now_figure, gpu_[now].Max(run)}, {best_figure, most}}},
          run, now);
    }
  }

  const Case& of_;
  const uint32_t number_;
  const Gpu& gpu_;
  Episodes& found_;
  const size_t first_found_ = found_.size();
  const uint32_t near_ = of_.Lasting(gpu_);
  // Too short to see a count rise, so what it has counted since the driver was loaded must do.
  const bool is_snapshot_ = !of_.Lasts(gpu_, gpu_.span);
};

}  // namespace

void FindIncidents(const Case& of, uint32_t gpu, Episodes& found) { IncidentFinder(of, gpu, found).Run(); }

}  // namespace kiln::doctor
