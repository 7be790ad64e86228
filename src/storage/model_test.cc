// The store against a plain model, through failing file operations and power cuts. KILN_SEED tries other cases, and
// KILN_RUNS sets the number of random runs.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <functional>
#include <tuple>

#include "storage/test_setting.h"
#include "storage/test_simulation.h"

namespace kiln::storage {
namespace {

using enum Action;

uint64_t FirstSeed() { return uint64_t{Setting("KILN_SEED", 0)} * 100'000; }

// Another seed need not come to every state.
void ExpectReached(Reached& reached, const std::vector<std::string>& states) {
  if (FirstSeed() != 0 || testing::Test::HasFailure()) return;
  for (const std::string& state : states) {
    EXPECT_GT(reached[state], 0) << fmt::format("no run came to \"{}\", only to {}", state, reached);
  }
}

Action RandomAction(Workload& workload) {
  static const std::vector<Action> deck = [] {
    std::vector<Action> cards;
    for (const auto& [action, count] : std::map<Action, int>{{kWrite, 12},
                                                             {kWriteShortLived, 3},
                                                             {kWriteLate, 7},
                                                             {kWriteDeleted, 3},
                                                             {kLoad, 3},
                                                             {kDeleteSeries, 1},
                                                             {kDeleteRange, 3},
                                                             {kQuery, 1},
                                                             {kHold, 1},
                                                             {kCheckpoint, 3},
                                                             {kSettle, 5},
                                                             {kFlush, 4},
                                                             {kBackup, 1},
                                                             {kRestore, 1},
                                                             {kRestart, 1},
                                                             {kChangePolicy, 2},
                                                             {kCutPower, 1}}) {
      cards.insert(cards.end(), count, action);
    }
    return cards;
  }();
  return deck[workload.Below(deck.size())];
}

Reached RunAtRandom(uint64_t first_seed, uint32_t usual_runs, bool plants_faults) {
  Reached reached;
  const uint64_t end = first_seed + Setting("KILN_RUNS", usual_runs);
  for (uint64_t seed = first_seed; seed < end && !testing::Test::HasFailure(); ++seed) {
    Simulation simulation(seed, reached);
    Workload& workload = simulation.workload();
    for (int turn = 0; turn < 70; ++turn) {
      SCOPED_TRACE(fmt::format("seed {}, turn {}", seed, turn));
      if (!plants_faults || !workload.OneIn(4)) {
        simulation.Do(RandomAction(workload));
        continue;
      }
      const auto count = workload.Pick<uint64_t>({1, 1, 4, UINT64_MAX});
      simulation.Fail(workload.Below(workload.Pick({8, 40, 200})), count);
      simulation.Do(RandomAction(workload));
      if (count == UINT64_MAX) simulation.Do(RandomAction(workload));
      if (count == UINT64_MAX && workload.OneIn(3))
        simulation.Fail(0, 0);
      else if (count == UINT64_MAX)
        simulation.Crash();
    }
    SCOPED_TRACE(fmt::format("seed {}, at the end", seed));
    simulation.Finish();
  }
  return reached;
}

TEST(ModelTest, HoldsWhatAPlainMapWould) {
  Reached reached = RunAtRandom(FirstSeed(), 16, /*plants_faults=*/false);
  ExpectReached(reached, {"spilled by age", "spilled by bytes", "cold before 1970", "blocks wait to be spilled",
                          "deletion over cold files", "write between delete and purge", "series left the index",
                          "merged", "samples in all four tiers", "flush purges cold samples",
                          "flush expires cold samples", "flush drops repeats of cold samples", "restored"});
}

TEST(ModelTest, LosesNothingToRandomFaults) {
  Reached reached = RunAtRandom(FirstSeed() + 50'000, 24, /*plants_faults=*/true);
  ExpectReached(reached, {"change in doubt", "write fails to change wal", "load fails to change blocks",
                          "delete fails to change manifest", "flush fails to change cold", "flush fails to change days",
                          "settle fails to change cold", "start fails to read blocks", "start fails to change wal"});
}

struct Scenario {
  std::string name;
  std::vector<Action> setting;  // Without faults.
  std::vector<Action> actions;
  std::vector<std::string> states;
  std::optional<int64_t> retention_ms;
};

// With `count` failing operations from each in turn.
void RunWithEachFault(const Scenario& scenario, uint64_t count) {
  Reached reached;
  for (uint64_t first = 0, failed = true; failed && !testing::Test::HasFailure(); ++first) {
    SCOPED_TRACE(fmt::format("from operation {}", first));
    Simulation simulation(FirstSeed() + 1, reached);
    Options& options = simulation.options();
    options.partitions = 2;
    options.accelerator = nullptr;
    options.warm_age_ms = kHourMs;
    options.warm_bytes.reset();
    options.retention_ms = scenario.retention_ms;
    options.spills = true;
    options.row_group_rows = 16;
    if (first > 0) simulation.SkipChecksBeforeFault();
    for (const Action action : scenario.setting) simulation.Do(action);
    simulation.Fail(first, count);
    for (const Action action : scenario.actions) {
      simulation.Do(action);
      if (simulation.has_failed() && count == UINT64_MAX) break;
    }
    failed = simulation.has_failed();
    // Otherwise the same process has to clear up after the fault.
    if (count == UINT64_MAX || first % 2 == 0) simulation.Crash();
    simulation.Finish();
  }
  ExpectReached(reached, scenario.states);
}

const std::vector<Scenario>& Scenarios() {
  static const std::vector<Scenario> scenarios = {
      {"FirstSpill",
       {},
       {kWrite, kWaitADay, kWrite, kFlush, kWriteLate},
       {"start fails to change manifest", "flush fails to change cold", "flush fails to read cold",
        "flush fails to change days"}},
      {"LateSamplesOverCold",
       {kWrite, kWaitADay, kWrite, kFlush},
       {kWriteLate, kQuery, kLoad, kFlush},
       {"query fails to read cold", "load fails to change blocks", "flush fails to change cold"}},
      {"DeleteAndPurge",
       {kWrite, kWaitADay, kWrite, kFlush, kWriteLate},
       {kDeleteRange, kWriteDeleted, kDeleteSeries, kWriteDeleted, kFlush},
       {"delete fails to change manifest", "write between delete and purge", "flush fails to change cold"}},
      {"Expiry",
       {kWrite, kWaitADay, kWrite, kFlush, kWaitADay, kWaitADay, kWrite, kWriteLate, kCheckpoint},
       {kSettle, kFlush},
       {"settle fails to change cold"},
       2 * kDayMs},
      {"BackupAndRestore",
       {kWrite, kWaitADay, kWrite, kFlush, kWriteLate, kDeleteRange},
       {kBackup, kWrite, kRestore},
       {"backup fails to change snapshots", "restore fails to change cold", "restore fails to read snapshots"}},
  };
  return scenarios;
}

class EveryFaultTest : public testing::TestWithParam<size_t> {};
INSTANTIATE_TEST_SUITE_P(, EveryFaultTest, testing::Range<size_t>(0, Scenarios().size()),
                         [](const auto& instance) { return Scenarios()[instance.param].name; });

TEST_P(EveryFaultTest, OneOperationFails) { RunWithEachFault(Scenarios()[GetParam()], 1); }
TEST_P(EveryFaultTest, TheMachineDies) { RunWithEachFault(Scenarios()[GetParam()], UINT64_MAX); }

}  // namespace
}  // namespace kiln::storage
