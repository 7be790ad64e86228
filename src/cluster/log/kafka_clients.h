#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cluster/log/kafka_cluster.h"
#include "stream/kafka_client.h"

// What all of a cluster's uses of librdkafka share.
namespace kiln::cluster {

using stream::Clock;
using KafkaProperties = std::vector<std::pair<std::string, std::string>>;
using TopicHandle = std::unique_ptr<rd_kafka_topic_t, stream::DestroyWith<rd_kafka_topic_destroy>>;

// A wait looks at its interrupt, or at whether to stop, this often.
inline constexpr std::chrono::milliseconds kWaitSlice{20};

struct ClientProperties {
  KafkaProperties usual;  // The user's settings win over these,
  KafkaProperties fixed;  // and these over the user's.
};

// Throws kBadInput if a setting is wrong. It does not wait for a broker.
std::unique_ptr<stream::KafkaClient> NewKafkaClient(rd_kafka_type_t type, const KafkaCluster& cluster,
                                                    const ClientProperties& properties,
                                                    stream::KafkaClient::OnDelivery on_delivery = nullptr);

// It must go before its client.
TopicHandle OpenTopicHandle(rd_kafka_t* client, const std::string& topic);
// Asks where the topic's partitions are now, which the client would else learn only by a timer. It gives up soon.
void RefreshLeaders(rd_kafka_t* client, rd_kafka_topic_t* topic);

inline std::span<rd_kafka_topic_partition_t> PartitionsIn(const rd_kafka_topic_partition_list_t* list) {
  return list == nullptr ? std::span<rd_kafka_topic_partition_t>() : std::span(list->elems, list->cnt);
}

// Logs without flooding.
void WarnOfKafka(std::string_view message);

}  // namespace kiln::cluster
