// Particular turns of events between two owners, step by step.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/expect_error.h"
#include "base/faulty_env.h"
#include "cluster/log/memory_log.h"
#include "cluster/replica/shared_store.h"
#include "cluster/replica/test_owner.h"
#include "compute/emulated_accelerator.h"

namespace kiln::cluster {
namespace {

using storage::kStartMs;
using storage::Ticks;
using testing::HasSubstr;

class HandOverTest : public testing::Test {
 protected:
  HandOverTest() { Wait(0); }

  void Wait(int64_t duration_ms) { env.SetNowMs(now_ms += duration_ms); }

  std::unique_ptr<TestOwner> Start(const std::string& name) {
    ReplicaOptions own = options;
    own.storage.directory = "/" + name;
    own.shared = stores[name] = std::make_shared<HookedStore>(objects::OpenObjectStore(env, "/shared"));
    auto owner = std::make_unique<TestOwner>(own, log);
    Work(*owner);
    return owner;
  }

  void Work(TestOwner& owner) {
    for (int turn = 0; turn < 4; ++turn) {
      owner.FollowAll();
      owner.keeper.Tend();
      Wait(100);
    }
    owner.FollowAll();
  }

  void Write(const std::vector<storage::TestSample>& samples) {
    storage::AddTo(expected, samples);
    AppendRecord(log, SamplesRecord{storage::BatchOf(samples)});
  }

  // Each in windows of its own.
  void WriteMore() { Write(Ticks(5, kStartMs + 4 * kHourMs * writes++, kMinuteMs, 100)); }

  void FlushBy(TestOwner& owner) {
    const int64_t offset = AppendRecord(log, FlushRecord{});
    Work(owner);
    ASSERT_EQ(owner.keeper.flush_done(), offset) << owner.status().error;
  }

  void CollectBy(TestOwner& owner) {
    for (int turn = 0; turn < 3; ++turn) {
      Wait(options.grace_ms);
      Work(owner);
    }
  }

  int64_t End() { return log.EndOffsets({}).front(); }
  std::string WhatIsWrongWith(TestOwner& owner) {
    return storage::Difference(SamplesOf(*owner.Reach(End())), expected);
  }
  std::string WhyStuck(TestOwner& owner) {
    EXPECT_EQ(owner.status().state, PartitionState::kStuck);
    return ErrorOf(ErrorKind::kUnavailable, [&] { owner.Reach(0); });
  }

  FaultyEnv env;
  int64_t now_ms = kStartMs + 30 * kDayMs;
  MemoryLog log{{.partitions = 1, .env = &env}};
  ReplicaOptions options = {.storage = {.env = &env, .threads = 1, .partitions = 2}};
  const std::unique_ptr<objects::ObjectStore> shared = objects::OpenObjectStore(env, "/shared");
  std::map<std::string, std::shared_ptr<HookedStore>> stores;
  storage::Contents expected;
  int writes = 0;
};

TEST_F(HandOverTest, OnePublishesAndTheOtherAdoptsOnlyWhatIsNew) {
  const auto a = Start("a");
  const auto b = Start("b");
  const auto database = b->Reach(0);
  for (int round = 0; round < 4; ++round) {
    WriteMore();
    const auto snapshot = database->Open(storage::SelectAll(), {});
    const storage::Contents before = storage::ContentsOf(*snapshot);
    FlushBy(round % 2 == 0 ? *a : *b);
    Work(round % 2 == 0 ? *b : *a);
    EXPECT_EQ(storage::ContentsOf(*snapshot), before);
    EXPECT_EQ(WhatIsWrongWith(*a) + WhatIsWrongWith(*b), "");
  }

  uint64_t stored_bytes = 0;
  for (const std::string& key : shared->List("partitions/0000/blocks", 0))
    stored_bytes += shared->SizeOf(key).value_or(0);
  EXPECT_EQ(a->status().uploaded_bytes_total + b->status().uploaded_bytes_total, stored_bytes);
  EXPECT_EQ(a->status().downloaded_bytes_total + b->status().downloaded_bytes_total, stored_bytes);
  for (const TestOwner* owner : {a.get(), b.get()}) {
    EXPECT_EQ(owner->status().publishes_total, 2);
    EXPECT_EQ(owner->status().adoptions_total, 2);
    EXPECT_EQ(owner->status().loads_total, 1);
  }
  EXPECT_EQ(b->Reach(0), database);
  EXPECT_EQ(database->status().seals_total, 2);
}

TEST_F(HandOverTest, AnOwnerWhoseHeadFillsBeforeItCanAdoptLeavesThePublishingToTheOther) {
  options.storage.log_bytes_max = 1;
  const auto a = Start("a");
  const auto b = Start("b");
  WriteMore();
  Work(*a);
  for (int round = 0; round < 25; ++round) {
    WriteMore();
    Work(*b);
    Work(*a);
    Wait(options.patience_ms / 2);
    ASSERT_EQ(WhatIsWrongWith(*a), "");
  }
  EXPECT_EQ(a->status().publishes_total, 26);
  EXPECT_EQ(b->status().uploaded_bytes_total, 0);
  EXPECT_EQ(b->status().adoptions_total, 0);
  EXPECT_EQ(b->status().loads_total, 1);

  // It does not stay so until its files are collected.
  Wait(options.grace_ms / 10);
  WriteMore();
  Work(*b);
  EXPECT_EQ(b->status().loads_total, 2);
  EXPECT_EQ(WhatIsWrongWith(*b), "");
}

TEST_F(HandOverTest, AnAdoptionCopiesOnlyNewBlocksToTheGpuWhichPartitionsShare) {
  options.storage.hot_age_ms = options.storage.warm_age_ms;
  options.storage.hot_bytes = options.storage.warm_bytes = 1 << 20;
  options.storage.spills = false;
  const auto a = Start("a");
  const auto gpu = compute::NewEmulatedAccelerator();
  options.storage.accelerator = gpu;
  const auto b = Start("b");
  const auto samples_in = [&](compute::Tier tier) {
    return b->Reach(0)->status().tiers[static_cast<size_t>(tier)].samples;
  };
  std::vector<uint64_t> operations;
  for (int round = 0; round < 8; ++round) {
    WriteMore();
    FlushBy(*a);
    const uint64_t before = gpu->operations();
    Work(*b);
    operations.push_back(gpu->operations() - before);
    EXPECT_EQ(samples_in(compute::Tier::kHot), storage::CountOf(expected));
  }
  EXPECT_EQ(operations.back(), operations[1]);

  b->around.commons->SetSharers(1 << 20);
  Work(*b);
  EXPECT_EQ(samples_in(compute::Tier::kCold), storage::CountOf(expected));
  b->around.commons->SetSharers(2);
  Work(*b);
  EXPECT_EQ(samples_in(compute::Tier::kHot), storage::CountOf(expected));
}

TEST_F(HandOverTest, ARestartFetchesOnlyWhatIsMissingOrDamaged) {
  auto a = Start("a");
  WriteMore();
  FlushBy(*a);
  const std::filesystem::path blocks = a->follower.copies().sound->folder() / "blocks";
  WriteMore();
  a.reset();
  a = Start("a");
  EXPECT_EQ(a->status().downloaded_bytes_total, 0);
  EXPECT_EQ(WhatIsWrongWith(*a), "");

  a.reset();
  const std::filesystem::path block = blocks / env.List(blocks).front();
  std::string bytes(env.Map(block)->bytes());
  bytes[3] ^= 1;
  env.Remove(block);
  env.Create(block)->Append(bytes);
  a = Start("a");
  EXPECT_EQ(a->status().downloaded_bytes_total, bytes.size());
  EXPECT_EQ(WhatIsWrongWith(*a), "");
}

TEST_F(HandOverTest, AGapIsAnErrorUntilTheOperatorGivesTheEntriesUp) {
  auto a = Start("a");
  WriteMore();
  FlushBy(*a);
  AppendRecord(log, SamplesRecord{storage::BatchOf({{77, kStartMs, 1}})});
  const int64_t start = End();
  log.DropBefore(0, start);
  WriteMore();
  for (int attempt = 0; attempt < 3; ++attempt) {
    Work(*a);
    EXPECT_THAT(WhyStuck(*a), HasSubstr("no longer has offset"));
    Wait(kHourMs);
  }
  EXPECT_THAT(WhyStuck(*Start("b")), HasSubstr("no longer has offset"));
  EXPECT_EQ(a->status().manifest, 1);

  ResumePartition(*shared, 0, 1, log.id(), start);
  Work(*a);
  EXPECT_EQ(WhatIsWrongWith(*a), "");
}

TEST_F(HandOverTest, AnotherLogOrAnUnreadableEntryIsNeverPassedOver) {
  const auto a = Start("a");
  WriteMore();
  FlushBy(*a);
  const LogMessage junk = {0, "junk"};
  log.Append({&junk, 1});
  WriteMore();
  Work(*a);
  EXPECT_THAT(WhyStuck(*a), HasSubstr("the log's entry at offset 3 cannot be read"));

  log.MakeAnew();
  for (int i = 0; i < 9; ++i) WriteMore();
  EXPECT_THAT(WhyStuck(*Start("b")), HasSubstr("follows the log memory-1, but this cluster's is memory-2"));
}

TEST_F(HandOverTest, AThawedOwnerThatCreatesACollectedNumberHarmsNothing) {
  options.storage.warm_age_ms = 6 * kHourMs;
  const auto a = Start("a");
  const auto b = Start("b");
  for (int i = 0; i < 3; ++i) WriteMore();
  FlushBy(*a);

  bool has_frozen = false;
  stores["a"]->hook = [&](std::string_view key, HookedStore::Moment /*moment*/) {
    if (!key.ends_with("2.manifest") || std::exchange(has_frozen, true)) return;
    AppendRecord(log, DeletionRecord{storage::SelectIds("1")});
    storage::DeleteFrom(expected, storage::SelectIds("1"));
    for (int i = 0; i < 3; ++i) {
      WriteMore();
      FlushBy(*b);
    }
    CollectBy(*b);
    ASSERT_FALSE(shared->SizeOf(key));
  };
  WriteMore();
  AppendRecord(log, FlushRecord{});
  Work(*a);
  ASSERT_TRUE(shared->SizeOf("partitions/0000/manifests/0000000002.manifest"));
  EXPECT_EQ(a->status().publishes_total, 1);

  CollectBy(*a);
  EXPECT_THAT(VerifySharedStore(*shared, 1).faults, testing::IsEmpty());
  EXPECT_EQ(WhatIsWrongWith(*a) + WhatIsWrongWith(*Start("c")), "");
}

// The loser has spilled a sample and then taken its repeat for new, while the winner has it in a block.
TEST_F(HandOverTest, AHeadThatDoesNotFitOverTheWinnersBlocksIsReplayed) {
  for (const bool is_patch : {false, true}) {
    SCOPED_TRACE(is_patch);
    options.storage.warm_age_ms = 99 * kDayMs;
    const auto winner = Start("winner");
    options.storage.warm_age_ms = 0;
    const auto loser = Start("loser");
    const int64_t first_ms = kStartMs + (is_patch ? kDayMs : 0);
    Write(Ticks(1, first_ms, kSecondMs, 10));

    bool has_raced = false;
    stores["loser"]->hook = [&](std::string_view key, HookedStore::Moment /*moment*/) {
      if (!key.ends_with(".manifest") || std::exchange(has_raced, true)) return;
      Work(*winner);
      Wait(options.patience_ms);
      Work(*winner);
      if (is_patch) Write({{0, first_ms + kMinuteMs, 1}});
      Write({{0, first_ms + 500, -1}, {0, first_ms + kSecondMs, -2}, {0, first_ms + 2500, -3}});
      loser->FollowAll();
    };
    AppendRecord(log, FlushRecord{});
    Work(*loser);
    EXPECT_EQ(winner->status().publishes_total, 1);
    EXPECT_EQ(loser->status().loads_total, 2);
    EXPECT_EQ(WhatIsWrongWith(*loser), "");
    FlushBy(*loser);
    EXPECT_EQ(WhatIsWrongWith(*loser), "");
  }
}

TEST_F(HandOverTest, WithoutTheSharedStoreItServesWithABoundedHeadAndSaysSo) {
  options.storage.head_bytes_min = 64 << 10;
  const auto a = Start("a");
  stores["a"]->hook = [](auto /*key*/, auto /*moment*/) { throw Error(ErrorKind::kUnavailable, "it is down"); };
  for (int i = 0; i < 60; ++i) {
    Write(Ticks(5, kStartMs + i * kHourMs, kSecondMs, 2000));
    Work(*a);
    const storage::Status status = a->Reach(End())->status();
    ASSERT_LT(status.tiers[static_cast<size_t>(compute::Tier::kHead)].bytes, 4 * options.storage.head_bytes_min);
  }
  EXPECT_GT(a->Reach(0)->status().seals_total, 3);
  EXPECT_EQ(a->status().state, PartitionState::kServing);
  EXPECT_THAT(a->status().error, HasSubstr("it is down"));

  stores["a"]->hook = nullptr;
  Wait(kHourMs);
  Work(*a);
  EXPECT_EQ(a->status().error, "");
  log.DropBefore(0, End());
  EXPECT_EQ(WhatIsWrongWith(*Start("b")), "");
}

TEST_F(HandOverTest, AQuietPartitionIsPublishedWellInsideTheRetentionEvenIfItCannotAppend) {
  options.publish_interval_ms = 99 * kDayMs;
  const auto a = Start("a");
  for (const bool appends : {true, false}) {
    WriteMore();
    log.LoseIf([&](const LogMessage& /*message*/) { return !appends; });
    Work(*a);
    EXPECT_LT(a->status().published_offset, End());
    for (int hour = 0; hour < 14; ++hour) {
      Wait(kHourMs);
      Work(*a);
    }
    EXPECT_EQ(a->status().published_offset, End());
    log.LoseIf(nullptr);
  }
  EXPECT_EQ(a->status().manifest, 2);
}

TEST_F(HandOverTest, RetentionAndDeletionsReachTheColdFilesAndTheOtherOwner) {
  options.storage.warm_age_ms = 6 * kHourMs;
  options.storage.retention_ms = kDayMs;
  const auto a = Start("a");
  const auto b = Start("b");
  for (int i = 0; i < 14; ++i) {
    WriteMore();
    if (i % 4 == 0) FlushBy(*a);
    Work(*b);
  }
  AppendRecord(log, DeletionRecord{storage::SelectIds("2")});
  storage::DeleteFrom(expected, storage::SelectIds("2"));
  FlushBy(*b);
  Work(*a);
  expected = storage::SelectFrom(expected, {.range = {.min_ms = storage::TimesOf(expected).max_ms - kDayMs}});
  EXPECT_EQ(WhatIsWrongWith(*a) + WhatIsWrongWith(*b), "");

  CollectBy(*a);
  const storage::Status status = a->Reach(0)->status();
  EXPECT_GT(status.cold_files, 0);
  EXPECT_EQ(shared->List("partitions/0000/cold", 2).size(), status.cold_files);
  EXPECT_EQ(status.deletions_to_purge, 0);
  EXPECT_EQ(a->status().loads_total + b->status().loads_total, 2);
}

TEST_F(HandOverTest, EventsAreJudgedByTheEntrysTimeAndCountedOnce) {
  options.storage.live_rules = {TestLiveRule()};
  const auto a = Start("a");
  const int64_t bin_ms = now_ms - now_ms % kSecondMs;
  const SamplesRecord record = RecordOfEvents({{1, bin_ms, 3}, {1, bin_ms + kMinuteMs, 4}}, 1);
  AppendRecord(log, record);
  Wait(kHourMs);  // By when the second is no longer early.
  FlushBy(*a);
  AppendRecord(log, record);
  AppendRecord(log, RecordOfEvents({{1, bin_ms, 5}}, 2));
  Work(*a);
  const TestBins sums = {{{1, bin_ms}, 8}};
  EXPECT_EQ(BinsOf(*a->Reach(End()), "live_sum"), sums);
  EXPECT_EQ(BinsOf(*Start("b")->Reach(End()), "live_sum"), sums);
}

TEST_F(HandOverTest, AStoreWhoseManifestsVanishOrAreDamagedIsNotWrittenOver) {
  const auto a = Start("a");
  WriteMore();
  FlushBy(*a);
  const std::string key = "partitions/0000/manifests/0000000001.manifest";
  std::string bytes = shared->ReadWhole(key).value_or("");
  bytes.back() ^= 1;
  shared->Put(key, bytes);
  EXPECT_THAT(WhyStuck(*Start("b")), HasSubstr("1.manifest is damaged"));

  shared->Remove(key);
  AppendRecord(log, FlushRecord{});
  Work(*a);
  EXPECT_THAT(a->status().error, HasSubstr("1.manifest is missing"));
  EXPECT_THAT(shared->List("partitions/0000/manifests", 0), testing::IsEmpty());
  EXPECT_EQ(WhatIsWrongWith(*a), "");
}

}  // namespace
}  // namespace kiln::cluster
