// Several GPUs give the answers of one, and one that fails hands only its own shard to the CPU.

#include <gmock/gmock.h>

#include <numeric>
#include <thread>

#include "compute/accumulator.h"
#include "compute/emulated_accelerator.h"
#include "compute/shards/sharded_accelerator.h"
#include "gpu/nccl/test_nccl.h"
#include "promql/testing/exact_fleet.h"
#include "promql/testing/hardware_test.h"
#include "storage/shards.h"

namespace kiln::promql {
namespace {

using compute::GpuFault;
using testing::ElementsAre;

constexpr int kFleetGpus = 12;
constexpr std::chrono::minutes kNoHurry{2};

// Emulated cards, by their numbers.
struct Cards {
  explicit Cards(const std::vector<int>& numbers, std::optional<std::chrono::milliseconds> nccl_timeout = {}) {
    for (const int number : numbers) gpus.push_back(compute::NewEmulatedAccelerator(uint64_t{8} << 30, number));
    std::unique_ptr<gpu::NcclGroup> group;
    if (nccl_timeout) {
      group = std::make_unique<gpu::NcclGroup>(nccl.NewRanks(numbers.size(), 32 << 10),
                                               gpu::NcclOptions{.timeout = *nccl_timeout});
    }
    all = std::make_shared<compute::ShardedAccelerator>(
        std::vector<std::shared_ptr<compute::Accelerator>>(gpus.begin(), gpus.end()), std::move(group));
  }

  // For each shard, where it was scanned by a query that reaches them all: G for its GPU, C for the CPU.
  std::string PlacesOfAScan(ExactFleet& fleet) const {
    for (uint32_t i = 0; i < all->shards(); ++i) all->scans(i).on_gpu = all->scans(i).on_cpu = 0;
    fleet.Ask("sum(load)");
    std::string places;
    for (uint32_t i = 0; i < all->shards(); ++i) {
      places += all->scans(i).on_gpu > 0 ? 'G' : all->scans(i).on_cpu > 0 ? 'C' : '-';
    }
    return places;
  }

  gpu::FakeNccl nccl;
  std::vector<std::shared_ptr<compute::EmulatedAccelerator>> gpus;
  std::shared_ptr<compute::ShardedAccelerator> all;
};

const std::string& AnswersOfTheCpu() {
  static const std::string kAnswers = [] {
    ExactFleet fleet(nullptr, kFleetGpus, {});
    fleet.Fill();
    return fleet.Answers();
  }();
  return kAnswers;
}

uint64_t SamplesOn(std::string_view backend, const Result& result) {
  const auto scan = std::ranges::find(result.stats.scans, backend, &compute::ScanStats::backend);
  return scan == result.stats.scans.end() ? 0 : std::reduce(scan->samples.begin(), scan->samples.end());
}

uint64_t HotBytes(ExactFleet& fleet) {
  return fleet.store()->status().tiers[static_cast<size_t>(compute::Tier::kHot)].bytes;
}

using Shards = HardwareTest;

TEST_P(Shards, GiveTheAnswersOfOneAndCountItsSamples) {
  ExactFleet one(compute::NewEmulatedAccelerator(), kFleetGpus, {});
  ExactFleet fleet(accelerator(), kFleetGpus, {.partitions = 6});
  for (ExactFleet* each : {&one, &fleet}) each->Fill();
  EXPECT_EQ(fleet.Answers(), one.Answers());
  EXPECT_EQ(fleet.Answers(), AnswersOfTheCpu());
  for (const char* text : ExactFleet::kQueries) {
    const Result result = fleet.Ask(text);
    EXPECT_EQ(SamplesOn("cuda", result), one.Ask(text).stats.samples()) << text;
    EXPECT_EQ(SamplesOn("cpu", result), 0) << text;
  }
  compute::ShardedAccelerator& sharded = *accelerator()->sharded();
  for (uint32_t shard = 0; shard < sharded.shards(); ++shard) EXPECT_GT(sharded.scans(shard).on_gpu, 0);
  EXPECT_GT(GetParam() == "emulated_nccl" ? sharded.merges().with_nccl : sharded.merges().on_host, 0);
}

// So many that each shard's list of series is pinned.
TEST_P(Shards, TakeThousandsOfSeriesEach) {
  ExactFleet plain(nullptr, 13'000, {});
  ExactFleet fleet(accelerator(), 13'000, {.partitions = 3});
  for (ExactFleet* each : {&plain, &fleet}) each->Write(440, 480);
  for (const char* text : {"sum by (rack) (load)", "max by (pair) (load) > 530000", "load % 1000 == 0"}) {
    const Result result = fleet.Ask(text, 230 * kMinuteMs);
    EXPECT_EQ(ResultJson(result), ResultJson(plain.Ask(text, 230 * kMinuteMs))) << text;
    EXPECT_FALSE(result.order.empty()) << text;
    EXPECT_EQ(SamplesOn("cuda", result), 13'000) << text;
  }
}

TEST_P(Shards, LeaveTotalsUnfinishedAndTakeTheFirstInRowOrder) {
  ExactFleet plain(nullptr, kFleetGpus, {});
  ExactFleet fleet(accelerator(), kFleetGpus, {.partitions = 6});
  for (ExactFleet* each : {&plain, &fleet}) each->Fill();
  const auto scan = [](ExactFleet& source, const char* metric, compute::Aggregation aggregation) {
    const std::vector<compute::Selection> selections = {{{Matcher("__name__", MatchOp::kEqual, metric)}, {}}};
    const auto snapshot = source.store()->Open(selections, {});
    const compute::ScanRequest request = {.windows = {400 * kMinuteMs, kHourMs, kMinuteMs, 3},
                                          .group_by = compute::GroupBy{aggregation}};
    const compute::HostMatrix cells = snapshot->backend().Download(snapshot->Scan(request).values);
    std::vector<uint64_t> bits(cells.steps);
    std::ranges::transform(cells.Row(0), bits.begin(), BitsOf);
    return bits;
  };
  using enum compute::Aggregation;
  EXPECT_EQ(scan(fleet, "load", kTotals), scan(plain, "load", kTotals));
  EXPECT_EQ(scan(fleet, "load", kTotals).at(2), BitsOf(kFleetGpus));
  EXPECT_EQ(scan(fleet, "huge", kTotals).at(2), BitsOf(-kFleetGpus));
  EXPECT_EQ(scan(fleet, "load", kFirst), scan(plain, "load", kFirst));
}

TEST_P(Shards, ServeSeveralStoresAndQueriesAtOnce) {
  ExactFleet first(accelerator(), kFleetGpus, {.partitions = 3});
  ExactFleet second(accelerator(), kFleetGpus, {.partitions = 6});
  for (ExactFleet* each : {&first, &second}) each->Fill();
  std::vector<std::jthread> threads;
  for (ExactFleet* fleet : {&first, &second, &first, &second}) {
    threads.emplace_back([fleet] {
      for (int i = 0; i < 5; ++i) EXPECT_EQ(fleet->Answers(), AnswersOfTheCpu());
    });
  }
}

KILN_TEST_ON_SHARDS(Shards);

TEST(ShardedFolder, OpensWithAnyNumberOfCards) {
  ExactFleet fleet(nullptr, kFleetGpus, {.partitions = 3});
  fleet.Fill();
  fleet.store().Reopen();  // This gives the series another order.
  const std::string expected = fleet.Answers();
  for (const auto& [numbers, places] : {std::pair(std::vector{0, 1}, "GG"), {{3, 2, 1, 0}, "GGG-"}}) {
    const Cards cards(numbers);
    fleet.store().options().accelerator = cards.all;
    fleet.store().Reopen();
    fleet.store()->Settle();
    EXPECT_EQ(fleet.Answers(), expected);
    EXPECT_EQ(cards.PlacesOfAScan(fleet), places);
  }
}

TEST(ShardedFolder, GetsAsManyPartitionsForEachShard) {
  const auto even = [](uint32_t partitions, size_t shards) {
    return storage::EvenPartitions({.accelerator = Cards(std::vector<int>(shards)).all, .partitions = partitions});
  };
  EXPECT_THAT((std::array{even(4, 2), even(4, 3), even(4, 8), even(1, 2), even(64, 3)}), ElementsAre(4, 6, 8, 2, 63));
  EXPECT_EQ(storage::EvenPartitions({.partitions = 5}), 5);
}

TEST(ShardedFolder, HotBytesHoldForEachCard) {
  const auto hot_bytes_on = [](const std::vector<int>& numbers, std::optional<uint64_t> limit) {
    ExactFleet fleet(Cards(numbers).all, kFleetGpus, {.partitions = 3, .hot_bytes = limit});
    fleet.Fill();
    EXPECT_EQ(fleet.Answers(), AnswersOfTheCpu());
    return HotBytes(fleet);
  };
  const uint64_t all = hot_bytes_on({0, 1, 2}, std::nullopt);
  EXPECT_LE(hot_bytes_on({0, 0, 0}, all / 4), all / 4);
  // The shards differ in size, so their hot tiers then begin at different times.
  EXPECT_THAT(hot_bytes_on({0, 1, 2}, all / 4), testing::AllOf(testing::Gt(all / 4), testing::Lt(all / 4 * 3)));
}

TEST(ShardFaults, AFullCardLeavesTheOthersTheirHotTiers) {
  for (const uint32_t full : {0, 2}) {
    const Cards cards({0, 1, 2});
    cards.gpus[full]->LimitMemory(0);
    ExactFleet fleet(cards.all, kFleetGpus, {.partitions = 3});
    fleet.Fill();
    const uint64_t moved = QueriesMovedToCpu();
    EXPECT_EQ(fleet.Answers(), AnswersOfTheCpu());
    EXPECT_EQ(cards.PlacesOfAScan(fleet), full == 0 ? "CGG" : "GGC");
    const Result result = fleet.Ask("sum(count_over_time(load[40m]))");
    EXPECT_GT(SamplesOn("cpu", result), 0);
    EXPECT_EQ(SamplesOn("cpu", result) % 50, 0);  // Whole series, of 50 samples each.
    EXPECT_EQ(result.stats.samples(), kFleetGpus * 50);
    EXPECT_EQ(QueriesMovedToCpu(), moved);
  }
}

TEST(ShardFaults, TheCostOfAScanIsSharedAsItsWorkWas) {
  const auto costs_on = [](const Cards& cards) {
    ExactFleet fleet(cards.all, kFleetGpus, {.partitions = 3});
    fleet.Fill();
    const std::vector<compute::Selection> selections = {{{Matcher("__name__", MatchOp::kEqual, "load")}, {}}};
    const auto snapshot = fleet.store()->Open(selections, {});
    snapshot->Scan({.function = compute::WindowFunction::kSum, .windows = {kHourMs, kHourMs, kHourMs, 8}});
    return snapshot->TakeScanCosts();
  };
  const Cards one_full({0, 1, 2});
  one_full.gpus[1]->LimitMemory(0);
  const std::vector<compute::ScanCost> shared = costs_on(one_full);
  const std::vector<compute::ScanCost> whole = costs_on(Cards({0, 1, 2}));
  ASSERT_EQ(shared.size(), 2);
  ASSERT_EQ(whole.size(), 1);
  EXPECT_GT(std::min(shared[0].bytes, shared[1].bytes), 0);
  EXPECT_NEAR(shared[0].bytes + shared[1].bytes, whole[0].bytes, 2);
}

struct ShardFault {
  const char* name;
  uint32_t shard;  // The first leads.
  GpuFault fault;
  bool with_nccl;
};

class EveryOperationOfAShard : public testing::TestWithParam<ShardFault> {};

TEST_P(EveryOperationOfAShard, MayFail) {
  const auto [name, victim, fault, with_nccl] = GetParam();
  const bool is_passing = fault == GpuFault::kPassing;
  uint64_t spared = 0;
  for (;; ++spared) {
    SCOPED_TRACE(spared);
    const Cards cards({0, 1, 2}, with_nccl ? std::optional(kNoHurry) : std::nullopt);
    cards.gpus[victim]->PlantFault(spared, fault);
    {
      // The oldest block of each shard is warm.
      ExactFleet fleet(cards.all, kFleetGpus, {.partitions = 3, .hot_age_ms = 3 * kHourMs});
      const uint64_t moved = QueriesMovedToCpu();
      fleet.Fill();
      ASSERT_EQ(fleet.Answers(), AnswersOfTheCpu());
      if (cards.gpus[victim]->operations() <= spared) break;
      ASSERT_LE(QueriesMovedToCpu() - moved, victim == 0 ? 1 : 0);

      fleet.store()->Flush();
      std::string places = "GGG";
      if (!is_passing) places[victim] = 'C';
      ASSERT_EQ(cards.PlacesOfAScan(fleet), places);
    }
    for (uint32_t shard = 0; shard < 3; ++shard) {
      ASSERT_EQ(cards.gpus[shard]->device().failures(), shard == victim ? 1 : 0);
      ASSERT_EQ(cards.gpus[shard]->device().is_lost(), shard == victim && !is_passing);
      ASSERT_EQ(cards.gpus[shard]->allocated_bytes(), 0);
    }
    ASSERT_EQ(cards.all->nccl() != nullptr, with_nccl);
    ASSERT_THAT(cards.nccl.misuses(), ElementsAre());
  }
  EXPECT_GT(spared, 100);
}

INSTANTIATE_TEST_SUITE_P(, EveryOperationOfAShard,
                         testing::Values(ShardFault{"passing", 1, GpuFault::kPassing, false},
                                         ShardFault{"sticky", 2, GpuFault::kSticky, false},
                                         ShardFault{"delayed_with_nccl", 1, GpuFault::kDelayed, true},
                                         ShardFault{"passing_on_the_leader_with_nccl", 0, GpuFault::kPassing, true},
                                         ShardFault{"delayed_on_the_leader", 0, GpuFault::kDelayed, false}),
                         [](const auto& instance) { return instance.param.name; });

TEST(ShardFaults, ACollectiveThatFailsOrHangsLeavesTheMergeToTheHost) {
  using enum gpu::NcclFault;
  for (const gpu::NcclFault fault : {kRefuses, kFailsLater, kNeverEnds}) {
    const Cards cards({0, 1, 2}, fault == kNeverEnds ? std::chrono::milliseconds(40) : kNoHurry);
    ExactFleet fleet(cards.all, kFleetGpus, {.partitions = 3});
    fleet.Fill();
    const uint64_t moved = QueriesMovedToCpu();
    cards.nccl.PlantFault(0, fault);
    EXPECT_EQ(fleet.Answers(), AnswersOfTheCpu());
    EXPECT_EQ(cards.all->nccl(), nullptr);
    EXPECT_EQ(cards.all->merges().with_nccl, 0);
    EXPECT_EQ(cards.PlacesOfAScan(fleet), "GGG");
    EXPECT_EQ(QueriesMovedToCpu(), moved);
  }
}

TEST(ShardMerges, GiveTheSameBitsWithNcclAsOnTheHost) {
  const auto answer_with = [](const Cards& cards) {
    ExactFleet fleet(cards.all, 200, {.partitions = 3});
    fleet.Fill();
    return ResultJson(fleet.Ask("avg by (rack) (deriv(load[50m]))"));
  };
  const Cards with_nccl({0, 1, 2}, kNoHurry);
  EXPECT_EQ(answer_with(with_nccl), answer_with(Cards({0, 1, 2})));
  EXPECT_EQ(with_nccl.all->merges().with_nccl, 1);
  EXPECT_EQ(with_nccl.all->merges().on_host, 0);
}

}  // namespace
}  // namespace kiln::promql
