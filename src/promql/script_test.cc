// Runs `.test` scripts: the project's own, and Prometheus's from the shared folder (KILN_SHARED, or ../shared).
// KILN_SCRIPTS names a file or a folder to run in place of the project's own. KILN_QUERIES, which asks for a short run,
// leaves out the repeats of instant cases.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "base/expect_error.h"
#include "compute/emulated_accelerator.h"
#include "objects/test_minio.h"
#include "promql/parser.h"
#include "promql/testing/hardware_test.h"
#include "promql/testing/oracle/oracle.h"
#include "promql/testing/random_query.h"
#include "promql/testing/script_runner.h"
#include "promql/testing/store_subject.h"
#include "promql/testing/test_store.h"

namespace kiln::promql {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::StartsWith;

constexpr int kCoreCases = 727;
constexpr int kExperimentalCases = 98;
constexpr size_t kRealQueries = 546;

int RunAll(const fs::path& path, Subject& subject) {
  const Repeats repeats = std::getenv("KILN_QUERIES") != nullptr ? Repeats::kNone : Repeats::kAll;
  const ScriptOutcome outcome = RunScriptsAt(path, subject, repeats);
  if (!outcome.failures.empty()) ADD_FAILURE() << fmt::to_string(fmt::join(outcome.failures, "\n"));
  fmt::print("{}: {} cases passed, {} failed\n", path.string(), outcome.passed, outcome.failures.size());
  return outcome.passed;
}

void RunOwn(Subject& subject) {
  const char* other = std::getenv("KILN_SCRIPTS");
  EXPECT_GT(RunAll(other != nullptr ? other : kOwnScripts, subject), 0);
}

void RunShared(Subject& subject) {
  const fs::path folder = SharedFolder() / "scripts";
  if (!fs::exists(folder)) GTEST_SKIP() << folder << " is absent";
  std::map<std::string, int> tagged;
  for (const std::vector<std::string>& row : ReadTsv(folder / "CASES.tsv")) ++tagged[row.at(2)];
  EXPECT_GE(tagged["core"], kCoreCases);
  EXPECT_GE(tagged["promql-experimental-functions"], kExperimentalCases);
  EXPECT_EQ(RunAll(folder, subject), tagged["core"] + tagged["promql-experimental-functions"]);
}

class Scripts : public HardwareTest {
 protected:
  StoreSubject& In(Placement placement, const std::string& cold = "") {
    return subject.emplace(accelerator(), placement, cold);
  }

  std::optional<StoreSubject> subject;
};

TEST_P(Scripts, OwnFromTheHead) { RunOwn(In(Placement::kHead)); }
TEST_P(Scripts, OwnFromBlocks) { RunOwn(In(Placement::kBlocks)); }
TEST_P(Scripts, OwnFromBoth) { RunOwn(In(Placement::kMixed)); }
TEST_P(Scripts, PrometheusFromTheHead) { RunShared(In(Placement::kHead)); }
TEST_P(Scripts, PrometheusFromBlocks) { RunShared(In(Placement::kBlocks)); }
TEST_P(Scripts, PrometheusFromBoth) { RunShared(In(Placement::kMixed)); }

KILN_TEST_ON_ALL_HARDWARE(Scripts);

using ColdScripts = Scripts;

TEST_P(ColdScripts, OwnFromParquet) { RunOwn(In(Placement::kCold)); }
TEST_P(ColdScripts, OwnFromAllTiers) { RunOwn(In(Placement::kAllTiers)); }
TEST_P(ColdScripts, PrometheusFromParquet) { RunShared(In(Placement::kCold)); }

TEST_P(ColdScripts, PrometheusFromAllTiers) {
  RunShared(In(Placement::kAllTiers));
  EXPECT_TRUE(IsSkipped() || subject->loads_in_all_tiers() > 50) << subject->loads_in_all_tiers();
}

KILN_TEST_ON_EACH_BACK_END(ColdScripts);

using ShardedScripts = Scripts;

TEST_P(ShardedScripts, OwnFromBoth) { RunOwn(In(Placement::kMixed)); }
TEST_P(ShardedScripts, PrometheusFromBoth) { RunShared(In(Placement::kMixed)); }

KILN_TEST_ON_SHARDS(ShardedScripts);

TEST(ScriptsInS3, OwnFromAllTiers) {
  KILN_NEEDS_PEERS("minio");
  const objects::Minio minio;
  StoreSubject subject(compute::NewEmulatedAccelerator(), Placement::kAllTiers, minio.Location());
  RunOwn(subject);
  EXPECT_THAT(minio.Keys(), ::testing::Not(IsEmpty()));
}

// Each metric of each load costs several requests, so these are only the scripts that are about reading samples.
TEST(ScriptsInS3, SomeOfPrometheusFromParquet) {
  if (!fs::exists(SharedFolder())) GTEST_SKIP() << SharedFolder() << " is absent";
  KILN_NEEDS_PEERS("minio");
  const objects::Minio minio;
  StoreSubject subject(nullptr, Placement::kCold, minio.Location());
  for (const char* name : {"at_modifier.test", "range_queries.test", "selectors.test", "staleness.test"}) {
    EXPECT_GT(RunAll(SharedFolder() / "scripts" / name, subject), 0);
  }
  EXPECT_THAT(minio.Keys(), ::testing::Not(IsEmpty()));
}

TEST(Oracle, PassesOwnScripts) { RunOwn(*oracle::NewSubject()); }
TEST(Oracle, PassesPrometheusScripts) { RunShared(*oracle::NewSubject()); }

template <typename Visit>
void ForEachNode(const Expr& expr, Visit&& visit) {
  visit(expr);
  if (const auto* subquery = std::get_if<Subquery>(&expr.node)) {
    ForEachNode(*subquery->operand, visit);
  } else if (const auto* unary = std::get_if<Unary>(&expr.node)) {
    ForEachNode(*unary->operand, visit);
  } else if (const auto* binary = std::get_if<Binary>(&expr.node)) {
    ForEachNode(*binary->left, visit);
    ForEachNode(*binary->right, visit);
  } else if (const auto* call = std::get_if<Call>(&expr.node)) {
    for (const ExprPtr& argument : call->arguments) ForEachNode(*argument, visit);
  }
}

// The functions, aggregators and operators that none of the queries uses.
std::set<std::string_view> LeftOutOf(std::span<const std::string> queries) {
  std::set<std::string_view> names = {
      "+", "-", "*", "/", "%", "^", "atan2", "==", "!=", "<", "<=", ">", ">=", "and", "or", "unless"};
  for (const Function& function : AllFunctions()) names.insert(function.name);
  for (const std::string& query : queries) {
    ForEachNode(*Parse(query), [&](const Expr& expr) {
      if (const auto* call = std::get_if<Call>(&expr.node)) names.erase(call->function->name);
      if (const auto* binary = std::get_if<Binary>(&expr.node)) names.erase(binary->op->spelling);
    });
  }
  return names;
}

TEST(Coverage, EveryFunctionAndOperatorIsInAScript) {
  std::vector<std::string> queries;
  for (const fs::path& path : ScriptsAt(kOwnScripts)) {
    for (const Command& command : ReadScript(path)) {
      const auto* eval = std::get_if<EvalCommand>(&command);
      if (eval && !eval->failure) queries.push_back(eval->query.text);
    }
  }
  EXPECT_THAT(LeftOutOf(queries), IsEmpty());
}

TEST(Coverage, EveryFunctionAndOperatorIsInRandomQueries) {
  Dice dice(0);
  std::vector<std::string> queries(10'000);
  for (std::string& query : queries) query = MakeRandomQuery({0, kDayMs}, dice).query.text;
  EXPECT_THAT(LeftOutOf(queries), IsEmpty());
}

// A series for each selector that names its metric, with values that suit its matchers where one is easy to find.
void AddSeriesFor(const std::string& query, std::vector<Series>& all) {
  ForEachNode(*Parse(query), [&](const Expr& expr) {
    const auto* selector = std::get_if<Selector>(&expr.node);
    if (selector == nullptr) return;
    Series series;
    for (const Matcher& matcher : selector->matchers) {
      const std::string& value = matcher.value();
      const std::string choices[] = {value, value.substr(0, value.find('|')), "x", "0"};
      const auto* found = std::ranges::find_if(choices, [&](const std::string& text) { return matcher.Matches(text); });
      if (found != std::end(choices) && !matcher.Matches("")) series.labels[matcher.name()] = *found;
    }
    for (int i = 0; i <= 40; ++i) series.samples.Add(i * 15 * kSecondMs, i);
    if (series.labels.contains("__name__")) all.push_back(std::move(series));
  });
}

TEST(RealQueries, AllEvaluateWithoutExperimentalFunctions) {
  if (!fs::exists(SharedFolder())) GTEST_SKIP() << SharedFolder() << " is absent";
  const std::vector<std::vector<std::string>> rows = ReadTsv(SharedFolder() / "real_queries.tsv");
  ASSERT_GE(rows.size(), kRealQueries);
  std::vector<Series> series;
  for (const std::vector<std::string>& row : rows) AddSeriesFor(row.at(2), series);
  std::ranges::sort(series, {}, &Series::labels);
  series.erase(std::ranges::unique(series, {}, &Series::labels).begin(), series.end());
  TestStore empty;
  TestStore filled;
  WriteSeries(*filled, series);
  size_t answered = 0;
  for (const std::vector<std::string>& row : rows) {
    EXPECT_NO_THROW(Evaluate(*empty, {row[2], 5 * kMinuteMs})) << row[2];
    const Query query{row[2], 5 * kMinuteMs, 10 * kMinuteMs, kMinuteMs};
    const oracle::Outcome outcome = oracle::Evaluate(series, query);
    EXPECT_EQ(oracle::FindFault(outcome, [&] { return AnswerOf(Evaluate(*filled, query)); }), "") << row[2];
    answered += !outcome.failure && !outcome.instants.begin()->second.elements.empty();
  }
  EXPECT_GT(answered, rows.size() / 2);
}

TEST(SharedScripts, EveryQueryParses) {
  if (!fs::exists(SharedFolder())) GTEST_SKIP() << SharedFolder() << " is absent";
  size_t queries = 0;
  for (const fs::path& path : ScriptsAt(SharedFolder() / "scripts")) {
    for (const Command& command : ReadScript(path)) {
      const auto* eval = std::get_if<EvalCommand>(&command);
      if (eval == nullptr) continue;
      ++queries;
      if (eval->failure) continue;
      EXPECT_NO_THROW(Parse(eval->query.text)) << eval->query.text;
    }
  }
  EXPECT_EQ(queries, ReadTsv(SharedFolder() / "scripts/CASES.tsv").size());
}

TEST(Script, ExpandsValues) {
  const std::vector<Command> commands = ParseScript("load 1s\n a 9\n a 0x1 _ 1e+1-2.5x1 _x2 {{sum:1}}x1 -Inf stale");
  const std::vector<Series>& series = std::get<LoadCommand>(commands.at(0)).series;
  ASSERT_EQ(series.size(), 1);
  EXPECT_THAT(series[0].samples.times_ms, ElementsAre(0, 1000, 3000, 4000, 9000, 10'000));
  EXPECT_THAT(series[0].samples.values, ElementsAre(0, 0, 10, 7.5, -HUGE_VAL, ::testing::Truly(IsStale)));
  EXPECT_EQ(ErrorOf(ErrorKind::kBadInput, [] { ParseScript("clear\nload 1s\n a 1 b"); }), "line 3: bad value: b");
}

TEST(Script, PinsTheOutermostSelectors) {
  EXPECT_EQ(PinnedAt("a + b{c='}'} offset 1m + rate({d='e'}[5m]) + f @ 7 + delta((g)[1h:])", -1500),
            "a @ -1.5 + b { c = '}' } @ -1.5 offset 1m + rate ( { d = 'e' } [ 5m ] @ -1.5 ) + f @ 7 + "
            "delta ( ( g ) [ 1h : ] @ -1.5 ) ");
  for (const char* query : {"a - time()", "hour()", "timestamp(-a)", "predict_linear(a[1m], 1)"}) {
    EXPECT_EQ(PinnedAt(query, 0), std::nullopt) << query;
  }
}

TEST(Script, RunnerNoticesEachKindOfWrongAnswer) {
  StoreSubject subject(nullptr, Placement::kHead);
  for (const std::string wrong : {
           "eval instant at 0 a{l='x'}\n a{l='x'} 1.00001",
           "eval instant at 0 a{l='x'}\n {l='x'} 1",
           "eval instant at 0 a\n a{l='x'} 1",
           "eval instant at 0 a{l='x'} * 1e-300\n {l='x'} 0",
           "eval instant at 0 sum(a)\n 3",
           "eval instant at 0 topk(2, a)\n expect ordered\n a{l='x'} 1\n a{l='y'} 2",
           "eval range from 0 to 1m step 1m sum(a)\n {} 3 _",
           "eval instant at 0 'a'\n expect string 'b'",
           "eval instant at 0 a\n expect fail",
           "eval instant at 0 topk(NaN, a)\n expect fail msg: another",
           "eval instant at 0 topk(NaN, a)\n expect fail regex: ^value",
           "eval instant at 0 topk(NaN, a)",
           "eval instant at 0 a anchored\n expect fail",
           "eval instant at 0 sum(a)\n expect warn\n {} 3",
           "eval instant at 0 quantile(2, a)\n expect no_warn\n {} Inf",
           "eval instant at 0 quantile(2, a)\n expect info\n {} Inf",
           "eval instant at 0 quantile(2, a)\n expect warn msg: PromQL warning: quantile\n {} Inf",
           "eval instant at 0 quantile(2, a) + quantile(3, a)\n expect warn regex: got 2\n {} Inf",
       }) {
    const ScriptOutcome outcome = RunScript(ParseScript("load 1m\n a{l='x'} 1\n a{l='y'} 2\n\n" + wrong), subject);
    EXPECT_THAT(outcome.failures, ElementsAre(StartsWith("5: "))) << wrong;
  }
}

TEST(Oracle, AllowsOnlyWhatIsUnspecified) {
  const std::vector<Series> stored = std::get<LoadCommand>(ParseScript(R"(load 1m
      a{l="w"} 0.1
      a{l="x"} 0.2
      a{l="y"} 0.2
      a{l="z"} 3)")
                                                               .at(0))
                                         .series;
  // Whether the oracle takes the lines of a script's case as an answer to `query`.
  const auto allows = [&](const std::string& query, const std::string& lines) {
    const auto eval = std::get<EvalCommand>(ParseScript("eval instant at 0 " + query + "\n" + lines).at(0));
    return oracle::FindFault(oracle::Evaluate(stored, eval.query), [&] { return Answer{.series = eval.series}; })
        .empty();
  };
  EXPECT_TRUE(allows("sum(a)", "{} 3.500000001"));
  EXPECT_FALSE(allows("sum(a)", "{} 3.50000001"));
  EXPECT_FALSE(allows("max(a)", "{} 3.000000000000001"));
  EXPECT_FALSE(allows("sum(ceil(a))", "{} 6.000000000000001"));
  EXPECT_TRUE(allows("sum(a) > 3.5", ""));
  EXPECT_TRUE(allows("sum(a) > 3.5", "{} 3.500000001"));
  EXPECT_FALSE(allows("sum(a) > 3.4", ""));
  EXPECT_TRUE(allows("floor(sum(a) * 2)", "{} 6"));
  EXPECT_FALSE(allows("floor(sum(a))", "{} 2"));
  EXPECT_TRUE(allows("topk(2, a)", "a{l='z'} 3\n a{l='x'} 0.2"));
  EXPECT_TRUE(allows("topk(2, a)", "a{l='z'} 3\n a{l='y'} 0.2"));
  EXPECT_FALSE(allows("topk(2, a)", "a{l='y'} 0.2\n a{l='z'} 3"));
  EXPECT_FALSE(allows("topk(2, a)", "a{l='z'} 3\n a{l='w'} 0.1"));
  EXPECT_FALSE(allows("topk(2, a)", "a{l='x'} 0.2\n a{l='y'} 0.2"));
  EXPECT_FALSE(allows("topk(2, a)", "a{l='z'} 3"));
  EXPECT_TRUE(allows("limitk(1, a)", "a{l='z'} 3"));
  EXPECT_FALSE(allows("limitk(1, a)", "a{l='z'} 4"));
  EXPECT_FALSE(allows("quantile(2, a)", "{} Inf"));  // It lacks the warning.
  EXPECT_FALSE(allows("a + on () a", ""));
}

// Matching it would take gigabytes.
TEST(LabelReplace, RefusesARegexOfThousandsOfGroups) {
  const auto query = [](int groups) {
    const std::vector<std::string_view> parts(groups, "(.?)");
    return Query{fmt::format("label_replace(vector(1), 'a', 'b', 'c', '{}')", fmt::join(parts, ""))};
  };
  TestStore store;
  EXPECT_THAT(ErrorOf(ErrorKind::kLimitExceeded, [&] { Evaluate(*store, query(10'000)); }),
              StartsWith("the regex of label_replace() has 10000 groups"));
  EXPECT_EQ(SeriesOf(Evaluate(*store, query(100))).at(0).labels, (LabelSet{{"a", "b"}}));
}

// Right only when asked just as the script asks.
class Parrot : public Subject {
 public:
  explicit Parrot(bool knows_ranges) : knows_ranges_(knows_ranges) {}
  void Clear() override {}
  void Load(std::span<const Series>) override {}
  Answer Ask(const Query& query) override {
    if (query.step_ms && !knows_ranges_) return {};
    return {.series = {{{}, {{0}, {1}}}}};
  }

 private:
  bool knows_ranges_;
};

TEST(Script, RunnerRepeatsInstantCases) {
  const std::vector<Command> commands = ParseScript("eval instant at 0 a\n {} 1");
  for (const bool knows_ranges : {false, true}) {
    Parrot parrot(knows_ranges);
    EXPECT_EQ(RunScript(commands, parrot, Repeats::kNone).passed, 1);
    EXPECT_THAT(RunScript(commands, parrot).failures,
                ElementsAre(::testing::HasSubstr(knows_ranges ? "as a @ 0" : "as the middle")));
  }
}

}  // namespace
}  // namespace kiln::promql
