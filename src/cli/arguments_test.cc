#include "cli/arguments.h"

#include <gmock/gmock.h>

namespace kiln::cli {
namespace {

Arguments With(const std::string& value) { return {.flags = {{"x", value}}}; }

TEST(Arguments, ReadsSizes) {
  EXPECT_EQ(With("0").Bytes("x"), 0U);
  EXPECT_EQ(With("4096B").Bytes("x"), 4096U);
  EXPECT_EQ(With("8GiB").Bytes("x"), uint64_t{8} << 30);
  EXPECT_EQ(With("1.5 MB").Bytes("x"), 1'500'000U);
  EXPECT_EQ(With("2k").Bytes("x"), 2048U);
  EXPECT_EQ(With("1Ti").Bytes("x"), uint64_t{1} << 40);
  for (const char* text : {"GiB", "-1", "8Gigs", "nan", "inf", "1e30", "50%"}) {
    EXPECT_THROW(With(text).Bytes("x"), UsageError) << text;
  }
}

TEST(Arguments, ReadsTimes) {
  constexpr int64_t kNowMs = 10'000'000;
  EXPECT_EQ(With("-2h").Time("x", kNowMs), 2'800'000);
  EXPECT_EQ(With("now").Time("x", kNowMs), kNowMs);
  EXPECT_EQ(With("-2").Time("x", kNowMs), -2000);
  EXPECT_EQ(With("12.25").Time("x", kNowMs), 12'250);
  EXPECT_EQ(With("1970-01-01T00:01:00Z").Time("x", kNowMs), 60'000);
  for (const char* text : {"2h", "--2h", "today", "1e300", "1970-01-01"}) {
    EXPECT_THROW(With(text).Time("x", kNowMs), UsageError) << text;
  }
}

TEST(Arguments, NamesTheFlagAndWhatItTakes) {
  EXPECT_THAT([] { With("65").Count("x", 1, 64); },
              testing::ThrowsMessage<UsageError>("--x takes a whole number from 1 to 64, not '65'"));
  EXPECT_THAT([] { With("c").Choice("x", {"a", "b"}); },
              testing::ThrowsMessage<UsageError>("--x takes one of a, b, not 'c'"));
  EXPECT_THROW(With("-5").Duration("x"), UsageError);
  EXPECT_THAT(With(" a, b ,,c").List("x"), testing::ElementsAre("a", "b", "c"));
}

}  // namespace
}  // namespace kiln::cli
