#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "bench/child_server.h"
#include "cluster/log/mock_broker.h"
#include "model/history.h"

namespace kiln::bench {

// Real nodes, as children, each on an equal share of this process's cores. A folder is their shared store
// and librdkafka's mock their broker, so that the machine needs no other server. Not thread-safe.
class ChildCluster {
 public:
  // Returns once the nodes hold equal shares of `history`. `flags` go to each.
  ChildCluster(const Options& options, size_t nodes, const History& history, const std::vector<std::string>& flags);

  ChildServer& node(size_t i) { return *nodes_[i]; }
  size_t threads_per_node() const { return threads_per_node_; }
  // Of all nodes.
  double CpuSeconds() const;
  uint64_t OwnMetric(std::string_view name);

 private:
  void AwaitSettled();

  size_t threads_per_node_;
  TemporaryDirectory directory_;
  cluster::MockBroker broker_;
  std::vector<std::unique_ptr<ChildServer>> nodes_;
};

}  // namespace kiln::bench
