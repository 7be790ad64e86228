#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <thread>
#include <vector>

#include "base/interrupt.h"
#include "cluster/log/topics.h"

namespace kiln::cluster {

// Borrows its bytes.
struct KeyedMessage {
  uint32_t partition = 0;
  std::string_view key;
  std::string_view value;  // On a compacted topic, an empty one removes the key.
};

// An idempotent producer for one topic. Thread-safe.
class TopicWriter {
 public:
  // Of a message, this much is left for its key and for Kafka.
  static constexpr size_t kEnvelopeBytes = 4096;

  TopicWriter(KafkaCluster cluster, TopicFacts facts);
  ~TopicWriter();

  size_t value_bytes_max() const { return facts_.batch_bytes_max - kEnvelopeBytes; }

  // As Log's. Both throw kLimitExceeded, and send nothing, if a message is too long. The first gives a negative offset
  // where Kafka confirms a message without saying where it lies, which it may do after a retry.
  std::vector<int64_t> AppendOnce(std::span<const KeyedMessage> messages, const Interrupt& interrupt);
  std::vector<int64_t> Append(std::span<const KeyedMessage> messages, const Interrupt& interrupt);

 private:
  struct Producer;

  std::shared_ptr<Producer> NewProducer() const;
  std::shared_ptr<Producer> producer() const;
  void ServeReports();

  const KafkaCluster cluster_;
  const TopicFacts facts_;
  mutable std::mutex mutex_;  // Guards the pointer.
  std::shared_ptr<Producer> producer_ = NewProducer();
  std::atomic<bool> is_stopping_ = false;
  std::thread serving_;
};

}  // namespace kiln::cluster
