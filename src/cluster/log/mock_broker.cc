#include "cluster/log/mock_broker.h"

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#include "base/error.h"
#include "stream/kafka_client.h"

namespace kiln::cluster {

struct MockBroker::Parts {
  // The imitation belongs to a client, which has no other work.
  static rd_kafka_t* NewHost() {
    rd_kafka_conf_t* conf = rd_kafka_conf_new();
    rd_kafka_conf_set(conf, "log_level", "0", nullptr, 0);
    rd_kafka_t* host = rd_kafka_new(RD_KAFKA_PRODUCER, conf, nullptr, 0);
    KILN_CHECK(host != nullptr);
    return host;
  }

  std::unique_ptr<rd_kafka_t, stream::DestroyWith<rd_kafka_destroy>> host{NewHost()};
  std::unique_ptr<rd_kafka_mock_cluster_t, stream::DestroyWith<rd_kafka_mock_cluster_destroy>> mock{
      rd_kafka_mock_cluster_new(host.get(), 1)};
};

MockBroker::MockBroker(uint32_t partitions, const std::string& name)
    : parts_(std::make_unique<Parts>()),
      // It answers an idle fetch only when that times out, whatever arrives meanwhile.
      cluster_{.settings = {{"fetch.wait.max.ms", "10", "the mock broker"}}, .name = name, .partitions = partitions} {
  rd_kafka_mock_cluster_t* const mock = parts_->mock.get();
  if (mock == nullptr) throw Error(ErrorKind::kUnavailable, "cannot start a mock Kafka broker on 127.0.0.1");
  rd_kafka_mock_group_initial_rebalance_delay_ms(mock, 0);
  for (const auto& [topic, count] : {std::pair(cluster_.LogTopic(), partitions), {cluster_.OwnersTopic(), 1}}) {
    KILN_CHECK(rd_kafka_mock_topic_create(mock, topic.c_str(), static_cast<int>(count), 1) ==
               RD_KAFKA_RESP_ERR_NO_ERROR);
  }
  cluster_.brokers = rd_kafka_mock_cluster_bootstraps(mock);
}

MockBroker::~MockBroker() = default;

rd_kafka_mock_cluster_t* MockBroker::handle() const { return parts_->mock.get(); }

}  // namespace kiln::cluster
