#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <functional>
#include <optional>
#include <random>
#include <vector>

#include "base/error.h"
#include "tuning/crowd.h"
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
        ASSERT_TRUE(windows >= 1 && windows <= 18);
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

constexpr size_t kFloodClients = 16;
constexpr double kFloodCores = 16;
constexpr int kFloodSeeds = 8;

// A client's query. The card is shared in proportion to `width`. On the CPU, a pool helps it up to `width` threads.
// A client that waits for the card spins, so the pool's threads take their cores from those that feed the card.
struct Job {
  bool on_gpu = true;
  double seconds_left = 0;  // Of the card, or of one core.
  double width = 1;
  double began = 0;
};

// Clients ask for a dashboard's panels in turn, without a pause: `begin(client, panel)` gives a job, and
// `end(client, panel, seconds)` hears its time. Returns the seconds for a dashboard, after a time to learn.
template <typename Begin, typename End>
double Flood(size_t panels, int seed, Begin begin, End end) {
  constexpr size_t kLearningDashboards = 1000;
  constexpr size_t kTimedDashboards = 500;
  std::mt19937_64 random(seed);
  std::lognormal_distribution<double> jitter(0, 0.15);
  std::array<Job, kFloodClients> jobs;
  std::array<size_t, kFloodClients> asked = {};
  double now = 0;
  const auto ask = [&](size_t client) {
    jobs[client] = begin(client, (client + ++asked[client]) % panels);
    jobs[client].seconds_left *= jitter(random);
    jobs[client].began = now;
  };
  for (size_t client = 0; client < kFloodClients; ++client) ask(client);

  double timed_from = 0;
  for (size_t ended = 0; ended < (kLearningDashboards + kTimedDashboards) * panels; ++ended) {
    if (ended == kLearningDashboards * panels) timed_from = now;
    double card_width = 0;
    double helpers_wanted = 0;
    for (const Job& job : jobs) {
      card_width += job.on_gpu ? job.width : 0;
      helpers_wanted += job.on_gpu ? 0 : job.width - 1;
    }
    const double helpers = std::min(helpers_wanted, kFloodCores - 1);
    const double thread_speed = kFloodCores / (kFloodClients + helpers);
    const auto speed = [&](const Job& job) {
      if (job.on_gpu) return thread_speed * job.width / card_width;
      return thread_speed * (1 + (job.width > 1 ? helpers * (job.width - 1) / helpers_wanted : 0));
    };
    const auto time_left = [&](const Job& job) { return job.seconds_left / speed(job); };
    const size_t client = std::ranges::min_element(jobs, {}, time_left) - jobs.begin();
    const double step = time_left(jobs[client]);
    for (Job& job : jobs) job.seconds_left -= step * speed(job);
    now += step;
    end(client, (client + asked[client]) % panels, now - jobs[client].began);
    ask(client);
  }
  return (now - timed_from) / kTimedDashboards;
}

// A day and an hour of four sizes, at about the costs of an H200 with 16 cores. `running` is what Charged is told.
double CrossoverFlood(int seed, std::optional<uint64_t> pin, uint64_t running) {
  constexpr auto kSeries = std::to_array<uint64_t>({1024, 1024, 8192, 8192, 128, 128, 8, 8});
  const auto query = [&](size_t panel) { return Crossover::Query{Kind(panel), kSeries[panel]}; };
  const auto work = [&](size_t panel) { return static_cast<double>(kSeries[panel]) * (panel % 2 == 0 ? 46e-6 : 2e-6); };
  Noise noise(seed);
  Crossover crossover;
  crossover.pin().Set(pin);
  std::array<bool, kFloodClients> on_gpu = {};
  const auto begin = [&](size_t client, size_t panel) {
    on_gpu[client] = crossover.ChoosesGpu(query(panel));
    return on_gpu[client] ? Job{true, 200e-6 + 0.0008 * work(panel)}
                          : Job{false, 50e-6 + work(panel), std::max(work(panel) / 1e-3, 1.0)};
  };
  return Flood(kSeries.size(), seed, begin, [&](size_t client, size_t panel, double seconds) {
    crossover.Record(query(panel), Charged({on_gpu[client], 12, work(panel), noise.On(seconds)}, running));
  });
}

TEST(Crossover, LeavesTheCoresToSmallQueriesInAFlood) {
  for (int seed = 0; seed < kFloodSeeds; ++seed) {
    const double tuned = CrossoverFlood(seed, std::nullopt, kFloodClients);
    for (const uint64_t pin : {0, 32, 512, 4096}) EXPECT_LT(tuned, CrossoverFlood(seed, pin, kFloodClients)) << seed;
    EXPECT_GT(CrossoverFlood(seed, std::nullopt, 1), 1.1 * tuned) << "by each query's own time, with seed " << seed;
  }
}

TEST(Crossover, ChargesForNoMoreCoresThanQueriesOrWork) {
  const auto charged = [](bool on_gpu, double work, uint64_t running) {
    return Charged({on_gpu, 12, work, 2}, running).seconds;
  };
  EXPECT_EQ(charged(false, 20, 1), 2);
  EXPECT_EQ(charged(false, 20, 3), 6);
  EXPECT_EQ(charged(false, 20, 16), 20);
  EXPECT_EQ(charged(false, 1, 16), 2);
  EXPECT_EQ(charged(true, 20, 16), 2);
}

// Fewer windows make more threads, which take a larger share of the card, and more of its time in all.
double LaunchFlood(int seed, std::optional<uint64_t> pin, bool sees_others) {
  const std::array<LaunchTuner::Scan, 2> scans = {{{Kind(), 1024, 288, 2}, {Kind(), 8192, 288, 9}}};
  Noise noise(seed);
  LaunchTuner tuner;
  tuner.pin().Set(pin);
  std::array<CardTraffic, kFloodClients> traffic;
  std::array<std::optional<CardVisit>, kFloodClients> visits;
  std::array<uint64_t, kFloodClients> chosen = {};
  const auto begin = [&](size_t client, size_t panel) {
    const LaunchTuner::Scan& scan = scans[panel];
    chosen[client] = visits[client].emplace(traffic[sees_others ? 0 : client], tuner).Choose(scan);
    const auto windows = static_cast<double>(chosen[client] == kWindowsBySize ? scan.windows_by_size : chosen[client]);
    const auto series = static_cast<double>(scan.series);
    return Job{true, 100e-6 + series * (32e-9 + 45e-9 / windows), std::sqrt(series / windows)};
  };
  return Flood(scans.size(), seed, begin, [&](size_t client, size_t panel, double seconds) {
    visits[client]->Record(scans[panel], chosen[client], noise.On(seconds));
  });
}

TEST(LaunchTuner, DoesNotCrowdOutOthersInAFlood) {
  for (int seed = 0; seed < kFloodSeeds; ++seed) {
    const double tuned = LaunchFlood(seed, std::nullopt, true);
    for (const uint64_t pin : {0, 1, 2, 3, 5, 8, 12, 18}) EXPECT_LT(tuned, 1.1 * LaunchFlood(seed, pin, true)) << seed;
    EXPECT_GT(LaunchFlood(seed, std::nullopt, false), 1.1 * tuned) << "by each scan's own time, with seed " << seed;
  }
}

TEST(LaunchTuner, MeasuresOnlyScansThatWereAlone) {
  const LaunchTuner::Scan scan = {Kind(), 8192, 288, 5};
  LaunchTuner tuner;
  CardTraffic traffic;
  {
    CardVisit first(traffic, tuner);
    EXPECT_EQ(first.Choose(scan), 5);
    {
      CardVisit second(traffic, tuner);
      EXPECT_EQ(second.Choose(scan), kWindowsBySize);
      tuner.pin().Set(3);
      EXPECT_EQ(second.Choose(scan), 3);
      tuner.pin().Set(std::nullopt);
      second.Record(scan, 3, 1);
    }
    first.Record(scan, 5, 1);
  }
  EXPECT_EQ(tuner.choice().runs, 0);
  CardVisit alone(traffic, tuner);
  alone.Record(scan, alone.Choose(scan), 1);
  EXPECT_EQ(tuner.choice().runs, 1);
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
  for (const std::string value : {"19", "", "-1", "2x", "1.5", "99999999999999999999"}) {
    EXPECT_THAT([&] { parse({"launch_windows=" + value}); },
                testing::ThrowsMessage<Error>(HasSubstr("from 0 to 18, not '" + value)));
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
