// Owners of one partition work in a seeded order, while all that can fail does. Whatever one serves must be exactly
// what a plain model has at its offset.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/faulty_env.h"
#include "base/log.h"
#include "cluster/log/memory_log.h"
#include "cluster/replica/test_owner.h"
#include "compute/emulated_accelerator.h"
#include "storage/test_setting.h"
#include "storage/test_workload.h"

namespace kiln::cluster {
namespace {

constexpr int64_t kSimulatedPatienceMs = 10 * kSecondMs;
constexpr int64_t kSimulatedGraceMs = 60 * kSecondMs;

struct PartitionModel {
  void Bin(const std::vector<TestEvent>& events, uint64_t position) {
    if (position <= last_position) return;
    last_position = position;
    const int64_t open_from_before_ms = open_from_ms;
    for (const auto& [id, time_ms, value] : events) {
      if (time_ms < open_from_before_ms) continue;
      const int64_t bin_ms = time_ms - time_ms % kSecondMs;
      sums[{id, bin_ms}] += value;
      open_from_ms = std::max(open_from_ms, bin_ms - TestLiveRule().window_ms);
    }
  }

  storage::Contents samples;
  TestBins sums;
  int64_t open_from_ms = 0;
  uint64_t last_position = 0;
};

class OwnersSimulation {
 public:
  explicit OwnersSimulation(uint64_t seed)
      : workload_(2 * seed, {0, 1}),
        power_(seed),
        links_(seed % 2 == 0),
        log_({.partitions = 1, .entries_per_read = 1 + seed % 5, .env = &shared_env_}),
        nodes_(2 + seed / 2 % 2) {
    models_[0] = {};
    Wait(0);
    for (Node& node : nodes_) Start(node);
  }

  void Run(int steps) {
    for (int step = 0; step < steps && !testing::Test::HasFailure(); ++step) Step();
    Finish();
  }

  const PartitionStatus& totals() const { return totals_; }
  uint64_t cold_files() const { return cold_files_; }

 private:
  struct Node {
    FaultyEnv disk;
    std::optional<TestOwner> owner;
    int64_t served_offset = 0;
    bool is_tending = false;
    bool is_frozen = false;
  };

  // With links, the nodes' folders are on the shared folder's file system.
  FaultyEnv& DiskOf(Node& node) { return links_ ? shared_env_ : node.disk; }
  std::filesystem::path FolderOf(const Node& node) const { return "/node" + std::to_string(&node - nodes_.data()); }
  const PartitionModel& ModelAt(int64_t offset) const { return std::prev(models_.upper_bound(offset))->second; }
  const PartitionModel& model() const { return models_.rbegin()->second; }

  void Wait(int64_t duration_ms) {
    now_ms_ += duration_ms;
    shared_env_.SetNowMs(now_ms_);
    for (Node& node : nodes_) node.disk.SetNowMs(now_ms_);
  }

  void Start(Node& node) {
    if (!links_) node.disk.RefuseLinks();
    const auto shared = std::make_shared<HookedStore>(objects::OpenObjectStore(shared_env_, "/shared"));
    shared->hook = [this, &node](std::string_view /*key*/, HookedStore::Moment moment) { Disturb(node, moment); };
    node.served_offset = 0;
    node.owner.emplace(
        ReplicaOptions{.storage = {.directory = FolderOf(node),
                                   .env = &DiskOf(node),
                                   .accelerator = workload_.OneIn(3) ? compute::NewEmulatedAccelerator() : nullptr,
                                   .threads = 1,
                                   .partitions = workload_.Pick({1U, 2U}),
                                   .warm_age_ms = workload_.Pick<int64_t>({0, 5 * kHourMs, kDayMs, 99 * kDayMs}),
                                   .live_rules = {{TestLiveRule()}},
                                   .accelerated_series_min = 1,
                                   .log_bytes_max = workload_.Pick<uint64_t>({1500, 6000}),
                                   .row_group_rows = 256},
                       .shared = shared,
                       .publish_interval_ms = 40 * kSecondMs,
                       .patience_ms = kSimulatedPatienceMs,
                       .grace_ms = kSimulatedGraceMs},
        log_);
  }

  void Stop(Node& node) {
    const PartitionStatus status = node.owner->status();
    totals_.publishes_total += status.publishes_total;
    totals_.adoptions_total += status.adoptions_total;
    totals_.loads_total += status.loads_total - std::min<uint64_t>(status.loads_total, 1);
    totals_.collected_objects_total += status.collected_objects_total;
    node.owner.reset();
  }

  // In the middle of a keeper's work: a request fails, or the world goes on, perhaps for long and without this node.
  void Disturb(Node& node, HookedStore::Moment moment) {
    if (is_calm_ || !node.is_tending) return;
    if (workload_.OneIn(moment == HookedStore::Moment::kAfterChange ? 6 : 70)) {
      throw Error(ErrorKind::kUnavailable, "the simulated store fails");
    }
    if (is_disturbing_ || !workload_.OneIn(25)) return;
    is_disturbing_ = true;
    node.is_frozen = workload_.OneIn(3);
    for (uint64_t steps = workload_.Below(node.is_frozen ? 60 : 8); steps > 0; --steps) {
      Step();
      if (node.is_frozen) Wait(kSimulatedGraceMs / 10);
    }
    node.is_frozen = is_disturbing_ = false;
  }

  void Step() {
    Wait(static_cast<int64_t>(workload_.Below(800)));
    if (workload_.OneIn(3)) AppendSomething();
    if (workload_.OneIn(30)) TrimLog();
    for (Node& node : nodes_) {
      if (node.is_frozen || workload_.OneIn(4)) continue;
      if (!links_ && workload_.OneIn(150)) node.disk.FailOperations(workload_.Below(10), 1);
      node.owner->follower.Follow(0);
      if (workload_.OneIn(6)) CheckServed(node);
      if (node.is_tending) continue;
      Tend(node);
      if (workload_.OneIn(90)) Restart(node);
    }
  }

  void Tend(Node& node) {
    node.is_tending = true;
    node.owner->keeper.Tend();
    node.is_tending = false;
    CheckNewestManifest();
  }

  void Restart(Node& node) {
    FaultyEnv& disk = DiskOf(node);
    if (!links_) disk.FailOperations(0, 0);
    if (workload_.OneIn(3)) {
      try {
        node.owner->keeper.PublishRest();
      } catch (const Error& error) {
        EXPECT_NE(error.kind(), ErrorKind::kInternal) << error.what();
      }
    }
    std::filesystem::path blocks = "/none";
    if (const std::shared_ptr<Copy> copy = node.owner->follower.copies().sound) blocks = copy->folder() / "blocks";
    Stop(node);
    if (!links_) disk.CutPower(power_);
    if (workload_.OneIn(3)) disk.RemoveTree(FolderOf(node));
    for (const std::string& name : disk.Exists(blocks) ? disk.List(blocks) : std::vector<std::string>()) {
      std::string bytes(disk.Map(blocks / name)->bytes());
      if (bytes.empty() || !workload_.OneIn(4)) continue;
      bytes[workload_.Below(bytes.size())] ^= 1;
      disk.Remove(blocks / name);
      disk.Create(blocks / name)->Append(bytes);
    }
    Start(node);
  }

  void AppendSomething() {
    PartitionModel next = model();
    const Record record = [&]() -> Record {
      const uint64_t kind = workload_.Below(20);
      if (kind == 0) return FlushRecord{};
      if (kind <= 2) return Deletion(next);
      if (kind <= 8) return Events(next);
      const std::vector<storage::TestSample> samples = kind <= 13   ? workload_.NextSamples()
                                                       : kind <= 17 ? workload_.LateSamples(next.samples)
                                                       : kind == 18 ? workload_.SamplesAgain(next.samples)
                                                                    : workload_.ShortLivedSamples();
      storage::AddTo(next.samples, samples);
      return SamplesRecord{storage::BatchOf(samples)};
    }();
    models_[AppendRecord(log_, record)] = std::move(next);
  }

  DeletionRecord Deletion(PartitionModel& next) {
    const std::string name(kMetricNameLabel);
    if (workload_.OneIn(4)) {
      const int64_t from_ms = event_ms_ - static_cast<int64_t>(workload_.Below(20 * kSecondMs));
      std::erase_if(next.sums, [&](const auto& bin) { return bin.first.second >= from_ms; });
      return {{{{Matcher(name, MatchOp::kRegex, "live_.*")}, {.min_ms = from_ms}}}};
    }
    DeletionRecord record = {{{workload_.Matchers(next.samples), workload_.Range(next.samples)}}};
    record.selections[0].matchers.emplace_back(name, MatchOp::kNotRegex, "live_.*");
    storage::DeleteFrom(next.samples, record.selections);
    return record;
  }

  // Some are late, and some messages come again.
  SamplesRecord Events(PartitionModel& next) {
    event_ms_ += static_cast<int64_t>(workload_.Below(3 * kSecondMs));
    std::vector<TestEvent> events(1 + workload_.Below(5));
    for (TestEvent& event : events) {
      event = {static_cast<int>(workload_.Below(4)), event_ms_ - static_cast<int64_t>(workload_.Below(7 * kSecondMs)),
               static_cast<double>(1 + workload_.Below(100))};
    }
    const uint64_t position = next.last_position + (next.last_position > 0 && workload_.OneIn(5) ? 0 : 1);
    next.Bin(events, position);
    return RecordOfEvents(events, position);
  }

  void TrimLog() {
    shelf_.Look();
    log_.DropBefore(0, shelf_.newest()->state.offset);
  }

  void CheckNewestManifest() {
    shelf_.Look();
    ASSERT_GE(shelf_.newest()->state.offset, std::exchange(published_offset_, shelf_.newest()->state.offset));
    for (const std::string_view key : shelf_.newest()->Keys()) {
      ASSERT_TRUE(shelf_.objects().SizeOf(key)) << key << " of manifest " << shelf_.newest()->number;
    }
  }

  void CheckServed(Node& node, bool must_answer = false) {
    const PartitionStatus status = node.owner->status();
    ASSERT_THAT(status.error, testing::Not(testing::HasSubstr("internal error")));
    if (!must_answer && (status.state == PartitionState::kStuck || status.offset == 0)) return;
    ASSERT_GE(status.offset, std::exchange(node.served_offset, status.offset));
    const bool was_calm = std::exchange(is_calm_, true);
    try {
      const auto database = node.owner->Reach(status.offset);
      EXPECT_EQ(storage::Difference(SamplesOf(*database), ModelAt(status.offset).samples), "") << status.offset;
      EXPECT_EQ(BinsOf(*database, "live_sum"), ModelAt(status.offset).sums) << status.offset;
      if (const storage::Contents& samples = ModelAt(status.offset).samples; !samples.empty()) {
        storage::ExpectScansMatch(*OpenSamples(*database), samples, storage::WindowsOver(storage::TimesOf(samples), 5));
      }
    } catch (const Error& error) {
      // An owner that has been stale for longer than the grace may find its cold files gone, and must say so.
      EXPECT_FALSE(must_answer) << error.what();
      EXPECT_THAT(error.what(), testing::EndsWith(".parquet is missing"));
    }
    is_calm_ = was_calm;
  }

  void SettleFor(int64_t duration_ms) {
    for (const int64_t end_ms = now_ms_ + duration_ms; now_ms_ < end_ms; Wait(2 * kSecondMs)) {
      for (Node& node : nodes_) {
        node.owner->FollowAll();
        Tend(node);
      }
    }
  }

  // Once the trouble ends, all agree, and only what the newest manifest lists is left.
  void Finish() {
    is_calm_ = true;
    for (Node& node : nodes_) node.disk.FailOperations(0, 0);
    const int64_t flush_offset = AppendRecord(log_, FlushRecord{});
    SettleFor(8 * kSimulatedGraceMs);
    for (Node& node : nodes_) {
      const PartitionStatus status = node.owner->status();
      EXPECT_EQ(status.error, "");
      EXPECT_EQ(status.offset, log_.EndOffsets({}).front());
      EXPECT_EQ(status.published_offset, status.offset);
      EXPECT_EQ(node.owner->keeper.flush_done(), flush_offset);
      CheckServed(node, /*must_answer=*/true);
      EXPECT_EQ(node.owner->Reach(0)->status().deletions_to_purge, 0);
      cold_files_ = node.owner->Reach(0)->status().cold_files;
      EXPECT_EQ(node.owner->around.folders.FoldersOf(0).size(), 1);
    }

    std::vector<std::string> stored = shelf_.objects().List(kSharedColdFolder, 2);
    for (const char* folder : {"blocks", "days"})
      std::ranges::copy(shelf_.objects().List(folder, 0), std::back_inserter(stored));
    EXPECT_THAT(stored, testing::UnorderedElementsAreArray(shelf_.newest()->Keys()));
    EXPECT_EQ(shelf_.objects().List("manifests", 0).size(), 1);

    TrimLog();
    for (Node& node : nodes_) Stop(node);
    Node& newcomer = nodes_.front();
    DiskOf(newcomer).RemoveTree(FolderOf(newcomer));
    Start(newcomer);
    Tend(newcomer);
    newcomer.owner->FollowAll();
    CheckServed(newcomer, /*must_answer=*/true);
  }

  storage::Workload workload_;
  std::mt19937_64 power_;
  const bool links_;
  FaultyEnv shared_env_;
  const std::unique_ptr<objects::ObjectStore> shared_ = objects::OpenObjectStore(shared_env_, "/shared");
  Shelf shelf_{*shared_, 0, 1};
  MemoryLog log_;
  std::vector<Node> nodes_;

  std::map<int64_t, PartitionModel> models_;  // By the offset from which each holds.
  int64_t now_ms_ = storage::kStartMs + 9999 * kDayMs;
  int64_t event_ms_ = storage::kStartMs;
  int64_t published_offset_ = 0;
  bool is_calm_ = false;
  bool is_disturbing_ = false;
  PartitionStatus totals_;
  uint64_t cold_files_ = 0;
};

TEST(OwnersSimulationTest, EachServesWhatTheModelHasAtItsOffset) {
  QuietLog();
  PartitionStatus totals;
  uint64_t cold_files = 0;
  const uint32_t first_seed = Setting("KILN_SEED", 0);
  for (uint32_t seed = first_seed; seed < first_seed + Setting("KILN_RUNS", 4) && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "KILN_SEED=" << seed);
    OwnersSimulation simulation(seed);
    simulation.Run(200);
    totals.publishes_total += simulation.totals().publishes_total;
    totals.adoptions_total += simulation.totals().adoptions_total;
    totals.loads_total += simulation.totals().loads_total;
    totals.collected_objects_total += simulation.totals().collected_objects_total;
    cold_files += simulation.cold_files();
  }
  // Or the simulation has become too tame.
  for (const auto& [name, count] : {std::pair("publishes", totals.publishes_total),
                                    {"adoptions", totals.adoptions_total},
                                    {"reloads", totals.loads_total},
                                    {"collected", totals.collected_objects_total},
                                    {"cold_files", cold_files}}) {
    RecordProperty(name, count);
    EXPECT_GT(count, 0) << name;
  }
}

}  // namespace
}  // namespace kiln::cluster
