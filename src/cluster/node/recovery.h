#pragma once

#include <cstdint>
#include <string>

#include "cluster/log/kafka_cluster.h"

// For an operator who accepts that entries of the log are gone. Both throw kBadInput if that is not the case at hand.
namespace kiln::cluster {

// Binds the shared store to a log that was made anew. It may be run again if it fails.
void ResumeOnNewLog(const KafkaCluster& kafka, const std::string& shared_store);

// Lets a partition go on from `offset` of the same log.
void ResumeAfterGap(const KafkaCluster& kafka, const std::string& shared_store, uint32_t partition, int64_t offset);

}  // namespace kiln::cluster
