// PromQL, and the rule files and templates around it.

#include <absl/strings/str_split.h>

#include <array>
#include <cmath>

#include "promql/engine.h"
#include "promql/printer.h"
#include "promql/result_json.h"
#include "promql/text.h"
#include "ram_folder.h"
#include "rules/rule_file.h"

namespace kiln::fuzz {
namespace {

constexpr promql::Features kAllFeatures = {.experimental_functions = true};

// Ten minutes of a few series, half of them sealed.
struct TinyStore {
  TinyStore() {
    Batch batch;
    for (const int64_t half : {0, 1}) {
      batch.Clear();
      for (const std::string_view metric : {"used", "total", "wait_bucket", "target_info"}) batch.metrics.Add(metric);
      for (const std::string_view key : {"\3gpu\0010\4host\2n1\2le\0010", "\3gpu\0011\4host\2n1\2le\4+Inf",
                                         "\3gpu\0010\4host\2n2\10instance\1i\3job\1j"}) {
        const uint32_t labels = batch.label_keys.Add(key);
        for (int64_t minute = 5 * half; minute < 5 * half + 5; ++minute) {
          const std::array<double, 4> values = {minute == 3 ? StaleMarker() : minute % 4 * 0.5 - labels,
                                                minute == 8 ? NAN : 80, minute * (labels + 1.0), 1};
          for (uint32_t metric = 0; metric < values.size(); ++metric) batch.AddField(metric, values[metric]);
          batch.EndEvent(labels, minute * kMinuteMs + labels);
        }
      }
      store.Write(batch);
      if (half == 0) store.Checkpoint();
    }
  }

  RamFolder folder;
  storage::Store store{folder.options()};
};

promql::Result EvaluateOnTinyStore(std::string_view text, bool over_range) {
  static TinyStore tiny;
  promql::Query query = {.text = std::string(text),
                         .start_ms = (over_range ? 2 : 9) * kMinuteMs,
                         .end_ms = 9 * kMinuteMs,
                         .memory_bytes_max = 1 << 20,
                         .features = kAllFeatures,
                         .explains = true};
  if (over_range) query.step_ms = 100 * kSecondMs;
  return promql::Evaluate(tiny.store, query);
}

void RunQuery(std::string_view text) {
  const promql::ResultType type = promql::CheckQuery(text, kAllFeatures);
  MustWork("printing a query", [&] {
    const std::string printed = promql::FormatQuery(text);
    Require(promql::FormatQuery(printed) == printed, "printing a query again changes nothing");
    Require(promql::FormatQuery(promql::PrettifyQuery(text)) == printed, "a query prints alike on several lines");
    Require(promql::CheckQuery(printed, kAllFeatures) == type, "a printed query keeps its type");
  });
  const bool is_stepped = type == promql::ResultType::kVector || type == promql::ResultType::kScalar;
  const promql::Result result = EvaluateOnTinyStore(text, is_stepped && ChoiceFor(text, 2) == 0);
  Require(promql::IsUtf8(promql::ResultJson(result, {.stats = true})), "an answer is UTF-8");
}

// The queries that the project's scripts evaluate.
Inputs QuerySeeds() {
  Inputs seeds;
  for (const auto& [name, script] : FilesIn(Env::System(), "src/promql/testdata")) {
    for (const std::string_view line : absl::StrSplit(script, '\n')) {
      if (!line.starts_with("eval")) continue;
      const int words_before = line.find(" range from ") == std::string_view::npos ? 4 : 8;
      const Inputs words = absl::StrSplit(line, absl::MaxSplits(' ', words_before));
      seeds.push_back(words.back());
    }
  }
  return seeds;
}

void ExpandTemplate(std::string_view text) {
  const rules::Sample sample = {{{"__name__", "used"}, {"host", "n1.example.com:9400"}, {"gpu", "3"}}, 1234567.5};
  rules::TemplateContext context = {9 * kMinuteMs, {{"dc", "eu"}}, "http://127.0.0.1/base", [&](const std::string&) {
                                      return std::vector<rules::Sample>{sample, {{{"gpu", "1"}}, -1}};
                                    }};
  rules::Template(std::string(text)).Expand(rules::Template::DataOf(sample, context), context);
}

Inputs TemplateSeeds() {
  Inputs seeds = absl::StrSplit(FileBytes("src/rules/testdata/templates.txt"), '\n', absl::SkipEmpty());
  std::erase_if(seeds, [](const std::string& line) { return line[0] == ' ' || line[0] == '#'; });
  return seeds;
}

void ReadRuleFile(std::string_view text) { rules::LoadRuleFiles(std::array{AsFile(text)}, {}, kAllFeatures); }

void ReadDurationOrTime(std::string_view text) {
  if (const std::optional<int64_t> duration_ms = ParseDuration(text)) {
    Require(ParseDuration(FormatDuration(*duration_ms)) == duration_ms, "a duration comes back from its spelling");
  }
  if (const std::optional<int64_t> time_ms = ParseRfc3339(text)) FormatRfc3339(*time_ms);
}

}  // namespace

Target PromqlTarget() {
  return {"promql",
          {{'q', RunQuery, QuerySeeds},
           {'s', [](std::string_view text) { promql::ParseSelector(text); }},
           {'S', [](std::string_view text) { promql::ParseAnySelector(text); }},
           {'t', ExpandTemplate, TemplateSeeds},
           {'r', ReadRuleFile},
           {'d', ReadDurationOrTime}}};
}

}  // namespace kiln::fuzz
