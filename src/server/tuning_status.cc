#include "server/tuning_status.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <vector>

#include "catalogue/signals.h"

namespace kiln::server {
namespace {

// For power or heat. The other reasons, such as an idle card, hold up no work.
constexpr uint64_t kThrottlingBits = 0x4 | 0x8 | 0x20 | 0x40 | 0x80;

// The JSON of each item, with commas between them.
template <typename Items, typename ToJson>
std::string Listed(const Items& items, const ToJson& to_json) {
  std::string list;
  for (const auto& item : items) list.append(list.empty() ? "" : ",").append(to_json(item));
  return list;
}

std::string EvidenceJson(const tuning::Evidence& evidence) {
  const auto measurement_json = [](const tuning::Measurement& measured) {
    return fmt::format(R"({{"setting":"{}","seconds":{:.3g},"runs":{}}})", measured.setting, measured.seconds,
                       measured.runs);
  };
  const std::string size =
      evidence.series == 0 ? "" : fmt::format(R"("series":{},"steps":{},)", evidence.series, evidence.steps);
  return fmt::format(R"({{{}"chosen":"{}","measured":[{}]}})", size, evidence.chosen,
                     Listed(evidence.measured, measurement_json));
}

std::string ChoiceJson(const tuning::Choice& choice) {
  const tuning::KnobFacts& facts = tuning::FactsOf(choice.knob);
  return fmt::format(
      R"("{}":{{"value":{},"pinned":{},"min":{},"max":{},"runs":{},"trialRuns":{},"changes":{},"evidence":[{}]}})",
      facts.name, choice.value, choice.is_pinned, facts.tuned.min, facts.tuned.max, choice.runs, choice.trial_runs,
      choice.changes, Listed(choice.evidence, EvidenceJson));
}

std::string CostModelJson(const tuning::CostModel& model) {
  return fmt::format(R"({{"fixedSeconds":{:.3g},"secondsPerWork":{:.3g}}})", model.fixed_seconds,
                     model.seconds_per_work);
}

std::string ThrottlingJson(std::optional<uint64_t> clock_events) {
  if (!clock_events) return "null";
  std::vector<std::string> reasons;
  for (const auto& [bit, reason] : catalogue::ClockEvents()) {
    if ((*clock_events & kThrottlingBits & bit) != 0) reasons.push_back(fmt::format(R"("{}")", reason));
  }
  return fmt::format("[{}]", fmt::join(reasons, ","));
}

std::string_view BottleneckName(const tuning::StageLoads& loads, uint64_t clock_events) {
  const std::optional<tuning::Stage> stage = tuning::Bottleneck(loads);
  if (!stage) return "none";
  if (stage == tuning::Stage::kKernel && (clock_events & kThrottlingBits) != 0) return "throttling";
  return tuning::kStageNames[static_cast<size_t>(*stage)];
}

}  // namespace

std::string TuningJson(const tuning::Tuner& tuner, const tuning::StageLoads& loads,
                       std::optional<uint64_t> clock_events) {
  std::vector<std::string> stages(tuning::kStages);
  for (size_t i = 0; i < stages.size(); ++i)
    stages[i] = fmt::format(R"("{}":{:.3f})", tuning::kStageNames[i], loads[i]);
  const tuning::Crossover::Models models = tuner.crossover.models();
  return fmt::format(
      R"({{"bottleneck":"{}","load":{{{}}},"throttling":{},"choices":{{{}}},"costModels":{{"cpu":{},"cuda":{}}}}})",
      BottleneckName(loads, clock_events.value_or(0)), fmt::join(stages, ","), ThrottlingJson(clock_events),
      Listed(tuner.choices(), ChoiceJson), CostModelJson(models.cpu), CostModelJson(models.gpu));
}

std::string TuningMetricsText(const tuning::Tuner& tuner, const tuning::StageLoads& loads) {
  std::string text;
  const auto begin_family = [&](std::string_view name, std::string_view help) {
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, name.ends_with("_total") ? "counter" : "gauge");
  };
  const auto choices = tuner.choices();
  const auto for_each_knob = [&](std::string_view name, std::string_view help, auto tuning::Choice::* member) {
    begin_family(name, help);
    for (const tuning::Choice& choice : choices) {
      text += fmt::format("{}{{knob=\"{}\"}} {:d}\n", name, tuning::FactsOf(choice.knob).name, choice.*member);
    }
  };
  for_each_knob("kiln_tuning_value", "The present value of a knob.", &tuning::Choice::value);
  for_each_knob("kiln_tuning_pinned", "1 if a flag holds the knob.", &tuning::Choice::is_pinned);
  for_each_knob("kiln_tuning_runs_total", "Runs measured for a knob.", &tuning::Choice::runs);
  for_each_knob("kiln_tuning_trial_runs_total", "Those that tried another setting.", &tuning::Choice::trial_runs);
  for_each_knob("kiln_tuning_changes_total", "Trials that a new setting won.", &tuning::Choice::changes);
  begin_family("kiln_stage_load_ratio", "The share of a stage's capacity that was in use in the last ten seconds.");
  for (size_t i = 0; i < tuning::kStages; ++i) {
    text += fmt::format("kiln_stage_load_ratio{{stage=\"{}\"}} {:.3f}\n", tuning::kStageNames[i], loads[i]);
  }
  return text;
}

}  // namespace kiln::server
