#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "cluster/log/memory_log.h"
#include "cluster/query/federation.h"
#include "cluster/query/wire.h"
#include "net/test_server.h"
#include "promql/testing/test_store.h"

namespace kiln::cluster {

// Federations on 127.0.0.1, over stores in RAM. A partition's replicas share one store, and a write goes straight to
// it, so only reading is under test.
class TestCluster : public Sink, public Roster {
 public:
  struct Shape {
    uint32_t partitions = 5;
    uint32_t replica_sets = 1;
    uint32_t nodes_per_set = 3;
    std::shared_ptr<compute::Accelerator> accelerator;
    std::vector<storage::LiveRule> live_rules;
    FederationOptions options;
  };

  class Node : public Holdings {
   public:
    Node(TestCluster& cluster, Owner owner);

    const Owner& owner() const { return owner_; }
    Federation& federation() { return *federation_; }
    // What it sends in place of its answer, if anything. An empty text leaves the asker waiting.
    using Fault = std::function<std::optional<std::string>(wire::Verb)>;
    void Plant(Fault fault);
    // From now on it has applied only so many entries of each partition.
    void StallAt(int64_t offset) { applied_ = offset; }

    std::shared_ptr<storage::Database> Reach(uint32_t partition, int64_t offset, int64_t wait_ms,
                                             const Interrupt& interrupt) override;

   private:
    std::string Handle(const std::string& request);

    TestCluster& cluster_;
    Owner owner_;
    std::atomic<int64_t> applied_ = INT64_MAX;
    std::mutex mutex_;
    Fault fault_;
    std::optional<Federation> federation_;
    net::TestServer server_;
  };

  explicit TestCluster(Shape shape);

  void Write(const Batch& batch) override;
  void Clear();
  void Flush();

  // Node i holds, in set i / nodes_per_set, the partitions that leave the same remainder as i.
  Node& node(size_t i) { return *nodes_[i]; }
  MemoryLog& log() { return log_; }
  // Of all nodes.
  uint64_t OpenSnapshots();

  std::vector<std::vector<Owner>> Owners() const override;
  std::vector<std::string> LiveRuleNames() const override;

 private:
  const Shape shape_;
  MemoryLog log_;
  std::vector<std::shared_ptr<promql::TestStore>> stores_;
  std::vector<std::unique_ptr<Node>> nodes_;
};

}  // namespace kiln::cluster
