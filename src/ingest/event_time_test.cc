#include "ingest/event_time.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <random>

#include "base/time.h"

namespace kiln::ingest {
namespace {

constexpr int64_t kMs = 1'798'210'805'000;  // 2026-12-25T15:00:05Z

std::optional<int64_t> ParseEventTime(std::string_view text, DateOrder order = DateOrder::kUnknown) {
  const std::optional<int64_t> epoch_ms = ParseEpoch(text);
  return epoch_ms ? epoch_ms : ParseDateTime(text, order);
}

TEST(EventTimeTest, EpochsGoByMagnitudeAndRoundDown) {
  for (const char* text :
       {"1798210805.123", "1798210805.1239", "1798210805123", "1798210805123.9", "1798210805123999", "+1798210805123",
        "1798210805123999999", "1.798210805123e9", "1.798210805123E+18", "17982108051230e-4", "01798210805.123"}) {
    EXPECT_EQ(ParseEpoch(text), kMs + 123) << text;
  }
  EXPECT_EQ(ParseEpoch("0"), 0);
  EXPECT_EQ(ParseEpoch("-0.0"), 0);
  EXPECT_EQ(ParseEpoch("0e999"), 0);
  EXPECT_EQ(ParseEpoch(".05"), 50);
  EXPECT_EQ(ParseEpoch("1e-9"), 0);
  EXPECT_EQ(ParseEpoch("-1.5"), -1500);
  EXPECT_EQ(ParseEpoch("-0.0001"), -1);
  EXPECT_EQ(ParseEpoch("99999999999"), 99'999'999'999'000);
  EXPECT_EQ(ParseEpoch("100000000000"), 100'000'000'000);
  for (const char* text : {"", "-", ".", "1e", "1e22", "-1e999", "1e1000", "12x", "NaN", "Infinity", "0x10", "1 2"}) {
    EXPECT_EQ(ParseEventTime(text), std::nullopt) << text;
  }
}

TEST(EventTimeTest, ReadsCommonSpellings) {
  for (const char* text : {"2026-12-25T15:00:05Z", "2026-12-25t15:00:05z", "2026-12-25 15:00:05",
                           "2026-12-25T16:30:05+01:30", "2026-12-25 07:00:05-0800", "2026-12-25 16:00:05+01",
                           "2026-12-25 16:00:05 +0100 CET", "2026-12-25 15:00:05 UTC", "2026/12/25 15:00:05.000",
                           "2026.12.25 15:00:05,0009", "20261225T150005Z", "25.12.2026 15:00:05", "25/12/2026 15:00:05",
                           "12/25/2026, 3:00:05 PM", "25-Dec-2026 15:00:05", "25 December 2026 3:00:05pm",
                           "Dec 25, 2026 15:00:05", "Fri, 25 Dec 2026 15:00:05 GMT", "Fri Dec 25 15:00:05 UTC 2026"}) {
    EXPECT_EQ(ParseEventTime(text), kMs) << text;
  }
  EXPECT_EQ(ParseEventTime("1970-01-02"), kDayMs);
  EXPECT_EQ(ParseEventTime("1/1/1970 12:05 AM"), 5 * kMinuteMs);
  EXPECT_EQ(ParseEventTime("1/1/1970 12:05 PM"), 12 * kHourMs + 5 * kMinuteMs);
  EXPECT_EQ(ParseEventTime("1969-12-31T23:59:59.5Z"), -500);
}

TEST(EventTimeTest, RefusesWhatItWouldHaveToGuess) {
  for (const char* text :
       {"03/04/2026 10:00", "12/25/26 10:00", "2026-12-25 10:00:00 CST", "10:00:05", "2026-02-29", "2026-13-01",
        "2026-12-25T24:00:00Z", "2026-12-25T10:60:00Z", "2026-12-25T10", "2026-12-25T10:00:00Zx", "2026-12-25 13:00 PM",
        "2026-12-25T10:00:00+25:00", "2026-12-251", "Dec 25", "soon"}) {
    EXPECT_EQ(ParseEventTime(text), std::nullopt) << text;
  }
  EXPECT_EQ(ParseEventTime("02/01/1970", DateOrder::kDayFirst), kDayMs);
  EXPECT_EQ(ParseEventTime("02/01/1970", DateOrder::kMonthFirst), 31 * kDayMs);
  EXPECT_EQ(ParseEventTime("02.01.1970"), kDayMs);
}

TEST(EventTimeTest, EverySpellingOfARandomTimeGivesItBack) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 20'000; ++i) {
    const auto time_ms = static_cast<int64_t>(100'000'000'000 + random() % 9'000'000'000'000);
    for (const std::string& text :
         {FormatRfc3339(time_ms), fmt::format("{}.{:03}", time_ms / 1000, time_ms % 1000), fmt::to_string(time_ms),
          fmt::format("{}{:03}", time_ms, random() % 1000), fmt::format("{}{:06}", time_ms, random() % 1'000'000)}) {
      ASSERT_EQ(ParseEventTime(text), time_ms) << text;
    }
  }
}

}  // namespace
}  // namespace kiln::ingest
