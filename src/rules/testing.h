#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/env.h"
#include "base/faulty_env.h"
#include "rules/manager.h"
#include "rules/templates/context.h"
#include "storage/store.h"

// What the tests of rules share.
namespace kiln::rules {

// Files in RAM, and a clock that moves only when it is told to.
class TestEnv : public FaultyEnv {
 public:
  int64_t NowMs() override { return now_ms; }

  std::atomic<int64_t> now_ms = 0;
};

// The groups of a rule file with this text, as if it were named rules.yml.
std::vector<GroupDefinition> GroupsOf(std::string_view yaml, const config::GlobalConfig& global = {});
// The message of the Error that `run` throws, or "(no error)".
std::string ErrorOf(const std::function<void()>& run);

// A store, and all else that a group or a manager needs. The store has an Env of its own.
struct Bench {
  Bench();

  // `labels` holds `__name__`.
  void Put(const LabelSet& labels, int64_t time_ms, double value);
  // By series, as PromQL writes it.
  std::map<std::string, double> Ask(const std::string& query, int64_t time_ms);

  TestEnv env;
  FaultyEnv store_env;
  storage::Store store;
  std::vector<Notification> sent;
  Options options;  // With no threads.
};

// One case of testdata/templates.txt.
struct TemplateCase {
  static constexpr std::string_view kFails = "(fails)";
  static constexpr std::string_view kRefused = "(is refused)";

  std::string text;
  std::string expansion;  // Or one of the two above.
};
std::vector<TemplateCase> TemplateCases();

// The cases are annotations of an alert on the first of these series, which all have a sample at time 0.
std::vector<Sample> TemplateSeries();
inline constexpr int64_t kTemplateTimeMs = kMinuteMs;
inline constexpr std::string_view kExternalUrl = "http://kiln.test/base";
// Expands `text` as such an annotation, with the external label dc="eu". Throws as Template's constructor does.
std::string ExpandForTest(const std::string& text);

std::string SeriesText(const LabelSet& labels);

}  // namespace kiln::rules
