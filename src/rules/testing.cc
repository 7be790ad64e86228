#include "rules/testing.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "base/error.h"
#include "rules/evaluation.h"
#include "rules/output.h"

namespace kiln::rules {
namespace {

storage::Options StoreOptions(Env& env) {
  storage::Options options;
  options.env = &env;
  options.directory = "/data";
  options.threads = 1;
  return options;
}

}  // namespace

std::vector<GroupDefinition> GroupsOf(std::string_view yaml, const config::GlobalConfig& global) {
  const TemporaryDirectory directory;
  const std::filesystem::path path = directory.path() / "rules.yml";
  Env::System().Create(path)->Append(yaml);
  std::vector<GroupDefinition> groups = LoadRuleFiles({&path, 1}, global, {});
  for (GroupDefinition& group : groups) group.file = "rules.yml";
  return groups;
}

std::string ErrorOf(const std::function<void()>& run) {
  try {
    run();
  } catch (const Error& error) {
    return error.what();
  }
  return "(no error)";
}

Bench::Bench()
    : store(StoreOptions(store_env)),
      options{.env = &env,
              .source = &store,
              .sink = &store,
              .state_directory = "/alerts",
              .notify = [this](const auto& due) { sent.insert(sent.end(), due.begin(), due.end()); },
              .external_url = std::string(kExternalUrl),
              .threads = 0} {}

void Bench::Put(const LabelSet& labels, int64_t time_ms, double value) {
  std::vector<Label> others;
  for (const auto& [name, text] : labels) {
    if (name != kMetricNameLabel) others.push_back({name, text});
  }
  Output output(time_ms);
  output.Add(config::ValueOf(labels, kMetricNameLabel), others, value);
  output.WriteTo(store);
}

std::map<std::string, double> Bench::Ask(const std::string& query, int64_t time_ms) {
  const promql::Result result = promql::Evaluate(store, {.text = query, .start_ms = time_ms, .end_ms = time_ms});
  const LabelRows rows(result.labels);
  std::map<std::string, double> values;
  std::vector<Label> labels;
  for (const uint32_t row : result.order) {
    rows.Get(row, labels);
    result.ForEachPoint(row, [&](int64_t /*time_ms*/, double value) { values[FormatSeries(labels)] = value; });
  }
  return values;
}

std::vector<TemplateCase> TemplateCases() {
  const auto file = Env::System().Map("src/rules/testdata/templates.txt");
  std::vector<TemplateCase> cases;
  for (const std::string_view line : absl::StrSplit(file->bytes(), '\n', absl::SkipEmpty())) {
    const std::string text = absl::StrReplaceAll(line, {{"⏎", "\n"}});
    if (text.starts_with("  ")) {
      cases.back().expansion = text.substr(2);
    } else if (!text.starts_with('#')) {
      cases.push_back({text});
    }
  }
  return cases;
}

std::vector<Sample> TemplateSeries() {
  return {
      {{{"__name__", "gpu"},
        {"host", "n1.example.com:9400"},
        {"gpu", "3"},
        {"note", "{{ $value }} <b>é"},
        {"a.b", "dotted"}},
       1234567.5},
      {{{"__name__", "fan"}, {"side", "right"}, {"id", "1"}}, 2000},
      {{{"__name__", "fan"}, {"side", "left"}, {"id", "2"}}, 1500},
  };
}

std::string ExpandForTest(const std::string& text) {
  const RuleDefinition rule = {
      .is_alert = true, .name = "A", .expression = "gpu", .annotations = {{"a", Template(text)}}};
  Bench bench;
  for (const Sample& sample : TemplateSeries()) bench.Put(sample.labels, 0, sample.value);
  const Settings settings = {.external_labels = {{"dc", "eu"}}};
  const Findings findings =
      Evaluation(bench.options, settings, rule, [] { return false; }).Find(kTemplateTimeMs, kTemplateTimeMs);
  KILN_CHECK(findings.size() == 1);
  return findings.begin()->second.annotations.at("a");
}

std::string SeriesText(const LabelSet& labels) {
  std::vector<Label> list;
  list.reserve(labels.size());
  for (const auto& [name, value] : labels) list.push_back({name, value});
  return FormatSeries(list);
}

}  // namespace kiln::rules
