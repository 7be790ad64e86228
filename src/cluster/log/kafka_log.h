#pragma once

#include <memory>

#include "base/interrupt.h"
#include "cluster/log.h"
#include "cluster/log/kafka_cluster.h"

namespace kiln::cluster {

// Creates the cluster's topics if they are missing. Throws kBadInput if a setting is wrong or a topic is unfit, and
// kUnavailable if no broker answers in time. Once the topic is found to have been made anew, all use throws kCorrupt.
std::unique_ptr<Log> OpenKafkaLog(const KafkaCluster& cluster, const Interrupt& interrupt = {});

}  // namespace kiln::cluster
