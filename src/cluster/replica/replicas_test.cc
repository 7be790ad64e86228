// Whole nodes with their threads, on real files and on a real S3 server.
#include "cluster/replica/replicas.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "base/expect_error.h"
#include "cluster/log/memory_log.h"
#include "cluster/partitioning.h"
#include "cluster/replica/shared_store.h"
#include "cluster/replica/test_owner.h"
#include "objects/subfolder.h"
#include "objects/test_minio.h"

namespace kiln::cluster {
namespace {

constexpr uint32_t kTestPartitions = 3;
constexpr int64_t kLongWaitMs = 60 * kSecondMs;

class ListedHistory : public History {
 public:
  explicit ListedHistory(const storage::Contents& contents) {
    for (const auto& [number, samples] : contents) {
      const Batch batch = storage::BatchOf({{number, 0, 0}});
      series_.push_back({std::string(batch.metrics[0]),
                         std::string(batch.label_keys[0]),
                         {samples.begin()->first, samples.rbegin()->first}});
      samples_.push_back(samples);
    }
  }

  const std::vector<Series>& series() const override { return series_; }
  void Read(size_t series, TimeRange range, Samples& samples) const override {
    samples.Clear();
    for (const auto& [time_ms, bits] : samples_[series]) {
      if (range.Overlaps({time_ms, time_ms})) samples.Add(time_ms, FromBits(bits));
    }
  }

 private:
  std::vector<Series> series_;
  std::vector<std::map<int64_t, uint64_t>> samples_;
};

class ReplicasTest : public testing::Test {
 protected:
  ReplicaOptions OptionsOf(const std::string& name) const {
    return {.storage = {.directory = directory.path() / name, .threads = 2, .partitions = 1, .warm_age_ms = kDayMs},
            .shared = shared,
            .flush_wait_ms = kLongWaitMs};
  }

  static std::unique_ptr<Replicas> Start(ReplicaOptions options, Log& of_cluster) {
    auto node = std::make_unique<Replicas>(std::move(options), of_cluster);
    for (uint32_t partition = 0; partition < kTestPartitions; ++partition) node->Gain(partition);
    return node;
  }

  void Write(const std::vector<storage::TestSample>& samples) {
    storage::AddTo(expected, samples);
    std::map<uint32_t, std::vector<storage::TestSample>> parts;
    for (const storage::TestSample& sample : samples) {
      parts[ClusterPartitionOf(storage::BatchOf({sample}).label_keys[0], kTestPartitions)].push_back(sample);
    }
    for (const auto& [partition, part] : parts) AppendRecord(log, SamplesRecord{storage::BatchOf(part)}, partition);
  }

  static storage::Contents AllOf(Replicas& node, Log& of_cluster) {
    const std::vector<int64_t> ends = of_cluster.EndOffsets({});
    storage::Contents all;
    for (uint32_t partition = 0; partition < kTestPartitions; ++partition) {
      storage::Contents part = SamplesOf(*node.Reach(partition, ends[partition], kLongWaitMs, {}));
      all.merge(part);
      EXPECT_THAT(part, testing::IsEmpty()) << "a series is in two partitions";
    }
    return all;
  }

  std::string WhatIsWrongWith(Replicas& node) { return storage::Difference(AllOf(node, log), expected); }

  void TrimLog() {
    for (uint32_t partition = 0; partition < kTestPartitions; ++partition) log.DropBefore(partition, INT64_MAX);
  }

  TemporaryDirectory directory;
  MemoryLog log{{.partitions = kTestPartitions}};
  std::shared_ptr<objects::ObjectStore> shared =
      objects::OpenObjectStore(Env::System(), (directory.path() / "shared").string());
  storage::Contents expected;
};

TEST_F(ReplicasTest, QueriesSeeEveryWriteWhileOwnersPublishAdoptAndChange) {
  ReplicaOptions options = OptionsOf("a");
  options.storage.log_bytes_max = 3000;
  std::atomic<uint32_t> announced = 0;
  options.on_caught_up = [&](uint32_t /*partition*/) { ++announced; };
  const auto a = Start(options, log);
  options.storage.directory = directory.path() / "b";
  options.on_caught_up = nullptr;
  const auto b = Start(options, log);
  for (int round = 0; round < 60; ++round) {
    Write(storage::Ticks(12, storage::kStartMs + round * kHourMs, kMinuteMs, 8));
    Write({{round % 12, storage::kStartMs + round / 3 * kHourMs + round % 2, -1}});
    if (round % 10 == 5) {
      const auto kept = b->Reach(round % kTestPartitions, 0, kLongWaitMs, {});
      b->Lose(round % kTestPartitions);
      EXPECT_THAT(ErrorOf(ErrorKind::kUnavailable, [&] { b->Reach(round % kTestPartitions, 0, kLongWaitMs, {}); }),
                  testing::HasSubstr("is not this node's"));
      b->Gain(round % kTestPartitions);
      EXPECT_THAT(SamplesOf(*kept), testing::Not(testing::IsEmpty()));
    }
    ASSERT_EQ(WhatIsWrongWith(*a) + WhatIsWrongWith(*b), "") << round;
  }
  a->Flush();
  const storage::Status status = a->status();
  EXPECT_EQ(status.tiers[static_cast<size_t>(compute::Tier::kHead)].samples, 0);
  EXPECT_GT(status.cold_files, 0);
  uint64_t samples = 0;
  for (const storage::TierUsage& tier : status.tiers) samples += tier.samples;
  EXPECT_EQ(samples, storage::CountOf(expected));
  EXPECT_EQ(announced, kTestPartitions);
}

TEST_F(ReplicasTest, ASeededStoreAndItsSnapshotStartClusters) {
  storage::AddTo(expected, storage::Ticks(20, storage::kStartMs, kHourMs, 40));
  const ListedHistory history(expected);
  const storage::Options scratch = OptionsOf("scratch").storage;
  for (uint32_t partition = 0; partition < kTestPartitions; ++partition) {
    SeedPartition(history, partition, kTestPartitions, shared, scratch);
  }
  EXPECT_TRUE(std::filesystem::is_empty(scratch.directory));
  EXPECT_THAT(ErrorOf(ErrorKind::kBadInput, [&] { SeedPartition(history, 0, kTestPartitions, shared, scratch); }),
              testing::HasSubstr("holds data already"));

  const auto node = Start(OptionsOf("a"), log);
  Write(storage::Ticks(30, storage::kStartMs + 7, kDayMs, 2));
  EXPECT_EQ(WhatIsWrongWith(*node), "");
  const std::string name = Replicas(OptionsOf("holds nothing"), log).Backup();
  const storage::Contents kept = expected;
  Write({{99, storage::kStartMs, 1}});
  node->Stop();

  ReplicaOptions restored = OptionsOf("b");
  restored.shared = objects::OpenSubfolder(*shared, "snapshots/" + name);
  MemoryLog other_log({.partitions = kTestPartitions});
  other_log.MakeAnew();
  EXPECT_EQ(storage::Difference(AllOf(*Start(restored, other_log), other_log), kept), "");

  // Each file that is damaged is named.
  EXPECT_THAT(VerifySharedStore(*restored.shared, 2).faults, testing::IsEmpty());
  Shelf shelf(*restored.shared, 1, kTestPartitions);
  shelf.Look();
  for (const std::string_view key : shelf.newest()->Keys()) {
    const std::string sound = shelf.objects().ReadWhole(key).value_or("");
    std::string damaged = sound;
    damaged.at(damaged.size() / 2) ^= 1;
    shelf.objects().Put(key, damaged);
    EXPECT_THAT(VerifySharedStore(*restored.shared, 2).faults, testing::ElementsAre(testing::HasSubstr(key)));
    shelf.objects().Put(key, sound);
  }
}

TEST_F(ReplicasTest, ItRefusesAStoreWithoutTheConditionAndAFolderInUse) {
  ReplicaOptions options = OptionsOf("a");
  const auto careless = std::make_shared<HookedStore>(objects::OpenSubfolder(*shared, "careless"));
  careless->ignores_conditions = true;
  options.shared = careless;
  EXPECT_THAT(ErrorOf(ErrorKind::kBadInput, [&] { Start(options, log); }), testing::HasSubstr("If-None-Match"));

  const auto node = Start(OptionsOf("a"), log);
  EXPECT_THAT(ErrorOf(ErrorKind::kUnavailable, [&] { Start(OptionsOf("a"), log); }),
              testing::HasSubstr(options.storage.directory.string()));
}

TEST_F(ReplicasTest, AFlushThatNoOwnerCarriesOutFails) {
  ReplicaOptions options = OptionsOf("a");
  options.flush_wait_ms = 1;
  EXPECT_THAT(ErrorOf(ErrorKind::kUnavailable, [&] { Replicas(options, log).Flush(); }),
              testing::HasSubstr("partition 0 is not flushed yet"));
}

TEST_F(ReplicasTest, PartitionsAreHandedOverThroughS3) {
  KILN_NEEDS_PEERS("minio");
  objects::Minio minio;
  shared = objects::OpenObjectStore(Env::System(), minio.Location("cluster"));
  auto a = Start(OptionsOf("a"), log);
  const auto b = Start(OptionsOf("b"), log);
  Write(storage::Ticks(12, storage::kStartMs, 9 * kHourMs, 6));
  EXPECT_EQ(WhatIsWrongWith(*a) + WhatIsWrongWith(*b), "");
  a->Flush();
  b->Flush();
  EXPECT_GT(a->status().cold_files, 0);
  EXPECT_EQ(WhatIsWrongWith(*a) + WhatIsWrongWith(*b), "");
  a.reset();

  minio.Stop();
  const int64_t recent_ms = storage::TimesOf(expected).max_ms + 1;
  Write(storage::Ticks(12, recent_ms, kSecondMs, 3));
  EXPECT_THAT(ErrorOf(ErrorKind::kUnavailable, [&] { b->Flush(); }), testing::HasSubstr(minio.address()));
  const auto recent = b->Reach(0, log.EndOffsets({}).front(), kLongWaitMs, {});
  EXPECT_THAT(storage::ContentsOf(*recent->Open(storage::SelectAll({.min_ms = recent_ms}), {})),
              testing::Not(testing::IsEmpty()));
  minio.Resume();
  const auto is_well = [](const PartitionStatus& status) {
    return status.error.empty() && status.published_offset == status.offset;
  };
  for (const Stopwatch waited; !std::ranges::all_of(b->partitions(), is_well) && waited.Seconds() < 60;) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }

  Write(storage::Ticks(12, recent_ms + kHourMs, kSecondMs, 3));
  EXPECT_EQ(WhatIsWrongWith(*b), "");
  b->Stop();
  TrimLog();
  EXPECT_EQ(WhatIsWrongWith(*Start(OptionsOf("c"), log)), "");
  EXPECT_THAT(VerifySharedStore(*shared, 2).faults, testing::IsEmpty());
}

}  // namespace
}  // namespace kiln::cluster
