#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "cluster/log/kafka_cluster.h"

struct rd_kafka_mock_cluster_s;

namespace kiln::cluster {

// librdkafka's imitation of a broker, on 127.0.0.1 and in this process, with a cluster's topics. It is for benchmarks
// and tests: it keeps only the last few megabytes of each partition, in RAM.
class MockBroker {
 public:
  explicit MockBroker(uint32_t partitions, const std::string& name = "kiln");
  ~MockBroker();

  // Its address is in `brokers`. Other processes need `settings` too.
  const KafkaCluster& cluster() const { return cluster_; }
  // For rdkafka_mock.h, which can plant faults.
  rd_kafka_mock_cluster_s* handle() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
  KafkaCluster cluster_;
};

}  // namespace kiln::cluster
