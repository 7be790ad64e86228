#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/error.h"
#include "base/time.h"
#include "gpu/test_nvml.h"
#include "power/follower.h"
#include "storage/whole_file.h"

namespace kiln::power {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

// As an H200 showed them.
constexpr Stretch kStreaming = {0.97, 1, 0.85, 0.03, 0, 0, 0, 625, 630, 700, 1980, 1980};
constexpr Stretch kTraining = {0.99, 0.38, 0.29, 0.58, 0, 0.02, 0, 690, 697, 700, 1695, 1980};
constexpr Stretch kResting = {0, 0, 0, 0, 0, 0, 0, 80, 80, 700, 345, 1980};
constexpr Stretch kSpinning = {1, 0, 0, 0, 0, 0, 0, 134, 134, 700, 1980, 1980};

Advice AdviseOn(std::initializer_list<std::pair<Stretch, int>> minutes, const Bounds& bounds = {}) {
  History history = {.stretch_ms = kMinuteMs};
  for (const auto& [stretch, count] : minutes) history.stretches.insert(history.stretches.end(), count, stretch);
  return Advise(history, bounds, 10 * kMinuteMs);
}

TEST(PowerAdvice, OnlyAMemoryBoundCardIsClockedDown) {
  const Advice advice = AdviseOn({{kStreaming, 60}, {kResting, 600}, {kTraining, 2}});
  EXPECT_EQ(advice.verdict, Verdict::kMemoryBound);
  EXPECT_EQ(advice.target, (Target{580, 1485}));
  EXPECT_NEAR(advice.saved_watts.value(), 625 * 0.4 * (1 - 0.75 * 0.75), 1e-6);

  for (const auto& [other, verdict] : {std::pair{AdviseOn({{kTraining, 60}}), Verdict::kComputeBound},
                                       {AdviseOn({{kStreaming, 60}, {kTraining, 20}}), Verdict::kMixed},
                                       {AdviseOn({{kSpinning, 60}}), Verdict::kMixed},
                                       {AdviseOn({{kStreaming, 9}, {kResting, 600}}), Verdict::kTooLittleHistory},
                                       {AdviseOn({{Stretch{.busy = 1}, 60}}), Verdict::kTooLittleHistory},
                                       {AdviseOn({}), Verdict::kTooLittleHistory}}) {
    EXPECT_EQ(other.verdict, verdict) << other.reason;
    EXPECT_EQ(other.target, Target());
  }
}

TEST(PowerAdvice, WithoutProfilingTheStepIsSmall) {
  const Stretch logged = {.busy = 0.97, .memory_busy = 1, .mhz = 1980, .top_mhz = 1980};
  EXPECT_EQ(AdviseOn({{logged, 60}}).target, (Target{.mhz = 1683}));
}

TEST(PowerAdvice, FollowingItDoesNotChangeIt) {
  Stretch slowed = kStreaming;
  slowed.mhz = 1485;
  slowed.tensor = 0.04;
  slowed.watts = 625 * 0.825;
  slowed.peak_watts = 630 * 0.825;
  const Advice advice = AdviseOn({{slowed, 60}});
  EXPECT_EQ(advice.target, AdviseOn({{kStreaming, 60}}).target);
  EXPECT_NEAR(advice.saved_watts.value(), 0, 1e-6);
}

TEST(PowerAdvice, BlanksAreNoReadings) {
  for (const Input& input : Inputs()) {
    for (const double blank : {808334905.0, 140737488355328.0, -1.0, std::nan("")}) {
      Stretch stretch;
      input.Set(stretch, blank);
      EXPECT_EQ(stretch.*input.field, std::nullopt) << input.series;
    }
  }
}

TEST(PowerAdvice, StaysWithinAnyBounds) {
  std::mt19937 random(6);
  const auto between = [&](double low, double high) { return std::uniform_real_distribution(low, high)(random); };
  int capped = 0;
  for (int run = 0; run < 2000; ++run) {
    Stretch stretch = kStreaming;
    stretch.tensor = between(0, 0.4);
    stretch.peak_watts = between(50, 900);
    stretch.mhz = between(300, 2100);
    Bounds bounds = {between(0, 700), between(200, 700), between(0, 2100), between(1000, 2500), 1980};
    for (unsigned mhz = 345; mhz <= 1980; mhz += 15 * (1 + random() % 20)) bounds.clocks_mhz.push_back(mhz);
    const Target target = AdviseOn({{stretch, 20}}, bounds).target;
    if (target.mhz) {
      ASSERT_THAT(bounds.clocks_mhz, testing::Contains(*target.mhz));
      ASSERT_TRUE(target.mhz >= std::max(bounds.min_mhz, 1485.0) && target.mhz < bounds.max_mhz) << run;
    }
    if (target.watts) {
      ASSERT_TRUE(target.mhz && target.watts >= bounds.min_watts && target.watts < bounds.max_watts) << run;
      ++capped;
    }
  }
  EXPECT_GT(capped, 100);
}

class PowerControl : public testing::Test {
 protected:
  CardControl Card() { return {*nvml, 1, folder}; }
  std::filesystem::path File() { return directory.path() / (Card().settings().identity.uuid + ".power"); }

  gpu::FakeNvml fake{2};
  std::shared_ptr<const gpu::Nvml> nvml = fake.Open();
  TemporaryDirectory directory;
  ChangeFolder folder{Env::System(), directory.path()};
};

TEST_F(PowerControl, RestoresWhatItFirstFoundAndNotTheDefaults) {
  fake.Set("1 power_limit 650000\n1 app_sm_clock 1830");
  EXPECT_TRUE(Card().Apply({580, 1530}));
  EXPECT_FALSE(Card().Apply({580, 1530}));
  EXPECT_TRUE(Card().Apply({600, 1680}));
  EXPECT_EQ(Card().changed(), (Target{600, 1680}));
  EXPECT_EQ(Card().BoundsWith({}).max_watts, 650);
  EXPECT_EQ(Card().BoundsWith({}).max_mhz, 1830);
  EXPECT_TRUE(Card().Restore());
  EXPECT_EQ(Card().settings().limit_mw, 650'000);
  EXPECT_EQ(Card().settings().application_sm_mhz, 1830);
  EXPECT_FALSE(std::filesystem::exists(File()));
  EXPECT_FALSE(Card().Restore());
  EXPECT_THAT(fake.SetterCalls(), testing::SizeIs(6));
}

TEST_F(PowerControl, LocksAClockOnlyWhereThereIsNoApplicationClock) {
  fake.Set("1 app_sm_clock unsupported");
  Card().Apply({.mhz = 1530});
  Card().Restore();
  EXPECT_THAT(fake.SetterCalls(),
              ElementsAre("1 nvmlDeviceSetGpuLockedClocks 345 1530", "1 nvmlDeviceResetGpuLockedClocks"));
}

TEST_F(PowerControl, ALaterChangeBySomebodyElseStays) {
  Card().Apply({580, 1530});
  fake.Set("1 power_limit 400000");
  Card().Restore();
  EXPECT_EQ(Card().settings().limit_mw, 400'000);
  EXPECT_EQ(Card().settings().application_sm_mhz, 1980);
}

TEST_F(PowerControl, ACrashBetweenTheNoteAndTheChangeLosesNothing) {
  Card().Apply({580, 1530});
  Card().Apply({500, 1680});
  fake.Set("1 power_limit 580000\n1 app_sm_clock 1530");
  Card().Restore();
  EXPECT_EQ(Card().settings().limit_mw, 700'000);
  EXPECT_EQ(Card().settings().application_sm_mhz, 1980);
}

TEST_F(PowerControl, NothingChangesThatCannotBeNotedOrIsOutOfBounds) {
  for (const Target& target : {Target{.watts = 199}, Target{.watts = 701}, Target{.mhz = 1531}}) {
    EXPECT_THROW(Card().Apply(target), Error);
  }
  std::filesystem::create_directory(File().string() + ".new");
  EXPECT_THROW(Card().Apply({580, 1530}), Error);
  EXPECT_THAT(fake.SetterCalls(), IsEmpty());
}

TEST_F(PowerControl, ARefusalLeavesNoNoteAndLosesNone) {
  fake.Set("1 set denied");
  EXPECT_THAT([&] { Card().Apply({580, 1530}); }, ThrowsMessage<Error>(HasSubstr("clock of GPU 1: no permission")));
  EXPECT_FALSE(std::filesystem::exists(File()));
  fake.Set("1 set ok");
  Card().Apply({580, 1530});
  fake.Set("1 set denied");
  EXPECT_THROW(Card().Restore(), Error);
  fake.Set("1 set ok");
  EXPECT_TRUE(Card().Restore());
  EXPECT_EQ(Card().settings().limit_mw, 700'000);
}

TEST_F(PowerControl, ReadsFormat1AndNamesADamagedFile) {
  using namespace std::string_literals;
  const std::filesystem::path file = File();
  std::string bytes =
      "\x4b\x4e\x50\x01\x0a\x00\x00\x00\x54\x5c\x61\x8b\x9a\x0e\x3c\x93\x00\x90\xd6\x27\x90\xd6\x27\xa0\xb3\x23"s;
  fake.Set("1 power_limit 580000");
  storage::WriteWholeFile(Env::System(), file, bytes);
  EXPECT_EQ(Card().changed(), (Target{.watts = 580}));
  EXPECT_EQ(Card().BoundsWith({}).max_watts, 650);
  bytes.back() ^= 1;
  storage::WriteWholeFile(Env::System(), file, bytes);
  EXPECT_THAT([&] { Card(); }, ThrowsMessage<Error>(HasSubstr(file.string() + " is damaged")));
}

TEST_F(PowerControl, TheFollowerKeepsToItsFloorsAndLetsGoWhenTheWorkChanges) {
  const auto readings = [](double dram, double tensor) {
    return Readings{{"DCGM_FI_DEV_GPU_UTIL", 100},
                    {"DCGM_FI_PROF_DRAM_ACTIVE", dram},
                    {"DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", tensor},
                    {"DCGM_FI_DEV_POWER_USAGE", 500}};
  };
  std::optional<Follower> follower;
  follower.emplace(nvml, Env::System(), Follower::Options{directory.path(), {550, 1600}, 10 * kMinuteMs});
  int64_t now_ms = 0;
  const auto run = [&](int64_t minutes, const Readings& seen) {
    for (const int64_t end_ms = now_ms + minutes * kMinuteMs; now_ms < end_ms; now_ms += kSecondMs) {
      follower->Observe(1, seen, now_ms);
    }
  };
  EXPECT_THAT([&] { folder.Lock(); }, ThrowsMessage<Error>(HasSubstr("another Kiln")));
  run(4, readings(0.85, 0.03));
  EXPECT_THAT(fake.SetterCalls(), IsEmpty());
  run(20, readings(0.85, 0.03));
  EXPECT_THAT(fake.SetterCalls(),
              ElementsAre("1 nvmlDeviceSetApplicationsClocks 3201 1680", "1 nvmlDeviceSetPowerManagementLimit 550000"));
  run(2, readings(0.3, 0.6));
  EXPECT_EQ(Card().changed(), Target());
  run(11, readings(0.85, 0.03));
  EXPECT_EQ(Card().changed(), (Target{550, 1680}));
  follower.reset();
  EXPECT_EQ(Card().settings().limit_mw, 700'000);
  EXPECT_EQ(Card().settings().application_sm_mhz, 1980);
}

}  // namespace
}  // namespace kiln::power
