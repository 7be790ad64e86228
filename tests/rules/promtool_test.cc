// Holds templates and the timing of alerts to what the real promtool makes of them.

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "peers.h"
#include "promql/text.h"
#include "rules/group.h"
#include "rules/testing.h"
#include "scrape/labels_json.h"

namespace kiln::rules {
namespace {

using end_to_end::Outcome;
using promql::Quoted;

class PromtoolTest : public testing::Test {
 protected:
  void SetUp() override { KILN_NEEDS_PEERS("promtool"); }

  // `test` holds the keys of one test.
  Outcome Run(const std::string& rules, const std::string& test) const {
    end_to_end::WriteFile(directory_.path() / "rules.yml", rules);
    const std::string path = end_to_end::WriteFile(directory_.path() / "test.yml",
                                                   "rule_files: [rules.yml]\ntests: [{interval: 1m, " + test + "}]");
    ChildProcess promtool({PeerProgram("promtool"), "test", "rules", path});
    const int status = promtool.Wait();
    return {status, promtool.Output(), promtool.Output() + promtool.Errors()};
  }

  // Each case is an alert of its own. One that should fail is expected not to fire, so that promtool prints it.
  Outcome Expand(const std::vector<TemplateCase>& cases) const {
    std::vector<std::string> rules;
    std::vector<std::string> checks;
    std::vector<std::string> inputs;
    LabelSet labels = TemplateSeries().front().labels;
    labels.erase("__name__");
    for (const auto& [text, expansion] : cases) {
      const std::string name = fmt::format("A{}", rules.size());
      rules.push_back(fmt::format("{{alert: {}, expr: gpu, annotations: {{a: {}}}}}", name, Quoted(text)));
      const std::string alert =
          fmt::format("{{exp_labels: {}, exp_annotations: {{a: {}}}}}", scrape::LabelsJson(labels), Quoted(expansion));
      checks.push_back(fmt::format("{{eval_time: {}, alertname: {}, exp_alerts: [{}]}}",
                                   FormatDuration(kTemplateTimeMs), name,
                                   expansion == TemplateCase::kFails ? "" : alert));
    }
    for (const Sample& sample : TemplateSeries()) {
      inputs.push_back(fmt::format("{{series: {}, values: '{}'}}", Quoted(SeriesText(sample.labels)), sample.value));
    }
    return Run(fmt::format("groups: [{{name: g, rules: [{}]}}]", fmt::join(rules, ", ")),
               fmt::format("external_labels: {{dc: eu}}, external_url: '{}', input_series: [{}], alert_rule_test: [{}]",
                           kExternalUrl, fmt::join(inputs, ", "), fmt::join(checks, ", ")));
  }

 private:
  TemporaryDirectory directory_;
};

size_t CountOf(std::string_view part, const std::string& text) {
  return std::vector<std::string_view>(absl::StrSplit(text, part)).size() - 1;
}

TEST_F(PromtoolTest, AgreesWithTheCasesOfTemplates) {
  std::vector<TemplateCase> good;
  std::vector<TemplateCase> failing;
  std::vector<TemplateCase> refused;
  for (const TemplateCase& one : TemplateCases()) {
    std::vector<TemplateCase>& bad = one.expansion == TemplateCase::kFails ? failing : refused;
    (one.expansion == TemplateCase::kFails || one.expansion == TemplateCase::kRefused ? bad : good).push_back(one);
  }
  const Outcome outcome = Expand(good);
  EXPECT_EQ(outcome.status, 0) << outcome.errors;
  EXPECT_EQ(CountOf(R"(Annotations:{a="<error expanding template)", Expand(failing).errors), failing.size());
  EXPECT_EQ(CountOf(R"(annotation "a": )", Expand(refused).errors), refused.size());
}

std::string RandomNumber(std::mt19937_64& random) {
  const double digits = static_cast<double>(random() % (random() % 2 == 0 ? 2000 : 1'000'000'000'000));
  return fmt::format("{:e}",
                     (random() % 4 == 0 ? -digits : digits) * std::pow(10, static_cast<int>(random() % 24) - 14));
}

std::string RandomPrintf(std::mt19937_64& random) {
  const auto pick = [&](std::string_view choices) { return choices[random() % choices.size()]; };
  std::string format = "%";
  for (uint64_t flags = random() % 3; flags > 0; --flags) format += pick("+- 0");
  if (random() % 2 == 0) format += std::to_string(1 + random() % 14);
  if (random() % 2 == 0) format += fmt::format(".{}", random() % 9);
  switch (random() % 4) {
    case 0:
      return fmt::format(R"(printf "{}{}" {})", format, pick("vdxXobsf"), static_cast<int>(random() % 2000) - 500);
    case 1:
      return fmt::format(R"(printf "{}{}" $labels.note)", format, pick("vsqxXdf"));
    default:
      return fmt::format(R"(printf "{}{}" {})", format, pick("vvfffeEgGFds"), RandomNumber(random));
  }
}

TEST_F(PromtoolTest, FormatsRandomNumbersAlike) {
  std::mt19937_64 random(1);
  std::vector<TemplateCase> cases(200);
  for (auto& [text, expansion] : cases) {
    for (int i = 0; i < 10; ++i) text += "{{ " + RandomPrintf(random) + " }}|";
    for (const char* function : {"print", "humanize", "humanize1024", "humanizePercentage"}) {
      text += fmt::format("{{{{ {} {} }}}}|", function, RandomNumber(random));
    }
    const double seconds = std::fmod(std::stod(RandomNumber(random)), 9e9);
    text += fmt::format("{{{{ humanizeDuration {0:e} }}}}|{{{{ humanizeTimestamp {0:.12e} }}}}", seconds);
    expansion = ExpandForTest(text);
  }
  const Outcome outcome = Expand(cases);
  EXPECT_EQ(outcome.status, 0) << outcome.errors.substr(0, 10'000);
}

TEST_F(PromtoolTest, RandomAlertsChangeStateAtTheSameTimes) {
  constexpr int kSteps = 60;
  std::mt19937_64 random(1);
  Bench bench;
  std::vector<std::string> inputs;
  for (int gpu = 0; gpu < 4; ++gpu) {
    const LabelSet labels = {{"__name__", "hot"}, {"gpu", std::to_string(gpu)}};
    std::string values;
    bool present = false;
    for (int step = 0; step < kSteps; ++step) {
      present = present != (random() % (2 + gpu) == 0);
      bench.Put(labels, step * kMinuteMs, present ? step : StaleMarker());
      values += present ? fmt::format("{} ", step) : "stale ";
    }
    inputs.push_back(fmt::format("{{series: {}, values: {}}}", Quoted(SeriesText(labels)), values));
  }
  std::string rules = "groups:\n- name: g\n  labels: {team: a}\n  rules:\n  - {record: twice, expr: hot * 2}\n";
  for (const char* hold : {"0s", "1m", "150s"}) {
    for (const char* keep : {"0s", "1m", "150s"}) {
      rules += fmt::format("  - {{alert: A{0}{1}, expr: twice, for: {0}, keep_firing_for: {1}}}\n", hold, keep);
    }
  }

  const GroupDefinition definition = GroupsOf(rules).at(0);
  const StateFolder folder(bench.env, "/alerts");
  Group group(definition, {std::vector<RuleState>(definition.rules.size())}, bench.options, folder);
  std::vector<std::string> checks;
  for (int step = 0; step < kSteps; ++step) {
    group.Evaluate(step * kMinuteMs, 0, {});
    const std::string query = "{__name__=~'ALERTS.*|twice'}";
    std::vector<std::string> samples;
    for (const auto& [series, value] : bench.Ask(query, step * kMinuteMs)) {
      samples.push_back(fmt::format("{{labels: {}, value: {}}}", Quoted(series), value));
    }
    checks.push_back(
        fmt::format("{{expr: {}, eval_time: {}m, exp_samples: [{}]}}", Quoted(query), step, fmt::join(samples, ", ")));
  }
  const Outcome outcome = Run(rules, fmt::format("input_series: [{}], promql_expr_test: [{}]", fmt::join(inputs, ", "),
                                                 fmt::join(checks, ", ")));
  EXPECT_EQ(outcome.status, 0) << outcome.errors.substr(0, 10'000);
  EXPECT_GT(bench.sent.size(), 100);
}

}  // namespace
}  // namespace kiln::rules
