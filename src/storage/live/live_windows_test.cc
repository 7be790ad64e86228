#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <thread>

#include "base/faulty_env.h"
#include "compute/emulated_accelerator.h"
#include "compute/test_hardware.h"
#include "storage/backup.h"
#include "storage/layout.h"
#include "storage/live/positions.h"
#include "storage/store.h"
#include "storage/test_store.h"
#include "storage/verify.h"

namespace kiln::storage {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

constexpr int64_t kNowMs = kStartMs + 30 * kDayMs;

LiveRule RuleOf(int64_t bin_ms, int64_t window_ms, bool drops_raw = false) {
  return {"w",       {Matcher("__name__", MatchOp::kEqual, "m"), Matcher("id", MatchOp::kNotRegex, "9")},
          {"id"},    bin_ms,
          window_ms, drops_raw};
}

Options LiveOptions(FaultyEnv& env, const LiveRule& rule) {
  env.SetNowMs(kNowMs);
  return {.directory = "/data",
          .env = &env,
          .threads = 1,
          .partitions = 2,
          .live_rules = {{rule}},
          .accelerated_series_min = 0,
          .works_in_background = false};
}

// By metric, id and time.
using Bins = std::map<std::tuple<std::string, int, int64_t>, double>;

// Every event that counts is kept, and the bins are worked out anew.
class PlainWindow {
 public:
  explicit PlainWindow(LiveRule rule) : rule_(std::move(rule)) {}

  void Add(const std::vector<TestSample>& events) {
    const int64_t open_from_ms = BinStart(newest_ms_ - rule_.window_ms);
    for (const TestSample& event : events) {
      if (event.series == 9 || event.time_ms < open_from_ms || event.time_ms > kNowMs + rule_.window_ms) continue;
      counted_.push_back(event);
      newest_ms_ = std::max(newest_ms_, std::min(event.time_ms, kNowMs));
    }
  }

  Bins bins() const {
    Bins bins;
    for (const auto& [id, time_ms, value] : counted_) {
      const auto at = [&](const char* metric, double first) -> double& {
        return bins.try_emplace({metric, id, BinStart(time_ms)}, first).first->second;
      };
      at("w_count", 0) += 1;
      at("w_sum", 0) += value;
      at("w_min", value) = std::min(at("w_min", value), value);
      at("w_max", value) = std::max(at("w_max", value), value);
    }
    return bins;
  }

 private:
  int64_t BinStart(int64_t time_ms) const { return FloorDiv(time_ms, rule_.bin_ms) * rule_.bin_ms; }

  LiveRule rule_;
  int64_t newest_ms_ = -kTimeMsMax;
  std::vector<TestSample> counted_;
};

std::vector<compute::Selection> SelectBins(const std::string& metrics = "w_.*") {
  return {{{Matcher("__name__", MatchOp::kRegex, metrics)}, {}}};
}

// Also checks that a scan and a look-up of series see the same.
Bins BinsOf(Store& store) {
  const auto snapshot = store.Open(SelectBins(), {});
  const std::vector<TestLabels> rows = LabelsIn(snapshot->Labels(0));
  const compute::Matrix scanned =
      snapshot->Scan({.function = compute::WindowFunction::kSum, .windows = {kNowMs + kDayMs, 1, 2 * kNowMs, 1}})
          .values;
  const compute::HostMatrix sums = snapshot->backend().Download(scanned);
  Bins bins;
  Samples samples;
  for (uint32_t row = 0; row < rows.size(); ++row) {
    snapshot->ReadSamples(0, row, samples);
    double sum = 0;
    for (size_t i = 0; i < samples.size(); ++i) {
      const int id = std::stoi(rows[row].at("id"));
      EXPECT_TRUE(bins.try_emplace({rows[row].at("__name__"), id, samples.times_ms[i]}, samples.values[i]).second);
      sum += samples.values[i];
    }
    EXPECT_EQ(sums.Row(row)[0], sum);
  }
  EXPECT_THAT(LabelsIn(store.Series(SelectBins())), testing::UnorderedElementsAreArray(rows));
  return bins;
}

void DeliverAt(Store& store, const std::vector<TestSample>& events, uint64_t offset, const std::string& stream = "s") {
  Deliveries deliveries{.messages = {{0, static_cast<uint32_t>(events.size()), {.low = offset}}}};
  deliveries.streams.Add(stream);
  store.Deliver(BatchOf(events), deliveries);
}

// Some share a millisecond, some are late, and now and then a message spans more than the ring or time jumps.
std::vector<TestSample> RandomMessage(std::mt19937_64& random, int64_t& clock_ms) {
  std::vector<TestSample> events;
  const int64_t pace_ms = random() % 6 == 0 ? 4000 : 40;
  if (random() % 25 == 0) clock_ms += 3 * kDayMs;
  for (size_t count = 1 + random() % 30; count > 0; --count) {
    clock_ms += random() % 2 * (random() % pace_ms);
    const int64_t behind_ms = random() % 5 == 0 ? random() % 8000 : 0;
    events.push_back({static_cast<int>(random() % 10), clock_ms - behind_ms, static_cast<double>(random() % 100) - 20});
  }
  return events;
}

class LiveOnHardwareTest : public testing::TestWithParam<std::string> {};

// A sender repeats each message until it is acknowledged, and goes back a few after a crash, as a consumer does.
TEST_P(LiveOnHardwareTest, CountsEachEventOnceThroughFaultsAndCrashes) {
  const compute::TestHardware hardware(GetParam());
  if (!hardware.skip_reason().empty()) GTEST_SKIP() << hardware.skip_reason();
  int failures = 0;
  uint64_t cold_samples = 0;
  for (uint64_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    FaultyEnv env;
    const LiveRule rule = RuleOf(seed % 2 == 0 ? 1000 : 300, 5000, seed % 3 == 0);
    Options options = LiveOptions(env, rule);
    options.accelerator = hardware.accelerator();
    options.live_log_bytes_max = 2000;
    options.warm_age_ms = kDayMs;
    std::optional<Store> store(options);
    PlainWindow expected(rule);
    std::vector<std::vector<TestSample>> messages;
    int64_t clock_ms = seed % 4 == 0 ? -20'000 : kStartMs;
    for (size_t next = 0, turn = 0; turn < 120 || next < messages.size(); ++turn) {
      if (next == messages.size()) expected.Add(messages.emplace_back(RandomMessage(random, clock_ms)));
      if (turn < 120 && random() % 6 == 0) env.FailOperations(random() % 25, 1 + random() % 3);
      try {
        if (!store) store.emplace(options);
        DeliverAt(*store, messages[next], next);
        ++next;
        if (random() % 12 == 0) store->Flush();
      } catch (const Error& error) {
        ASSERT_EQ(error.kind(), ErrorKind::kUnavailable) << error.what();
        ++failures;
      }
      if (turn < 120 && random() % 10 == 0) {
        store.reset();
        env.CutPower(random);
        next -= std::min<size_t>(next, random() % 3);
      } else if (store && next == messages.size() && random() % 4 == 0) {
        env.FailOperations(UINT64_MAX, 0);
        ASSERT_EQ(BinsOf(*store), expected.bins());
      }
    }
    store.reset();
    env.CutPower(random);
    EXPECT_THAT(VerifyFolder(options).faults, IsEmpty());
    options.read_only = true;
    EXPECT_EQ(BinsOf(store.emplace(options)), expected.bins());
    EXPECT_EQ(store->Series(SelectBins("m")).rows(), rule.drops_raw ? 1 : 10);
    cold_samples += SamplesIn(*store, compute::Tier::kCold);
  }
  EXPECT_GT(failures, 30);
  EXPECT_GT(cold_samples, 0);
}

TEST_P(LiveOnHardwareTest, ThreadsSeeEveryAcknowledgedEvent) {
  const compute::TestHardware hardware(GetParam());
  if (!hardware.skip_reason().empty()) GTEST_SKIP() << hardware.skip_reason();
  FaultyEnv env;
  Options options = LiveOptions(env, RuleOf(10, 2000, true));
  options.accelerator = hardware.accelerator();
  options.live_log_bytes_max = 3000;
  Store store(options);
  std::vector<std::jthread> writers;
  writers.reserve(3);
  for (int id = 0; id < 3; ++id) {
    writers.emplace_back([&, id] {
      for (int i = 0; i < 60; ++i) {
        store.Write(BatchOf({{id, kStartMs + i * 10, 1}, {id, kStartMs + i * 10, 1}}));
        const std::vector<compute::Selection> own = {
            {{Matcher("__name__", MatchOp::kEqual, "w_count"), Matcher("id", MatchOp::kEqual, std::to_string(id))},
             {}}};
        Samples samples;
        store.Open(own, {})->ReadSamples(0, 0, samples);
        ASSERT_EQ(samples.values, std::vector<double>(i + 1, 2));
        if (i % 20 == id) store.Flush();
      }
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Hardware, LiveOnHardwareTest, testing::ValuesIn(compute::TestDeviceNames()),
                         [](const auto& info) { return info.param; });

TEST(LiveWindows, LosesNothingWhenTheGpuFails) {
  for (const compute::GpuFault fault :
       {compute::GpuFault::kPassing, compute::GpuFault::kSticky, compute::GpuFault::kDelayed}) {
    for (uint64_t spared = 0;; spared += 1 + spared / 40) {
      FaultyEnv env;
      const auto gpu = compute::NewEmulatedAccelerator();
      Options options = LiveOptions(env, RuleOf(1000, 5000));
      options.accelerator = gpu;
      options.accelerated_series_min = SIZE_MAX;
      gpu->PlantFault(spared, fault);
      Store store(options);
      PlainWindow expected(options.live_rules->front());
      std::mt19937_64 random(3);
      int64_t clock_ms = kStartMs;
      for (int i = 0; i < 6; ++i) {
        const std::vector<TestSample> events = RandomMessage(random, clock_ms += 2000);
        store.Write(BatchOf(events));
        expected.Add(events);
        if (i == 3) store.Checkpoint();
        ASSERT_EQ(BinsOf(store), expected.bins()) << spared;
      }
      if (gpu->operations() > spared) continue;
      EXPECT_GT(spared, 50);
      break;
    }
  }
}

TEST(LiveWindows, TellsWhatBecameOfEachEvent) {
  FaultyEnv env;
  Store store(LiveOptions(env, RuleOf(1000, 5000)));
  DeliverAt(store,
            {{0, kNowMs, 1}, {0, kNowMs, 2}, {0, kNowMs + 5000, 3}, {0, kNowMs + 5001, 4}, {1, kNowMs, StaleMarker()}},
            7);
  DeliverAt(store, {{0, kNowMs, 1}}, 7);
  DeliverAt(store, {{0, kNowMs - 5000, 5}, {0, kNowMs - 5001, 6}, {0, kNowMs - 5001, 6}}, 7, "another");
  const LiveRuleStatus status = store.status().live_rules.at(0);
  EXPECT_EQ(
      std::tuple(status.groups, status.binned_total, status.redelivered_total, status.late_total, status.early_total),
      std::tuple(1, 4, 1, 2, 1));
  EXPECT_EQ(BinsOf(store).at({"w_sum", 0, kNowMs}), 3);
}

TEST(LiveWindows, RemembersRecentRequests) {
  StreamPositions positions;
  const auto is_new = [&](size_t key, uint64_t part) -> bool {
    Deliveries deliveries{.messages = {{.position = {.low = part}}}, .are_requests = true};
    deliveries.streams.Add(std::to_string(key));
    return positions.Advance(deliveries)[0];
  };
  for (size_t key = 0; key <= StreamPositions::kRequestsMax; ++key) ASSERT_TRUE(is_new(key, 0));
  std::string bytes;
  positions.AppendTo(bytes);
  ByteReader reader(bytes);
  positions = StreamPositions::Read(reader);
  EXPECT_FALSE(is_new(1, 0));
  EXPECT_TRUE(is_new(1, 1));
  EXPECT_TRUE(is_new(0, 0));
}

TEST(LiveWindows, ForgetsIdleGroups) {
  FaultyEnv env;
  Store store(LiveOptions(env, RuleOf(1000, 1000, true)));
  for (int round = 0; round < 20; ++round) {
    std::vector<TestSample> events(1000);
    for (int i = 0; i < 1000; ++i) events[i] = {100 + round * 1000 + i, kStartMs + round * 5000, 1};
    store.Write(BatchOf(events));
    EXPECT_LT(store.status().live_rules[0].groups, 8000);
  }
  EXPECT_EQ(store.Series(SelectBins("w_count")).rows(), 20'000);
}

TEST(LiveWindows, KeepsItsBinsThroughChangesOfRule) {
  FaultyEnv env;
  Options options = LiveOptions(env, RuleOf(1000, 60'000));
  const auto count_after = [&](std::vector<LiveRule> rules, int64_t written_ms, int64_t bin_ms) {
    options.live_rules = std::move(rules);
    Store store(options);
    store.Write(BatchOf({{0, kStartMs + written_ms, 1}}));
    return BinsOf(store).at({"w_count", 0, kStartMs + bin_ms});
  };
  EXPECT_EQ(count_after({RuleOf(1000, 60'000)}, 0, 0), 1);
  EXPECT_EQ(count_after({RuleOf(1000, 60'000)}, 40'000, 0), 1);
  EXPECT_EQ(count_after({RuleOf(1000, 90'000)}, 1, 0), 2) << "a longer window keeps the bin open";
  EXPECT_EQ(count_after({RuleOf(1000, 2000)}, 2, 0), 2) << "a shorter one closes it";
  EXPECT_EQ(count_after({RuleOf(10'000, 60'000)}, 45'000, 40'000), 1) << "a wider bin does not open a stored one again";
  EXPECT_EQ(count_after({RuleOf(10'000, 60'000)}, 55'000, 50'000), 1);
  EXPECT_EQ(count_after({}, 55'001, 50'000), 1) << "without the rule its bins are stored";
}

TEST(LiveWindows, ShowsOpenBinsBesideLateSamplesOfTheSameSeries) {
  FaultyEnv env;
  Store store(LiveOptions(env, RuleOf(1000, 2000)));
  for (const int64_t second : {10, 20, 30}) store.Write(BatchOf({{0, kStartMs + second * 1000, 1}}));
  Batch backfill = BatchOf({{0, kStartMs + 5000, 7}});
  backfill.metrics = {};
  backfill.metrics.Add("w_count");
  store.Write(backfill);
  const Bins bins = BinsOf(store);
  EXPECT_EQ(bins.size(), 13);
  EXPECT_EQ(bins.at({"w_count", 0, kStartMs + 5000}), 7);
}

TEST(LiveWindows, DeletedBinsStayDeletedAndBackupsHoldOpenOnes) {
  FaultyEnv env;
  Options options = LiveOptions(env, RuleOf(1000, 2000, true));
  std::optional<Store> store(options);
  DeliverAt(*store, {{0, kStartMs, 1}, {1, kStartMs, 1}, {0, kStartMs + 9000, 1}, {1, kStartMs + 9000, 1}}, 0);
  Bins expected = BinsOf(*store);
  std::erase_if(expected, [](const auto& bin) { return std::get<1>(bin.first) == 0; });
  store->Delete({{{{Matcher("id", MatchOp::kEqual, "0")}, {}}}});
  const std::string name = store->Backup();
  EXPECT_EQ(BinsOf(store.emplace(options)), expected);

  options.directory = "/restored";
  Restore(Layout{"/data"}.snapshots() / name, options);
  DeliverAt(store.emplace(options), {{1, kStartMs + 9000, 1}}, 0);
  EXPECT_EQ(BinsOf(*store), expected);
}

TEST(LiveWindows, NamesADamagedOrMissingCheckpoint) {
  FaultyEnv env;
  const Options options = LiveOptions(env, RuleOf(1000, 2000));
  Store(options).Write(BatchOf({{0, kStartMs, 1}}));
  const std::filesystem::path path = Layout{options.directory}.live_checkpoint();
  env.Truncate(path, *env.SizeOf(path) - 1);
  for (const char* fault : {"CHECKPOINT is damaged", "CHECKPOINT is missing"}) {
    EXPECT_THAT([&] { Store{options}; }, ThrowsMessage<Error>(HasSubstr(fault)));
    EXPECT_THAT(VerifyFolder(options).faults, testing::ElementsAre(HasSubstr(fault)));
    env.Remove(path);
  }
}

}  // namespace
}  // namespace kiln::storage
