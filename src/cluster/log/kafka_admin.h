#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/interrupt.h"
#include "cluster/log/kafka_clients.h"

namespace kiln::cluster {

struct TopicShape {
  std::string id;  // Differs if the topic is made anew, or gets more partitions.
  uint32_t partitions = 0;
  size_t replicas = 0;  // Of the partition with the fewest.
};

using TopicSettings = std::map<std::string, std::string>;

// Asks brokers questions, on connections that carry no fetch or append to wait behind. Each call tries once, for a few
// seconds, and then throws kUnavailable; or kBadInput if it is not allowed. Thread-safe.
class KafkaAdmin {
 public:
  explicit KafkaAdmin(const KafkaCluster& cluster);

  size_t CountBrokers(const Interrupt& interrupt);
  // Nothing if there is no such topic.
  std::optional<TopicShape> Describe(const std::string& topic, const Interrupt& interrupt);
  // Nothing if the brokers cannot tell, or may not.
  std::optional<TopicSettings> SettingsOf(const std::string& topic, const Interrupt& interrupt);
  // False if it exists.
  bool Create(const std::string& topic, const TopicShape& shape, const TopicSettings& settings,
              const Interrupt& interrupt);
  // The high watermarks. A leader that has not yet caught up with its predecessor's refuses to tell.
  std::vector<int64_t> ListEnds(const std::string& topic, uint32_t partitions, const Interrupt& interrupt);

  rd_kafka_t* client() const { return client_->get(); }

 private:
  using Request = std::function<void(const rd_kafka_AdminOptions_t*, rd_kafka_queue_t*)>;
  stream::KafkaEvent Ask(rd_kafka_admin_op_t operation, const Interrupt& interrupt, const Request& request);
  std::optional<int32_t> ControllerStandIn();

  const std::unique_ptr<stream::KafkaClient> client_;
  std::atomic<bool> has_seen_brokers_ = false;
  std::atomic<int32_t> stand_in_ = -1;
};

}  // namespace kiln::cluster
