// Each `src/cluster/testdata/format-N` is what a cluster of format version N stored by the recipe below: its shared
// store, the entries of its topics and a node's folder. Every later release must take them up. Neither may change. When
// kFormatVersion rises, make the new folder with
//
//   cluster_test --gtest_also_run_disabled_tests --gtest_filter=ClusterFormatTest.DISABLED_MakeTheFolderOfThisVersion

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "base/faulty_env.h"
#include "cluster/log/announcement.h"
#include "cluster/log/memory_log.h"
#include "cluster/node/charter.h"
#include "cluster/node/node_folder.h"
#include "cluster/replica/shared_store.h"
#include "cluster/replica/test_owner.h"
#include "storage/frame.h"
#include "storage/test_files.h"

namespace kiln::cluster {
namespace {

using std::filesystem::path;
using storage::BytesOfFile;
using storage::kStartMs;
using storage::OverwriteFile;

constexpr int64_t kNowMs = kStartMs + 2 * kDayMs;
constexpr int64_t kEventsMs = kNowMs - kSecondMs;

// Old enough for Parquet; for a block; and only in the log, where the record is long enough to be compressed.
std::vector<storage::TestSample> ColdSamples() { return storage::Ticks(3, kStartMs, kMinuteMs, 50); }
std::vector<storage::TestSample> WarmSamples() { return storage::Ticks(3, kNowMs - 3 * kHourMs, kMinuteMs, 50); }
std::vector<storage::TestSample> LoggedSamples() { return storage::Ticks(4, kNowMs - kHourMs, kSecondMs, 500); }
std::vector<storage::TestSample> OwnSamples() { return {{storage::SeriesNumber(1, 0), kEventsMs, 0.5}}; }
std::vector<compute::Selection> Deleted() { return storage::SelectIds("1", {kStartMs + kMinuteMs, kNowMs - kHourMs}); }

Announcement RecipeAnnouncement() {
  return {.facts = {"node-a", "set-b", "http://node-a:9490", {"live"}, "fingerprint"},
          .process = 0x0123456789abcdef,
          .birth = 5,
          .session_ms = 6000,
          .position = 300,
          .has_stopped = true,
          .assigned = {0, 200},
          .epochs = {{0, 7}}};
}

auto Tied(const Announcement& a) {
  return std::tie(a.facts.id, a.facts.replica_set, a.facts.url, a.facts.live_rule_names, a.facts.fingerprint, a.process,
                  a.birth, a.session_ms, a.position, a.has_stopped, a.assigned, a.epochs);
}

void CopyFolder(Env& from_env, const path& from, Env& to_env, const path& to) {
  for (const path& file : storage::FilesBelow(from_env, from)) {
    OverwriteFile(to_env, to / file.lexically_relative(from), BytesOfFile(from_env, file));
  }
}

// One partition and its log, in RAM.
struct RecipeCluster {
  RecipeCluster() { env.SetNowMs(kNowMs); }

  TestOwner Start(const path& directory) {
    return {{.storage = {.directory = directory,
                         .env = &env,
                         .threads = 1,
                         .partitions = 2,
                         .warm_age_ms = kDayMs,
                         .live_rules = std::vector{TestLiveRule()}},
             .shared = shared},
            log};
  }

  void Work(TestOwner& owner) {
    for (int turn = 0; turn < 5; ++turn) {
      owner.FollowAll();
      owner.keeper.Tend();
      env.SetNowMs(env.NowMs() + 100);
    }
  }

  FaultyEnv env;
  MemoryLog log{{.partitions = 1, .env = &env}};
  const std::shared_ptr<objects::ObjectStore> shared = objects::OpenObjectStore(env, "/shared");
};

// The shared store is taken before the last entries, as if their owner had died before it could publish them.
void FollowRecipe(const path& folder) {
  RecipeCluster cluster;
  Env& disk = Env::System();
  MemoryLog& log = cluster.log;
  const Charter charter = {"fleet", 1, log.id(), std::string(64, 'a')};
  charter.Replace(*cluster.shared);
  TestOwner owner = cluster.Start("/owner");
  AppendRecord(log, SamplesRecord{storage::BatchOf(ColdSamples())});
  AppendRecord(log, SamplesRecord{storage::BatchOf(WarmSamples())});
  AppendRecord(log, RecordOfEvents({{1, kEventsMs, 3}}, 1));
  AppendRecord(log, FlushRecord{});
  cluster.Work(owner);
  CopyFolder(cluster.env, "/shared", disk, folder / "shared");

  AppendRecord(log, SamplesRecord{storage::BatchOf(LoggedSamples())});
  SamplesRecord own{storage::BatchOf(OwnSamples())};
  own.own.Add(own.batch.metrics[0], own.batch.label_keys[0]);
  AppendRecord(log, own);
  AppendRecord(log, RecordOfEvents({{1, kEventsMs, 3}}, 1));  // A repeat.
  AppendRecord(log, RecordOfEvents({{1, kEventsMs, 5}}, 2));
  AppendRecord(log, DeletionRecord{Deleted()});
  AppendRecord(log, FlushRecord{});
  cluster.Work(owner);
  for (const LogEntry& entry : log.Read(0, 0)->Read(0)) {
    OverwriteFile(disk, folder / "log" / fmt::format("{:02}", entry.offset), entry.bytes);
  }
  OverwriteFile(disk, folder / "owners/node", EncodeAnnouncement(RecipeAnnouncement()));
  OverwriteFile(disk, folder / "owners/value", EncodeValue(charter.Id()));
  NodeFolder{charter.Id(), "node-a"}.Write(disk, folder);
}

void ExpectIdentitiesOfRecipe(const path& folder, RecipeCluster& cluster) {
  Env& disk = Env::System();
  const Charter charter = Charter::Read(*cluster.shared).value_or(Charter());
  EXPECT_EQ(std::tuple(charter.name, charter.partitions, charter.log_id), std::tuple("fleet", 1U, cluster.log.id()));
  EXPECT_TRUE(charter.IsSecret(std::string(64, 'a')));
  const NodeFolder node = NodeFolder::Read(disk, folder).value_or(NodeFolder());
  EXPECT_EQ(std::pair(node.cluster_id, node.node_id), std::pair(charter.Id(), std::string("node-a")));
  EXPECT_EQ(DecodeValue(BytesOfFile(disk, folder / "owners/value")), charter.Id());
  EXPECT_EQ(Tied(DecodeAnnouncement(BytesOfFile(disk, folder / "owners/node"))), Tied(RecipeAnnouncement()));
}

void ExpectClusterOfRecipe(const path& folder) {
  RecipeCluster cluster;
  CopyFolder(Env::System(), folder / "shared", cluster.env, "/shared");
  for (const path& file : storage::FilesBelow(Env::System(), folder / "log")) {
    const LogMessage message = {0, BytesOfFile(Env::System(), file)};
    cluster.log.Append({&message, 1});
  }
  ExpectIdentitiesOfRecipe(folder, cluster);
  EXPECT_THAT(VerifySharedStore(*cluster.shared, 1).faults, testing::IsEmpty());
  for (const char* part : {"blocks", "days", "cold"}) {
    EXPECT_THAT(storage::FilesBelow(cluster.env, path("/shared/partitions/0000") / part),
                testing::Not(testing::IsEmpty()));
  }

  storage::Contents expected;
  for (const auto& samples : {ColdSamples(), WarmSamples(), LoggedSamples(), OwnSamples()}) {
    storage::AddTo(expected, samples);
  }
  storage::DeleteFrom(expected, Deleted());
  // The second owner starts from what the first has published.
  for (const char* directory : {"/first", "/second"}) {
    SCOPED_TRACE(directory);
    TestOwner owner = cluster.Start(directory);
    cluster.Work(owner);
    cluster.env.SetNowMs(cluster.env.NowMs() + kMinuteMs);  // Its patience with the dead owner ends.
    cluster.Work(owner);
    const auto database = owner.Reach(cluster.log.EndOffsets({}).front());
    EXPECT_EQ(storage::Difference(SamplesOf(*database), expected), "");
    EXPECT_EQ(BinsOf(*database, "live_sum"), (TestBins{{{1, kEventsMs}, 8}}));
    EXPECT_EQ(database->status().own.samples, OwnSamples().size());
    EXPECT_EQ(owner.status().publishes_total > 0, directory == std::string_view("/first"));
  }
}

path FolderOfFormat(int version) { return fmt::format("src/cluster/testdata/format-{}", version); }

TEST(ClusterFormatTest, TakesUpTheClusterOfEveryVersion) {
  for (int version = 1; version <= storage::kFormatVersion; ++version) {
    SCOPED_TRACE(FolderOfFormat(version));
    ExpectClusterOfRecipe(FolderOfFormat(version));
  }
}

TEST(ClusterFormatTest, TheRecipeStillMakesSuchACluster) {
  const TemporaryDirectory directory;
  FollowRecipe(directory.path());
  ExpectClusterOfRecipe(directory.path());
}

TEST(ClusterFormatTest, DISABLED_MakeTheFolderOfThisVersion) {
  const path folder = FolderOfFormat(storage::kFormatVersion);
  ASSERT_FALSE(std::filesystem::exists(folder)) << folder << " is made once, and then never changes";
  FollowRecipe(folder);
}

}  // namespace
}  // namespace kiln::cluster
