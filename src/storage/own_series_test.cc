// The series that Kiln writes itself: stored like any other, but never counted or aged from.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <random>

#include "compute/test_hardware.h"
#include "storage/backup.h"
#include "storage/own_sink.h"
#include "storage/test_fixture.h"
#include "storage/test_setting.h"

namespace kiln::storage {
namespace {

Batch JobBatch(std::string_view metric, std::string_view job, int64_t time_ms) {
  Batch batch;
  std::array labels = {Label{"job", job}};
  std::string key;
  AppendLabelKey(labels, key);
  batch.AddField(batch.metrics.Add(metric), 1);
  batch.EndEvent(batch.label_keys.Add(key), time_ms);
  return batch;
}

std::array<uint64_t, compute::kTiers> SamplesByTier(const Store& store) {
  std::array<uint64_t, compute::kTiers> samples = {};
  std::ranges::transform(store.status().tiers, samples.begin(), &TierUsage::samples);
  return samples;
}

uint64_t SamplesOfJob(Store& store, const std::string& job) {
  const auto snapshot = store.Open(std::vector<compute::Selection>{{{Matcher("job", MatchOp::kEqual, job)}}}, {});
  uint64_t count = 0;
  Samples samples;
  for (uint32_t row = 0; row < snapshot->Labels(0).rows(); ++row) {
    snapshot->ReadSamples(0, row, samples);
    count += samples.size();
  }
  return count;
}

// The oracle is a store that gets the same from the user, and nothing from Kiln.
TEST(OwnSeriesTest, ChangeNothingInTheTiersOfTheUsersSamples) {
  constexpr int kLastTurn = 40;
  const compute::TestHardware hardware("emulated");
  for (uint32_t seed = Setting("KILN_SEED", 1), end = seed + Setting("KILN_RUNS", 8); seed < end; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::array<TieredStore, 2> both;
    auto& [plain, watched] = both;
    for (TieredStore& one : both) {
      one.env.SetNowMs(kStartMs + 100 * kDayMs);
      one.options.accelerator = hardware.accelerator();
      one.options.hot_age_ms = 7 * kHourMs;
      if (seed % 2 == 0) one.options.retention_ms = 3 * kDayMs;
      one.Reopen();
    }
    uint64_t own_at_present = 0;
    int64_t newest_ms = kStartMs;
    for (int turn = 0; turn <= kLastTurn; ++turn) {
      SCOPED_TRACE(turn);
      OwnSink own(*watched.store);
      own.Write(JobBatch("m", "present", watched.env.NowMs() - kHourMs + ++own_at_present));
      own.Write(JobBatch("m", "past", newest_ms + kDayMs - static_cast<int64_t>(random() % (4 * kDayMs))));
      const uint32_t deed = turn == kLastTurn ? 5 : random() % 6;
      const bool is_late = deed == 0;
      if (!is_late) newest_ms += static_cast<int64_t>(random() % (9 * kHourMs));
      const int64_t first_ms = newest_ms - (is_late ? static_cast<int64_t>(random() % (2 * kDayMs)) : 0);
      for (TieredStore& one : both) {
        one.Write(Ticks(TieredStore::kSeries, first_ms, 7 * kMinuteMs, 9));
        if (deed == 1) one.store->Checkpoint();
        if (deed == 2) one.Reopen();
        if (deed >= 4) one.store->Flush();
      }
      ASSERT_EQ(watched.store->status().user_times.max_ms, plain.store->status().times.max_ms);
      ASSERT_EQ(SamplesByTier(*watched.store)[0], SamplesByTier(*plain.store)[0]);
      if (deed < 4) continue;
      ASSERT_EQ(SamplesByTier(*watched.store), SamplesByTier(*plain.store));
      ASSERT_EQ(SamplesOfJob(*watched.store, "present"), own_at_present);
      ASSERT_EQ(watched.store->status().own.samples, own_at_present + SamplesOfJob(*watched.store, "past"));
    }
    EXPECT_THAT(SamplesByTier(*watched.store),
                testing::ElementsAre(testing::_, testing::Gt(0), testing::Gt(0), testing::Gt(0)));
  }
}

TEST(OwnSeriesTest, SpillingThemKeepsNoLaterImportOutOfTheFasterTiers) {
  TieredStore one;
  one.env.SetNowMs(kStartMs + 100 * kDayMs);
  one.options.warm_age_ms = 0;
  OwnSink(one.Reopen()).Write(JobBatch("m", "kiln", one.env.NowMs()));
  one.store->Flush();
  const Status status = one.store->status();
  EXPECT_EQ(status.cold_files, 1);
  EXPECT_EQ(status.own.samples, 1);
  EXPECT_EQ(status.tiers.back().bytes, 0);
  EXPECT_TRUE(status.user_times.empty());

  one.options.warm_age_ms = kDayMs;
  one.Reopen();
  one.FillThreeDays();
  EXPECT_EQ(SamplesIn(*one.store, compute::Tier::kWarm), TieredStore::kSamplesPerDay);
}

TEST(OwnSeriesTest, OnlyTheListedMetricsOfABatchAreOwnAndABackupKnowsThem) {
  static constexpr std::array<std::string_view, 1> kListed = {"up"};
  TieredStore one;
  one.Reopen().Write(JobBatch("up", "pushed", kStartMs));
  OwnSink scrapes(*one.store, kListed);
  scrapes.Write(JobBatch("power", "scraped", kStartMs + 1));
  scrapes.Write(JobBatch("up", "scraped", kStartMs + 2));

  const std::filesystem::path backup = one.options.directory / "snapshots" / one.store->Backup();
  one.options.directory = "/restored";
  Restore(backup, one.options);
  const Status status = one.Reopen().status();
  EXPECT_EQ(SamplesInAllTiers(*one.store), 2);
  EXPECT_EQ(status.own.samples, 1);
  EXPECT_EQ(status.user_times.max_ms, kStartMs + 1);
}

TEST(OwnSeriesTest, AnImportedSeriesThatKilnGoesOnWithNoLongerMovesTheAges) {
  TieredStore one;
  one.Reopen().Write(JobBatch("up", "node", kStartMs));
  OwnSink(*one.store).Write(JobBatch("up", "node", kStartMs + kDayMs));
  EXPECT_EQ(one.store->status().user_times.max_ms, kStartMs);
  EXPECT_EQ(SamplesOfJob(*one.store, "node"), 2);
}

}  // namespace
}  // namespace kiln::storage
