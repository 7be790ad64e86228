#include "rules/rule_file.h"

#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include <random>

#include "base/error.h"
#include "config/config.h"
#include "rules/testing.h"

namespace kiln::rules {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

constexpr std::string_view kRules = R"(groups:
- name: b
  interval: 15s
  query_offset: 0s
  limit: 7
  labels: {team: gpu, severity: low}
  rules:
  - &hot
    alert: Hot
    expr: |
      temperature+1
    for: 5m
    keep_firing_for: 1h
    labels: {severity: page, code: 007, none: }
    annotations:
      summary: >-
        {{ $value }}
        degrees
  - {<<: *hot, alert: Hotter}
- name: a
  rules:
  - {record: "any name", expr: 1, for: 0s, labels: {raw: "{{"}}
- name: empty
)";

TEST(RuleFile, ReadsEveryField) {
  const std::vector<GroupDefinition> groups =
      GroupsOf(kRules, {.evaluation_interval_ms = 30'000, .rule_query_offset_ms = 2000});
  ASSERT_EQ(groups.size(), 2);
  EXPECT_EQ(std::tuple(groups[0].name, groups[0].interval_ms, groups[0].query_offset_ms),
            std::tuple("a", 30'000, 2000));
  EXPECT_EQ(groups[0].rules.at(0), (RuleDefinition{false, "any name", "1", "1", {{"raw", "{{"}}}));
  EXPECT_EQ(std::tuple(groups[1].interval_ms, groups[1].query_offset_ms, groups[1].limit), std::tuple(15'000, 0, 7));
  const RuleDefinition& rule = groups[1].rules.at(1);
  EXPECT_EQ(rule.name, "Hotter");
  EXPECT_EQ(rule.printed_expression, "temperature + 1");
  EXPECT_EQ(std::pair(rule.for_ms, rule.keep_firing_for_ms), std::pair(5 * kMinuteMs, kHourMs));
  EXPECT_EQ(rule.labels, (LabelSet{{"code", "007"}, {"none", ""}, {"severity", "page"}, {"team", "gpu"}}));
  EXPECT_EQ(rule.annotations.at("summary").text(), "{{ $value }} degrees");
}

TEST(RuleFile, ReadsAFileAsPeopleSaveIt) {
  const std::string text(kRules);
  for (const std::string& variant : {"\xef\xbb\xbf" + text, absl::StrReplaceAll(text, {{"\n", "\r\n"}}),
                                     text.substr(0, text.size() - 1), "---\n" + text + "---\n"}) {
    EXPECT_EQ(GroupsOf(variant), GroupsOf(text)) << variant;
  }
  for (const char* empty : {"", "# None\n", "groups:", "groups: [null]", "groups: [{name: a, rules: [null]}]"}) {
    EXPECT_TRUE(GroupsOf(empty).empty()) << empty;
  }
}

TEST(RuleFile, NamesThePlaceOfAFault) {
  const std::pair<std::string, std::string> faults[] = {
      {"{alert: A, expr: 'sum('}", "in `expr`, 1:5"},
      {"{alert: A}", "needs an `expr`"},
      {"{alert: A, record: b, expr: 1}", "either `record` or `alert`"},
      {"{alert: A, expr: 1, for: 5}", "duration"},
      {"{alert: A, expr: 1, lables: {}}", "lables"},
      {"{alert: A, expr: 1, labels: {__name__: x}}", "cannot be a name"},
      {"{alert: A, expr: 1, labels: {a: '{{ $x }}'}}", R"(label "a", line 1 of the template: undefined variable "$x")"},
      {R"({alert: A, expr: 1, annotations: {a: "\n{{ humanise 1 }}"}})",
       R"(line 2 of the template: function "humanise")"},
      {"{record: A, expr: 1, for: 1m}", "cannot have `for`"},
      {"{record: A, expr: 1, keep_firing_for: 1m}", "cannot have `keep_firing_for`"},
      {"{record: A, expr: 1, annotations: {a: b}}", "cannot have `annotations`"},
  };
  for (const auto& [rule, message] : faults) {
    EXPECT_THAT(ErrorOf([&] { GroupsOf("groups:\n- name: g\n  rules:\n  - {record: ok, expr: 1}\n  - " + rule); }),
                AllOf(HasSubstr("rules.yml:5:"), HasSubstr(message), HasSubstr(R"((group "g", rule 2, "A"))")));
  }
  EXPECT_THAT(
      ErrorOf([] { GroupsOf("groups: [{name: g, rules: [{record: 'a{}', expr: 1}, {expr: 1}]}, {name: g}, {}]"); }),
      AllOf(HasSubstr("without braces"), HasSubstr("either"), HasSubstr("two groups"), HasSubstr("needs a name")));
  EXPECT_THAT(ErrorOf([] { GroupsOf("group: []"); }), HasSubstr("rules.yml:1:1"));
}

TEST(RuleFile, ReadsAFileOnceHoweverManyPatternsMatchIt) {
  const TemporaryDirectory directory;
  for (const char* name : {"a.yml", "b.yml", "c.txt"}) Env::System().Create(directory.path() / name)->Append(kRules);
  const std::vector<std::filesystem::path> patterns = {directory.path() / "*.yml", directory.path() / "./a.yml",
                                                       directory.path() / "absent.yml"};
  EXPECT_EQ(LoadRuleFiles(patterns, {}, {}).size(), 4);
}

TEST(RuleFile, TheExampleLoads) {
  const config::Config config = config::LoadConfig("examples/prometheus.yml");
  EXPECT_TRUE(config.notices.empty());
  EXPECT_EQ(LoadRuleFiles(config.rule_files, config.global, {}).size(), 1);
}

std::string OutcomeOf(const std::string& text) {
  try {
    const std::string expansion = ExpandForTest(text);
    return expansion.starts_with("<error expanding template: ") ? std::string(TemplateCase::kFails) : expansion;
  } catch (const Error& error) {
    return error.kind() == ErrorKind::kBadInput ? std::string(TemplateCase::kRefused) : error.what();
  }
}

TEST(Template, ExpandsAsPrometheusDoes) {
  const std::vector<TemplateCase> cases = TemplateCases();
  ASSERT_GT(cases.size(), 100);
  for (const auto& [text, expansion] : cases) EXPECT_EQ(OutcomeOf(text), expansion) << text;
}

// The promtool of the tests has no URL, and is older than the other functions.
TEST(Template, HasTheFunctionsThatPromtoolCannotCheck) {
  EXPECT_EQ(ExpandForTest(R"({{ externalURL }} {{ pathPrefix }} {{ now }} {{ urlQueryEscape "a b/" }})"),
            "http://kiln.test/base /base 60 a+b%2F");
  EXPECT_EQ(ExpandForTest("{{ toDuration 3661.5 }} {{ toDuration -0.0015 }} {{ toDuration 0 }} {{ toDuration 3600 }} "
                          "{{ (toDuration 90).Minutes }} {{ toDuration 90 | humanizeDuration }} "
                          "{{ ((now | toTime).Add (toDuration 5)).Unix }}"),
            "1h1m1.5s -1.5ms 0s 1h0m0s 1.5 1m 30s 65");
}

TEST(Template, SaysWhyItFailed) {
  EXPECT_EQ(ExpandForTest("a\n{{ humanize $labels.host }}"),
            R"(<error expanding template: line 2: error calling humanize: "n1.example.com:9400" is not a number>)");
  EXPECT_EQ(ExpandForTest(R"({{ slice "é" 1 }})"), "\xef\xbf\xbd");
}

TEST(Template, IsBounded) {
  EXPECT_THAT(ExpandForTest("{{ range 1000000000000 }}{{ end }}"), HasSubstr("more than 1000000 steps"));
  EXPECT_THAT(ExpandForTest(R"({{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }})"),
              HasSubstr("nest more"));
  EXPECT_THAT(ExpandForTest(R"({{ $x := "a" }}{{ range 99 }}{{ $x = print $x $x }}{{ end }})"),
              HasSubstr("grows beyond"));
  EXPECT_THAT(ExpandForTest("{{ $x := 1 }}{{ range 99 }}{{ $x = args $x $x }}{{ end }}"), HasSubstr("values nest"));
  EXPECT_THAT(ExpandForTest(R"({{ range 9 }}{{ printf "%999999d" 1 }}{{ end }})"), HasSubstr("grows beyond"));
  EXPECT_THAT(ExpandForTest(R"({{ $x := printf "%99999d" 1 }}{{ reReplaceAll "" $x $x }})"), HasSubstr("grows beyond"));
  EXPECT_THAT(ErrorOf([] { ExpandForTest("{{" + std::string(100'000, '(')); }), HasSubstr("nests more than"));
}

TEST(Template, AnyDamageEndsInAnExpansionOrAnError) {
  const std::vector<TemplateCase> cases = TemplateCases();
  std::mt19937_64 random(1);
  TemplateContext context = {.query = [](const std::string& /*text*/) { return TemplateSeries(); }};
  const templates::Value data = Template::DataOf(TemplateSeries().front(), context);
  int expanded = 0;
  for (int round = 0; round < 20'000; ++round) {
    std::string text = cases[random() % cases.size()].text;
    const std::string& donor = cases[random() % cases.size()].text;
    const size_t place = random() % text.size();
    const std::string patch = donor.substr(random() % donor.size(), 3);
    text.replace(place, round % 8 == 0 ? std::string::npos : random() % 4, patch);
    try {
      Template(text).Expand(data, context);
      ++expanded;
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), StartsWith("line ")) << text;
    }
  }
  EXPECT_GT(expanded, 1000);
}

}  // namespace
}  // namespace kiln::rules
