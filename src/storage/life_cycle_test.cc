// Deletes, retention, series that leave the index, and backups.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

#include "compute/test_hardware.h"
#include "storage/backup.h"
#include "storage/test_files.h"
#include "storage/test_fixture.h"
#include "storage/verify.h"

namespace kiln::storage {
namespace {

using compute::Tier;
using testing::HasSubstr;
using testing::IsEmpty;

// Twenty series that live for a minute.
std::vector<TestSample> Pods(int generation, int64_t first_ms) {
  std::vector<TestSample> samples = Ticks(20, first_ms, 15 * kSecondMs, 4);
  for (TestSample& sample : samples) sample.series += SeriesNumber(1, 100 + generation * 20);
  return samples;
}

class LifeCycleTest : public testing::Test, public TieredStore {};

class OldSnapshotTest : public LifeCycleTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (!hardware.skip_reason().empty()) GTEST_SKIP() << hardware.skip_reason();
    options.accelerator = hardware.accelerator();
    options.hot_age_ms = 12 * kHourMs;
  }

  // Nothing is read before the change, not even labels.
  void ExpectUnchangedBy(const std::function<void()>& change) {
    const Contents before = expected;
    auto snapshot = store->Open(SelectAll(), {});
    {
      const LabelTable listed = store->Series(SelectAll());
      change();
      store->EmptyColdCache();
      EXPECT_THAT(SeriesIn(listed), testing::SizeIs(before.size()));
    }
    ExpectScansMatch(*snapshot, before, WindowsOver(TimesOf(before), 11));
    ExpectSumsMatch(*snapshot, before, WindowsOver(TimesOf(before), 11), "zone");
    EXPECT_EQ(Difference(ContentsOf(*snapshot), before), "");
    EXPECT_EQ(Fault(), "");
    snapshot.reset();
    store->Flush();
    ExpectFlushedFolder(options, *store, expected);
  }

  compute::TestHardware hardware{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Hardware, OldSnapshotTest, testing::Values("SSSE3", "emulated", "cuda"),
                         [](const auto& hardware) { return hardware.param; });

TEST_P(OldSnapshotTest, OutlivesSpillsAndMergesOfColdFiles) {
  FillThreeDays();
  Write({{0, kStartMs + 1, 5}});
  ExpectUnchangedBy([&] {
    Write({{1, kStartMs + 1, 6}});
    Write(Days(3, 2));
    store->Flush();
    EXPECT_EQ(SamplesIn(*store, Tier::kCold), 4 * kSamplesPerDay + 2);
  });
}

TEST_P(OldSnapshotTest, OutlivesAPurge) {
  FillThreeDays();
  Write(Ticks(kSeries, Day(3).min_ms, kSecondMs, 3));
  ExpectUnchangedBy([&] {
    Delete(SelectIds("1|2"));
    Delete(SelectAll(Day(0)));
    store->Flush();
    EXPECT_EQ(SamplesInAllTiers(*store), CountOf(expected));
  });
}

TEST_P(OldSnapshotTest, OutlivesExpiry) {
  options.retention_ms = 3 * kDayMs;
  FillThreeDays();
  ExpectUnchangedBy([&] {
    Write(Days(10, 1));
    store->Flush();
    expected = SelectFrom(expected, {{}, Day(10)});
  });
}

TEST_P(OldSnapshotTest, OutlivesSeriesLeavingTheIndex) {
  Reopen();
  Write(Pods(0, kStartMs));
  Write(Days(0, 1));
  ExpectUnchangedBy([&] {
    Write(Days(1, 2));
    store->Flush();
    EXPECT_EQ(store->status().series, kSeries);
    // These take the numbers that the others had.
    Write(Pods(1, Day(2).max_ms));
  });
}

TEST_F(LifeCycleTest, PodChurnDoesNotGrowTheIndex) {
  options.warm_age_ms = 6 * kHourMs;
  options.log_bytes_max = 1;
  Reopen();
  for (int generation = 0; generation < 60; ++generation) {
    const int64_t now_ms = kStartMs + generation * 2 * kHourMs;
    env.SetNowMs(now_ms + kMinuteMs);
    Write(Pods(generation, now_ms));
    store->Settle();
    // Four generations are not cold, and the others may be a quarter.
    ASSERT_LE(store->status().series, 6 * 20) << generation;
  }
  EXPECT_LE(Reopen().status().series, 6 * 20);
  EXPECT_EQ(store->Series(SelectAll()).rows(), 60 * 20);
  // One that has left comes back, and is the same series.
  Write(Pods(0, TimesOf(expected).max_ms));
  EXPECT_EQ(store->Series(SelectIds("100")).rows(), 1);
  EXPECT_EQ(Fault(), "");
}

TEST_F(LifeCycleTest, TheLogIsReplayedRightAcrossARenumbering) {
  Reopen();
  Write(Pods(0, kStartMs));
  store->Checkpoint();
  Write(Days(2, 1));
  store->Settle();
  ASSERT_EQ(store->status().series, kSeries);
  ASSERT_GT(store->status().log_bytes, 0);
  // These take numbers that the log has spelled out for others.
  Write(Days(3, 1));
  Write(Pods(1, Day(3).max_ms));
  Write(Pods(2, Day(3).max_ms));
  Reopen();
  EXPECT_EQ(Fault(), "");
}

TEST_F(LifeCycleTest, DeletedSeriesLeaveTheIndexAndTheLists) {
  FillThreeDays();
  Write(Pods(0, kStartMs));
  Write(Pods(1, Day(2).max_ms));
  Delete(SelectIds("1.."));
  EXPECT_THAT(SeriesIn(store->Series(SelectAll())), testing::UnorderedElementsAre(0, 1, 2, 3));
  store->Flush();
  EXPECT_EQ(store->status().series, kSeries);
}

TEST_F(LifeCycleTest, ADeleteHidesAtOnceInEveryTierAndKeepsLaterWrites) {
  FillThreeDays();
  Write(Days(3, 1));
  Write({{1, Day(1).min_ms + 1, 7}});
  Delete(SelectIds("1|3", {Day(0).min_ms + kHourMs, Day(3).min_ms + kHourMs}));
  EXPECT_EQ(Fault(), "");
  for (int day = 0; day < 4; ++day) Write({{1, Day(day).min_ms + kHourMs, -1}, {2, Day(day).min_ms + kHourMs, -1}});
  EXPECT_EQ(Fault(), "");
  EXPECT_EQ(Reopen().status().deletions_to_purge, 1);
  EXPECT_EQ(Fault(), "");
  store->Flush();
  EXPECT_EQ(Fault(), "");
  ExpectFlushedFolder(options, *store, expected);
}

TEST_F(LifeCycleTest, DeletingEverythingLeavesNoFile) {
  FillThreeDays();
  Delete(SelectAll());
  store->Flush();
  ExpectFlushedFolder(options, *store, {});
  EXPECT_THAT(env.List("/data/cold"), IsEmpty());
  EXPECT_TRUE(store->status().times.empty());
}

TEST_F(LifeCycleTest, ADeletedSampleNoLongerAgesTheOthers) {
  options.retention_ms = 3 * kDayMs;
  FillThreeDays();
  Write({{0, Day(100).min_ms, 1}});
  Delete(SelectAll(Day(100)));
  store->Flush();
  EXPECT_EQ(Fault(), "");
  EXPECT_EQ(SamplesIn(*store, Tier::kWarm), kSamplesPerDay);
}

TEST_F(LifeCycleTest, AFlushCutsExactlyAtTheRetention) {
  for (const int64_t retention_ms : {2 * kDayMs + kHourMs, 2 * kDayMs + kHourMs - 1, 5 * kHourMs}) {
    if (!store) FillThreeDays();
    options.retention_ms = retention_ms;
    Reopen();
    Write({{0, kStartMs - kDayMs, 1}});
    store->Flush();
    expected = SelectFrom(expected, {{}, {TimesOf(expected).max_ms - retention_ms, kTimeMsMax}});
    EXPECT_EQ(Fault(), "") << retention_ms;
    EXPECT_EQ(store->status().times.min_ms, TimesOf(expected).min_ms);
    ExpectFlushedFolder(options, *store, expected);
  }
}

TEST_F(LifeCycleTest, TheBackgroundDropsWhatHasWhollyExpired) {
  FillThreeDays();
  options.retention_ms = kDayMs + 12 * kHourMs;
  Reopen().Settle();
  EXPECT_EQ(TimesOf(ContentsOf(*store)).min_ms, Day(1).min_ms);
  EXPECT_EQ(Fault({Day(1).min_ms, kTimeMsMax}), "");
  EXPECT_THAT(FilesBelow(env, "/data/cold"), testing::SizeIs(1));
}

TEST_F(LifeCycleTest, ASampleFromTheFutureExpiresNothing) {
  env.SetNowMs(Day(2).max_ms);
  options.retention_ms = 3 * kDayMs;
  FillThreeDays();
  Write({{0, Day(1000).min_ms, 1}});
  store->Flush();
  EXPECT_EQ(Fault(), "");
}

class BackupTest : public LifeCycleTest {
 protected:
  void SetUp() override {
    FillThreeDays();
    Delete(SelectIds("2", Day(1)));
    Write({{0, kStartMs + 1, 5}, {0, Day(3).min_ms, 6}});
    backup = options.directory / "snapshots" / store->Backup();
    target = options;
    target.directory = "/restored";
  }

  std::filesystem::path backup;
  Options target;
};

TEST_F(BackupTest, NeedsNothingOfItsSource) {
  const Contents backed_up = expected;
  Write(Days(3, 2));
  Delete(SelectIds("0|1"));
  store->Flush();
  store.reset();
  env.Rename(backup, "/moved");
  env.RemoveTree("/data");
  target.cold = "/elsewhere";
  Restore("/moved", target);
  EXPECT_THAT(FilesBelow(env, "/restored", ".parquet"), IsEmpty());
  env.RemoveTree("/moved");
  options.directory = target.directory;
  EXPECT_THAT(VerifyFolder(options).faults, IsEmpty());
  EXPECT_EQ(Difference(ContentsOf(Reopen()), backed_up), "");
}

TEST_F(BackupTest, TwoAtOneInstantAreBothKept) {
  env.SetNowMs(Day(3).max_ms);
  const std::string first = store->Backup();
  EXPECT_NE(store->Backup(), first);
  EXPECT_THAT(env.List("/data/snapshots"), testing::SizeIs(3));
}

TEST_F(BackupTest, ARestoreOverwritesNothing) {
  OverwriteFile(env, "/restored/notes", "mine");
  EXPECT_THAT(ErrorOf(ErrorKind::kBadInput, [&] { Restore(backup, target); }), HasSubstr("/restored"));
  EXPECT_THAT(FilesBelow(env, "/restored"), testing::ElementsAre("/restored/notes"));
  EXPECT_THROW(Restore(backup, options), Error);
  EXPECT_EQ(Fault(), "");
}

TEST_F(BackupTest, ADamagedOneIsNotRestored) {
  for (const std::filesystem::path& path : FilesBelow(env, backup)) {
    const std::string whole = BytesOfFile(env, path);
    std::string damaged = whole;
    damaged.at(damaged.size() / 2) ^= 4;
    OverwriteFile(env, path, damaged);
    EXPECT_THAT(ErrorOf(ErrorKind::kCorrupt, [&] { Restore(backup, target); }), HasSubstr(path.string()));
    EXPECT_FALSE(env.Exists("/restored/MANIFEST"));
    OverwriteFile(env, path, whole);
  }
  Restore(backup, target);
  options = target;
  Reopen();
  EXPECT_EQ(Fault(), "");
}

}  // namespace
}  // namespace kiln::storage
