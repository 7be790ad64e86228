#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "cluster/query/federation.h"
#include "cluster/replica/partition_status.h"

namespace kiln::cluster {

// What a node knows without asking another.
struct NodeReadings {
  std::string cluster;
  std::string node;
  std::string replica_set;
  bool is_in_touch = false;
  size_t disagreements = 0;
  std::vector<std::vector<Owner>> owners;
  std::vector<PartitionStatus> partitions;
  uint64_t appended_bytes = 0;
  FederationCounts queries;

  // In Prometheus's text format.
  std::string MetricsText() const;
};

}  // namespace kiln::cluster
