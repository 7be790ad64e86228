#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cmath>
#include <fstream>
#include <random>
#include <set>

#include "catalogue/signals.h"
#include "catalogue/units.h"

namespace kiln::catalogue {
namespace {

std::vector<std::string> Words(std::string_view text) { return absl::StrSplit(text, ' ', absl::SkipEmpty()); }

std::string Cells(const Spellings& columns) {
  std::string cells;
  for (const std::string_view spellings : columns) {
    cells += spellings.empty() ? "  |" : fmt::format(" `{}` |", absl::StrJoin(Words(spellings), "`, `"));
  }
  return cells;
}

TEST(CatalogueTest, TheManualShowsExactlyTheCatalogue) {
  std::vector<std::string> expected;
  for (const IdentityLabel& label : IdentityLabels()) {
    expected.push_back(fmt::format("| `{}` |{}", label.name, Cells(label.columns)));
  }
  for (const Signal& signal : Signals()) {
    expected.push_back(fmt::format("| `{}` | {} |{}", signal.name, signal.unit, Cells(signal.columns)));
  }
  for (const ClockEvent& event : ClockEvents())
    expected.push_back(fmt::format("| `{}` | {} |", event.reason, event.bit));

  std::vector<std::string> shown;
  std::ifstream manual("docs/gpu-logs.md");
  bool in_tables = false;
  for (std::string line; std::getline(manual, line);) {
    in_tables |= line == "## The catalogue";
    if (in_tables && line.starts_with("| `")) shown.push_back(line);
  }
  EXPECT_EQ(absl::StrJoin(shown, "\n"), absl::StrJoin(expected, "\n"));
}

TEST(CatalogueTest, EverySpellingLeadsToItsSignalInAUnitThatConverts) {
  std::set<std::string_view> names;
  for (const Signal& signal : Signals()) {
    EXPECT_TRUE(names.insert(signal.name).second) << signal.name;
    for (const Tool tool : kTools) {
      for (const std::string& spelling : Words(signal.columns[static_cast<size_t>(tool)])) {
        const std::string column = CleanName(spelling.substr(0, spelling.find('[')));
        const std::span<const Reading> readings = ReadingsOf(tool, column);
        const auto reading = std::ranges::find(readings, &signal, &Reading::signal);
        ASSERT_NE(reading, readings.end()) << spelling;
        EXPECT_TRUE(ScaleBetween(reading->unit, signal.unit)) << spelling;
        EXPECT_EQ(IdentityLabelOf(tool, column), "") << spelling;
      }
    }
  }
}

TEST(CatalogueTest, CleansNames) {
  EXPECT_EQ(CleanName("#encoder.stats..sessionCount "), "encoder_stats_sessioncount");
  EXPECT_EQ(ClockEventBitOf(CleanName("clocks_throttle_reasons.hw_thermal_slowdown")), 64U);
  EXPECT_EQ(ClockEventBitOf(CleanName("clocks_event_reasons.hw_thermal_slowdown")), 64U);
  EXPECT_EQ(ClockEventBitOf(CleanName("clocks_event_reasons_counters.sw_power_cap")), std::nullopt);
}

TEST(CatalogueTest, ConvertsUnits) {
  EXPECT_EQ(ScaleBetween("%", "ratio")->Apply(0.7), 0.007);
  EXPECT_EQ(ScaleBetween("J", "mJ")->Apply(1.005), 1005);
  EXPECT_EQ(ScaleBetween("GiB", "mib")->Apply(1.5), 1536);
  EXPECT_EQ(ScaleBetween("MB", "MiB")->Apply(7), 7);
  EXPECT_EQ(ScaleBetween("MB/s", "B/s")->Apply(7), 7e6);
  EXPECT_EQ(ScaleBetween("us", "ns")->Apply(-1e308), -HUGE_VAL);
  EXPECT_FALSE(ScaleBetween("W", "MiB"));
  EXPECT_FALSE(ScaleBetween("furlong", "W"));
}

TEST(CatalogueTest, ScalingGivesWhatTheShiftedDigitsWould) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 20'000; ++i) {
    const uint64_t digits = random() % 1'000'000'000'000'000 >> random() % 48;
    const int exponent = -static_cast<int>(random() % 7);
    const int shift = static_cast<int>(random() % 19) - 9;
    ASSERT_EQ(Scale{shift}.Apply(std::stod(fmt::format("{}e{}", digits, exponent))),
              std::stod(fmt::format("{}e{}", digits, exponent + shift)));
  }
}

}  // namespace
}  // namespace kiln::catalogue
