#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>

#include "compute/emulated_accelerator.h"
#include "promql/result_json.h"
#include "promql/testing/awkward_fleet.h"
#include "promql/testing/hardware_test.h"
#include "promql/testing/random_query.h"
#include "promql/testing/test_store.h"
#include "tuning/tuner.h"

namespace kiln::promql {
namespace {

constexpr FleetShape kTunedFleet = {
    .hosts = 9, .gpus_per_host = 8, .times = {0, 3 * kHourMs}, .interval_ms_min = 10'000};

struct TunedStore {
  explicit TunedStore(std::shared_ptr<compute::Accelerator> accelerator)
      : store(std::move(accelerator), {.tuner = tuner}) {
    WriteSeries(*store, MakeAwkwardFleet(kTunedFleet, dice));
    store->Flush();
  }

  std::string JsonOrError(const Query& query) {
    try {
      return ResultJson(Evaluate(*store, query));
    } catch (const Error& error) {
      return error.what();
    }
  }
  std::string_view BackendOf(const Query& query) { return Evaluate(*store, query).stats.scans.at(0).backend; }

  Dice dice{1};
  std::shared_ptr<tuning::Tuner> tuner = std::make_shared<tuning::Tuner>();
  TestStore store;
};

using LaunchShape = HardwareTest;

TEST_P(LaunchShape, ChangesNoBitOfAnAnswer) {
  TunedStore tuned(accelerator());
  tuned.tuner->crossover.pin().Set(0);
  int long_answers = 0;
  for (int i = 0; i < 100; ++i) {
    const Query query = MakeRandomQuery(kTunedFleet.times, tuned.dice).query;
    std::set<std::string> answers;
    for (const uint64_t windows : {0, 1, 5, 18}) {
      tuned.tuner->launch.pin().Set(windows);
      answers.insert(tuned.JsonOrError(query));
    }
    EXPECT_EQ(answers.size(), 1) << Describe(query);
    long_answers += answers.begin()->size() > 2000 ? 1 : 0;
  }
  EXPECT_GT(long_answers, 15);
}

INSTANTIATE_TEST_SUITE_P(, LaunchShape, ::testing::Values("emulated", "cuda"),
                         [](const auto& instance) { return instance.param; });

TEST(TunedQueries, TryBothBackEndsAndSeveralShapesUnlessPinned) {
  TunedStore tuned(compute::NewEmulatedAccelerator());
  const Query query = {"sum(max_over_time(gauge[1m]))", kHourMs, kHourMs + 10 * kMinuteMs, kMinuteMs};
  const auto backends_of_runs = [&](int runs) {
    std::set<std::string_view> backends;
    for (int i = 0; i < runs; ++i) backends.insert(tuned.BackendOf(query));
    return backends;
  };
  tuned.tuner->crossover.pin().Set(1000);
  EXPECT_THAT(backends_of_runs(50), ::testing::ElementsAre("cpu"));
  EXPECT_EQ(tuned.tuner->launch.choice().runs, 0);

  tuned.tuner->crossover.pin().Set(10);
  EXPECT_THAT(backends_of_runs(100), ::testing::ElementsAre("cuda"));
  EXPECT_GT(tuned.tuner->launch.choice().evidence.at(0).measured.size(), 2);
  EXPECT_EQ(tuned.tuner->crossover.choice().runs, 0);

  tuned.tuner->SetPins({});
  EXPECT_EQ(tuned.BackendOf(query), "cuda");
  EXPECT_THAT(backends_of_runs(200), ::testing::Contains("cpu"));
  const tuning::Choice choice = tuned.tuner->crossover.choice();
  EXPECT_EQ(choice.runs, 201);
  ASSERT_EQ(choice.evidence.size(), 1);
  EXPECT_EQ(choice.evidence[0].steps, 11);

  Query refused = query;
  refused.text = "gauge + on () gauge";
  EXPECT_THROW(Evaluate(*tuned.store, refused), Error);
  EXPECT_EQ(tuned.tuner->crossover.choice().runs, 201);
}

}  // namespace
}  // namespace kiln::promql
