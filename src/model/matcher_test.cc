#include "model/matcher.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"

namespace kiln {
namespace {

TEST(MatcherTest, ALiteralIsNotARegex) {
  for (const std::string_view value : {"a.", "ab", "A.", "a.b", ""}) {
    EXPECT_EQ(Matcher("l", MatchOp::kEqual, "a.").Matches(value), value == "a.");
    EXPECT_EQ(Matcher("l", MatchOp::kNotEqual, "a.").Matches(value), value != "a.");
  }
  EXPECT_TRUE(Matcher("l", MatchOp::kEqual, "(").Matches("("));
}

TEST(MatcherTest, ARegexMatchesTheWholeValue) {
  const std::vector<std::tuple<std::string, std::string, bool>> cases = {
      {"a|b", "b", true},    {"a|b", "ab", false}, {"a|ab", "ab", true}, {"a", "a\n", false},
      {"a.b", "a\nb", true}, {".", "é", true},     {"", "", true},       {"", "a", false},
      {".+", "", false},     {"a|", "", true},     {"(?i)a", "A", true}};
  for (const auto& [regex, value, matches] : cases) {
    EXPECT_EQ(Matcher("l", MatchOp::kRegex, regex).Matches(value), matches) << regex << " on " << value;
    EXPECT_EQ(Matcher("l", MatchOp::kNotRegex, regex).Matches(value), !matches) << regex << " on " << value;
  }
}

TEST(MatcherTest, TakesThousandsOfAlternatives) {
  std::string regex = "none";
  for (int host = 0; host < 20'000; host += 2) regex += "|node-" + std::to_string(host);
  const Matcher matcher("l", MatchOp::kRegex, regex);
  EXPECT_TRUE(matcher.Matches("node-19998"));
  EXPECT_FALSE(matcher.Matches("node-19997"));
}

TEST(MatcherTest, RefusesAMalformedRegex) {
  for (const char* regex : {"(", "a)|(b", "*", "(a)\\1", "\xff"}) {
    EXPECT_THAT([&] { return Matcher("l", MatchOp::kRegex, regex); },
                testing::Throws<Error>(testing::Property(&Error::kind, ErrorKind::kBadInput)))
        << regex;
  }
}

}  // namespace
}  // namespace kiln
