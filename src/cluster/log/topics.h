#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "base/interrupt.h"
#include "cluster/log/kafka_admin.h"

namespace kiln::cluster {

struct TopicFacts {
  std::string name;
  TopicShape shape;
  bool is_compacted = false;
  int64_t retention_ms = 0;
  size_t batch_bytes_max = 0;  // Kafka's max.message.bytes.
};

// Each creates its topic if that is missing, and checks it. They throw as OpenKafkaLog does.
TopicFacts PrepareLogTopic(KafkaAdmin& admin, const KafkaCluster& cluster, const Interrupt& interrupt);
TopicFacts PrepareOwnersTopic(KafkaAdmin& admin, const KafkaCluster& cluster, const Interrupt& interrupt);

// The topic's retention, or 100 years if it has none.
int64_t RetentionIn(const TopicSettings& settings, int64_t unknown_ms);

}  // namespace kiln::cluster
