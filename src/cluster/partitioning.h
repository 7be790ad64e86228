#pragma once

#include <cstdint>
#include <string_view>

namespace kiln::cluster {

inline constexpr uint32_t kClusterPartitionsMax = 1024;

// The partition of the series that have a label key. It never changes. It passes over the labels that PromQL drops with
// the metric's name, so series that an operator can make equal lie together; and it is independent of PartitionOf,
// which divides each of a cluster's partitions again.
uint32_t ClusterPartitionOf(std::string_view label_key, uint32_t partitions);

}  // namespace kiln::cluster
