#include "storage/store.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <optional>
#include <random>
#include <thread>

#include "base/thread_pool.h"
#include "codec/test_samples.h"
#include "compute/emulated_accelerator.h"
#include "compute/test_hardware.h"
#include "storage/bulk_sink.h"
#include "storage/test_store.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

using compute::Tier;
using compute::WindowFunction;

class StoreTest : public testing::Test {
 protected:
  Store& Reopen() {
    store.reset();
    return store.emplace(options);
  }

  TemporaryDirectory directory;
  Options options{.directory = directory.path(), .threads = 3, .accelerated_series_min = 0};
  std::optional<Store> store;
};

class StoreOnHardwareTest : public StoreTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (!hardware.skip_reason().empty()) GTEST_SKIP() << hardware.skip_reason();
    options.accelerator = hardware.accelerator();
  }

  compute::TestHardware hardware{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(Hardware, StoreOnHardwareTest, testing::Values("SSSE3", "emulated", "cuda"),
                         [](const auto& hardware) { return hardware.param; });

// Mostly the next samples of some series, but also late runs, lone late samples and repeats with other values.
class Feed {
 public:
  Feed(std::mt19937_64& random, int64_t first_ms) : random_(random), next_ms_(12, first_ms), first_ms_(first_ms) {}

  std::vector<TestSample> Next(const Contents& stored) {
    std::vector<TestSample> batch;
    for (uint64_t runs = 1 + random_() % 8; runs > 0; --runs) {
      const auto series = static_cast<int>(random_() % next_ms_.size());
      const uint64_t kind = random_() % 10;
      const int64_t past_ms =
          first_ms_ - kHourMs + static_cast<int64_t>(random_() % (next_ms_[series] - first_ms_ + kHourMs));
      if (kind == 0 && stored.contains(series)) {
        auto sample = stored.at(series).lower_bound(past_ms);
        for (int i = 0; i < 20 && sample != stored.at(series).end(); ++i, ++sample) {
          batch.push_back({series, sample->first, 1});
        }
        continue;
      }
      const Samples samples =
          codec::RandomSamples(random_, kind == 1 ? 1 : 1 + random_() % 300, kind <= 3 ? past_ms : next_ms_[series],
                               series % 2 == 0 ? 200 : 5000);
      for (size_t i = 0; i < samples.size(); ++i) batch.push_back({series, samples.times_ms[i], samples.values[i]});
      next_ms_[series] = std::max(next_ms_[series], samples.times_ms.back() + 1);
    }
    if (random_() % 10 == 0) std::ranges::shuffle(batch, random_);
    return batch;
  }

  compute::Windows Everything() const {
    const int64_t step_ms = (std::ranges::max(next_ms_) - first_ms_ + kHourMs) / 60;
    return {first_ms_ - kHourMs, step_ms, step_ms, 62};
  }

 private:
  std::mt19937_64& random_;
  std::vector<int64_t> next_ms_;
  int64_t first_ms_;
};

TEST_P(StoreOnHardwareTest, HoldsWhatAPlainMapWould) {
  for (uint64_t seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    options.directory = directory.path() / std::to_string(seed);
    options.partitions = seed % 2 == 0 ? 4 : 1;
    options.hot_age_ms = seed % 3 == 0 ? 3 * kHourMs : 1000 * kDayMs;
    options.head_bytes_min = seed < 3 ? 0 : 32 << 20;
    options.log_bytes_max = seed == 5 ? 50'000 : 1 << 30;
    Reopen();
    Feed feed(random, seed == 1 ? -kHourMs : kStartMs);
    Contents expected;
    // An old snapshot must not change, whatever happens after it.
    std::unique_ptr<compute::Snapshot> old_snapshot;
    Contents old_expected;
    for (int turn = 0; turn < 120; ++turn) {
      const uint64_t action = random() % 30;
      if (action <= 1 && old_snapshot) {
        ASSERT_EQ(ContentsOf(*old_snapshot), old_expected);
        ASSERT_NO_FATAL_FAILURE(ExpectScansMatch(*old_snapshot, old_expected, feed.Everything()));
        old_snapshot.reset();
      }
      if (action == 0) Reopen();
      if (action == 2) store->Flush();
      if (action == 3 || action == 4) {
        old_snapshot = store->Open(SelectAll(), {});
        old_expected = expected;
      }
      const std::vector<TestSample> samples = feed.Next(expected);
      if (action == 5) {
        BulkSink sink(*store, 200);
        for (size_t i = 0; i < samples.size(); i += 150) {
          sink.Write(BatchOf({samples.begin() + i, samples.begin() + std::min(i + 150, samples.size())}));
        }
        sink.Finish();
      } else {
        store->Write(BatchOf(samples));
      }
      AddTo(expected, samples);
      if (turn % 8 != 7) continue;
      const auto snapshot = store->Open(SelectAll(), {});
      ASSERT_EQ(ContentsOf(*snapshot), expected) << "turn " << turn;
      ASSERT_NO_FATAL_FAILURE(ExpectScansMatch(*snapshot, expected, feed.Everything()));
      ASSERT_EQ(SamplesInAllTiers(*store), CountOf(expected));
    }
  }
}

TEST_P(StoreOnHardwareTest, QueriesBesideWritesAndSealsSeeWholeWritesOnce) {
  constexpr int kSeries = 40;
  constexpr int kTicksPerWrite = 25;
  constexpr int kWriters = 3;
  options.head_bytes_min = 0;
  Reopen();
  std::atomic<int> next_write = 0;
  std::atomic<int> acknowledged = 0;
  std::vector<std::jthread> threads;
  threads.reserve(kWriters);
  for (int i = 0; i < kWriters; ++i) {
    // Writers overtake one another, so some writes are late.
    threads.emplace_back([&] {
      for (int write = next_write++; write < 400; write = next_write++) {
        store->Write(BatchOf(Ticks(kSeries, kStartMs + write * kTicksPerWrite * kSecondMs, kSecondMs, kTicksPerWrite)));
        ++acknowledged;
        if (write % 150 == 149) store->Flush();
      }
    });
  }
  for (int before = 0; before < 400;) {
    before = acknowledged;
    const auto counts =
        ScanBySeries(*store->Open(SelectAll(), {}), WindowFunction::kCount, {kStartMs + kDayMs, 1, 2 * kDayMs, 1});
    if (before == 0) continue;
    ASSERT_EQ(counts.size(), kSeries);
    const double count = counts.at(0)[0];
    for (const auto& [series, cells] : counts) ASSERT_EQ(cells[0], count);
    ASSERT_EQ(static_cast<int>(count) % kTicksPerWrite, 0);
    ASSERT_GE(count, before * kTicksPerWrite);
    ASSERT_LE(count, std::min(400, next_write.load()) * kTicksPerWrite);
  }
  EXPECT_GT(store->status().seals_total, 2);
}

TEST_F(StoreTest, AQuerySeesTheNewSeriesOfAWriteWithItsOtherSamples) {
  constexpr int kWrites = 300;
  Reopen().Write(BatchOf({{0, 0, 1}}));
  // Writes land while the many selections are being looked up.
  const std::vector<compute::Selection> selections(200, SelectAll().front());
  const std::jthread writer([&] {
    for (int write = 1; write < kWrites; ++write) store->Write(BatchOf({{0, write, 1}, {write, write, 1}}));
  });
  for (Samples of_first; of_first.size() < kWrites;) {
    const auto snapshot = store->Open(selections, {});
    snapshot->ReadSamples(0, 0, of_first);
    ASSERT_EQ(snapshot->Labels(0).rows(), of_first.size());
    ASSERT_EQ(snapshot->Labels(selections.size() - 1).rows(), of_first.size());
  }
}

TEST_P(StoreOnHardwareTest, AHeadThatOutgrowsItsArenaStaysWhole) {
  Reopen();
  Contents expected;
  for (int write = 0; write < 4; ++write) {
    const auto samples = Ticks(6000 * (write + 1), kStartMs + write * 20 * kSecondMs, kSecondMs, 20);
    store->Write(BatchOf(samples));
    AddTo(expected, samples);
  }
  ExpectScansMatch(*store->Open(SelectAll(), {}), expected, {kStartMs, 25'000, 25'000, 5});
}

TEST_F(StoreTest, ManyLoneLateSamplesKeepTheOverlaySmall) {
  Reopen().Write(BatchOf(Ticks(50, kStartMs + kDayMs, kSecondMs, 1)));
  Contents expected = ContentsOf(*store);
  std::mt19937_64 random(1);
  for (int tick = 0; tick < 600; ++tick) {
    auto samples = Ticks(50, kStartMs + tick * kSecondMs, kSecondMs, 1);
    for (TestSample& sample : samples) sample.value = FromBits(random());
    store->Write(BatchOf(samples));
    AddTo(expected, samples);
  }
  EXPECT_EQ(ContentsOf(*store), expected);
  EXPECT_EQ(store->status().seals_total, 0);
  EXPECT_LT(store->status().tiers[0].bytes, 13 << 20);
}

TEST_F(StoreTest, LateSamplesLandBeforeBetweenAndInsideEarlierOnes) {
  Reopen().Write(BatchOf(Ticks(1, kStartMs + 30 * kDayMs, 1, 1)));
  Contents expected = ContentsOf(*store);
  for (const int64_t offset_ms : {kDayMs, 5 * kMinuteMs, kDayMs + kSecondMs, kHourMs + 4 * kMinuteMs, kDayMs + 1}) {
    const auto samples = Ticks(1, kStartMs + offset_ms, 10 * kMinuteMs, 2000);
    store->Write(BatchOf(samples));
    AddTo(expected, samples);
    ASSERT_EQ(ContentsOf(*store), expected) << offset_ms;
  }
}

TEST_F(StoreTest, CountsLateRepeatedAndConflictingSamples) {
  Reopen().Write(BatchOf({{0, 1000, 1}, {0, 3000, 3}}));
  store->Flush();
  store->Write(BatchOf({{0, 1000, 1}, {0, 2000, 2}, {0, 2000, 5}, {0, 3000, 4}, {0, 4000, 4}}));
  const Status status = store->status();
  EXPECT_EQ(status.stored_samples_total, 4);
  EXPECT_EQ(status.late_samples_total, 1);
  EXPECT_EQ(status.repeated_samples_total, 3);
  EXPECT_EQ(status.conflicting_samples_total, 2);
}

TEST_F(StoreTest, PlacesBlocksByAgeFromTheNewestSample) {
  options.accelerator = compute::NewEmulatedAccelerator();
  options.hot_age_ms = 2 * kWindowMs;
  options.warm_age_ms = 5 * kWindowMs;
  constexpr uint64_t kPerWindow = 8 * 120;
  Reopen().Write(BatchOf(Ticks(8, kStartMs, kMinuteMs, 1200)));
  EXPECT_EQ(SamplesIn(*store, Tier::kHead), 10 * kPerWindow);
  store->Flush();
  for (int start = 0; start < 2; ++start, Reopen().Settle()) {
    EXPECT_EQ(SamplesIn(*store, Tier::kHead), 0);
    EXPECT_EQ(SamplesIn(*store, Tier::kHot), 2 * kPerWindow);
    EXPECT_EQ(SamplesIn(*store, Tier::kWarm), 3 * kPerWindow);
    EXPECT_EQ(SamplesIn(*store, Tier::kCold), 5 * kPerWindow);
    EXPECT_EQ(store->status().log_bytes, 0);
  }

  const auto snapshot = store->Open(SelectAll(), {});
  snapshot->Scan({0, WindowFunction::kSum, {kStartMs + kWindowMs - 1, kWindowMs, kWindowMs, 10}});
  ASSERT_EQ(snapshot->stats().size(), 2);
  EXPECT_THAT(snapshot->stats()[0].samples, testing::ElementsAre(0, 2 * kPerWindow, 0, 0));
  EXPECT_THAT(snapshot->stats()[1].samples, testing::ElementsAre(0, 0, 3 * kPerWindow, 5 * kPerWindow));
}

TEST_F(StoreTest, WhatTheGpuCannotHoldIsServedByTheCpu) {
  const auto full = compute::NewEmulatedAccelerator();
  full->LimitMemory(0);
  options.accelerator = full;
  Reopen();
  Contents expected;
  for (int write = 0; write < 2; ++write) {
    store->Flush();
    const auto samples = Ticks(8, kStartMs + write * 100 * kSecondMs, kSecondMs, 100);
    store->Write(BatchOf(samples));
    AddTo(expected, samples);
  }
  EXPECT_EQ(SamplesIn(*store, Tier::kWarm), 800);
  ExpectScansMatch(*store->Open(SelectAll(), {}), expected, {kStartMs, kMinuteMs, kMinuteMs, 5});
}

TEST_F(StoreTest, ALookUpCountsAsOneSample) {
  Reopen().Write(BatchOf(Ticks(8, kStartMs, kSecondMs, 900)));
  const auto snapshot = store->Open(SelectAll(), {});
  snapshot->Scan({0, WindowFunction::kInstant, {kStartMs + 299'000, 5 * kMinuteMs, 5 * kMinuteMs, 3}});
  EXPECT_THAT(snapshot->stats().at(0).samples, testing::ElementsAre(8 * 3, 0, 0, 0));
}

TEST_F(StoreTest, ATierOutOfBytesHandsItsOldestBlocksDown) {
  options.accelerator = compute::NewEmulatedAccelerator();
  options.partitions = 1;
  Reopen().Write(BatchOf(Ticks(8, kStartMs, kMinuteMs, 1200)));
  store->Flush();
  const uint64_t all_bytes = store->status().tiers[static_cast<size_t>(Tier::kHot)].bytes;
  options.hot_bytes = all_bytes * 35 / 100;
  options.warm_bytes = all_bytes * 33 / 100;
  Reopen().Settle();
  EXPECT_EQ(SamplesIn(*store, Tier::kHot), 3 * 8 * 120);
  EXPECT_EQ(SamplesIn(*store, Tier::kWarm), 2 * 8 * 120);
  EXPECT_EQ(SamplesIn(*store, Tier::kCold), 5 * 8 * 120);
}

TEST_F(StoreTest, ASampleFromTheFutureDoesNotAgeTheRest) {
  const int64_t now_ms = options.env->NowMs();
  Reopen().Write(BatchOf({{0, now_ms, 1}, {1, now_ms + 100 * kDayMs, 1}}));
  store->Flush();
  EXPECT_EQ(SamplesIn(*store, Tier::kWarm), 2);
}

TEST_F(StoreTest, SealsBoundTheLogAndMergesLeaveOneBlockAWindow) {
  options.log_bytes_max = 100'000;
  Reopen();
  for (int write = 0; write < 100; ++write) {
    store->Write(BatchOf(Ticks(20, kStartMs + write * 100 * kSecondMs, kSecondMs, 100)));
    ASSERT_LT(store->status().log_bytes, 180'000);
  }
  store->Flush();
  EXPECT_EQ(store->status().blocks, 2 * options.partitions);
  EXPECT_EQ(options.env->List(directory.path() / "blocks").size(), 2 * options.partitions);
  EXPECT_THAT(options.env->List(directory.path() / "wal"), testing::IsEmpty());
  EXPECT_EQ(CountOf(ContentsOf(*store)), 20 * 100 * 100);
}

TEST_F(StoreTest, AGrowingWindowIsNotMergedWholeEachTime) {
  options.partitions = 1;
  options.log_bytes_max = 1;
  options.works_in_background = false;
  Reopen();
  Contents expected;
  const auto seal = [&](int series, int second) {
    const std::vector<TestSample> samples = Ticks(series, kStartMs + second * kSecondMs, kSecondMs, 1);
    store->Write(BatchOf(samples));
    AddTo(expected, samples);
    store->Settle();
  };
  seal(1000, 0);
  const std::string large = options.env->List(directory.path() / "blocks").at(0);
  for (int second = 1; second < 100; ++second) {
    seal(2, second);
    ASSERT_LT(store->status().blocks, 16);
  }
  EXPECT_THAT(options.env->List(directory.path() / "blocks"), testing::Contains(large));
  EXPECT_EQ(ContentsOf(Reopen()), expected);
}

TEST_F(StoreTest, LoadsSamplesThatLieAgesApart) {
  const std::vector<TestSample> samples = {{0, -kTimeMsMax, 1}, {0, 0, 2}, {0, kTimeMsMax, 3}};
  BulkSink sink(Reopen());
  sink.Write(BatchOf(samples));
  sink.Finish();
  Contents expected;
  AddTo(expected, samples);
  EXPECT_EQ(ContentsOf(Reopen()), expected);
}

TEST_F(StoreTest, RefusesAWholeBatchWithATimeOutOfRange) {
  EXPECT_THROW(Reopen().Write(BatchOf({{0, 1, 1}, {0, kTimeMsMax + 1, 1}})), Error);
  EXPECT_THAT(ContentsOf(*store), testing::IsEmpty());
}

TEST_F(StoreTest, AQueryPastItsMemoryBudgetIsRefusedByFlag) {
  Reopen().Write(BatchOf(Ticks(100, kStartMs, kSecondMs, 1)));
  const auto scan = [&] {
    store->Open(SelectAll(), {100'000})->Scan({0, WindowFunction::kSum, {kStartMs, 1, 1, 1000}});
  };
  EXPECT_THAT(scan, testing::ThrowsMessage<Error>(testing::HasSubstr("--query-memory")));
}

TEST_P(StoreOnHardwareTest, PicksFromManySeriesThoseWithSamplesInTheRange) {
  // Of the pieces that threads take, the first keeps all, the second none, and the others some.
  std::vector<TestSample> samples;
  for (int id = 0; id < static_cast<int>(3 * kPieceItems + 100); ++id) {
    const bool is_early = id / kPieceItems == 1 || (id / kPieceItems > 1 && id % 3 == 0);
    samples.push_back({id, kStartMs + (is_early ? 0 : kMinuteMs + id), static_cast<double>(id % 7)});
  }
  Reopen().Write(BatchOf(samples));
  Contents all;
  AddTo(all, samples);
  const TimeRange range = {kStartMs + kMinuteMs, kStartMs + 2 * kMinuteMs - 1};
  const Contents expected = SelectFrom(all, {{}, range});
  const auto snapshot = store->Open(SelectAll(range), {});
  EXPECT_EQ(snapshot->Labels(0).rows(), expected.size());
  EXPECT_EQ(Difference(ContentsOf(*snapshot), expected), "");
  ExpectSumsMatch(*snapshot, expected, WindowsOver(range, 5), "__name__");
}

}  // namespace
}  // namespace kiln::storage
