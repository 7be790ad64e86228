#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <random>

#include "base/error.h"
#include "tuning/stages.h"
#include "tuning/tuner.h"

namespace kiln::tuning {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int kSeeds = 30;

// Measurements are off by about 15%, and one in fifty is a stall.
class Noise {
 public:
  explicit Noise(int seed) : random_(seed) {}
  double On(double cost) { return cost * jitter_(random_) * (random_() % 50 == 0 ? 20 : 1); }

 private:
  std::mt19937_64 random_;
  std::lognormal_distribution<double> jitter_{0, 0.15};
};

// What some runs cost, and what they would have with the best setting for each.
struct Account {
  double spent = 0;
  double least = 0;
  double worst_ratio = 1;

  void Add(double cost, double best) {
    spent += cost;
    least += best;
    worst_ratio = std::max(worst_ratio, cost / best);
  }
  double ratio() const { return spent / least; }
};

TEST(Chooser, FindsTheCheapestAndSpendsLittleOnTheRest) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    std::array costs = {1.0, 1.3, 2.0, 10.0};
    std::ranges::shuffle(costs, std::mt19937(seed));
    Noise noise(seed);
    Chooser chooser(costs.size(), 0, 4);
    const auto run = [&](int runs) {
      Account account;
      for (int i = 0; i < runs; ++i) {
        const size_t option = chooser.Choose(std::vector(costs.size(), chooser.CostOf(chooser.best()).value_or(0)));
        chooser.Record(option, noise.On(costs[option]));
        account.Add(costs[option], 1);
      }
      return account.ratio();
    };
    EXPECT_LT(run(1000), 1.15) << seed;
    EXPECT_LT(run(20'000), 1.03) << seed;
  }
}

TEST(Chooser, CopesWithRunsThatOverlapOrNeverEnd) {
  const std::array costs = {3.0, 1.0};
  Chooser chooser(2, 0, 4);
  std::deque<size_t> running;
  int lost = 0;
  for (int i = 0; i < 1000; ++i) {
    const size_t option = chooser.Choose(std::array{3.0, 3.0});
    if (option == 1 && ++lost <= 3) continue;
    running.push_back(option);
    if (running.size() < 20) continue;
    chooser.Record(running.front(), costs[running.front()]);
    running.pop_front();
  }
  EXPECT_EQ(chooser.best(), 1);
  EXPECT_GT(chooser.RunsOf(1), 600);
}

// Queries on a machine whose costs are not those that the models start from.
struct Machine {
  explicit Machine(int seed) : noise(seed) {}

  Account Ask(std::initializer_list<uint64_t> sizes, int rounds) {
    Account account;
    for (int round = 0; round < rounds; ++round) {
      for (const uint64_t series : sizes) {
        const double work = 5e-6 * static_cast<double>(series);
        const double cpu = cpu_slowdown * (20e-6 + 0.4 * work);
        const double gpu = gpu_slowdown * (250e-6 + 0.002 * work);
        const bool on_gpu = crossover.ChoosesGpu({.series = series});
        crossover.Record({.series = series}, {on_gpu, 12, work, noise.On(on_gpu ? gpu : cpu)});
        account.Add(on_gpu ? gpu : cpu, std::min(cpu, gpu));
      }
    }
    return account;
  }

  Noise noise;
  Crossover crossover;
  double cpu_slowdown = 1;
  double gpu_slowdown = 1;
};

TEST(Crossover, FollowsACardThatIsSharedAndThenFree) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    Machine machine(seed);
    const auto ask = [&](int rounds) { return machine.Ask({10, 40, 300, 600, 5000}, rounds).ratio(); };
    EXPECT_LT(ask(200), 1.1);
    EXPECT_LT(ask(3000), 1.03);
    EXPECT_EQ(machine.crossover.choice().value, 41);

    machine.gpu_slowdown = 10;
    ask(15);
    EXPECT_EQ(machine.crossover.choice().value, 601);
    EXPECT_LT(ask(3000), 1.04);

    machine.gpu_slowdown = 1;
    ask(1000);
    EXPECT_LT(ask(3000), 1.03);
    EXPECT_EQ(machine.crossover.choice().value, 41);
  }
}

TEST(Crossover, MovesSmallQueriesOffABusyCpu) {
  Machine machine(1);
  machine.cpu_slowdown = 30;
  machine.Ask({10}, 40);
  const Choice choice = machine.crossover.choice();
  EXPECT_EQ(choice.value, 10);
  EXPECT_EQ(choice.changes, 1);
  ASSERT_EQ(choice.evidence.size(), 1);
  EXPECT_EQ(choice.evidence[0].chosen, "cuda");
  EXPECT_THAT(choice.evidence[0].measured[0].seconds, DoubleNear(1200e-6, 400e-6));
  EXPECT_THAT(choice.evidence[0].measured[1].seconds, DoubleNear(250e-6, 80e-6));
}

TEST(Crossover, KeepsALargeQueryOffTheCpu) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    Machine machine(seed);
    for (const double slowdown : {1, 10, 1}) {
      machine.gpu_slowdown = slowdown;
      const Account account = machine.Ask({50'000}, 3000);
      // On the slowed card, a streak of stalls can really take longer than the CPU.
      EXPECT_TRUE(slowdown == 1 ? account.worst_ratio == 1 : account.ratio() < 1.05) << seed;
    }
  }
}

TEST(Crossover, KeepsToItsBoundsAndItsPin) {
  Machine machine(1);
  machine.gpu_slowdown = 1e6;
  machine.Ask({65'535, 65'536}, 10);
  EXPECT_FALSE(machine.crossover.ChoosesGpu({.series = 65'535}));
  EXPECT_TRUE(machine.crossover.ChoosesGpu({.series = 65'536}));
  machine.gpu_slowdown = 1e-6;
  machine.Ask({7, 8}, 100'000);
  EXPECT_FALSE(machine.crossover.ChoosesGpu({.series = 7}));
  EXPECT_TRUE(machine.crossover.ChoosesGpu({.series = 8}));

  machine.crossover.pin().Set(100);
  const uint64_t runs = machine.crossover.choice().runs;
  machine.Ask({99}, 100);
  EXPECT_FALSE(machine.crossover.ChoosesGpu({.series = 99}));
  EXPECT_TRUE(machine.crossover.ChoosesGpu({.series = 100}));
  EXPECT_EQ(machine.crossover.choice().runs, runs);
}

TEST(CostModel, LearnsBothTerms) {
  CostModel model = Crossover::Models().cpu;
  for (int i = 0; i < 300; ++i) {
    const double work = std::pow(10, i % 5 - 6);
    model.Learn(work, 200e-6 + 2 * work);
  }
  EXPECT_NEAR(model.fixed_seconds, 200e-6, 2e-6);
  EXPECT_NEAR(model.seconds_per_work, 2, 0.02);
}

TEST(LaunchTuner, FindsEachScansShapeWhateverSlowsTheCard) {
  const std::array<LaunchTuner::Scan, 2> scans = {{{Kind(), 100'000, 288, 12}, {Kind(), 500, 288, 2}}};
  const std::array best_windows = {2.0, 8.0};
  for (int seed = 0; seed < kSeeds; ++seed) {
    Noise noise(seed);
    LaunchTuner tuner;
    for (const double slowdown : {1, 10, 1}) {
      Account account;
      for (int i = 0; i < 4000; ++i) {
        const uint64_t windows = tuner.Choose(scans[i % 2]);
        ASSERT_TRUE(windows >= 1 && windows <= 12);
        const double cost = slowdown * (1 + std::abs(std::log(static_cast<double>(windows) / best_windows[i % 2])));
        tuner.Record(scans[i % 2], windows, noise.On(cost));
        account.Add(cost, slowdown);
      }
      EXPECT_LT(account.ratio(), 1.07) << seed << " " << slowdown;
    }
  }
}

TEST(LaunchTuner, TriesNoMoreWindowsThanAScanHas) {
  LaunchTuner tuner;
  EXPECT_EQ(tuner.Choose({Kind(), 100, 1, 2}), kWindowsBySize);
  const LaunchTuner::Scan scan = {Kind(), 100, 3, 2};
  for (int i = 0; i < 500; ++i) {
    const uint64_t windows = tuner.Choose(scan);
    tuner.Record(scan, windows, 1 / static_cast<double>(windows));
  }
  EXPECT_EQ(tuner.choice().value, 3);
}

TEST(BatchTuner, FollowsADiskThatSlowsDown) {
  for (int seed = 0; seed < kSeeds; ++seed) {
    Noise noise(seed);
    BatchTuner tuner(Knob::kStreamBatchBytes);
    uint64_t stored = tuner.value();
    for (const double sync_seconds : {1e-4, 5e-2, 1e-4}) {
      // Large batches fall out of the caches.
      const auto per_byte = [&](double bytes) { return sync_seconds / bytes + 2e-9 * (1 + bytes / (4 << 20)); };
      const double least = std::min(per_byte(512 << 10), per_byte(8 << 20));
      Account account;
      for (int i = 0; i < 12'000; ++i) {
        // A batch is stored while the next is gathered, so the time between them is that of the one before.
        const uint64_t bytes = tuner.value();
        ASSERT_TRUE(bytes >= 256 << 10 && bytes <= 8 << 20);
        const auto before = static_cast<double>(std::exchange(stored, bytes));
        tuner.Record(noise.On(before * per_byte(before)), bytes);
        if (i >= 2000) account.Add(before * per_byte(before), before * least);
      }
      EXPECT_LT(account.ratio(), 1.1) << seed << " " << sync_seconds;
    }
  }
}

TEST(BatchTuner, WaitsOnlyWhileThatHelps) {
  BatchTuner tuner(Knob::kWriteWaitUs);
  const auto run = [&](const std::function<double(double wait_seconds)>& latency) {
    for (int i = 0; i < 20'000; ++i) tuner.Record(8 * latency(static_cast<double>(tuner.value()) / 1e6), 8);
    return tuner.choice().value;
  };
  EXPECT_EQ(run([](double wait) { return 1e-3 + wait; }), 0);
  EXPECT_EQ(run([](double wait) { return wait < 500e-6 ? 2e-3 : 1e-3 + wait / 4; }), 600);
  EXPECT_EQ(run([](double wait) { return 1e-3 + wait; }), 0);
  tuner.pin().Set(77);
  EXPECT_EQ(run([](double wait) { return wait; }), 77);
  EXPECT_EQ(tuner.value(), 77);
}

TEST(KindTable, KeepsTheKindsInUse) {
  KindTable<int> table;
  for (int i = 1; i < 10'000; ++i) {
    table.Use(Kind().Add(i), [&] { return i; });
    ASSERT_EQ(table.Use(Kind().Add(0), [&] { return -i; }), -1);
  }
  EXPECT_EQ(table.Find(Kind().Add(1)), nullptr);
  EXPECT_LE(table.Latest(SIZE_MAX).size(), KindTable<int>::kKindsMax);
  EXPECT_THAT(table.Latest(2), ElementsAre(testing::Pointee(-1), testing::Pointee(9999)));
  EXPECT_EQ(Kind().AddSize(64).hash(), Kind().AddSize(95).hash());
  EXPECT_NE(Kind().AddSize(64).hash(), Kind().AddSize(96).hash());
}

TEST(Pins, AreRead) {
  const auto parse = [](const std::vector<std::string>& items) { return ParsePins(items); };
  EXPECT_EQ(parse({}), Pins());
  EXPECT_THAT(parse({"launch_windows=8", "all", "write_wait_us=50"}), ElementsAre(32, 8, 50, 2 << 20));
  EXPECT_THAT(parse({"crossover_series"}), ElementsAre(32, std::nullopt, std::nullopt, std::nullopt));
  for (const std::string value : {"13", "", "-1", "2x", "1.5", "99999999999999999999"}) {
    EXPECT_THAT([&] { parse({"launch_windows=" + value}); },
                testing::ThrowsMessage<Error>(HasSubstr("from 0 to 12, not '" + value)));
  }
  EXPECT_THAT([&] { parse({"all=1"}); }, testing::ThrowsMessage<Error>(HasSubstr("any of crossover_series")));
}

TEST(StageMeter, NamesTheFullestStageOfTheLastSeconds) {
  StageMeter meter;
  const auto work = [&](int from, int to, double disk_seconds, double parsing_seconds) {
    for (int second = from; second < to; ++second) {
      meter.Add(Stage::kDisk, {disk_seconds, 100}, 1, second + 0.5);
      meter.Add(Stage::kParsing, {parsing_seconds}, 16, second + 0.5);
    }
    return meter.LoadsAt(to - 0.001);
  };
  EXPECT_THAT(work(0, 3, 0.9, 4), ElementsAre(DoubleNear(0.9, 0.01), DoubleNear(0.25, 0.01), 0, 0));
  EXPECT_EQ(Bottleneck(work(3, 20, 0.9, 4)), Stage::kDisk);
  EXPECT_EQ(Bottleneck(work(20, 30, 0.6, 15)), Stage::kParsing);
  EXPECT_EQ(Bottleneck(work(30, 40, 0.3, 1)), std::nullopt);
  EXPECT_THAT(work(40, 50, 3, 0), ElementsAre(1, 0, 0, 0));
  EXPECT_THAT(meter.LoadsAt(100), ElementsAre(0, 0, 0, 0));
  EXPECT_EQ(meter.totals()[static_cast<size_t>(Stage::kDisk)].bytes, 5000);
}

}  // namespace
}  // namespace kiln::tuning
