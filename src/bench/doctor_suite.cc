#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/log.h"
#include "bench/accuracy.h"
#include "bench/fleet_store.h"
#include "bench/suites.h"
#include "doctor/doctor.h"
#include "doctor/report.h"
#include "sim/troubled_fleet.h"

namespace kiln::bench {
namespace {

// A finding or a trouble.
struct Claim {
  doctor::Kind kind;
  std::vector<std::string> gpus;
  TimeRange times;
};

// One regression may be of a whole fleet, so each of its cards is judged.
void AddGpu(std::vector<Claim>& claims, std::string gpu) {
  const Claim& last = claims.back();
  if (last.kind == doctor::Kind::kRegression && !last.gpus.empty()) claims.push_back({last.kind, {}, last.times});
  claims.back().gpus.push_back(std::move(gpu));
}

class ClaimIndex {
 public:
  explicit ClaimIndex(std::span<const Claim> claims) {
    for (const Claim& claim : claims) {
      for (const std::string& gpu : claim.gpus) times_[{claim.kind, gpu}].push_back(claim.times);
    }
  }

  bool BearsOut(const Claim& claim) {
    const bool is_stretch = claim.kind < doctor::Kind::kRegression;
    const int64_t slack_ms = is_stretch ? 0 : 2 * kMinuteMs;
    const size_t agreeing = std::ranges::count_if(claim.gpus, [&](const std::string& gpu) {
      int64_t common_ms = 0;
      for (const TimeRange other : times_[{claim.kind, gpu}]) {
        common_ms += std::max<int64_t>(
            0, std::min(other.max_ms, claim.times.max_ms) - std::max(other.min_ms, claim.times.min_ms) + slack_ms);
      }
      return common_ms > (is_stretch ? (claim.times.max_ms - claim.times.min_ms) / 2 : 0);
    });
    return 2 * agreeing > claim.gpus.size();
  }

 private:
  std::map<std::pair<doctor::Kind, std::string>, std::vector<TimeRange>> times_;
};

}  // namespace

std::array<Accuracy, doctor::kKindNames.size()> Score(std::span<const doctor::Finding> findings,
                                                      std::span<const sim::Trouble> truth, int64_t min_duration_ms) {
  std::vector<Claim> reported;
  for (const doctor::Finding& finding : findings) {
    reported.push_back({finding.verdict.kind, {}, finding.times});
    for (const doctor::GpuName& gpu : finding.gpus) AddGpu(reported, gpu.host + ":" + gpu.index);
  }
  std::vector<Claim> planted;
  for (const sim::Trouble& trouble : truth) {
    const auto* name = std::ranges::find(doctor::kKindNames, trouble.kind);
    KILN_CHECK(name != doctor::kKindNames.end());
    planted.push_back({static_cast<doctor::Kind>(name - doctor::kKindNames.begin()), {}, trouble.times});
    for (const uint32_t gpu : trouble.gpus) {
      AddGpu(planted, fmt::format("{}:{}", sim::HostName(gpu / sim::kGpusPerHost), gpu % sim::kGpusPerHost));
    }
  }

  std::array<Accuracy, doctor::kKindNames.size()> scores;
  for (ClaimIndex index(planted); const Claim& claim : reported) {
    Accuracy& score = scores[static_cast<size_t>(claim.kind)];
    ++score.reported;
    score.right += index.BearsOut(claim) ? 1 : 0;
  }
  for (ClaimIndex index(reported); const Claim& claim : planted) {
    if (MustLast(claim.kind) && claim.times.max_ms - claim.times.min_ms < min_duration_ms) continue;
    Accuracy& score = scores[static_cast<size_t>(claim.kind)];
    ++score.planted;
    score.found += index.BearsOut(claim) ? 1 : 0;
  }
  return scores;
}

void RunDoctor(const Options& options, const AddRow& add) {
  const bool on_gpu = options.hardware.accelerator != nullptr;
  const int64_t interval_ms = (on_gpu ? 1 : 15) * kSecondMs;
  const int64_t length_ms = options.history_ms.value_or(kDayMs);
  const sim::StoryOptions story = {options.gpus.value_or(on_gpu ? 10'000 : 1'000), HistoryOf(length_ms)};
  const std::string work = fmt::format("{} fields of {} GPUs x {} every {}", sim::TroubledFleet::kFields, story.gpus,
                                       FormatDuration(length_ms), FormatDuration(interval_ms));
  LogInfo("loading " + work);

  const TemporaryDirectory directory;
  storage::Options kept_hot = {.hot_age_ms = story.history.max_ms, .warm_age_ms = story.history.max_ms};
  storage::Store store(StoreOptionsFor(options, std::move(kept_hot), directory.path()));
  const Stopwatch loading;
  const sim::TroubledFleet fleet(story, interval_ms, interval_ms);
  store.Load(fleet);
  store.Settle();
  Row load = {.name = "load", .work = work, .seconds = {loading.Seconds()}};
  uint64_t bytes = 0;
  for (const storage::TierUsage& tier : store.status().tiers) load.samples += tier.samples, bytes += tier.bytes;
  load.figures = {{"series", static_cast<double>(fleet.series().size())}, {"bytes", static_cast<double>(bytes)}};
  RequireFastestTier(options, store.status());
  add(std::move(load));

  ThreadPool pool(options.threads);
  const doctor::Request request = {.scope = {story.history}};
  const doctor::Diagnosis first = Examine(store, request, pool);
  Row all = {"", "findings",          "all findings and reports, to finished JSON", first.effort.backend,
             {}, first.effort.samples};
  Row reading = {"",          "reading", "of that, the scans and each GPU's history, beside the regressions",
                 all.backend, {},        all.samples};
  Row judging = {"", "rules", "of that, the rules", "", {}, all.samples};
  for (size_t run = 0; run < options.repeats.value_or(5); ++run) {
    const Stopwatch stopwatch;
    const doctor::Diagnosis diagnosis = Examine(store, request, pool);
    const size_t json_bytes = ReportJson(diagnosis, MakeReport(diagnosis, request.settings, {}, pool)).size();
    all.seconds.push_back(stopwatch.Seconds());
    reading.seconds.push_back(diagnosis.effort.seconds);
    judging.seconds.push_back(diagnosis.seconds - diagnosis.effort.seconds);
    all.figures = {{"findings", static_cast<double>(diagnosis.findings.size())},
                   {"json_bytes", static_cast<double>(json_bytes)},
                   {"bin_seconds", Seconds(diagnosis.history.grid.bin_ms)},
                   {"first_run_seconds", first.seconds}};
  }
  for (const Row& row : {all, reading, judging}) add(row);

  const auto scores = Score(first.findings, fleet.troubles(), request.settings.min_duration_ms);
  for (size_t kind = 0; kind < scores.size(); ++kind) {
    const Accuracy& score = scores[kind];
    add({.name = std::string(doctor::kKindNames[kind]),
         .work = fmt::format("{} of {} findings are right; {} of {} planted were found", score.right, score.reported,
                             score.found, score.planted),
         .samples = all.samples,
         .figures = {{"precision", score.Precision()}, {"recall", score.Recall()}}});
  }
}

}  // namespace kiln::bench
