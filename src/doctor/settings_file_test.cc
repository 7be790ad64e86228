#include "doctor/settings_file.h"

#include <gmock/gmock.h>
#include <re2/re2.h>

#include "base/error.h"
#include "net/read_file.h"

namespace kiln::doctor {
namespace {

Settings SettingsIn(std::string_view text, Settings settings = {}) {
  ReadSettings(config::Yaml::Parse(text, "doctor.yml"), settings);
  return settings;
}

TEST(SettingsFileTest, ChangesWhatIsGivenAndKeepsTheRest) {
  const std::string text = R"(
min_duration: 90s
thresholds: {idle_busy_max: 0.05, link_bytes_min: 1e9}
prices:
  currency: €
  gpu_hour_by_model: {H100 PCIe: 2.5, H100: 3}
labels: {tenant: "the \"owner\"", job: []}
fatal_xids: 31
watch:
  - tokens{a="1", b="2"}
)";
  Settings before;
  before.prices.kwh = 7;
  for (const std::string& form : {text, OnOneLine(config::Yaml::Parse(text, ""))}) {
    const Settings settings = SettingsIn(form, before);
    EXPECT_EQ(settings.min_duration_ms, 90'000);
    EXPECT_EQ(settings.thresholds.idle_busy_max, 0.05);
    EXPECT_EQ(settings.thresholds.link_bytes_min, 1e9);
    EXPECT_EQ(settings.thresholds.hung_busy_min, before.thresholds.hung_busy_min);
    EXPECT_EQ(settings.prices.currency, "€");
    EXPECT_EQ(settings.prices.GpuHourOf("NVIDIA H100 PCIe"), 2.5);
    EXPECT_EQ(settings.prices.GpuHourOf("NVIDIA H100 80GB HBM3"), 3);
    EXPECT_EQ(settings.prices.kwh, 7);
    EXPECT_TRUE(settings.prices.is_assumed);
    EXPECT_THAT(settings.labels.tenant, testing::ElementsAre("the \"owner\""));
    EXPECT_THAT(settings.labels.job, testing::IsEmpty());
    EXPECT_EQ(settings.labels.region, before.labels.region);
    EXPECT_THAT(settings.fatal_xids, testing::ElementsAre(31));
    EXPECT_THAT(settings.watched_series, testing::ElementsAre(testing::SizeIs(3)));
  }
}

TEST(SettingsFileTest, NamesEachFault) {
  for (const auto& [text, message] : std::initializer_list<std::pair<const char*, const char*>>{
           {"threshold: {}", "doctor.yml:1:1: unknown key"},
           {"thresholds:\n  idle_busy_mx: 1", "did you mean idle_busy_max?"},
           {"thresholds:\n  starved_busy_max: 70", "doctor.yml:2:21: starved_busy_max is a number from 0 to 1"},
           {"thresholds: {hung_work_max: nan}", "from 0 to 1"},
           {"thresholds:\n  hung_work_max:", "from 0 to 1"},
           {"prices:\n  gpu_hour: 2,50", "a price is"},
           {"prices: {kwh: -1}", "a price is"},
           {"prices: {gpu_hour_by_model: {'': 1}}", "expected a model"},
           {"prices: 3", "expected a mapping"},
           {"min_duration: 0s", "above zero"},
           {"min_duration: 10", "expected a duration"},
           {"fatal_xids: 48, 79", "in brackets"},
           {"fatal_xids: [0]", "an XID is"},
           {"watch: ['rate(x[1m])']", "doctor.yml:1:9: "}}) {
    EXPECT_THAT([&] { SettingsIn(text); }, testing::ThrowsMessage<Error>(testing::HasSubstr(message))) << text;
  }
}

TEST(SettingsFileTest, TheManualHasEveryDefault) {
  const std::string manual = net::ReadFile("docs/doctor.md", 1 << 20);
  const Settings defaults;
  for (const auto& [name, member, max] : ThresholdKeys()) {
    double shown = 0;
    ASSERT_TRUE(RE2::PartialMatch(manual, R"(\n\| `)" + std::string(name) + R"(` \| (\S+) \| \w)", &shown)) << name;
    EXPECT_EQ(shown, defaults.thresholds.*member) << name;
    EXPECT_EQ(SettingsIn("thresholds: {" + std::string(name) + ": 0.123}").thresholds.*member, 0.123);
  }
  std::string example;
  ASSERT_TRUE(RE2::PartialMatch(manual, "```yaml\n(min_duration[^`]+)```", &example));
  const Settings shown = SettingsIn(example);
  const auto values = [](const Settings& s) {
    return std::tie(s.min_duration_ms, s.prices.currency, s.prices.gpu_hour, s.prices.kwh, s.labels.tenant,
                    s.labels.job, s.labels.region, s.fatal_xids, s.regression_lookback_ms);
  };
  EXPECT_EQ(values(shown), values(defaults));
}

}  // namespace
}  // namespace kiln::doctor
