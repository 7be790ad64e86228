// Runs `.test` scripts: the project's own, and Prometheus's from the shared folder (KILN_SHARED, or ../shared).

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <set>

#include "promql/parser.h"
#include "promql/testing/expect_error.h"
#include "promql/testing/hardware_test.h"
#include "promql/testing/script_runner.h"

namespace kiln::promql {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::StartsWith;

constexpr int kOwnCasesMin = 76;
constexpr int kCoreCasesPassedMin = 318;

fs::path SharedFolder() {
  const char* folder = std::getenv("KILN_SHARED");
  return fs::path(folder != nullptr ? folder : "../shared") / "promql";
}

std::set<fs::path> ScriptsIn(const fs::path& folder) {
  std::set<fs::path> paths;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() == ".test") paths.insert(entry.path());
  }
  return paths;
}

// Without its header.
std::vector<std::vector<std::string>> ReadTsv(const fs::path& path) {
  std::vector<std::vector<std::string>> rows;
  std::ifstream file(path);
  std::string line;
  for (std::getline(file, line); std::getline(file, line);) {
    rows.push_back(absl::StrSplit(line, absl::MaxSplits('\t', 2)));
  }
  return rows;
}

class Scripts : public HardwareTest {
 protected:
  // Runs the cases that `wanted(file name, line)` picks, and returns the counts.
  template <typename Wanted>
  ScriptOutcome Run(const fs::path& folder, Placement placement, Wanted&& wanted) {
    ScriptOutcome total;
    for (const fs::path& path : ScriptsIn(folder)) {
      std::vector<Command> commands = ReadScript(path);
      std::erase_if(commands, [&](const Command& command) {
        const auto* eval = std::get_if<EvalCommand>(&command);
        return eval && !wanted(path.filename().string(), eval->line);
      });
      const ScriptOutcome outcome = RunScript(commands, accelerator(), placement);
      for (const std::string& failure : outcome.failures) ADD_FAILURE() << path.string() << ", " << failure;
      total.passed += outcome.passed;
      total.unsupported += outcome.unsupported;
      total.unchecked_annotations += outcome.unchecked_annotations;
    }
    fmt::print("{} cases passed, {} refused as not supported yet; {} annotation lines unchecked\n", total.passed,
               total.unsupported, total.unchecked_annotations);
    return total;
  }

  void RunOwn(Placement placement) {
    const ScriptOutcome outcome = Run("src/promql/testdata", placement, [](const std::string&, int) { return true; });
    EXPECT_GE(outcome.passed, kOwnCasesMin);
    EXPECT_EQ(outcome.unsupported, 0);
  }

  void RunCore(Placement placement) {
    if (!fs::exists(SharedFolder())) GTEST_SKIP() << SharedFolder() << " is absent";
    std::set<std::pair<std::string, int>> core;
    for (const std::vector<std::string>& row : ReadTsv(SharedFolder() / "scripts/CASES.tsv")) {
      if (row.at(2) == "core") core.emplace(row[0], std::stoi(row[1]));
    }
    const ScriptOutcome outcome = Run(SharedFolder() / "scripts", placement,
                                      [&](const std::string& file, int line) { return core.contains({file, line}); });
    EXPECT_GE(outcome.passed, kCoreCasesPassedMin);
    EXPECT_EQ(outcome.passed + outcome.unsupported, core.size());
  }
};

TEST_P(Scripts, OwnFromTheHead) { RunOwn(Placement::kHead); }
TEST_P(Scripts, OwnFromBlocks) { RunOwn(Placement::kBlocks); }
TEST_P(Scripts, PrometheusCoreFromTheHead) { RunCore(Placement::kHead); }
TEST_P(Scripts, PrometheusCoreFromBlocks) { RunCore(Placement::kBlocks); }

KILN_TEST_ON_ALL_HARDWARE(Scripts);

TEST(SharedQueries, AllParse) {
  if (!fs::exists(SharedFolder())) GTEST_SKIP() << SharedFolder() << " is absent";
  std::vector<std::string> queries;
  for (const std::vector<std::string>& row : ReadTsv(SharedFolder() / "real_queries.tsv")) queries.push_back(row.at(2));
  EXPECT_GE(queries.size(), 546);
  for (const fs::path& path : ScriptsIn(SharedFolder() / "scripts")) {
    for (const Command& command : ReadScript(path)) {
      if (const auto* eval = std::get_if<EvalCommand>(&command)) queries.push_back(eval->query.text);
    }
  }
  EXPECT_GE(queries.size(), 546 + 1633);
  for (const std::string& query : queries) EXPECT_NO_THROW(Parse(query)) << query;
}

TEST(Script, ExpandsValues) {
  const std::vector<Command> commands = ParseScript("load 1s\n a 9\n a 0x1 _ 1e+1-2.5x1 _x2 {{sum:1}}x1 -Inf stale");
  const std::vector<Series>& series = std::get<LoadCommand>(commands.at(0)).series;
  ASSERT_EQ(series.size(), 1);
  EXPECT_THAT(series[0].samples.times_ms, ElementsAre(0, 1000, 3000, 4000, 9000, 10'000));
  EXPECT_THAT(series[0].samples.values, ElementsAre(0, 0, 10, 7.5, -HUGE_VAL, ::testing::Truly(IsStale)));
  EXPECT_EQ(ErrorOf(ErrorKind::kBadInput, [] { ParseScript("clear\nload 1s\n a 1 b"); }), "line 3: bad value: b");
}

TEST(Script, RunnerNoticesEachKindOfWrongAnswer) {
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
           "eval instant at 0 topk(NaN, a)",
       }) {
    const ScriptOutcome outcome =
        RunScript(ParseScript("load 1m\n a{l='x'} 1\n a{l='y'} 2\n\n" + wrong), nullptr, Placement::kHead);
    EXPECT_THAT(outcome.failures, ElementsAre(StartsWith("line 5: "))) << wrong;
  }
}

TEST(Script, ARefusalIsNoPassEvenIfFailureIsExpected) {
  const ScriptOutcome outcome = RunScript(ParseScript("eval_fail instant at 0 abs(a)"), nullptr, Placement::kHead);
  EXPECT_EQ(outcome.passed, 0);
  EXPECT_EQ(outcome.unsupported, 1);
}

}  // namespace
}  // namespace kiln::promql
