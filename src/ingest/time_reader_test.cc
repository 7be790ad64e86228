#include "ingest/time_reader.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "base/time.h"
#include "ingest/testing.h"

namespace kiln::ingest {
namespace {

using testing::HasSubstr;

class TimeZonesTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!ParseTimeZone("Europe/Berlin")) GTEST_SKIP() << "the system has no tzdata";
  }
};

TEST_F(TimeZonesTest, RowsThroughAChangeOfTheClocksKeepTheirMoments) {
  std::mt19937_64 random(1);
  for (const auto& [zone, change] :
       {std::pair("Europe/Berlin", "2026-10-25T01:00:00Z"), std::pair("Europe/Berlin", "2026-03-29T01:00:00Z"),
        std::pair("America/New_York", "2026-11-01T06:00:00Z")}) {
    const EventOptions options = Settings({std::string("timezone=") + zone});
    for (const int64_t minutes : {1, 7, 30, 45, 60, -1, -30, -60}) {
      TimeReader reader(options);
      const int64_t step_ms = minutes * kMinuteMs;
      const int64_t rows_before = 3 * kHourMs / std::abs(step_ms);
      const int64_t start_ms = *ParseRfc3339(change) - rows_before * step_ms + static_cast<int64_t>(random() % 50'000);
      for (int64_t row = 0; row < 2 * rows_before; ++row) {
        for (const char* gpu : {"0", "1"}) {
          const int64_t time_ms = start_ms + row * step_ms;
          const std::string text =
              absl::FormatTime("%Y/%m/%d %H:%M:%E3S", absl::FromUnixMillis(time_ms), options.timezone);
          ASSERT_EQ(reader.Read(text, {gpu}), time_ms) << zone << " " << text << " every " << minutes;
        }
      }
    }
  }
}

TEST_F(TimeZonesTest, AnOffsetOrANameGoesBeforeTheZone) {
  TimeReader reader(Settings({"timezone=America/Chicago"}));
  EXPECT_EQ(reader.Read("Sun Nov  1 01:30:00 CST 2026"), ParseRfc3339("2026-11-01T07:30:00Z"));
  EXPECT_EQ(reader.Read("Sun Nov  1 01:30:00 CDT 2026"), ParseRfc3339("2026-11-01T06:30:00Z"));
  EXPECT_EQ(reader.Read("2026-11-01T01:30:00Z"), ParseRfc3339("2026-11-01T01:30:00Z"));
  EXPECT_EQ(reader.Read("2026-11-01 01:30 IST"), std::nullopt);
  EXPECT_EQ(reader.Read("5"), 5000);
}

TEST_F(TimeZonesTest, ATimeThatIsSkippedGetsANote) {
  const Decoded decoded = Decode("ts,x\n2026-03-29 02:30,1\n", Settings({"timezone=Europe/Berlin"}));
  EXPECT_EQ(decoded.lines, Lines{"x 1 @1774747800000"});
  EXPECT_THAT(decoded.report.notes, testing::ElementsAre(HasSubstr("Europe/Berlin skips")));
}

TEST(EventSettingsTest, SettleWhatAnyTableLeavesOpen) {
  const std::vector<std::tuple<std::string, Lines, Lines>> cases = {
      {"ts,x\n02/01/1970 05:30,1\n", {"date-order=dmy", "timezone=+05:30"}, {"x 1 @86400000"}},
      {R"({"ts": "01/02/1970", "x": 1})", {"date-order=mdy", "timezone=UTC-1"}, {"x 1 @90000000"}},
      {"ts;x\n1;1,234\n", {"decimal-mark=comma"}, {"x 1.234 @1000"}},
      {"ts;x\n1;1,234\n", {"decimal-mark=point"}, {"x 1234 @1000"}},
      {"x\n1\n2\n", {"first-time=5", "interval=0.5"}, {"x 1 @5000", "x 2 @5500"}},
      {R"({"x": 1} {"y": 2} {"x": 3})",
       {"first-time=1970-01-01 01:00", "timezone= 01:00", "interval=1s"},
       {"x 1 @0", "x 3 @1000", "y 2 @0"}},
      {"time,x\n23:59:59,1\n00:00:00,2\n", {"first-time=1970-01-01"}, {"x 1 @86399000", "x 2 @86400000"}},
      {"ts,host,x\n1,a,1\n1,,2\n",
       {"set-label=host=b", "set-label=k=v=w"},
       {R"(x{host="a", k="v=w"} 1 @1000)", R"(x{host="b", k="v=w"} 2 @1000)"}},
  };
  for (const auto& [body, flags, expected] : cases) EXPECT_EQ(SamplesOf(body, Settings(flags)), expected) << body;
}

TEST(EventSettingsTest, ABadValueNamesItsFlag) {
  for (const std::string flag : {"timezone=Mars/Olympus", "timezone=Europe/../UTC", "timezone=+25", "first-time=soon",
                                 "interval=0", "interval=-1", "date-order=ymd", "decimal-mark=;", "set-label=a",
                                 "set-label=a=", "set-label=__name__=a", "gpu-count=0", "columns=,"}) {
    const std::string refusal = RefusalBy([&](Sink&) {
      Settings({flag});
      return Report{};
    });
    EXPECT_THAT(refusal, testing::StartsWith("--" + flag.substr(0, flag.find('=')))) << flag;
  }
}

}  // namespace
}  // namespace kiln::ingest
