#include "promql/plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>

#include "base/expect_error.h"

namespace kiln::promql {
namespace {

using compute::kQueryMsMax;
using ::testing::HasSubstr;

std::string PlanError(const Query& query) {
  return ErrorOf(ErrorKind::kBadInput, [&] { MakePlan(query); });
}

TEST(Plan, RefusesByNameAndPlace) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"a </ 1", R"(1:3: histogram trim operator "</")"},
      {"rate(a[5m] anchored)", R"(1:12: experimental modifier "anchored")"},
      {"a smoothed", R"(1:3: experimental modifier "smoothed")"},
      {"a + fill_left(0) b", R"(1:5: experimental modifier "fill_left")"},
  };
  for (const auto& [text, what] : cases) EXPECT_EQ(PlanError({text}), what + " is not supported");
}

TEST(Plan, TakesEveryFunctionButTheExperimentalOnesUnasked) {
  const std::map<ValueType, std::string> examples = {{ValueType::kScalar, "1"},
                                                     {ValueType::kString, "'a'"},
                                                     {ValueType::kVector, "a"},
                                                     {ValueType::kRangeVector, "a[1m]"}};
  for (const Function& function : AllFunctions()) {
    ASSERT_EQ(FindFunction(function.name), &function);
    std::vector<std::string> arguments(function.ArgumentsMin());
    for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = examples.at(function.ArgumentType(i));
    const std::string text = fmt::format("{}({})", function.name, fmt::join(arguments, ","));
    EXPECT_THAT(PlanError({text}),
                HasSubstr(function.Has(Function::kExperimental) ? "--enable-feature=promql-experimental-functions"
                                                                : "no error"));
    EXPECT_THAT(PlanError({.text = text, .features = {.experimental_functions = true}}), HasSubstr("no error"));
  }
}

std::string FunctionsPage() {
  std::string page =
      "# PromQL functions\n\nAll that Kiln evaluates. Those marked \\* need "
      "`--enable-feature=promql-experimental-functions`.\nAggregators take `by` or `without`. The table in "
      "`src/promql/functions.cc` makes this page:\n`KILN_WRITE_DOCS=1 build/release/bin/promql_test`.\n\n"
      "| Call | Kind | Gives | Keeps the metric's name |\n| --- | --- | --- | --- |\n";
  for (const Function& function : AllFunctions()) {
    std::vector<std::string> types;
    for (const char letter : function.signature) {
      if (letter == '?' || letter == '*') {
        types.back() = fmt::format("[{}{}]", types.back(), letter == '*' ? "..." : "");
      } else {
        types.emplace_back(TypeName(static_cast<ValueType>(letter)));
      }
    }
    page += fmt::format("| `{}({})`{} | {} | {} | {} |\n", function.name, fmt::join(types, ", "),
                        function.Has(Function::kExperimental) ? " \\*" : "",
                        function.Has(Function::kAggregator)      ? "aggregator"
                        : function.Has(Function::kReturnsScalar) ? "scalar"
                                                                 : "vector",
                        function.result, function.Has(Function::kKeepsName) ? "yes" : "");
  }
  return page;
}

TEST(Functions, StandInTheDocs) {
  constexpr const char* kPath = "docs/promql-functions.md";
  if (std::getenv("KILN_WRITE_DOCS") != nullptr) std::ofstream(kPath) << FunctionsPage();
  std::ostringstream page;
  page << std::ifstream(kPath).rdbuf();
  EXPECT_EQ(page.str(), FunctionsPage());
}

TEST(Plan, ChecksTheRange) {
  EXPECT_EQ(PlanError({"a", 2, 1, 1}), "end timestamp must not be before start time");
  EXPECT_THAT(PlanError({"a", 1, 2, 0}), HasSubstr("zero or negative query resolution step"));
  EXPECT_THAT(PlanError({"a", 1, 2, -1}), HasSubstr("zero or negative query resolution step"));
  EXPECT_EQ(MakePlan({"a", 0, 110'009, 10}).steps.count, 11'001);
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
                                               {"a @ 2e15"},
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

TEST(Plan, PutsASubqueryOnTheMultiplesOfItsStep) {
  const Plan plan = MakePlan({"max_over_time(a[30s:10s] offset 1s)", -5'000, 21'000, 13'000, 5'000});
  const compute::Steps inner = std::get<ScanOp>(plan.operations.at(1)).subquery.value();
  EXPECT_EQ(inner.first_ms, -30'000);
  EXPECT_EQ(inner.count, 6);
  EXPECT_EQ(plan.selections.at(0).range.min_ms, -34'999);
  EXPECT_EQ(plan.selections.at(0).range.max_ms, 20'000);
  EXPECT_THAT(ErrorOf(ErrorKind::kLimitExceeded, [] { MakePlan({"a[1y:1ms]"}); }), HasSubstr("1:2: a subquery of"));
}

TEST(Plan, GivesAScanOnlyTheAggregationRightAboveIt) {
  const Plan plan = MakePlan({"max(sum by (x) ((+rate((a[1m])))))"});
  ASSERT_EQ(plan.operations.size(), 2);
  EXPECT_EQ(std::get<ScanOp>(plan.operations[0]).aggregate.value().aggregation, compute::Aggregation::kSum);
  EXPECT_EQ(std::get<AggregateOp>(plan.operations[1]).aggregation, compute::Aggregation::kMax);
  EXPECT_FALSE(std::get<ScanOp>(MakePlan({"sum(a * 2)"}).operations[0]).aggregate);
}

}  // namespace
}  // namespace kiln::promql
