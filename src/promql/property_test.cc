// Random queries over awkward series, through the whole store, against the oracle. KILN_SEED tries other cases, and
// KILN_QUERIES sets how many are asked in each state of the store.

#include <gtest/gtest.h>

#include <algorithm>

#include "compute/emulated_accelerator.h"
#include "objects/test_minio.h"
#include "promql/testing/awkward_fleet.h"
#include "promql/testing/hardware_test.h"
#include "promql/testing/oracle/oracle.h"
#include "promql/testing/random_query.h"
#include "promql/testing/test_store.h"
#include "storage/bulk_sink.h"
#include "storage/test_setting.h"

namespace kiln::promql {
namespace {

using compute::Tier;

// A fleet's oldest samples are not hot. This is just over a block, so that one lies wholly among them.
constexpr int64_t kWarmSpanMs = 2 * kHourMs + 5 * kMinuteMs;

constexpr int kFaultsMax = 10;

// Takes a fleet through every state that a store can hold it in, and queries it in each.
class Trial {
 public:
  Trial(const FleetShape& shape, uint32_t partitions, const std::shared_ptr<compute::Accelerator>& accelerator,
        uint64_t seed)
      : times_(shape.times),
        accelerated_(accelerator != nullptr),
        dice_(seed),
        fleet_(MakeAwkwardFleet(shape, dice_)),
        stored_(fleet_.size()),
        store_(accelerator, {.partitions = partitions, .hot_age_ms = times_.max_ms - times_.min_ms - kWarmSpanMs}) {
    for (size_t i = 0; i < fleet_.size(); ++i) stored_[i].labels = fleet_[i].labels;
  }

  void Run(uint32_t usual_queries) {
    queries_per_state_ = Setting("KILN_QUERIES", usual_queries);
    WriteUpTo(55);
    Check("in the head");
    store_->Flush();
    WriteUpTo(88);
    store_->Flush();
    WriteUpTo(100);
    ExpectSamplesInEveryTier();
    Check("in blocks and the head");
    WriteLateAndRepeated(*store_, 0);
    WriteLateAndRepeated(*store_, 1);
    Check("with late and repeated samples");
    store_.Reopen();
    Check("reopened");
    storage::BulkSink bulk(*store_);
    WriteLateAndRepeated(bulk, 2);
    bulk.Finish();
    Check("after an overlapping import, flushed");
    EXPECT_TRUE(::testing::Test::HasFailure() || tally_.IsTelling()) << tally_.Describe();
  }

  // Instead of Run. The fleet must span five windows of two hours: two are cold, and one each warm, hot and the head's.
  void RunAcrossTiers(uint32_t usual_queries, const std::string& cold = "") {
    queries_per_state_ = Setting("KILN_QUERIES", usual_queries);
    storage::Options& options = store_.options();
    options.hot_age_ms = 4 * kHourMs - kMinuteMs;
    options.warm_age_ms = 6 * kHourMs - kMinuteMs;
    options.cold = cold;
    options.row_group_rows = 4000;
    options.works_in_background = false;
    store_.Reopen();
    WriteUpTo(85);
    store_->Flush();
    WriteUpTo(100);
    store_->Settle();
    EXPECT_TRUE(store_.HasSamplesInEveryTier());
    Check("in every tier");
    WriteLateAndRepeated(*store_, 0);
    store_->Checkpoint();
    WriteLateAndRepeated(*store_, 1);
    Check("with late and repeated samples over cold ones, in blocks and the head");
    Delete("h1", {times_.min_ms + kHourMs, times_.max_ms - kHourMs});
    Delete("h2", {});
    WriteLateAndRepeated(*store_, 2);
    store_.Reopen();
    Check("with deletions that are not purged, reopened");
    store_.MakeAllCold();
    EXPECT_EQ(store_->status().blocks, 0);
    Check("in Parquet alone");
    EXPECT_TRUE(::testing::Test::HasFailure() || tally_.IsTelling()) << tally_.Describe();
  }

 private:
  void Check(const char* state) {
    SCOPED_TRACE(state);
    for (uint32_t i = 0; i < queries_per_state_ && faults_ < kFaultsMax; ++i) CheckOneQuery();
  }

  void Delete(const std::string& instance, TimeRange range) {
    store_->Delete(std::vector<compute::Selection>{{{Matcher("instance", MatchOp::kEqual, instance)}, range}});
    for (auto& [labels, samples] : stored_) {
      if (labels.at("instance") != instance) continue;
      const auto begin = std::ranges::lower_bound(samples.times_ms, range.min_ms) - samples.times_ms.begin();
      const auto end = std::ranges::upper_bound(samples.times_ms, range.max_ms) - samples.times_ms.begin();
      samples.times_ms.erase(samples.times_ms.begin() + begin, samples.times_ms.begin() + end);
      samples.values.erase(samples.values.begin() + begin, samples.values.begin() + end);
    }
  }

  // A third of the series hold back a sample here and there, and one run of them.
  bool IsLate(size_t series, size_t sample) const {
    return series % 3 == 0 && (sample % 211 == 7 || sample / 90 == series % 16);
  }

  // In several batches, as time passes.
  void WriteUpTo(int64_t percent) {
    const int64_t until_ms = times_.min_ms + (times_.max_ms - times_.min_ms) * percent / 100;
    while (written_ms_ < until_ms) {
      const int64_t from_ms = written_ms_;
      written_ms_ = std::min(until_ms, from_ms + dice_.Between(1, kHourMs));
      Write(*store_, [&](size_t series, size_t sample, int64_t time_ms, double&) {
        return time_ms > from_ms && time_ms <= written_ms_ && !IsLate(series, sample);
      });
    }
  }

  // One third of the late samples, and repeats of any, half of them with another value.
  void WriteLateAndRepeated(Sink& sink, size_t third) {
    Write(sink, [&](size_t series, size_t sample, int64_t, double& value) {
      if (IsLate(series, sample) && sample % 3 == third) return true;
      if (series % 2 != 0 || !dice_.OneIn(300)) return false;
      if (dice_.OneIn(2)) value = 12345;
      return true;
    });
  }

  // Writes the samples that `wanted` picks, and may change, to `sink` and to the oracle.
  template <typename Wanted>
  void Write(Sink& sink, Wanted&& wanted) {
    std::vector<Series> batch;
    for (size_t series = 0; series < fleet_.size(); ++series) {
      const Samples& all = fleet_[series].samples;
      Samples& picked = batch.emplace_back(Series{fleet_[series].labels}).samples;
      for (size_t i = 0; i < all.size(); ++i) {
        double value = all.values[i];
        if (!wanted(series, i, all.times_ms[i], value)) continue;
        picked.Add(all.times_ms[i], value);
        KeepFirst(stored_[series].samples, all.times_ms[i], value);
      }
    }
    WriteSeries(sink, batch);
  }

  void ExpectSamplesInEveryTier() {
    store_->Settle();
    const storage::Status status = store_->status();
    const auto samples = [&](Tier tier) { return status.tiers[static_cast<size_t>(tier)].samples; };
    EXPECT_GT(samples(Tier::kHead), 0);
    EXPECT_GT(samples(Tier::kWarm), 0);
    EXPECT_EQ(samples(Tier::kHot) > 0, accelerated_);
  }

  void CheckOneQuery() {
    RandomQuery made = MakeRandomQuery({times_.min_ms, written_ms_}, dice_);
    const oracle::Outcome outcome = oracle::Evaluate(stored_, made.plain);
    std::string fault = oracle::FindFault(outcome, [&] { return AnswerOf(Evaluate(*store_, made.query)); });
    if (fault.empty() && dice_.OneIn(4)) {
      // Under a tight budget a query is tiled or refused, but never wrong.
      made.query.memory_bytes_max = uint64_t{1} << dice_.Between(14, 21);
      fault = oracle::FindFault(outcome, [&] { return AnswerOf(Evaluate(*store_, made.query)); });
      if (fault.find("--query-memory") != std::string::npos) fault.clear();
    }
    if (!fault.empty()) ADD_FAILURE() << Describe(made.query) << '\n' << fault;
    faults_ += !fault.empty();
    tally_.Add(outcome);
  }

  TimeRange times_;
  bool accelerated_;
  Dice dice_;
  std::vector<Series> fleet_;
  std::vector<Series> stored_;  // What the oracle reads.
  TestStore store_;
  int64_t written_ms_ = times_.min_ms - kMinuteMs;
  oracle::Tally tally_;
  uint32_t queries_per_state_ = 0;
  int faults_ = 0;
};

uint64_t Seed(uint64_t test) { return Setting("KILN_SEED", 0) * 16 + test; }

using AgreesWithOracle = HardwareTest;

TEST_P(AgreesWithOracle, OnePartitionAcrossTimeZero) {
  const FleetShape shape{.hosts = 4, .gpus_per_host = 4, .times = {-3 * kHourMs, 3 * kHourMs}, .interval_ms_min = 1000};
  Trial(shape, 1, accelerator(), Seed(1)).Run(100);
}

TEST_P(AgreesWithOracle, FourPartitions) {
  constexpr int64_t kStartMs = 1'700'000'000'000;
  const FleetShape shape{
      .hosts = 8, .gpus_per_host = 3, .times = {kStartMs, kStartMs + 7 * kHourMs}, .interval_ms_min = 2000};
  Trial(shape, 4, accelerator(), Seed(2)).Run(100);
}

TEST_P(AgreesWithOracle, HundredsOfSeries) {
  const FleetShape shape{.hosts = 45, .gpus_per_host = 8, .times = {0, 5 * kHourMs}, .interval_ms_min = 10'000};
  Trial(shape, 4, accelerator(), Seed(3)).Run(25);
}

KILN_TEST_ON_ALL_HARDWARE(AgreesWithOracle);

// Its cold part lies in two days.
FleetShape TenHoursAround(int64_t midnight_ms) {
  return {.hosts = 5,
          .gpus_per_host = 3,
          .times = {midnight_ms - 2 * kHourMs, midnight_ms + 8 * kHourMs},
          .interval_ms_min = 4000};
}

using AgreesWithOracleInAllTiers = HardwareTest;

TEST_P(AgreesWithOracleInAllTiers, AcrossTimeZero) {
  Trial(TenHoursAround(0), 3, accelerator(), Seed(4)).RunAcrossTiers(150);
}

KILN_TEST_ON_EACH_BACK_END(AgreesWithOracleInAllTiers);

using ShardsAgreeWithOracle = HardwareTest;

TEST_P(ShardsAgreeWithOracle, InEveryState) {
  const FleetShape shape{.hosts = 8, .gpus_per_host = 3, .times = {0, 7 * kHourMs}, .interval_ms_min = 5000};
  Trial(shape, 6, accelerator(), Seed(6)).Run(60);
}

TEST_P(ShardsAgreeWithOracle, InAllTiers) { Trial(TenHoursAround(0), 3, accelerator(), Seed(7)).RunAcrossTiers(60); }

KILN_TEST_ON_SHARDS(ShardsAgreeWithOracle);

TEST(AgreesWithOracleInS3, AcrossTiers) {
  KILN_NEEDS_PEERS("minio");
  const objects::Minio minio;
  Trial(TenHoursAround(19'676 * kDayMs), 2, compute::NewEmulatedAccelerator(), Seed(5))
      .RunAcrossTiers(75, minio.Location());
  EXPECT_FALSE(minio.Keys().empty());
}

}  // namespace
}  // namespace kiln::promql
