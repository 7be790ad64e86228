#include "server/parameters.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "server/http_client.h"

namespace kiln::server {
namespace {

TEST(Parameters, ReadsTimesAndDurations) {
  EXPECT_EQ(ParseApiTime("1798189505.8"), 1798189505800);
  EXPECT_EQ(ParseApiTime("1.0006"), 1001);
  EXPECT_EQ(ParseApiTime("1.2345"), 1234);
  EXPECT_EQ(ParseApiDuration("1.001"), 1001);
  EXPECT_EQ(ParseApiDuration("0.0019"), 1);
  EXPECT_EQ(ParseApiTime("-1.5"), -1500);
  EXPECT_EQ(ParseApiTime("1e3"), 1000000);
  EXPECT_EQ(ParseApiTime("1970-01-01T01:00:02.5+01:00"), 2500);
  EXPECT_EQ(ParseApiDuration("0.25"), 250);
  EXPECT_EQ(ParseApiDuration("1m30s"), 90000);
  for (const char* text : {"", "NaN", "inf", "1 ", "1x", "0x10", "1e999", "yesterday"}) {
    EXPECT_FALSE(ParseApiTime(text)) << text;
    EXPECT_FALSE(ParseApiDuration(text)) << text;
  }
}

TEST(Parameters, EveryByteSurvivesEncoding) {
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) bytes.push_back(static_cast<char>(byte));
  EXPECT_EQ(Parameters::OfUrl({.query = EncodeForm({{bytes, bytes}})}).Text(bytes), bytes);
}

TEST(Parameters, TheBodyComesBeforeTheUrl) {
  Request request = {.query = "a=url&m=2&&empty=&bare", .body = "a=x+y=z&m=1"};
  const Parameters parameters = Parameters::OfUrlAndForm(request);
  EXPECT_EQ(parameters.Text("a"), "x y=z");
  EXPECT_THAT(parameters.All("m"), testing::ElementsAre("1", "2"));
  EXPECT_FALSE(parameters.Text("empty"));
  EXPECT_FALSE(parameters.Text("bare"));

  request.headers = {{"content-type", "application/json"}};
  EXPECT_EQ(Parameters::OfUrlAndForm(request).Text("a"), "url");
}

TEST(Parameters, RefusesBrokenEscapes) {
  for (const char* query : {"a=%", "a=%4", "a=%zz", "a=%-1", "%g0=1"}) {
    EXPECT_THROW(Parameters::OfUrl({.query = query}), Error) << query;
  }
}

TEST(Parameters, UnescapesLabelNames) {
  EXPECT_EQ(DecodeLabelName("U__http_2e_status__code"), "http.status_code");
  EXPECT_EQ(DecodeLabelName("U___e9__1f525_"), "é🔥");
  EXPECT_EQ(DecodeLabelName("a%2Fb+c"), "a/b+c");
  for (const char* literal : {"__name__", "U__a_b", "U__a_zz_", "U___d800_", "U___110000_"}) {
    EXPECT_EQ(DecodeLabelName(literal), literal);
  }
  EXPECT_THROW(DecodeLabelName("%ff"), Error);
}

}  // namespace
}  // namespace kiln::server
