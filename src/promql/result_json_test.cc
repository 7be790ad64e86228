#include "promql/result_json.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "promql/number_format.h"

namespace kiln::promql {
namespace {

using compute::Absent;
using ::testing::EndsWith;
using ::testing::HasSubstr;

// Has a row for each value of the label `l`, and shows them all.
Result MakeResult(ResultType type, const std::vector<std::string>& label_values, std::vector<double> cells) {
  Result result;
  result.type = type;
  const auto dictionary = std::make_shared<Dictionary>();
  LabelColumn column{.dictionary = dictionary};
  for (const std::string& value : label_values) {
    result.order.push_back(column.codes.size());
    column.codes.push_back(value.empty() ? 0 : dictionary->Add(value));
  }
  result.labels = LabelTable(label_values.size());
  result.labels.Set("l", std::move(column));
  const auto owner = std::make_shared<const std::vector<double>>(std::move(cells));
  result.values = {
      {owner, owner->data()}, label_values.size(), static_cast<uint32_t>(owner->size() / label_values.size())};
  return result;
}

std::string Body(const std::string& type, const std::string& result) {
  return R"({"status":"success","data":{"resultType":")" + type + R"(","result":)" + result + "}}";
}

TEST(FormatValue, WritesAsPrometheusDoes) {
  const std::vector<std::pair<double, std::string>> cases = {{0, "0"},
                                                             {-0.0, "-0"},
                                                             {-97, "-97"},
                                                             {0.1, "0.1"},
                                                             {612.125, "612.125"},
                                                             {1e-4, "0.0001"},
                                                             {9.5e-5, "0.000095"},
                                                             {1e-6, "0.000001"},
                                                             {9.9e-7, "9.9e-07"},
                                                             {5e-324, "5e-324"},
                                                             {999999999999999.9, "999999999999999.9"},
                                                             {1e15, "1000000000000000"},
                                                             {1e15 + 0.5, "1000000000000000.5"},
                                                             {123456789012345678901.0, "123456789012345680000"},
                                                             {1e21, "1e+21"},
                                                             {-1.5e300, "-1.5e+300"},
                                                             {NAN, "NaN"},
                                                             {-NAN, "NaN"},
                                                             {HUGE_VAL, "+Inf"},
                                                             {-HUGE_VAL, "-Inf"}};
  for (const auto& [value, text] : cases) EXPECT_EQ(FormatValue(value), text);
}

TEST(FormatValue, ReadsBackTheSameAtEveryMagnitude) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 100'000; ++i) {
    const double mantissa = static_cast<double>(static_cast<int64_t>(random()) >> (random() % 64));
    const double value = i % 2 == 0 ? FromBits(random()) : std::ldexp(mantissa, static_cast<int>(random() % 120) - 100);
    if (!std::isfinite(value)) continue;
    const std::string text = FormatValue(value);
    ASSERT_LE(text.size(), kNumberBytesMax);
    ASSERT_EQ(BitsOf(std::strtod(text.c_str(), nullptr)), BitsOf(value)) << text;
    ASSERT_EQ(text.find('e') != std::string::npos, value != 0 && (std::abs(value) < 1e-6 || std::abs(value) >= 1e21));
    ASSERT_EQ(BitsOf(std::strtod(ScalarValueText(value).c_str(), nullptr)), BitsOf(value)) << text;
  }
}

TEST(AppendJsonString, EscapesAndReplacesWhatIsNotUtf8) {
  const std::vector<std::pair<std::string, std::string>> cases = {{"a\"\\\n\r\t\x01\x1f", R"(a\"\\\n\r\t\u0001\u001f)"},
                                                                  {std::string(1, '\0'), R"(\u0000)"},
                                                                  {"é€😀", "é€😀"},
                                                                  {"a\xffz", "a\uFFFDz"},
                                                                  {"\xe2\x82", "\uFFFD\uFFFD"},
                                                                  {"\xc0\x80", "\uFFFD\uFFFD"},
                                                                  {"\xed\xa0\x80", "\uFFFD\uFFFD\uFFFD"},
                                                                  {"\xf4\x90\x80\x80", "\uFFFD\uFFFD\uFFFD\uFFFD"}};
  for (const auto& [text, json] : cases) {
    std::string out = "x";
    AppendJsonString(out, text);
    EXPECT_EQ(out, "x\"" + json + '"');
  }
}

TEST(ResultJson, Matrix) {
  Result result = MakeResult(ResultType::kMatrix, {"a\"", "hidden", ""}, {1, Absent(), 2.5, 7, 7, 7, NAN, 3, Absent()});
  result.order = {2, 0};
  result.start_ms = -50;
  result.step_ms = 1050;
  EXPECT_EQ(ResultJson(result), Body("matrix", R"([{"metric":{},"values":[[-0.050,"NaN"],[1,"3"]]},)"
                                               R"({"metric":{"l":"a\""},"values":[[-0.050,"1"],[2.050,"2.5"]]}])"));
  result.order = {};
  EXPECT_EQ(ResultJson(result), Body("matrix", "[]"));
}

TEST(ResultJson, RawSamplesHaveTheirOwnTimes) {
  Result result = MakeResult(ResultType::kMatrix, {"a", "b"}, {});
  result.raw_samples = {{{1500}, {1}}, {{7, 2000}, {2, 3}}};
  EXPECT_EQ(ResultJson(result), Body("matrix", R"([{"metric":{"l":"a"},"values":[[1.500,"1"]]},)"
                                               R"({"metric":{"l":"b"},"values":[[0.007,"2"],[2,"3"]]}])"));
}

TEST(ResultJson, LongestPoint) {
  Result result = MakeResult(ResultType::kVector, {""}, {-1.2345678901234567e-6});
  result.start_ms = -compute::kQueryMsMax;
  EXPECT_EQ(ResultJson(result),
            Body("vector", R"([{"metric":{},"value":[-1152921504606846.976,"-0.0000012345678901234567"]}])"));
}

TEST(ResultJson, ScalarAndString) {
  Result result = MakeResult(ResultType::kScalar, {""}, {1e-7});
  result.start_ms = 1500;
  EXPECT_EQ(ResultJson(result, {.limit = 1}), Body("scalar", R"([1.5,"0.0000001"])"));
  EXPECT_EQ(ResultJson(MakeResult(ResultType::kScalar, {""}, {1e21})),
            Body("scalar", R"([0,"1000000000000000000000"])"));
  result.type = ResultType::kString;
  result.text = "a\n";
  EXPECT_EQ(ResultJson(result), Body("string", R"([1.5,"a\n"])"));
}

TEST(ResultJson, LimitWarnsOnlyIfItCuts) {
  const Result result = MakeResult(ResultType::kVector, {"a", "b"}, {1, 2});
  EXPECT_EQ(ResultJson(result, {.limit = 2}),
            Body("vector", R"([{"metric":{"l":"a"},"value":[0,"1"]},{"metric":{"l":"b"},"value":[0,"2"]}])"));
  EXPECT_THAT(ResultJson(result, {.limit = 1}),
              EndsWith(R"([0,"1"]}]},"warnings":["results truncated due to limit"]})"));
}

TEST(ResultJson, StatsShareABackEndsTimeAmongItsTiers) {
  Result result = MakeResult(ResultType::kVector, {"a"}, {1});
  result.stats = {.scans = {{"cuda", {10, 30, 0, 0}, 2}, {"cpu", {5, 0, 5, 0}, 0.5}}, .seconds = 3};
  const std::string json = ResultJson(result, {.stats = true});
  EXPECT_THAT(json, HasSubstr(R"(],"stats":{"timings":{"evalTotalTime":3,"execTotalTime":3},)"
                              R"("samples":{"totalQueryableSamples":50},"tiers":{"head":{"samples":15,"seconds":0.75},)"
                              R"("hot":{"samples":30,"seconds":1.5},"warm":{"samples":5,"seconds":0.25},)"
                              R"("cold":{"samples":0,"seconds":0}},"backends":{"cuda":{"samples":40,"seconds":2,)"
                              R"("tiers":{"head":{"samples":10,"seconds":0.5},)"));
  EXPECT_THAT(json, HasSubstr(R"("seconds":0}}},"cpu":{"samples":10,"seconds":0.5,"tiers":{)"));
  EXPECT_EQ(std::ranges::count(json, '{'), std::ranges::count(json, '}'));
}

}  // namespace
}  // namespace kiln::promql
