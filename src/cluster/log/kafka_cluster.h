#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/time.h"
#include "stream/kafka_settings.h"

namespace kiln::cluster {

inline constexpr uint32_t kUsualClusterPartitions = 16;

// Where a cluster's topics and groups are.
struct KafkaCluster {
  std::string brokers;  // "host:port,host:port"
  // For every client, as for TLS and SASL. Those on which the cluster relies, such as `acks`, are passed over.
  std::vector<stream::KafkaSetting> settings;
  std::string name = "kiln";  // Its topics and groups start with this and a dot.

  // 0 takes what the log has, or kUsualClusterPartitions for a new one. Another number must be the log's.
  uint32_t partitions = 0;
  int64_t retention_ms = kDayMs;  // Counts only when the log is created.
  // How long a call waits for brokers that are out of reach, before it throws kUnavailable.
  int64_t patience_ms = 30'000;

  std::string LogTopic() const { return name + ".log"; }
  std::string OwnersTopic() const { return name + ".owners"; }
};

}  // namespace kiln::cluster
