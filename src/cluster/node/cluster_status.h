#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/node/reports.h"
#include "cluster/replica/partition_status.h"

namespace kiln::cluster {

inline constexpr std::string_view kStatusTopic = "status";

// A node's report on that topic.
struct SelfReport {
  std::string node;
  bool is_ready = false;
  std::string trouble;
  std::vector<PartitionStatus> partitions;  // Without their counters.
  // A digest for each thing that all nodes should have alike, such as "rule groups".
  std::map<std::string, std::string> traits;

  std::string Encode() const;
};

// What one node has learned by asking all.
class ClusterStatus {
 public:
  ClusterStatus(std::vector<Reports::Reply> replies, std::vector<std::vector<Owner>> owners);

  // Names the nodes that differ in a trait, in a sentence for each trait.
  std::vector<std::string> Disagreements() const;
  // Whether each replica set that has a running node serves every partition, and shares them evenly.
  bool IsSettled() const;
  // The `data` of /api/v1/status/cluster. `end_offsets` is empty if the log is out of reach.
  std::string Json(std::string_view cluster, std::string_view asking_node, std::span<const int64_t> end_offsets) const;

 private:
  struct Known {
    NodeStatus status;
    std::string error;
    std::optional<SelfReport> report;

    const PartitionStatus* Holding(uint32_t partition) const;
  };

  const Owner* AnnouncementOf(const Known& node, uint32_t partition) const;
  static std::string NodeJson(const Known& node);
  std::string PartitionJson(uint32_t partition, int64_t end_offset) const;

  std::vector<Known> nodes_;
  std::vector<std::vector<Owner>> owners_;
};

}  // namespace kiln::cluster
