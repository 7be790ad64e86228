#include "promql/plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include "promql/testing/expect_error.h"

namespace kiln::promql {
namespace {

using compute::kQueryMsMax;
using ::testing::HasSubstr;

std::string PlanError(const Query& query) {
  return ErrorOf(ErrorKind::kBadInput, [&] { MakePlan(query); });
}

TEST(Plan, RefusesByNameAndPlace) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"sum(abs(a))", R"(1:5: function "abs")"},
      {"topk(time(), a)", R"(1:6: function "time")"},
      {"1 + STDDEV(a)", R"(1:5: aggregator "stddev")"},
      {"limitk(1, a)", R"(1:1: experimental aggregator "limitk")"},
      {"a > 1", R"(1:3: comparison operator ">")"},
      {"1 == bool 1", R"(1:3: comparison operator "==")"},
      {"a </ 1", R"(1:3: histogram trim operator "</")"},
      {"a\n  OR b", R"(2:3: set operator "or")"},
      {"rate(a[5m:1m])", "1:7: a subquery"},
      {"a[5m:]", "1:2: a subquery"},
      {"a[5m] @ 1", "1:7: the @ modifier"},
      {"rate(a[5m] anchored)", R"(1:12: experimental modifier "anchored")"},
      {"a smoothed", R"(1:3: experimental modifier "smoothed")"},
      {"a + fill_left(0) b", R"(1:5: experimental modifier "fill_left")"},
  };
  for (const auto& [text, what] : cases) EXPECT_EQ(PlanError({text}), what + " is not supported yet");
}

TEST(Plan, EveryFunctionIsPlannedOrRefusedByName) {
  const std::map<ValueType, std::string> examples = {{ValueType::kScalar, "1"},
                                                     {ValueType::kString, "'a'"},
                                                     {ValueType::kVector, "a"},
                                                     {ValueType::kRangeVector, "a[1m]"}};
  for (const Function& function : AllFunctions()) {
    ASSERT_EQ(FindFunction(function.name), &function);
    std::vector<std::string> arguments(function.ArgumentsMin());
    for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = examples.at(function.ArgumentType(i));
    const bool refused = std::holds_alternative<Function::NotEvaluated>(function.evaluation);
    EXPECT_THAT(PlanError({fmt::format("{}({})", function.name, fmt::join(arguments, ","))}),
                HasSubstr(refused ? fmt::format("\"{}\" is not supported yet", function.name) : "no error"));
  }
}

TEST(Plan, ChecksTheRange) {
  EXPECT_EQ(PlanError({"a", 2, 1, 1}), "end timestamp must not be before start time");
  EXPECT_THAT(PlanError({"a", 1, 2, 0}), HasSubstr("zero or negative query resolution step"));
  EXPECT_THAT(PlanError({"a", 1, 2, -1}), HasSubstr("zero or negative query resolution step"));
  EXPECT_EQ(MakePlan({"a", 0, 110'009, 10}).grid.steps, 11'001);
  EXPECT_THAT(PlanError({"a", 0, 110'010, 10}), HasSubstr("exceeded maximum resolution of 11,000 points"));
  EXPECT_EQ(PlanError({"a[1m]", 0, 1, 1}),
            R"(invalid expression type "range vector" for range query, must be Scalar or instant Vector)");
  EXPECT_THAT(PlanError({"'a'", 0, 1, 1}), HasSubstr(R"(invalid expression type "string")"));
}

TEST(Plan, RefusesTimesThatWouldOverflow) {
  for (const Query& query : std::vector<Query>{{"a", INT64_MAX},
                                               {"a", INT64_MIN},
                                               {"a", INT64_MIN, INT64_MAX, 1},
                                               {"a", 0, INT64_MAX, kQueryMsMax},
                                               {"a", 0, 1, INT64_MAX},
                                               {.text = "a", .lookback_ms = INT64_MAX},
                                               {"a", -kQueryMsMax},
                                               {"a offset -1ms", kQueryMsMax},
                                               {"a offset 1e10"},
                                               {"a[Inf]"},
                                               {"rate(a[range()])", 0, kQueryMsMax, kQueryMsMax}}) {
    EXPECT_THAT(PlanError(query), HasSubstr("out of range")) << query.text << " at " << query.start_ms;
  }
}

TEST(Plan, RefusesBadDurations) {
  for (const char* text : {"a[0]", "a[-5m]", "a[1m-1m]", "a[step()]", "a[0.0001]"}) {
    EXPECT_EQ(PlanError({text}), "1:3: parse error: duration must be greater than 0") << text;
  }
  EXPECT_EQ(PlanError({"a[1m/0]"}), "1:3: parse error: division by zero");
  EXPECT_EQ(PlanError({"a[1m%(1-1)]"}), "1:3: parse error: modulo by zero");
  EXPECT_EQ(PlanError({"a offset min_of(1, NaN)"}), "1:10: parse error: duration is not a number");
}

TEST(Plan, BoundsTheNumberOfSelectors) {
  std::string text = "a";
  for (int i = 0; i < 11; ++i) text = fmt::format("({0}+{0})", text);
  EXPECT_EQ(MakePlan({text}).selections.size(), 2048);
  EXPECT_THAT(PlanError({text + "+a"}), HasSubstr("too many selectors"));
}

TEST(Plan, SelectsJustTheTimesThatItsWindowsHold) {
  const Plan plan = MakePlan({"rate(a[2*step()] offset 1s) / b offset -1s", 100'000, 135'000, 10'000, 5'000});
  ASSERT_EQ(plan.selections.size(), 2);
  EXPECT_EQ(plan.selections[0].range.min_ms, 79'001);
  EXPECT_EQ(plan.selections[0].range.max_ms, 129'000);
  EXPECT_EQ(plan.selections[1].range.min_ms, 96'001);
  EXPECT_EQ(plan.selections[1].range.max_ms, 131'000);
}

TEST(Plan, GivesAScanOnlyTheAggregationRightAboveIt) {
  const Plan plan = MakePlan({"max(sum by (x) ((+rate((a[1m])))))"});
  ASSERT_EQ(plan.operations.size(), 2);
  EXPECT_EQ(std::get<ScanOp>(plan.operations[0]).aggregate.value().aggregation, compute::Aggregation::kSum);
  EXPECT_EQ(std::get<AggregateOp>(plan.operations[1]).aggregation, compute::Aggregation::kMax);
  EXPECT_FALSE(std::get<ScanOp>(MakePlan({"sum(2 * a)"}).operations[0]).aggregate);
}

}  // namespace
}  // namespace kiln::promql
