#include "config/config.h"

#include <absl/strings/str_replace.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>

#include "base/env.h"
#include "base/error.h"

namespace kiln::config {
namespace {

template <typename Action>
std::string FaultOf(Action action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kBadInput);
    return error.what();
  }
  return "no fault";
}

std::string YamlFault(const std::string& text) {
  return FaultOf([&] { Yaml::Parse(text, "f"); });
}

TEST(Yaml, ResolvesAliasesAndMergeKeys) {
  const Yaml yaml =
      Yaml::Parse("- &a {x: 1, y: 1}\n- &b {<<: *a, y: 2, z: 2}\n- {z: 3, <<: [*b, {w: 4, x: 4}], '<<': 5}\n", "f");
  EXPECT_EQ(yaml.Items()[2].TextMap(), (LabelSet{{"x", "1"}, {"y", "2"}, {"z", "3"}, {"w", "4"}, {"<<", "5"}}));
}

TEST(Yaml, NamesThePlaceOfAFault) {
  EXPECT_EQ(YamlFault("a: 1\nb:\n  c: 1\n  c: 2\n"), "f:4:3: key \"c\" is given twice");
  EXPECT_EQ(YamlFault("a: 1\n---\nb: 2\n"), "f:3:1: a second document starts here; a file may hold only one");
  EXPECT_EQ(YamlFault("a: &a [*a]"), "f:1:8: an alias stands inside its own anchor");
  EXPECT_EQ(YamlFault("a: caf\xe9"), "f:1:4: this is not UTF-8; save the file in that encoding");
  EXPECT_TRUE(YamlFault("a:\n\tb: 1\n").ends_with("line 2 is indented with a tab, and YAML takes only spaces"));
  EXPECT_TRUE(YamlFault("a:\n  b:\u00a01\n  c: 2\n").ends_with("line 2 has a no-break space"));
  EXPECT_EQ(YamlFault("a: {<<: 1}"), "f:1:9: only a mapping can be merged with <<");
  for (const char* bad :
       {",", "a: 1\n,", "a: [1", "a: *b", "a:\n\tb: 1", "a: \"open\nb: 1\n", "a: 'open", "a: {{ b }}"}) {
    EXPECT_TRUE(YamlFault(bad).starts_with("f:")) << bad;
  }
  EXPECT_TRUE(YamlFault(std::string(100'000, '[')).starts_with("f:"));
  for (const char* good : {"", "# only\n", "---\na: 1\n---\n", "---\n---\na: 1\n...\n"})
    EXPECT_EQ(YamlFault(good), "no fault");
}

TEST(Yaml, KeepsTheLastLineAsItIs) {
  const std::map<std::string, std::string> cases = {{"a: |\n  x\n", "x\n"},
                                                    {"a: |\n  x", "x\n"},
                                                    {"a: |+\n  x\n\n", "x\n\n"},
                                                    {"a: >-\n  x\n  y\n", "x y"},
                                                    {"a: x\n  y", "x y"},
                                                    {"a:", ""},
                                                    {"a: |\n", ""}};
  for (const auto& [text, value] : cases) EXPECT_EQ(Yaml::Parse(text, "f").TextMap().at("a"), value) << text;
}

TEST(Yaml, RefusesAliasesThatInflateIt) {
  std::string text = "- &a0 [x, x]\n";
  for (int i = 1; i < 70; ++i) {
    text += absl::StrReplaceAll("- &aN [*aP, *aP]\n", {{"N", std::to_string(i)}, {"P", std::to_string(i - 1)}});
  }
  EXPECT_TRUE(YamlFault(text).ends_with("aliases make this file too large"));
}

TEST(Yaml, ReadsNumbersAsYaml11) {
  std::vector<int64_t> numbers;
  for (const Yaml& item : Yaml::Parse("[0, -7, 1_000, 0x10, 010, 1e3, 2.0, ~]", "f").Items())
    numbers.push_back(item.Integer());
  EXPECT_EQ(numbers, (std::vector<int64_t>{0, -7, 1000, 16, 8, 1000, 2, 0}));
  for (const Yaml& item : Yaml::Parse("[1.5, x, '', --1, 1e30, .inf, [1]]", "f").Items()) {
    EXPECT_THROW(item.Integer(), Error) << item.Where();
  }
}

TEST(Relabel, AppliesEachAction) {
  const LabelSet before = {{"a", "foo"}, {"b", "Bär\nx"}, {"c", "foo"}};
  const auto after = [&](const std::string& rule, LabelSet changes) {
    LabelSet labels = before;
    EXPECT_TRUE(Relabel(std::vector{ReadRelabelRule(Yaml::Parse(rule, "f"))}, labels)) << rule;
    changes.insert(before.begin(), before.end());
    std::erase_if(changes, [](const auto& label) { return label.second.empty(); });
    EXPECT_EQ(labels, changes) << rule;
  };
  after("{source_labels: [a, none, b], target_label: d}", {{"d", "foo;;Bär\nx"}});
  after("{source_labels: [a], regex: 'f(?P<n>o)(o)', target_label: 'l_${n}', replacement: '$2-$2x-$$'}",
        {{"l_o", "o--$"}});
  after("{source_labels: [a], regex: fo, target_label: a, replacement: partial}", {});
  after("{source_labels: [a], regex: 'f|fo(o)', target_label: a}", {{"a", "o"}});
  after("{target_label: a, replacement: }", {{"a", ""}});
  after("{target_label: $1, replacement: nameless}", {});
  after("{action: uppercase, source_labels: [b], target_label: d}", {{"d", "BÄR\nX"}});
  after("{action: Lowercase, source_labels: [b], target_label: b}", {{"b", "bär\nx"}});
  // The MD5 sum of "foo" ends in edef654fccc4a4d8.
  after("{action: hashmod, source_labels: [a], modulus: 1000003, target_label: d}",
        {{"d", std::to_string(0xedef654fccc4a4d8 % 1000003)}});
  after("{action: labelmap, regex: '(a.*)', replacement: '${1}a'}", {{"aa", "foo"}});
  after("{action: labeldrop, regex: a|b}", {{"a", ""}, {"b", ""}});
  after("{action: labelkeep, regex: a|b}", {{"c", ""}});
  for (const auto& [rule, is_kept] :
       std::map<std::string, bool>{{"{action: keep, source_labels: [a], regex: f.*}", true},
                                   {"{action: keep, source_labels: [a], regex: f}", false},
                                   {"{action: drop, source_labels: [b], regex: B.*}", false},
                                   {"{action: drop, source_labels: [none], regex: .+}", true},
                                   {"{action: keepequal, source_labels: [a], target_label: c}", true},
                                   {"{action: keepequal, source_labels: [a], target_label: b}", false},
                                   {"{action: dropequal, source_labels: [a], target_label: c}", false}}) {
    LabelSet labels = before;
    EXPECT_EQ(Relabel(std::vector{ReadRelabelRule(Yaml::Parse(rule, "f"))}, labels), is_kept) << rule;
  }
}

constexpr const char* kEverything = R"(
global:
  scrape_interval: 15s
  scrape_timeout: 12s
  rule_query_offset: 1m
  sample_limit: 1000
  body_size_limit: 1MB512KiB
  external_labels: {site: "${KILN_TEST_SITE}-$KILN_TEST_SITE$$", none: "${KILN_TEST_UNSET}"}
rule_files: [rules/*.yml]
alerting:
  alert_relabel_configs: [{action: labeldrop, regex: replica}]
  alertmanagers:
    - path_prefix: /am
      authorization: {type: Token, credentials: hush1}
      static_configs: [{targets: ["am:9093"]}]
scrape_configs:
  - &first
    job_name: fast
    scrape_interval: 100ms
    params: {z: ["2", "1"], a: ["null"]}
    tls_config:
      ca_file: ca.pem
      cert: |
        line one
        line two
      key: hush2
      min_version: TLS13
    basic_auth: {username: me, password: hush3}
    proxy_url: http://me:hush4@proxy:1
    proxy_connect_header: {X-P: [hush5]}
    http_headers: {X-A: {values: [shown], secrets: [hush6], files: [/header]}}
    file_sd_configs: [{files: [../targets/*.json]}]
    http_sd_configs:
      - url: http://me:hush7@sd/
        oauth2: {client_id: id, client_secret: hush8, token_url: "http://issuer/", scopes: [s]}
    metric_relabel_configs: [{source_labels: [a], regex: 'x: #(.*)', target_label: b, replacement: ""}]
  - <<: *first
    job_name: slow
    scrape_interval: 1h
    sample_limit: 5
    honor_timestamps: no
)";

class Loading : public testing::Test {
 protected:
  void SetUp() override { setenv("KILN_TEST_SITE", "eu", 1); }
  std::filesystem::path Write(const std::string& name, const std::string& text) {
    std::filesystem::create_directories((folder_.path() / name).parent_path());
    std::ofstream(folder_.path() / name) << text;
    return folder_.path() / name;
  }
  Config Load(const std::string& text) { return LoadConfig(Write("etc/p.yml", text)); }
  std::string Fault(const std::string& text) {
    return absl::StrReplaceAll(FaultOf([&] { Load(text); }), {{(folder_.path() / "etc/").string(), ""}});
  }

  TemporaryDirectory folder_;
};

TEST_F(Loading, FillsInDefaultsAndPaths) {
  const Config config = Load(kEverything);
  EXPECT_EQ(config.global.external_labels, (LabelSet{{"site", "eu-eu$"}}));
  EXPECT_EQ(config.global.evaluation_interval_ms, kMinuteMs);
  EXPECT_EQ(config.rule_files, std::vector{folder_.path() / "etc/rules/*.yml"});
  EXPECT_EQ(config.alertmanagers.at(0).timeout_ms, 10'000);
  EXPECT_TRUE(config.notices.empty());

  const ScrapeConfig& fast = config.scrape_configs.at(0);
  EXPECT_EQ(fast.settings.timeout_ms, 100);
  EXPECT_EQ(fast.settings.limits, (ScrapeLimits{.body_bytes = 1536 << 10, .samples = 1000}));
  EXPECT_EQ(fast.params, (net::Fields{{"a", "null"}, {"z", "2"}, {"z", "1"}}));
  EXPECT_EQ(fast.http.tls.ca.file, folder_.path() / "etc/ca.pem");
  EXPECT_EQ(fast.discovery.files.at(0).patterns, std::vector{folder_.path() / "targets/*.json"});
  const ScrapeConfig& slow = config.scrape_configs.at(1);
  EXPECT_EQ(slow.settings.timeout_ms, 12'000);
  EXPECT_EQ(slow.settings.limits.samples, 5);
  EXPECT_FALSE(slow.honor_timestamps);
  EXPECT_TRUE(slow.http == fast.http);
}

TEST_F(Loading, ReadsAFileHoweverItWasSaved) {
  const std::string text = kEverything;
  const Config clean = Load(text);
  std::string utf16 = "\xff\xfe";
  for (const char c : text) utf16.append({c, '\0'});
  for (const std::string& saved : {"\xef\xbb\xbf" + text, absl::StrReplaceAll(text, {{"\n", "\r\n"}}),
                                   text.substr(0, text.size() - 1), "---" + text + "---\n", utf16}) {
    EXPECT_TRUE(Load(saved).scrape_configs == clean.scrape_configs);
  }
  EXPECT_TRUE(Load("").global == GlobalConfig());
}

TEST_F(Loading, ItsTextHidesSecretsAndNothingElse) {
  const std::string text = ConfigText(Load(kEverything));
  EXPECT_EQ(text.find("hush"), std::string::npos) << text;
  std::vector<std::pair<std::string, std::string>> hidden = {{"hush4", "xxxxx"}, {"hush7", "xxxxx"}};
  for (const char* secret : {"hush1", "hush2", "hush3", "hush5", "hush6", "hush8"})
    hidden.emplace_back(secret, "<secret>");
  const Config expected = Load(absl::StrReplaceAll(kEverything, hidden));
  const Config read_back = Load(text);
  EXPECT_TRUE(read_back.global == expected.global);
  EXPECT_TRUE(read_back.scrape_configs == expected.scrape_configs);
  EXPECT_TRUE(read_back.alertmanagers == expected.alertmanagers);
  EXPECT_TRUE(read_back.alert_relabel_configs == expected.alert_relabel_configs);
  EXPECT_EQ(read_back.rule_files, expected.rule_files);
}

TEST_F(Loading, GivesNoticeOfWhatKilnLacks) {
  const Config config = Load(
      "remote_write: [{url: x, bearer_token: hush}]\nscrape_configs:\n- job_name: a\n  kubernetes_sd_configs: [{role: "
      "pod}]\n"
      "  scrape_protocols: [PrometheusProto, PrometheusText0.0.4]\n  scrape_native_histograms: false\n");
  std::map<std::string, std::string> places;
  for (const Notice& notice : config.notices) places[notice.key] = std::filesystem::path(notice.where).filename();
  EXPECT_EQ(places, (std::map<std::string, std::string>{{"remote_write", "p.yml:1:1"},
                                                        {"kubernetes_sd_configs", "p.yml:4:3"},
                                                        {"PrometheusProto", "p.yml:5:3"}}));
  EXPECT_EQ(config.scrape_configs.at(0).settings.protocols, std::vector{ScrapeProtocol::kText004});
  EXPECT_EQ(ConfigText(config).find("hush"), std::string::npos);
}

TEST_F(Loading, NamesWhatIsWrong) {
  EXPECT_EQ(Fault("global:\n  scrape_intervall: 1s\n"),
            "p.yml:2:3: unknown key \"scrape_intervall\" in global; did you mean scrape_interval?");
  EXPECT_EQ(Fault("global:\n  scrape_interval: 15\n"),
            "p.yml:2:20: expected a duration such as 15s, 500ms or 1h30m, not \"15\"");
  EXPECT_EQ(Fault("scrape_configs:\n  job_name: a\n"), "p.yml:2:3: expected a list, not a mapping");
  EXPECT_EQ(FaultOf([] { LoadConfig("/no/such.yml"); }), "cannot read /no/such.yml: No such file or directory");
  EXPECT_TRUE(FaultOf([&] { LoadConfig(folder_.path()); }).ends_with("Is a directory"));
}

TEST_F(Loading, IncludesFilesOfJobs) {
  Write("etc/jobs/b.yml", "scrape_configs: [{job_name: b, bearer_token_file: token}]");
  const std::string text =
      "global: {scrape_interval: 5s}\nscrape_config_files: [jobs/*]\nscrape_configs: [{job_name: a}]";
  const ScrapeConfig job = Load(text).scrape_configs.at(1);
  EXPECT_EQ(job.settings.interval_ms, 5000);
  EXPECT_EQ(job.http.authorization.value().credentials.file, folder_.path() / "etc/jobs/token");
  Write("etc/jobs/c.yml", "scrape_configs: [{job_name: a}]");
  EXPECT_EQ(Fault(text), "jobs/c.yml:1:19: there is another job named \"a\"");
}

TEST(JobOfTargets, TakesAddressesAndUrls) {
  const ScrapeConfig job = JobOfTargets(std::vector<std::string>{"gpu1:9400", "https://gpu2/a%20b?x=1+2"}, "dcgm", 100);
  EXPECT_EQ(job.settings.timeout_ms, 100);
  const std::vector<TargetGroup> expected = {
      {{"gpu1:9400"}}, {{"gpu2"}, {{"__scheme__", "https"}, {"__metrics_path__", "/a b"}, {"__param_x", "1 2"}}}};
  EXPECT_TRUE(job.discovery.static_groups == expected);
  for (const char* bad :
       {"", "gpu1", "gpu1:x", "ftp://gpu1", "http://me:hush@gpu1", "gpu1:1/?a=1&a=2", "http://gpu0:1/b"}) {
    const std::string fault = FaultOf([&] { JobOfTargets(std::vector<std::string>{"gpu0:1", bad}, "j", 100); });
    EXPECT_TRUE(fault.starts_with("target ") && fault.find("hush") == std::string::npos) << bad << ": " << fault;
  }
}

}  // namespace
}  // namespace kiln::config
