// Random queries over awkward series, through the whole store, against the oracle. KILN_SEED tries other cases, and
// KILN_QUERIES sets how many are asked in each state of the store.

#include <gtest/gtest.h>

#include <algorithm>

#include "promql/testing/awkward_fleet.h"
#include "promql/testing/hardware_test.h"
#include "promql/testing/oracle/oracle.h"
#include "promql/testing/random_query.h"
#include "promql/testing/test_store.h"
#include "storage/bulk_sink.h"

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
    const auto queries_per_state = static_cast<int>(Setting("KILN_QUERIES", usual_queries));
    const auto check = [&](const char* state) {
      SCOPED_TRACE(state);
      for (int i = 0; i < queries_per_state && faults_ < kFaultsMax; ++i) CheckOneQuery();
    };
    WriteUpTo(55);
    check("in the head");
    store_->Flush();
    WriteUpTo(88);
    store_->Flush();
    WriteUpTo(100);
    ExpectSamplesInEveryTier();
    check("in blocks and the head");
    WriteLateAndRepeated(*store_, 0);
    WriteLateAndRepeated(*store_, 1);
    check("with late and repeated samples");
    store_.Reopen();
    check("reopened");
    storage::BulkSink bulk(*store_);
    WriteLateAndRepeated(bulk, 2);
    bulk.Finish();
    check("after an overlapping import, flushed");
    EXPECT_TRUE(::testing::Test::HasFailure() || tally_.IsTelling()) << tally_.Describe();
  }

 private:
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

}  // namespace
}  // namespace kiln::promql
