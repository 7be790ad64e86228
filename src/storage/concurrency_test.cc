// Writes, deletes, queries and backups beside seals, spills, merges, purges and series that leave the index.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <barrier>
#include <functional>
#include <future>
#include <thread>

#include "compute/test_hardware.h"
#include "storage/test_files.h"
#include "storage/test_fixture.h"
#include "storage/test_setting.h"
#include "storage/test_workload.h"

namespace kiln::storage {
namespace {

// Makes planned changes to a metric of its own, so that other threads can tell what that must hold at any moment.
class Author {
 public:
  Author(uint64_t seed, int metric, int changes)
      : own_(std::string(kMetricNameLabel), MatchOp::kEqual,
             LabelsOfSeries(SeriesNumber(metric, 0)).at(std::string(kMetricNameLabel))) {
    Workload workload(seed, {metric});
    Contents contents;
    states_.push_back(contents);
    for (int i = 0; i < changes; ++i) {
      const uint64_t kind = workload.Below(10);
      if (kind == 0) {
        std::vector<compute::Selection> selections = {{workload.Matchers(contents), workload.Range(contents)}};
        selections[0].matchers.push_back(own_);
        DeleteFrom(contents, selections);
        changes_.emplace_back([selections](Store& store) { store.Delete(selections); });
      } else {
        const auto samples = kind <= 3   ? workload.LateSamples(contents)
                             : kind <= 6 ? workload.ShortLivedSamples()
                                         : workload.NextSamples();
        AddTo(contents, samples);
        changes_.emplace_back([samples, loads = workload.OneIn(10)](Store& store) {
          loads ? LoadSamples(store, samples) : store.Write(BatchOf(samples));
        });
      }
      states_.push_back(contents);
    }
  }

  void Change(Store& store) {
    changes_.at(begun_++)(store);
    ++done_;
  }
  size_t begun() const { return begun_; }
  size_t done() const { return done_; }

  // That its part of `all` is as it was after some number of changes from `least` to `most`.
  void ExpectState(const Contents& all, size_t least, size_t most) const {
    const Contents own = SelectFrom(all, {{own_}, {}});
    if (std::ranges::count(std::span(states_).subspan(least, most - least + 1), own) > 0) return;
    ADD_FAILURE() << "after " << least << " to " << most << " changes: " << Difference(own, states_[least]);
  }

 private:
  Matcher own_;
  std::vector<std::function<void(Store&)>> changes_;
  std::vector<Contents> states_;
  std::atomic<size_t> begun_ = 0;
  std::atomic<size_t> done_ = 0;
};

class ThreadsTest : public testing::TestWithParam<std::string>, public TieredStore {
 protected:
  static constexpr int kRounds = 25;
  static constexpr int kChangesPerRound = 3;

  void SetUp() override {
    if (!hardware.skip_reason().empty()) GTEST_SKIP() << hardware.skip_reason();
    options.accelerator = hardware.accelerator();
  }

  // `capture` fixes a moment, and `read` gives what the store held then.
  void ExpectOneMoment(const std::function<void()>& capture, const std::function<Contents()>& read) {
    const std::array least = {authors[0].done(), authors[1].done()};
    capture();
    const std::array most = {authors[0].begun(), authors[1].begun()};
    const Contents all = read();
    for (size_t i = 0; i < authors.size(); ++i) authors[i].ExpectState(all, least[i], most[i]);
  }

  void Query() {
    std::unique_ptr<compute::Snapshot> snapshot;
    Contents all;
    ExpectOneMoment([&] { snapshot = store->Open(SelectAll(), {}); }, [&] { return all = ContentsOf(*snapshot); });
    if (!all.empty()) ExpectScansMatch(*snapshot, all, WindowsOver(TimesOf(all), 5));
    SeriesIn(store->Series(SelectAll()));
    store->EmptyColdCache();
  }

  void BackUp() {
    Options copy = {.env = &env, .threads = 1, .read_only = true};
    ExpectOneMoment([&] { copy.directory = options.directory / "snapshots" / store->Backup(); },
                    [&] {
                      Store opened(copy);
                      return ContentsOf(opened);
                    });
  }

  compute::TestHardware hardware{GetParam()};
  const uint64_t seed = uint64_t{Setting("KILN_SEED", 0)} * 4;
  std::array<Author, 2> authors = {{{seed, 1, kRounds* kChangesPerRound}, {seed + 2, 2, kRounds* kChangesPerRound}}};
};

INSTANTIATE_TEST_SUITE_P(Hardware, ThreadsTest, testing::Values("SSSE3", "emulated", "cuda"),
                         [](const auto& hardware) { return hardware.param; });

TEST_P(ThreadsTest, EachSnapshotAndBackupIsExact) {
  options.hot_age_ms = 6 * kHourMs;
  options.warm_age_ms = 12 * kHourMs;
  options.log_bytes_max = 2000;
  options.works_in_background = true;
  Reopen();
  const auto change = [&](Author& author) {
    for (int i = 0; i < kChangesPerRound; ++i) author.Change(*store);
  };
  const std::vector<std::function<void(int)>> roles = {
      [&](int /*round*/) { change(authors[0]); },
      [&](int /*round*/) { change(authors[1]); },
      [&](int round) { round % 2 == 0 ? store->Flush() : store->Settle(); },
      [&](int round) { round % 4 == 0 ? BackUp() : Query(); },
  };
  std::barrier rounds(std::ssize(roles));
  {
    const std::jthread reader([&](const std::stop_token& stop) {
      while (!stop.stop_requested() && !HasFailure()) EXPECT_NO_THROW(Query());
    });
    std::vector<std::jthread> threads;
    threads.reserve(roles.size());
    for (const auto& role : roles) {
      threads.emplace_back([&] {
        for (int round = 0; round < kRounds; ++round) {
          EXPECT_NO_THROW(role(round));
          rounds.arrive_and_wait();
        }
      });
    }
  }
  store->Flush();
  const Status status = store->status();
  EXPECT_GT(status.spilled_blocks_total, 10);
  EXPECT_EQ(status.maintenance_failures_total + status.cold_failures_total, 0);
  EXPECT_LT(status.series, ContentsOf(*store).size());
  Query();
  options.works_in_background = false;
  Reopen().Flush();
  Query();
  ExpectFlushedFolder(options, *store, ContentsOf(*store));
}

// Runs `intrude` on another thread before that file operation of `work`. False if it has fewer.
bool IntrudeAt(int step, FaultyEnv& env, const std::function<void()>& work, const std::function<void()>& intrude) {
  std::future<void> intruder;
  int operations = 0;
  env.Intercept([&, worker = std::this_thread::get_id()](const std::filesystem::path& /*path*/, bool /*changes*/) {
    if (std::this_thread::get_id() != worker || operations++ != step) return;
    intruder = std::async(std::launch::async, intrude);
    // It may have to wait for a lock that `work` holds. Either order must come out right.
    intruder.wait_for(std::chrono::milliseconds(5));
  });
  EXPECT_NO_THROW(work());
  const bool came = intruder.valid();
  if (came) intruder.get();
  env.Intercept({});
  return came;
}

TEST(WriteBesideADeleteTest, ComesWhollyBeforeOrWhollyAfterItAndStaysSo) {
  constexpr int64_t kWarmMs = TieredStore::Day(2).min_ms;
  const std::vector<std::vector<TestSample>> writes = {{{0, kWarmMs, -1}, {0, kWarmMs + kDayMs, -2}},
                                                       {{0, kWarmMs + 1, -1}, {0, kWarmMs + kDayMs, -2}},
                                                       {{0, kStartMs, -1}, {1, kStartMs, -1}}};
  for (const std::vector<TestSample>& samples : writes) {
    int step = 0;
    for (bool came = true; came && !HasFailure(); ++step) {
      SCOPED_TRACE(testing::Message() << "at " << samples[0].time_ms << ", step " << step);
      TieredStore tiered;
      tiered.options.threads = 1;
      tiered.Reopen();
      tiered.Write(Ticks(2, kStartMs, kMinuteMs, 2));
      tiered.Write(Ticks(2, kWarmMs, kMinuteMs, 2));
      tiered.store->Flush();
      tiered.Write({{0, kWarmMs + kHourMs, 1}});
      Contents write_first = tiered.expected;
      AddTo(write_first, samples);
      DeleteFrom(write_first, SelectIds("0"));

      came = IntrudeAt(
          step, tiered.env, [&] { tiered.Delete(SelectIds("0")); }, [&] { tiered.store->Write(BatchOf(samples)); });
      AddTo(tiered.expected, samples);
      const Contents found = ContentsOf(*tiered.store);
      EXPECT_THAT(found, testing::AnyOf(write_first, tiered.expected));
      EXPECT_EQ(Difference(ContentsOf(tiered.Reopen()), found), "");
    }
    EXPECT_GT(step, 10);
  }
}

// What another thread does in the middle of a flush.
struct Intrusion {
  std::string name;
  std::function<void(TieredStore&)> act;
};

constexpr int64_t kLateMs = TieredStore::Day(1).min_ms + kHourMs;

const std::vector<Intrusion>& Intrusions() {
  static const std::vector<Intrusion> intrusions = {
      {"LateWrites",
       [](TieredStore& tiered) {
         tiered.Write({{0, kStartMs, -1}, {0, kStartMs + 2, -2}, {1, kLateMs, -3}, {2, kLateMs + 1, -4}});
         tiered.Write({{10, kStartMs, -5}, {11, kLateMs, -6}, {99, kLateMs, -7}});
       }},
      {"LateWritesAndASeal",
       [](TieredStore& tiered) {
         tiered.Write({{0, kStartMs, -1}, {0, kStartMs + 2, -2}, {1, kLateMs, -3}, {2, kLateMs + 1, -4}});
         tiered.store->Checkpoint();
       }},
      {"ADeleteAndWritesInItsRange",
       [](TieredStore& tiered) {
         tiered.Delete(SelectIds("0|1|10"));
         tiered.Write({{0, kStartMs, -1}, {1, kLateMs, -3}, {3, kStartMs, -4}});
         tiered.store->Checkpoint();
       }},
      {"ABackup",
       [](TieredStore& tiered) {
         Store copy({.directory = tiered.options.directory / "snapshots" / tiered.store->Backup(),
                     .env = &tiered.env,
                     .threads = 1,
                     .read_only = true});
         EXPECT_EQ(Difference(ContentsOf(copy), tiered.expected), "");
       }},
  };
  return intrusions;
}

class IntrusionTest : public testing::TestWithParam<size_t> {};
INSTANTIATE_TEST_SUITE_P(, IntrusionTest, testing::Range<size_t>(0, Intrusions().size()),
                         [](const auto& instance) { return Intrusions()[instance.param].name; });

// The flush seals, purges, spills, merges cold files and sheds series. It stops at one file operation after another.
TEST_P(IntrusionTest, ComesAtEachStepOfAFlush) {
  int step = 0;
  for (bool came = true; came && !HasFailure(); ++step) {
    SCOPED_TRACE(step);
    TieredStore tiered;
    tiered.options.partitions = 1;
    tiered.options.threads = 1;
    tiered.Reopen();
    tiered.Write(Ticks(12, kStartMs, kMinuteMs, 2));
    tiered.Write(Ticks(4, kLateMs, kMinuteMs, 2));
    tiered.store->Flush();
    tiered.Delete(SelectIds("3"));
    tiered.Write({{0, kStartMs + 1, 1}, {0, TieredStore::Day(3).min_ms, 1}});

    came = IntrudeAt(
        step, tiered.env, [&] { tiered.store->Flush(); },
        [&] {
          EXPECT_EQ(tiered.Fault(), "");
          Intrusions()[GetParam()].act(tiered);
          EXPECT_EQ(tiered.Fault(), "");
        });
    EXPECT_EQ(tiered.Fault(), "");
    if (step % 2 == 0) {
      std::mt19937_64 random(step);
      tiered.store.reset();
      tiered.env.CutPower(random);
      tiered.Reopen();
      EXPECT_EQ(tiered.Fault(), "");
    }
    tiered.store->Flush();
    EXPECT_EQ(tiered.Fault(), "");
    ExpectFlushedFolder(tiered.options, *tiered.store, tiered.expected);
  }
  EXPECT_GT(step, 50);
}

}  // namespace
}  // namespace kiln::storage
