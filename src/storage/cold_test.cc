// The cold tier: what it reads and keeps, where it lies, and what goes on when it is out of reach.

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <malloc.h>

#include <atomic>
#include <future>
#include <numeric>

#include "base/test_peers.h"
#include "objects/test_minio.h"
#include "storage/backup.h"
#include "storage/ram_shares.h"
#include "storage/test_files.h"
#include "storage/test_fixture.h"
#include "storage/verify.h"

namespace kiln::storage {
namespace {

using compute::Tier;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

class ColdTest : public testing::Test, public TieredStore {
 protected:
  void UseRealDisk() {
    options.env = &Env::System();
    options.directory = directory.path() / "data";
  }

  // For a store with three days whose cold tier is out of reach. It seals two more days, and deletes in every tier.
  void ExpectAllButColdReadsToWork() {
    Write(Days(3, 2));
    Write({{0, kStartMs, -1}, {0, kStartMs + 1, -1}, {77, kStartMs, -1}});
    store->Checkpoint();
    Delete(SelectIds("1"));
    LoadSamples(*store, {{2, kStartMs + 1, -1}});
    AddTo(expected, {{2, kStartMs + 1, -1}});
    EXPECT_EQ(Fault({Day(2).min_ms, kTimeMsMax}), "");
    EXPECT_THAT(SeriesIn(store->Series(SelectAll(Day(0)))), testing::UnorderedElementsAre(0, 2, 3, 77));
  }

  TemporaryDirectory directory;
};

TEST_F(ColdTest, OddNamesAndTheEndsOfTimeLieOnARealDisk) {
  UseRealDisk();
  options.partitions = 1;
  Reopen();
  std::vector<TestSample> samples;
  for (int metric = 0; metric <= kOddMetrics; ++metric) {
    for (int id = 0; id < 9; ++id) samples.push_back({SeriesNumber(metric, id), -1, FromBits(kStaleBits + id)});
  }
  samples.push_back({0, kTimeMsMax, 1});
  Write(samples);
  store->Flush();
  EXPECT_EQ(store->status().cold_files, kOddMetrics + 1);
  ExpectFlushedFolder(options, *store, expected);
  EXPECT_THAT(options.env->List(directory.path()), testing::ElementsAre("data"));

  Write({{0, -kTimeMsMax, 2}});
  options.warm_bytes = 0;
  Reopen().Flush();
  EXPECT_EQ(store->status().blocks, 0);
  options.read_only = true;
  Reopen();
  EXPECT_EQ(Fault(), "");
}

TEST_F(ColdTest, AQueryReadsOnlyItsRowGroupsAndOnlyOnce) {
  Reopen();
  Write(Ticks(64, kStartMs, 30 * kMinuteMs, 3 * 48));
  store->Flush();
  const auto bytes_read_by = [&](const std::vector<compute::Selection>& selections) {
    const uint64_t before = store->status().cold_read_bytes_total;
    EXPECT_EQ(Difference(ContentsOf(*store->Open(selections, {})), SelectFrom(expected, selections[0])), "");
    return store->status().cold_read_bytes_total - before;
  };
  store->EmptyColdCache();
  EXPECT_EQ(bytes_read_by(SelectAll(Day(2))), 0);
  EXPECT_EQ(bytes_read_by(SelectIds("no such")), 0);
  const uint64_t one = bytes_read_by(SelectIds("7", Day(0)));
  EXPECT_GT(one, 0);
  EXPECT_GT(bytes_read_by(SelectAll()), 20 * one);
  EXPECT_EQ(bytes_read_by(SelectAll()), 0);
}

TEST_F(ColdTest, RepeatsOfColdSamplesGoEvenIfTheWarmTierHasRoomForThem) {
  FillThreeDays();
  options.warm_age_ms = 100 * kDayMs;
  Reopen();
  Write({{0, kStartMs, -1}, {0, kStartMs + 1, -1}});
  store->Flush();
  EXPECT_EQ(store->status().conflicting_samples_total, 1);
  ExpectFlushedFolder(options, *store, expected);
}

TEST_F(ColdTest, SmallFilesOfADayAreMerged) {
  options.warm_age_ms = kHourMs;
  options.log_bytes_max = 1;
  options.row_group_rows = 1024;
  Reopen();
  for (int hour = 0; hour < 4 * 24; hour += 2) {
    Write(Ticks(kSeries, kStartMs + hour * kHourMs, kHourMs, 2));
    store->Settle();
  }
  // Only the newest day is still in pieces, one for each of its cold windows.
  EXPECT_EQ(store->status().cold_files, 3 + 11);
  Write(Ticks(kSeries, Day(4).min_ms + kHourMs, 1, 1));
  store->Settle();
  EXPECT_EQ(store->status().cold_files, 4);
  EXPECT_EQ(Fault(), "");
}

// Binary floats, which take eight bytes each however they are stored.
class NoiseHistory : public History {
 public:
  static constexpr int kNoisySeries = 80;
  static constexpr TimeRange kTimes = TieredStore::Day(0);

  NoiseHistory() {
    const Batch batch = BatchOf(Ticks(kNoisySeries, 0, 1, 1));
    for (size_t i = 0; i < kNoisySeries; ++i) series_.push_back({"m", std::string(batch.label_keys[i]), kTimes});
  }
  static double ValueAt(size_t series, int64_t time_ms) {
    const uint64_t mixed = (static_cast<uint64_t>(time_ms) + series) * 0x9e3779b97f4a7c15;
    return static_cast<double>((mixed ^ (mixed >> 29)) * 0xbf58476d1ce4e5b9 >> 11) * 0x1p-53;
  }

  const std::vector<Series>& series() const override { return series_; }
  void Read(size_t series, TimeRange range, Samples& samples) const override {
    samples.Clear();
    for (int64_t time_ms = std::max(range.min_ms + kSecondMs - 1, kTimes.min_ms) / kSecondMs * kSecondMs;
         time_ms <= std::min(range.max_ms, kTimes.max_ms); time_ms += kSecondMs) {
      samples.Add(time_ms, ValueAt(series, time_ms));
    }
  }

 private:
  std::vector<Series> series_;
};

// Under a sanitizer, whose allocator is its own, it does not move.
int64_t HeapBytes() {
  const struct mallinfo heap = mallinfo();
  return int64_t{heap.uordblks} + heap.hblkhd;
}

TEST_F(ColdTest, QueriesOfFarMoreThanTheCacheStayWithinItHoweverManyRun) {
  options.warm_bytes = 0;
  options.threads = 16;
  const int64_t cache_bytes = RamShares(options).queries.cache_bytes;
  options.row_group_rows = 32 << 10;
  Reopen().Load(NoiseHistory());
  store->Flush();
  const uint64_t cold_bytes = store->status().tiers[static_cast<size_t>(Tier::kCold)].bytes;
  ASSERT_GT(cold_bytes, 5 * cache_bytes / 2);

  store->EmptyColdCache();
  const int64_t heap_before = HeapBytes();
  std::atomic<int> reads = 0;
  env.Intercept([&](const std::filesystem::path& /*path*/, bool /*changes*/) {
    if (++reads % 8 != 0) return;
    EXPECT_LE(store->status().cold_cache_bytes, cache_bytes);
    EXPECT_LE(HeapBytes() - heap_before, 2 * cache_bytes);
  });
  const compute::Windows windows = WindowsOver(NoiseHistory::kTimes, 5);
  const auto scan = [&] { return ScanBySeries(*store->Open(SelectAll(), {}), compute::WindowFunction::kSum, windows); };
  const auto sums = scan();
  ThreadPool(8).ParallelFor(8, [&](size_t /*client*/) { EXPECT_EQ(scan().size(), sums.size()); });
  env.Intercept({});
  EXPECT_GT(reads, 100);
  EXPECT_THAT(store->status().cold_cache_bytes, testing::AllOf(testing::Gt(0), testing::Le(cache_bytes)));

  ASSERT_EQ(sums.size(), NoiseHistory::kNoisySeries);
  const NoiseHistory history;
  Samples samples;
  for (const auto& [series, cells] : sums) {
    for (uint32_t step = 0; step < windows.steps; ++step) {
      history.Read(series, windows[step], samples);
      ASSERT_NEAR(cells[step], std::reduce(samples.values.begin(), samples.values.end()), 1e-6);
    }
  }
}

TEST_F(ColdTest, ItsPlaceIsRememberedAndChangesOnlyWithItsFiles) {
  options.cold = "/first";
  Reopen();
  options.cold = "/second";
  Reopen();
  FillThreeDays();
  EXPECT_THAT(FilesBelow(env, "/first"), IsEmpty());

  for (const char* wrong : {"/third", "/data/cold"}) {
    options.cold = wrong;
    EXPECT_THAT([&] { Reopen(); },
                testing::ThrowsMessage<Error>(testing::AllOf(HasSubstr(wrong), HasSubstr("/second"))));
  }
  options.cold = "";
  Reopen();
  EXPECT_EQ(Fault(), "");

  store.reset();
  env.Rename("/second", "/third");
  for (const char* cold : {"/third/", ""}) {
    options.cold = cold;
    Reopen();
    EXPECT_EQ(Fault(), "") << cold;
  }
}

TEST_F(ColdTest, ADataFolderMovesWithItsOwnColdFolder) {
  FillThreeDays();
  store.reset();
  options.directory = "/moved";
  env.Rename("/data", options.directory);
  Reopen();
  EXPECT_EQ(Fault(), "");
}

TEST_F(ColdTest, TwoStoresMayShareAColdFolder) {
  options.cold = "/cold";
  FillThreeDays();
  Options other_options = options;
  other_options.directory = "/other";
  Store other(other_options);
  other.Write(BatchOf(Days(0, 3)));
  other.Flush();
  other.Delete(SelectAll());
  other.Flush();
  Reopen().Flush();
  EXPECT_EQ(Fault(), "");
  ExpectFlushedFolder(options, *store, expected);
}

TEST_F(ColdTest, AnOutageDelaysSpillsAndFailsOnlyTheQueriesThatNeedIt) {
  options.cold = "/cold";
  FillThreeDays();
  env.FailBelow("/cold");
  Reopen();
  ExpectAllButColdReadsToWork();
  EXPECT_THAT(ErrorOf(ErrorKind::kUnavailable, [&] { Fault(Day(1)); }), HasSubstr("/cold/day="));
  for (int attempt = 0; attempt < 3; ++attempt) {
    Write({{0, Day(5).min_ms + attempt, 1}});
    EXPECT_THAT(ErrorOf(ErrorKind::kUnavailable, [&] { store->Flush(); }), HasSubstr("/cold"));
    EXPECT_EQ(SamplesIn(*store, Tier::kHead), 0);
  }
  EXPECT_GT(store->status().blocks_to_spill, 0);

  env.FailBelow("");
  EXPECT_EQ(Fault(), "");
  store->Flush();
  ExpectFlushedFolder(options, *store, expected);
}

TEST_F(ColdTest, AHangHoldsUpNeitherWritesNorSealsNorDeletes) {
  options.cold = "/cold";
  FillThreeDays();
  Write(Ticks(kSeries, Day(3).min_ms + 4 * kHourMs, 1, 1));
  store->EmptyColdCache();
  std::promise<void> release;
  std::atomic<int> hanging = 0;
  env.Intercept([&, released = release.get_future().share()](const std::filesystem::path& path, bool /*changes*/) {
    if (!path.native().starts_with("/cold")) return;
    ++hanging;
    released.wait();
  });
  auto flush = std::async(std::launch::async, [&] { store->Flush(); });
  EXPECT_TRUE(Eventually([&] { return hanging > 0; }));
  const Contents of_first_day = SelectFrom(expected, {{}, Day(0)});
  const auto snapshot = store->Open(SelectAll(Day(0)), {});
  const int hanging_before = hanging;
  auto query = std::async(std::launch::async, [&] { return ContentsOf(*snapshot); });
  EXPECT_TRUE(Eventually([&] { return hanging > hanging_before; }));

  auto others = std::async(std::launch::async, [&] { ExpectAllButColdReadsToWork(); });
  EXPECT_EQ(others.wait_for(std::chrono::minutes(1)), std::future_status::ready);
  release.set_value();
  others.get();
  flush.get();
  EXPECT_EQ(Difference(query.get(), of_first_day), "");
  EXPECT_EQ(Fault(), "");
}

// The manifest on disk may then list the new files, while the store takes them for garbage.
TEST(FailedSpillTest, ItsFilesStayUntilTheManifestIsCertain) {
  uint64_t failing = 0;
  for (bool failed = true; failed; ++failing) {
    SCOPED_TRACE(failing);
    TieredStore tiered;
    tiered.Reopen();
    tiered.Write({{0, kStartMs, 1}, {0, kStartMs + 2 * kDayMs, 2}});
    tiered.store->Checkpoint();
    tiered.env.FailOperations(failing, 1);
    ErrorOf(ErrorKind::kUnavailable, [&] { tiered.store->Settle(); });
    failed = tiered.env.has_failed();
    tiered.env.Intercept([](const std::filesystem::path& path, bool changes) {
      if (changes && path.stem() == "MANIFEST") throw Error(ErrorKind::kUnavailable, "the disk is full");
    });
    ErrorOf(ErrorKind::kUnavailable, [&] { tiered.store->Settle(); });
    tiered.env.Intercept({});
    tiered.env.FailOperations(0, 0);
    tiered.Reopen();
    ASSERT_EQ(tiered.Fault(), "");
  }
  EXPECT_GT(failing, 20);
}

TEST_F(ColdTest, TheBackgroundSpillsAndPurgesOnceAnOutageEnds) {
  options.cold = "/cold";
  FillThreeDays();
  Write(Days(3, 1));
  Delete(SelectIds("1"));
  store->Checkpoint();
  env.FailBelow("/cold");
  options.works_in_background = true;
  Reopen();
  ASSERT_TRUE(Eventually([&] { return store->status().cold_failures_total > 0; }));
  env.FailBelow("");
  ASSERT_TRUE(Eventually([&] {
    const Status status = store->status();
    return status.blocks_to_spill == 0 && status.deletions_to_purge == 0;
  }));
  EXPECT_EQ(Fault(), "");
}

TEST_F(ColdTest, LivesItsWholeLifeInS3) {
  KILN_NEEDS_PEERS("minio");
  objects::Minio minio;
  options.cold = minio.Location();
  FillThreeDays();
  for (int metric = 1; metric <= kOddMetrics; ++metric) Write({{SeriesNumber(metric, metric), -1, -0.0}});
  Delete(SelectIds("3", Day(0)));
  store->Flush();
  EXPECT_THAT(minio.Keys(), SizeIs(store->status().cold_files));
  EXPECT_THAT(FilesBelow(env, "/data", ".parquet"), IsEmpty());

  Options target = options;
  target.directory = "/restored";
  target.cold = minio.Location("restored");
  Restore(options.directory / "snapshots" / store->Backup(), target);
  EXPECT_THAT(VerifyFolder(target).faults, IsEmpty());
  {
    Store restored(target);
    EXPECT_EQ(Difference(ContentsOf(restored), expected), "");
    restored.Delete(SelectAll());
    restored.Flush();
  }

  minio.Stop();
  Reopen();
  Write(Days(3, 1));
  EXPECT_EQ(Fault({Day(2).min_ms, kTimeMsMax}), "");
  EXPECT_THAT(ErrorOf(ErrorKind::kUnavailable, [&] { Fault(Day(1)); }), HasSubstr("s3://kiln/cold/day="));
  EXPECT_THAT(ErrorOf(ErrorKind::kUnavailable, [&] { store->Flush(); }), HasSubstr("s3://kiln/cold/"));
  minio.Resume();
  ASSERT_TRUE(Eventually([&] { return ErrorOf(ErrorKind::kUnavailable, [&] { store->Flush(); }) == "no error"; }));
  EXPECT_EQ(Fault(), "");
  EXPECT_EQ(SamplesInAllTiers(*store), CountOf(expected));
  EXPECT_THAT(minio.Keys(), SizeIs(store->status().cold_files));
  EXPECT_EQ(minio.UnfinishedUploads(), 0);
}

}  // namespace
}  // namespace kiln::storage
