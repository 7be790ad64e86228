#include "rules/rule_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "base/bytes.h"
#include "base/error.h"
#include "config/files.h"
#include "promql/printer.h"
#include "promql/text.h"

namespace kiln::rules {
namespace {

using config::Yaml;
using config::YamlMap;
using promql::Quoted;

constexpr size_t kFaultsShownMax = 20;

// The entries of `labels` or `annotations` by name, each with its value's place.
using Entries = std::map<std::string, Yaml>;

void AddEntries(YamlMap& map, std::string_view key, Entries& entries) {
  const std::optional<Yaml> mapping = map.Take(key);
  if (!mapping) return;
  for (const auto& [name, value] : mapping->Entries()) {
    const std::string& text = name.Text();
    if (text.empty() || !promql::IsUtf8(text) || (key == "labels" && text == kMetricNameLabel)) {
      name.Fail(fmt::format("{} cannot be a name in {}", Quoted(text), key));
    }
    if (!promql::IsUtf8(value.Text())) value.Fail("the value is not valid UTF-8");
    entries.insert_or_assign(text, value);
  }
}

std::map<std::string, Template> TemplatesOf(const Entries& entries, std::string_view what) {
  std::map<std::string, Template> templates;
  for (const auto& [name, value] : entries) {
    try {
      templates.emplace(name, Template(value.Text()));
    } catch (const Error& error) {
      value.Fail(fmt::format("{} {}, {}", what, Quoted(name), error.what()));
    }
  }
  return templates;
}

// Goes on after a fault, so that one attempt shows them all.
class Loader {
 public:
  Loader(const config::GlobalConfig& global, const promql::Features& features) : global_(global), features_(features) {}

  void ReadFile(const std::filesystem::path& path) {
    Attempt([] { return ""; },
            [&] {
              YamlMap file(Yaml::Load(path), "a rule file");
              std::set<std::string> names;
              for (const Yaml& yaml : file.TakeItems("groups")) {
                if (yaml.IsNull()) continue;
                GroupDefinition group = {.file = path};
                Attempt([&] { return group.name.empty() ? "" : fmt::format(" (group {})", Quoted(group.name)); },
                        [&] { ReadGroup(yaml, names, group); });
                if (!group.rules.empty()) groups_.push_back(std::move(group));
              }
              file.Finish();
            });
  }

  std::vector<GroupDefinition> Finish() {
    if (faults_.size() > kFaultsShownMax) {
      faults_[kFaultsShownMax] = fmt::format("and {} more", faults_.size() - kFaultsShownMax);
      faults_.resize(kFaultsShownMax + 1);
    }
    if (!faults_.empty()) throw Error(ErrorKind::kBadInput, fmt::to_string(fmt::join(faults_, "\n")));
    std::ranges::sort(groups_, {}, [](const GroupDefinition& group) { return std::tie(group.file, group.name); });
    return std::move(groups_);
  }

 private:
  // `describe` is called after a fault, and says where it was as far as that has been read.
  template <typename Describe, typename Read>
  void Attempt(const Describe& describe, const Read& read) {
    try {
      read();
    } catch (const Error& error) {
      faults_.push_back(std::string(error.what()) + describe());
    }
  }

  void ReadGroup(const Yaml& yaml, std::set<std::string>& names, GroupDefinition& group) {
    YamlMap map(yaml, "a rule group");
    map.Read("name", group.name);
    if (group.name.empty()) map.At("name").Fail("a rule group needs a name");
    if (!names.insert(group.name).second) map.At("name").Fail("the file has two groups of this name");
    group.interval_ms = 0;
    map.ReadDuration("interval", group.interval_ms);
    if (group.interval_ms == 0) group.interval_ms = global_.evaluation_interval_ms;
    const std::optional<Yaml> offset = map.Take("query_offset");
    group.query_offset_ms = offset && !offset->IsNull() ? offset->DurationMs() : global_.rule_query_offset_ms;
    if (const std::optional<Yaml> limit = map.Take("limit")) group.limit = limit->Integer();
    Entries labels;
    AddEntries(map, "labels", labels);

    size_t number = 0;
    for (const Yaml& item : map.TakeItems("rules")) {
      ++number;
      if (item.IsNull()) continue;
      RuleDefinition& rule = group.rules.emplace_back();
      Attempt([&] { return fmt::format(" (group {}, rule {}, {})", Quoted(group.name), number, Quoted(rule.name)); },
              [&] { ReadRule(item, labels, rule); });
    }
    map.Finish();
  }

  void ReadRule(const Yaml& yaml, Entries labels, RuleDefinition& rule) const {
    YamlMap map(yaml, "a rule");
    std::string metric;
    map.Read("alert", rule.name);
    map.Read("record", metric);
    rule.is_alert = !rule.name.empty();
    if (!rule.is_alert) rule.name = metric;
    map.Read("expr", rule.expression);
    map.ReadDuration("for", rule.for_ms);
    map.ReadDuration("keep_firing_for", rule.keep_firing_for_ms);
    Entries annotations;
    AddEntries(map, "labels", labels);
    AddEntries(map, "annotations", annotations);
    map.Finish();

    if (rule.is_alert != metric.empty()) yaml.Fail("a rule needs either `record` or `alert`");
    if (!promql::IsUtf8(rule.name)) yaml.Fail("its name is not valid UTF-8");
    if (rule.expression.empty()) map.At("expr").Fail("a rule needs an `expr`");
    try {
      promql::CheckQuery(rule.expression, features_);
      rule.printed_expression = promql::FormatQuery(rule.expression);
    } catch (const Error& error) {
      map.At("expr").Fail(fmt::format("in `expr`, {}", error.what()));
    }
    for (const auto& [name, value] : labels) rule.labels.emplace(name, value.Text());
    if (rule.is_alert) {
      rule.label_templates = TemplatesOf(labels, "label");
      rule.annotations = TemplatesOf(annotations, "annotation");
      return;
    }
    if (metric.find_first_of("{}") != std::string::npos) {
      map.At("record").Fail("`record` takes a metric's name, without braces; should this be the `expr`?");
    }
    for (const auto& [key, is_set] : {std::pair{"for", rule.for_ms != 0},
                                      {"keep_firing_for", rule.keep_firing_for_ms != 0},
                                      {"annotations", !annotations.empty()}}) {
      if (is_set) map.At(key).Fail(fmt::format("a recording rule cannot have `{}`", key));
    }
  }

  const config::GlobalConfig& global_;
  const promql::Features& features_;
  std::vector<GroupDefinition> groups_;
  std::vector<std::string> faults_;
};

}  // namespace

std::string RuleDefinition::Identity() const {
  std::string identity = is_alert ? "A" : "R";
  AppendString(identity, name);
  for (const auto& [label, value] : labels) {
    AppendString(identity, label);
    AppendString(identity, value);
  }
  return identity;
}

uint64_t GroupDefinition::Hash() const {
  uint64_t hash = 0xcbf29ce484222325;  // FNV-1a
  for (const char c : Key()) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001b3;
  return hash;
}

std::vector<GroupDefinition> LoadRuleFiles(std::span<const std::filesystem::path> patterns,
                                           const config::GlobalConfig& global, const promql::Features& features) {
  std::set<std::filesystem::path> paths;
  for (const std::filesystem::path& pattern : patterns) {
    for (const std::filesystem::path& path : config::ExpandGlob(pattern)) paths.insert(path.lexically_normal());
  }
  Loader loader(global, features);
  for (const std::filesystem::path& path : paths) loader.ReadFile(path);
  return loader.Finish();
}

}  // namespace kiln::rules
