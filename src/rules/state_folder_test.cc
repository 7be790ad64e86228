// The saved alerts in the data folders of src/storage/format_test.cc. When kFormatVersion rises, add the new one's with
//
//   rules_test --gtest_also_run_disabled_tests --gtest_filter=SavedAlerts.DISABLED_SaveThoseOfThisVersion

#include "rules/state_folder.h"

#include <gtest/gtest.h>

#include <array>
#include <tuple>

#include "storage/frame.h"

namespace kiln::rules {
namespace {

constexpr int64_t kSavedDueMs = 90'000;

std::filesystem::path AlertsOfFormat(int version) {
  return "src/storage/testdata/format-" + std::to_string(version) + "/alerts";
}

GroupDefinition SavedGroup() {
  return {.file = "gpus.yml", .name = "heat", .rules = {{.is_alert = true, .name = "Hot", .labels = {{"team", "a"}}}}};
}

Alerts SavedGroupAlerts() {
  return {{{{"gpu", "0"}}, {.finding = {91.5, {{"summary", "91.5 °C"}}}, .active_at_ms = -1000}},
          {{{"gpu", "1"}}, {{}, 1000, 2000, 4000, 3000}}};
}

TEST(SavedAlerts, ThoseOfEveryVersionAreRead) {
  const auto fields = [](const Alert& alert) {
    return std::tie(alert.finding.value, alert.finding.annotations, alert.active_at_ms, alert.fired_at_ms,
                    alert.resolved_at_ms, alert.keep_firing_since_ms);
  };
  for (int version = 1; version <= storage::kFormatVersion; ++version) {
    const std::vector<SavedRule> saved = StateFolder(Env::System(), AlertsOfFormat(version)).Read();
    ASSERT_EQ(saved.size(), 1) << version;
    EXPECT_EQ(saved[0].group_key, SavedGroup().Key());
    EXPECT_EQ(saved[0].identity, SavedGroup().rules[0].Identity());
    EXPECT_EQ(saved[0].due_ms, kSavedDueMs);
    ASSERT_EQ(saved[0].alerts.size(), SavedGroupAlerts().size());
    for (const auto& [labels, alert] : SavedGroupAlerts()) EXPECT_EQ(fields(saved[0].alerts.at(labels)), fields(alert));
  }
}

TEST(SavedAlerts, DISABLED_SaveThoseOfThisVersion) {
  const std::filesystem::path folder = AlertsOfFormat(storage::kFormatVersion);
  ASSERT_FALSE(std::filesystem::exists(folder)) << folder << " is made once, and then never changes";
  const Alerts alerts = SavedGroupAlerts();
  StateFolder(Env::System(), folder).Save(SavedGroup(), std::array{&alerts}, kSavedDueMs);
}

}  // namespace
}  // namespace kiln::rules
