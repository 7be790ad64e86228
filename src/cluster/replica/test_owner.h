#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "cluster/log/record.h"
#include "cluster/replica/keeper.h"
#include "storage/test_store.h"

// What the tests of replicas share.
namespace kiln::cluster {

// Passes requests on, and shows each to `hook`, which may throw or take its time.
class HookedStore : public objects::ObjectStore {
 public:
  enum class Moment { kBefore, kAfterChange };

  explicit HookedStore(std::unique_ptr<ObjectStore> store) : store_(std::move(store)) {}

  std::string NameOf(std::string_view key) const override { return store_->NameOf(key); }
  std::optional<std::filesystem::path> PathOf(std::string_view key) const override { return store_->PathOf(key); }
  std::unique_ptr<objects::ObjectWriter> Create(std::string_view key) override { return Before(key).Create(key); }
  std::string Read(std::string_view key, uint64_t offset, uint64_t bytes) override {
    return Before(key).Read(key, offset, bytes);
  }
  std::optional<uint64_t> SizeOf(std::string_view key) override { return Before(key).SizeOf(key); }
  void Remove(std::string_view key) override { Before(key).Remove(key); }
  void Put(std::string_view key, std::string_view bytes) override { Before(key).Put(key, bytes); }
  bool CreateIfAbsent(std::string_view key, std::string_view bytes) override;
  std::optional<std::string> ReadWhole(std::string_view key) override { return Before(key).ReadWhole(key); }
  std::vector<std::string> List(std::string_view folder, size_t depth) override {
    return Before(folder).List(folder, depth);
  }

  std::function<void(std::string_view key, Moment)> hook;
  bool ignores_conditions = false;

 private:
  ObjectStore& Before(std::string_view key);

  const std::unique_ptr<ObjectStore> store_;
};

// An owner of partition 0 that does only what it is told to, on the caller's thread.
struct TestOwner {
  TestOwner(ReplicaOptions options, Log& log) : around(std::move(options), log) {}

  void FollowAll();
  // Throws kUnavailable unless it shows all before `offset`.
  std::shared_ptr<storage::Database> Reach(int64_t offset) { return follower.Reach(offset, 0, {}); }
  PartitionStatus status() const { return keeper.status(); }

  Surroundings around;
  Follower follower{around, 0};
  Keeper keeper{around, 0, follower, [] { return false; }};
};

// Returns the offset after it.
int64_t AppendRecord(Log& log, const Record& record, uint32_t partition = 0);

// Without the series of live windows.
std::unique_ptr<compute::Snapshot> OpenSamples(compute::Source& source);
inline storage::Contents SamplesOf(compute::Source& source) { return storage::ContentsOf(*OpenSamples(source)); }

// The rule `live` bins the metric `event` by `id`, and drops it.
storage::LiveRule TestLiveRule();
struct TestEvent {
  int id;
  int64_t time_ms;
  double value;
};
// One message of a stream.
SamplesRecord RecordOfEvents(const std::vector<TestEvent>& events, uint64_t position);
// By id and time.
using TestBins = std::map<std::pair<int, int64_t>, double>;
TestBins BinsOf(compute::Source& source, const std::string& metric);

}  // namespace kiln::cluster
