#include "base/time.h"

#include <gtest/gtest.h>

#include <ctime>
#include <random>

namespace kiln {
namespace {

TEST(DurationTest, ParsesEveryUnitInOrder) {
  EXPECT_EQ(ParseDuration("0"), 0);
  EXPECT_EQ(ParseDuration("90m"), 5'400'000);
  EXPECT_EQ(ParseDuration("1m1ms"), 60'001);
  EXPECT_EQ(ParseDuration("1y2w3d4h5m6s7ms"), 33'019'506'007);
  EXPECT_EQ(ParseDuration("292y"), 9'208'512'000'000);
}

TEST(DurationTest, RefusesWhatIsMalformedOrTooLong) {
  for (const char* text : {"", "5", "m", "1.5h", "-1s", "+1s", "1s1m", "1s1s", "1ms1ms", "1h 30m", " 1h", "1H", "1h0",
                           "293y", "292y30w", "18446744073709551615ms", "18446744073709551616ms"}) {
    EXPECT_EQ(ParseDuration(text), std::nullopt) << text;
  }
}

TEST(DurationTest, FormatsWhatParsesBack) {
  EXPECT_EQ(FormatDuration(0), "0s");
  EXPECT_EQ(FormatDuration(90 * kDayMs), "90d");
  EXPECT_EQ(FormatDuration(14 * kDayMs), "2w");
  EXPECT_EQ(FormatDuration(-5'400'001), "-1h30m1ms");
  std::mt19937_64 random(1);
  for (const int64_t unit_ms : {int64_t{1}, kSecondMs, kHourMs, kDayMs}) {
    for (int trial = 0; trial < 1000; ++trial) {
      const int64_t duration_ms = static_cast<int64_t>(random() % 100'000) * unit_ms;
      ASSERT_EQ(ParseDuration(FormatDuration(duration_ms)), duration_ms);
    }
  }
}

TEST(Rfc3339Test, AppliesOffsetsAndRoundsDown) {
  EXPECT_EQ(ParseRfc3339("1970-01-01T01:00:01.5+01:00"), 1500);
  EXPECT_EQ(ParseRfc3339("1970-01-01T00:00:00-00:30"), 1'800'000);
  EXPECT_EQ(ParseRfc3339("1970-01-01T00:00:00.001999999Z"), 1);
  EXPECT_EQ(ParseRfc3339("1969-12-31T23:59:59.9999Z"), -1);
}

TEST(Rfc3339Test, RefusesWhatIsNotAWholeTime) {
  for (const char* text :
       {"", "2026", "2026-12-25", "2026-12-25T10:00:00", "2026-02-29T00:00:00Z", "2026-12-25T25:00:00Z",
        "2026-12-25T10:00:00Zx", "12026-12-25T10:00:00Z", "infinite-future"}) {
    EXPECT_EQ(ParseRfc3339(text), std::nullopt) << text;
  }
}

TEST(Rfc3339Test, AgreesWithTheCLibraryAndParsesBack) {
  EXPECT_EQ(FormatRfc3339(-1), "1969-12-31T23:59:59.999Z");
  EXPECT_EQ(FormatRfc3339(50), "1970-01-01T00:00:00.050Z");
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const time_t seconds = static_cast<time_t>(random() % 40'000'000'000) - 20'000'000'000;
    tm parts = {};
    char text[32];
    ASSERT_GT(strftime(text, sizeof text, "%FT%TZ", gmtime_r(&seconds, &parts)), 0);
    ASSERT_EQ(FormatRfc3339(seconds * kSecondMs), text);
    const int64_t time_ms = seconds * kSecondMs + trial;
    ASSERT_EQ(ParseRfc3339(FormatRfc3339(time_ms)), time_ms);
  }
}

}  // namespace
}  // namespace kiln
