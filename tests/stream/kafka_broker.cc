#include "kafka_broker.h"

#include <absl/strings/match.h>
#include <fmt/format.h>

#include "base/error.h"
#include "stream/kafka_partition.h"

namespace kiln::end_to_end {
namespace {

constexpr int kKafkaTimeoutMs = 120'000;

constexpr std::string_view kKafkaProperties = R"(
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@{controller}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://{plain},SASL_SSL://{sasl},CONTROLLER://{controller}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config=\
  org.apache.kafka.common.security.plain.PlainLoginModule required user_kiln="{password}";
ssl.keystore.type=PEM
ssl.keystore.location={keys}
log.dirs={data}
log.cleaner.dedupe.buffer.size=2097152
log.retention.ms=-1
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=500
broker.session.timeout.ms=3000
broker.heartbeat.interval.ms=300
)";

void RequireKafka(rd_kafka_resp_err_t error) {
  if (error != RD_KAFKA_RESP_ERR_NO_ERROR) throw Error(ErrorKind::kInternal, rd_kafka_err2str(error));
}

stream::KafkaList ListOfOne(const std::string& topic, int partition, int64_t offset) {
  stream::KafkaList list(rd_kafka_topic_partition_list_new(1));
  rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), partition)->offset = offset;
  return list;
}

}  // namespace

KafkaBroker::KafkaBroker() {
  const std::string properties =
      Save("server.properties",
           fmt::format(kKafkaProperties, fmt::arg("controller", FreeAddress()), fmt::arg("plain", address_),
                       fmt::arg("sasl", secure_address()), fmt::arg("password", kPassword),
                       fmt::arg("keys", PathOf("keys.pem")), fmt::arg("data", PathOf("data"))));
  ChildProcess format(
      Java("kafka", {"kafka.tools.StorageTool", "format", "-t", "AAAAAAAAQAAAAAAAAAAAAg", "-c", properties}));
  if (format.Wait() != 0) throw Error(ErrorKind::kInternal, format.Errors());
  KafkaBroker::CrashAndRestart();
  producer_ = Connect(RD_KAFKA_PRODUCER);
}

void KafkaBroker::CrashAndRestart() {
  Launch(Java("kafka", {"kafka.Kafka", PathOf("server.properties")}),
         [&] { return absl::StrContains(Log(), "Kafka Server started"); });
}

// With an instance id, a restarted member need not wait for its old session to end.
Words KafkaBroker::Flags() const {
  return {"--kafka", address_, "--kafka-setting", "group.instance.id=one,topic.metadata.refresh.interval.ms=1000"};
}

KafkaBroker::Client KafkaBroker::Connect(rd_kafka_type_t type) {
  rd_kafka_conf_t* conf = rd_kafka_conf_new();
  const auto set = [&](const char* name, const char* value) {
    KILN_CHECK(rd_kafka_conf_set(conf, name, value, nullptr, 0) == RD_KAFKA_CONF_OK);
  };
  set("bootstrap.servers", address_.c_str());
  set("log_level", "0");
  set("reconnect.backoff.max.ms", "500");
  if (type == RD_KAFKA_PRODUCER) {
    set("enable.idempotence", "true");
    rd_kafka_conf_set_opaque(conf, &failed_messages_);
    rd_kafka_conf_set_dr_msg_cb(conf, [](rd_kafka_t* /*client*/, const rd_kafka_message_t* message, void* failed) {
      if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) ++*static_cast<size_t*>(failed);
    });
  } else {
    set("enable.partition.eof", "true");
    set("fetch.wait.max.ms", "10");
    set("group.id", "kiln");
    set("enable.auto.commit", "false");
  }
  Client client(rd_kafka_new(type, conf, nullptr, 0));
  KILN_CHECK(client != nullptr);
  return client;
}

stream::KafkaEvent KafkaBroker::Ask(const std::function<void(rd_kafka_queue_t*)>& request) {
  const stream::KafkaQueue queue(rd_kafka_queue_new(producer_.get()));
  request(queue.get());
  stream::KafkaEvent answer(rd_kafka_queue_poll(queue.get(), kKafkaTimeoutMs));
  KILN_CHECK(answer != nullptr);
  RequireKafka(rd_kafka_event_error(answer.get()));
  return answer;
}

void KafkaBroker::CreateTopic(const std::string& topic, int partitions) {
  Ask([&](rd_kafka_queue_t* queue) {
    rd_kafka_NewTopic_t* request = rd_kafka_NewTopic_new(topic.c_str(), partitions, 1, nullptr, 0);
    rd_kafka_CreateTopics(producer_.get(), &request, 1, nullptr, queue);
    rd_kafka_NewTopic_destroy(request);
  });
}

void KafkaBroker::DeleteTopic(const std::string& topic) {
  Ask([&](rd_kafka_queue_t* queue) {
    rd_kafka_DeleteTopic_t* request = rd_kafka_DeleteTopic_new(topic.c_str());
    rd_kafka_DeleteTopics(producer_.get(), &request, 1, nullptr, queue);
    rd_kafka_DeleteTopic_destroy(request);
  });
  producer_ = Connect(RD_KAFKA_PRODUCER);  // The old one would go on with its sequence numbers.
}

void KafkaBroker::DeleteBefore(const std::string& topic, int partition, int64_t offset) {
  Ask([&](rd_kafka_queue_t* queue) {
    rd_kafka_DeleteRecords_t* request = rd_kafka_DeleteRecords_new(ListOfOne(topic, partition, offset).get());
    rd_kafka_DeleteRecords(producer_.get(), &request, 1, nullptr, queue);
    rd_kafka_DeleteRecords_destroy(request);
  });
}

int64_t KafkaBroker::Committed(const std::string& topic, int partition) {
  const Client client = Connect(RD_KAFKA_CONSUMER);
  const stream::KafkaList list = ListOfOne(topic, partition, RD_KAFKA_OFFSET_INVALID);
  RequireKafka(rd_kafka_committed(client.get(), list.get(), kKafkaTimeoutMs));
  return list->elems[0].offset;
}

void KafkaBroker::Send(const std::string& topic, int partition, const stream::Message& message) {
  rd_kafka_headers_t* headers = rd_kafka_headers_new(0);
  for (const auto& [name, value] : message.headers) rd_kafka_header_add(headers, name.c_str(), -1, value.c_str(), -1);
  RequireKafka(rd_kafka_producev(producer_.get(), RD_KAFKA_V_TOPIC(topic.c_str()), RD_KAFKA_V_PARTITION(partition),
                                 RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
                                 RD_KAFKA_V_VALUE(const_cast<char*>(message.body.data()), message.body.size()),
                                 RD_KAFKA_V_KEY(message.key.data(), message.key.size()),
                                 RD_KAFKA_V_TIMESTAMP(message.time_ms), RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_END));
}

void KafkaBroker::Flush() {
  RequireKafka(rd_kafka_flush(producer_.get(), kKafkaTimeoutMs));
  KILN_CHECK(failed_messages_ == 0);
}

std::vector<stream::Message> KafkaBroker::Read(const std::string& topic, int partition) {
  const Client client = Connect(RD_KAFKA_CONSUMER);
  RequireKafka(rd_kafka_assign(client.get(), ListOfOne(topic, partition, RD_KAFKA_OFFSET_BEGINNING).get()));
  std::vector<stream::Message> messages;
  while (true) {
    const stream::KafkaMessage fetched(rd_kafka_consumer_poll(client.get(), kKafkaTimeoutMs));
    KILN_CHECK(fetched != nullptr);
    if (fetched->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) return messages;
    RequireKafka(fetched->err);
    messages.push_back(stream::MessageOf(*fetched));
  }
}

}  // namespace kiln::end_to_end
