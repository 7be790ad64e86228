#include "cli/live_rules.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "cli/config_file.h"
#include "config/yaml.h"
#include "promql/engine.h"

namespace kiln::cli {
namespace {

std::vector<config::Yaml> ListedRules(const config::Yaml& file) {
  if (!file.IsMapping()) return file.Items();
  for (const auto& [key, value] : file.Entries()) {
    if (FlagOfKey(key.Text()) == kLiveWindowsFlag) return value.Items();
  }
  file.Fail("expected a list of rules, or one under live_windows");
}

storage::LiveRule ReadLiveRule(const config::Yaml& yaml) {
  config::YamlMap map(yaml, "a live window");
  storage::LiveRule rule;
  map.Read("by", rule.by);
  map.Read("drop_raw", rule.drops_raw);
  for (const std::string_view key : {"name", "match", "bin", "window"}) map.Take(key);
  map.Finish();
  rule.name = map.Require("name").Text();
  rule.bin_ms = map.Require("bin").DurationMs();
  rule.window_ms = map.Require("window").DurationMs();
  std::ranges::sort(rule.by);
  const std::string selector = map.Require("match").Text();
  try {
    rule.matchers = promql::ParseSelector(selector);
    storage::CheckLiveRule(rule);
  } catch (const Error& error) {
    yaml.Fail(error.what());
  }
  return rule;
}

}  // namespace

std::vector<storage::LiveRule> ReadLiveRules(const std::filesystem::path& path) {
  std::vector<storage::LiveRule> rules;
  for (const config::Yaml& yaml : ListedRules(config::Yaml::Load(path))) {
    storage::LiveRule rule = ReadLiveRule(yaml);
    if (std::ranges::count(rules, rule.name, &storage::LiveRule::name) > 0) {
      yaml.Fail(fmt::format("two live windows are named {}", rule.name));
    }
    rules.push_back(std::move(rule));
  }
  return rules;
}

}  // namespace kiln::cli
