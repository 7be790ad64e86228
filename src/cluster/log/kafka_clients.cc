#include "cluster/log/kafka_clients.h"

#include <fmt/format.h>

#include "base/error.h"

namespace kiln::cluster {
namespace {

// One for all clients, so that an outage is not logged by each.
const std::shared_ptr<stream::Shared>& SharedByClients() {
  static const auto shared = std::make_shared<stream::Shared>();
  return shared;
}

}  // namespace

std::unique_ptr<stream::KafkaClient> NewKafkaClient(rd_kafka_type_t type, const KafkaCluster& cluster,
                                                    const ClientProperties& properties,
                                                    stream::KafkaClient::OnDelivery on_delivery) {
  stream::KafkaOptions options{.brokers = cluster.brokers};
  const auto add = [&](const KafkaProperties& added) {
    for (const auto& [name, value] : added) options.settings.push_back({name, value, "the cluster's Kafka settings"});
  };
  add({{"socket.nagle.disable", "true"}, {"socket.keepalive.enable", "true"}, {"reconnect.backoff.max.ms", "500"}});
  add(properties.usual);
  options.settings.insert(options.settings.end(), cluster.settings.begin(), cluster.settings.end());
  add({{"allow.auto.create.topics", "false"}});
  add(properties.fixed);
  return std::make_unique<stream::KafkaClient>(type, options, SharedByClients(), on_delivery);
}

TopicHandle OpenTopicHandle(rd_kafka_t* client, const std::string& topic) {
  TopicHandle handle(rd_kafka_topic_new(client, topic.c_str(), nullptr));
  if (!handle) {
    throw Error(ErrorKind::kBadInput,
                fmt::format("Kafka's settings do not suit {}: {}", topic, rd_kafka_err2str(rd_kafka_last_error())));
  }
  return handle;
}

void RefreshLeaders(rd_kafka_t* client, rd_kafka_topic_t* topic) {
  constexpr int kTimeoutMs = 500;
  const rd_kafka_metadata_t* metadata = nullptr;
  if (rd_kafka_metadata(client, 0, topic, &metadata, kTimeoutMs) == RD_KAFKA_RESP_ERR_NO_ERROR) {
    rd_kafka_metadata_destroy(metadata);
  }
}

void WarnOfKafka(std::string_view message) {
  SharedByClients()->metrics.NoteClientError(fmt::format("Kafka: {}", message));
}

}  // namespace kiln::cluster
