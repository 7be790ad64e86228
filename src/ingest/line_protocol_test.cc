#include "ingest/line_protocol.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "ingest/testing.h"
#include "model/labels.h"
#include "model/sample.h"

namespace kiln::ingest {
namespace {

using testing::HasSubstr;

Decoded DecodeLines(std::string_view body, std::string_view precision = "ms", std::string_view database = "") {
  const LineProtocolOptions protocol = {*NanosecondsOfPrecision(precision), kTestNowMs, database};
  return DecodeWith([&](Sink& sink) { return DecodeLineProtocol(body, protocol, sink); });
}

TEST(LineProtocolTest, StoresEveryKindOfNumberAndNotesStrings) {
  const Decoded decoded = DecodeLines(
      R"(gpu,host=n1 a=-1.2e+78,b=-9223372036854775808i,c=18446744073709551615u,d=T,e=false,s="x \"y\", z=1\\",f=-0 5)"
      "\nlog text=\"only\"\nnow v=1");
  EXPECT_EQ(decoded.lines, (Lines{R"(gpu_a{host="n1"} -1.2e+78 @5)", R"(gpu_b{host="n1"} -9.223372036854776e+18 @5)",
                                  R"(gpu_c{host="n1"} 1.8446744073709552e+19 @5)", R"(gpu_d{host="n1"} 1 @5)",
                                  R"(gpu_e{host="n1"} 0 @5)", R"(gpu_f{host="n1"} -0 @5)", "now_v 1 @777"}));
  EXPECT_TRUE(decoded.report.ok());
  EXPECT_EQ(decoded.report.notes, Lines{"2 string fields were not stored"});
}

TEST(LineProtocolTest, ALoneBackslashAndQuotesAreOrdinary) {
  EXPECT_EQ(DecodeLines(R"(a\=b=c,path=C:\dir\\,q="x",e=1=2 "f"=1 1)").lines,
            Lines{R"({"a\\=b=c_\"f\"", e="1=2", path="C:\\dir\\", q="\"x\""} 1 @1)"});
}

TEST(LineProtocolTest, ReadsEveryPrecisionRoundingDown) {
  for (const auto& [precision, time, time_ms] :
       std::vector<std::tuple<std::string, int64_t, int64_t>>{{"ns", 1'999'999, 1},
                                                              {"n", -1, -1},
                                                              {"ns", INT64_MIN, -9'223'372'036'855},
                                                              {"us", 2500, 2},
                                                              {"u", -2000, -2},
                                                              {"ms", kTimeMsMax, kTimeMsMax},
                                                              {"s", 3, 3000},
                                                              {"m", -2, -120'000},
                                                              {"h", 1, 3'600'000}}) {
    EXPECT_EQ(DecodeLines(fmt::format("m v=1 {}", time), precision).lines, Lines{fmt::format("m_v 1 @{}", time_ms)});
  }
  for (const char* precision : {"us", "ms", "s", "h"}) {
    EXPECT_THAT(DecodeLines("m v=1 1798156800000000000", precision).report.Summary(), HasSubstr("out of range"));
  }
  EXPECT_FALSE(NanosecondsOfPrecision("d"));
}

TEST(LineProtocolTest, TheDatabaseIsALabelUnlessATagHasItsName) {
  EXPECT_EQ(DecodeLines("m v=1 1\nm,db=own v=2 1", "ms", "fleet").lines,
            (Lines{R"(m_v{db="fleet"} 1 @1)", R"(m_v{db="own"} 2 @1)"}));
}

TEST(LineProtocolTest, TakesTextAsPeopleSaveIt) {
  const std::string clean = "m,a=b v=1 1\nm v=2 2\n";
  std::string utf16 = "\xff\xfe";
  for (const char c : clean) utf16 += {c, '\0'};
  for (const std::string& body :
       Lines{"\xef\xbb\xbfm,a=b v=1 1\r\nm v=2 2", "# A comment, \"\n\n \tm,a=b  v=1   1 \n \n  # More\nm v=2\t2\n\n",
             "m,a=b v=1 1\rm v=2 2\r", utf16, Gzip(clean)}) {
    const Decoded decoded = DecodeLines(body);
    EXPECT_EQ(decoded.lines, (Lines{"m_v 2 @2", R"(m_v{a="b"} 1 @1)"})) << body;
    EXPECT_TRUE(decoded.report.ok()) << decoded.report.Summary();
  }
  EXPECT_EQ(DecodeLines("").report.Summary(), "stored 0 events (0 samples)");
}

TEST(LineProtocolTest, ABadLineCostsOnlyItself) {
  const std::string long_name(kEventBytesMax / 2, 'm');
  for (const auto& [line, reason] : std::vector<std::pair<std::string, std::string>>{
           {"m", "no fields"},
           {",a=b v=1", "no measurement"},
           {"m,a= v=1", R"(a tag has no value: "a")"},
           {"m,a v=1", "a tag has no value"},
           {"m,=b v=1", "a tag has no key"},
           {"m,a=1,a=2 v=1", "given twice"},
           {"m,__name__=x v=1", "__name__"},
           {"m,a=\xff v=1", "UTF-8"},
           {"m ok=1,\xff=1", "UTF-8"},
           {"m 5", "a field has no value"},
           {"m v=1,", "a field has no key"},
           {"m v=", "not a number"},
           {"m ok=1,v=high", R"(not a number, a boolean or a quoted string: "high")"},
           {"m v=1.5i", "not a number"},
           {"m v=-1u", "not a number"},
           {"m v=9223372036854775808i", "not a number"},
           {"m v=1e999", "not a number"},
           {R"(m v=1,s="open\")", "does not end"},
           {R"(m v=1,s="a"b)", "text follows"},
           {"m v=1 1.5", "timestamp"},
           {"m v=1 1 2", "timestamp"},
           {long_name + " a=1,b=1", "names take more"},
           {long_name + long_name + " a=1", "longer than"},
       }) {
    const Decoded decoded = DecodeLines("a v=1 1\n\n" + line + "\nb v=\"x\",w=2 2\n");
    EXPECT_EQ(decoded.lines, (Lines{"a_v 1 @1", "b_w 2 @2"})) << reason;
    EXPECT_THAT(decoded.report.Summary(), testing::AllOf(HasSubstr("rejected 1; line 3: "), HasSubstr(reason)));
  }
}

TEST(LineProtocolTest, ABodyOfSeveralBatchesIsCountedOnce) {
  std::string body = "bad\n";
  for (size_t i = 0; i <= kBatchSamples; ++i) body += "m v=1\n";
  const Decoded decoded = DecodeLines(body);
  EXPECT_EQ(decoded.lines.size(), kBatchSamples + 1);
  EXPECT_EQ(decoded.report.rejected_events, 1);
}

TEST(LineProtocolTest, RefusesWhatIsDamagedOrTooLarge) {
  const auto refusal = [](const std::string& body, ErrorKind kind) {
    return RefusalBy([&](Sink& sink) { return DecodeLineProtocol(body, {}, sink, {.decoded_bytes_max = 2000}); }, kind);
  };
  EXPECT_THAT(refusal(Gzip("m v=1\n").substr(0, 20), ErrorKind::kBadInput), HasSubstr("cut short"));
  EXPECT_THAT(refusal(Gzip(std::string(2001, '\n')), ErrorKind::kLimitExceeded), HasSubstr("2000"));
  std::string wide = std::string(1000, 'm') + " v=1";
  for (int i = 0; i < 20; ++i) wide += ",v=1";
  EXPECT_THAT(refusal("m v=1\n" + wide, ErrorKind::kLimitExceeded), HasSubstr("spelt out"));
}

std::string RandomName(std::mt19937_64& random) {
  const Lines pieces = {"a", "b", "_", ".", " ", ",", "=", "\\", "\"", "é", "1"};
  std::string name;
  for (uint64_t count = 1 + random() % 4; count > 0; --count) name += pieces[random() % pieces.size()];
  return name;
}

std::string EscapedKey(std::string_view key) {
  return absl::StrReplaceAll(key, {{"\\", "\\\\"}, {" ", "\\ "}, {",", "\\,"}, {"=", "\\="}});
}

// Adds its samples to `expected`.
std::string RandomPoint(std::mt19937_64& random, Lines& expected) {
  const std::string measurement = RandomName(random);
  std::string line = absl::StrReplaceAll(measurement, {{"\\", "\\\\"}, {" ", "\\ "}, {",", "\\,"}});
  std::map<std::string, std::string> tags;
  for (uint64_t count = random() % 4; count > 0; --count) tags[RandomName(random)] = RandomName(random);
  std::vector<Label> labels;
  for (const auto& [key, value] : tags) {
    line += fmt::format(",{}={}", EscapedKey(key), EscapedKey(value));
    labels.push_back({key, value});
  }
  std::string label_key;
  AppendLabelKey(labels, label_key);

  const int64_t time_ms = static_cast<int64_t>(random()) >> 22;
  for (uint64_t field = 0, count = 1 + random() % 4; field < count; ++field) {
    const std::string key = RandomName(random);
    line += fmt::format("{}{}=", field == 0 ? ' ' : ',', EscapedKey(key));
    if (random() % 4 == 0) {
      line += fmt::format(R"("{}")", absl::StrReplaceAll(RandomName(random), {{"\\", "\\\\"}, {"\"", "\\\""}}));
      continue;
    }
    const auto integer = static_cast<int64_t>(random());
    const bool is_real = std::isfinite(FromBits(integer)) && random() % 2 == 0;
    const double value = is_real ? FromBits(integer) : static_cast<double>(integer);
    line += is_real ? fmt::to_string(value) : fmt::format("{}i", integer);
    expected.push_back(SampleLine(fmt::format("{}_{}", measurement, key), label_key, value, time_ms));
  }
  return fmt::format("{} {}\n", line, time_ms * 1'000'000 + static_cast<int64_t>(random() % 1'000'000));
}

TEST(LineProtocolTest, RandomPointsComeBack) {
  std::mt19937_64 random(1);
  for (const int points : {1, 10, 5000}) {
    std::string body;
    Lines expected;
    for (int i = 0; i < points; ++i) body += RandomPoint(random, expected);
    std::ranges::sort(expected);
    const Decoded decoded = DecodeLines(body, "ns");
    ASSERT_TRUE(decoded.report.ok()) << decoded.report.Summary();
    ASSERT_EQ(decoded.lines, expected);
  }
}

TEST(LineProtocolTest, DamageNeverSpreadsToOtherLines) {
  std::mt19937_64 random(2);
  size_t rejected = 0;
  for (int round = 0; round < 10'000; ++round) {
    Lines ignored;
    const std::string body = "first v=1 0\n" + Mutated(RandomPoint(random, ignored), random) + "\nlast v=2 0";
    const Decoded decoded = DecodeLines(body, "ns");
    ASSERT_THAT(decoded.lines, testing::IsSupersetOf({"first_v 1 @0", "last_v 2 @0"})) << body;
    rejected += decoded.report.ok() ? 0 : 1;
  }
  EXPECT_GT(rejected, 3000);
}

}  // namespace
}  // namespace kiln::ingest
