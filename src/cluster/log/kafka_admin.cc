#include "cluster/log/kafka_admin.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace kiln::cluster {
namespace {

constexpr int kAdminTimeoutMs = 5000;

template <auto destroy, typename T>
auto Owned(T* object) {
  KILN_CHECK(object != nullptr);
  return std::unique_ptr<T, stream::DestroyWith<destroy>>(object);
}

// `detail` may be null.
void RequireAnswer(std::string_view action, std::string_view topic, rd_kafka_resp_err_t error, const char* detail) {
  if (error == RD_KAFKA_RESP_ERR_NO_ERROR) return;
  const bool is_refused = error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
                          error == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED ||
                          error == RD_KAFKA_RESP_ERR_POLICY_VIOLATION || error == RD_KAFKA_RESP_ERR_INVALID_CONFIG ||
                          error == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION || error == RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE;
  throw Error(is_refused ? ErrorKind::kBadInput : ErrorKind::kUnavailable,
              fmt::format("Kafka cannot {} {}: {}", action, topic,
                          detail == nullptr || *detail == '\0' ? rd_kafka_err2str(error) : detail));
}

void RequireAnswer(std::string_view action, std::string_view topic, const stream::KafkaEvent& event) {
  RequireAnswer(action, topic, rd_kafka_event_error(event.get()), rd_kafka_event_error_string(event.get()));
}

}  // namespace

KafkaAdmin::KafkaAdmin(const KafkaCluster& cluster) : client_(NewKafkaClient(RD_KAFKA_PRODUCER, cluster, {})) {}

// Most questions go to the controller, and the library's mock broker names one that does not exist.
std::optional<int32_t> KafkaAdmin::ControllerStandIn() {
  constexpr int kTimeoutMs = 500;
  const rd_kafka_metadata_t* metadata = nullptr;
  if (!has_seen_brokers_ &&
      rd_kafka_metadata(client(), 0, nullptr, &metadata, kTimeoutMs) == RD_KAFKA_RESP_ERR_NO_ERROR) {
    if (metadata->broker_cnt == 1 && rd_kafka_controllerid(client(), 0) != metadata->brokers->id) {
      stand_in_ = metadata->brokers->id;
    }
    rd_kafka_metadata_destroy(metadata);
    has_seen_brokers_ = true;
  }
  return stand_in_ < 0 ? std::nullopt : std::optional<int32_t>(stand_in_);
}

stream::KafkaEvent KafkaAdmin::Ask(rd_kafka_admin_op_t operation, const Interrupt& interrupt, const Request& request) {
  const auto options = Owned<rd_kafka_AdminOptions_destroy>(rd_kafka_AdminOptions_new(client(), operation));
  rd_kafka_AdminOptions_set_request_timeout(options.get(), kAdminTimeoutMs, nullptr, 0);
  if (const std::optional<int32_t> broker = ControllerStandIn(); broker && operation != RD_KAFKA_ADMIN_OP_LISTOFFSETS) {
    rd_kafka_AdminOptions_set_broker(options.get(), *broker, nullptr, 0);
  }
  const stream::KafkaQueue queue(rd_kafka_queue_new(client()));
  request(options.get(), queue.get());
  rd_kafka_poll(client(), 0);  // Logs the client's errors, which would else pile up.
  while (true) {
    if (stream::KafkaEvent answer{rd_kafka_queue_poll(queue.get(), kWaitSlice.count())}) return answer;
    interrupt.Check();
  }
}

size_t KafkaAdmin::CountBrokers(const Interrupt& interrupt) {
  const stream::KafkaEvent answer = Ask(RD_KAFKA_ADMIN_OP_DESCRIBECLUSTER, interrupt, [&](auto* options, auto* queue) {
    rd_kafka_DescribeCluster(client(), options, queue);
  });
  RequireAnswer("list", "its brokers", answer);
  size_t count = 0;
  rd_kafka_DescribeCluster_result_nodes(rd_kafka_event_DescribeCluster_result(answer.get()), &count);
  return count;
}

std::optional<TopicShape> KafkaAdmin::Describe(const std::string& topic, const Interrupt& interrupt) {
  const char* name = topic.c_str();
  const auto names = Owned<rd_kafka_TopicCollection_destroy>(rd_kafka_TopicCollection_of_topic_names(&name, 1));
  const stream::KafkaEvent answer = Ask(RD_KAFKA_ADMIN_OP_DESCRIBETOPICS, interrupt, [&](auto* options, auto* queue) {
    rd_kafka_DescribeTopics(client(), names.get(), options, queue);
  });
  RequireAnswer("describe", topic, answer);
  size_t count = 0;
  const auto* const* described =
      rd_kafka_DescribeTopics_result_topics(rd_kafka_event_DescribeTopics_result(answer.get()), &count);
  KILN_CHECK(count == 1);
  const rd_kafka_resp_err_t error = rd_kafka_error_code(rd_kafka_TopicDescription_error(*described));
  if (error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) return std::nullopt;
  RequireAnswer("describe", topic, error, nullptr);

  const auto* const* partitions = rd_kafka_TopicDescription_partitions(*described, &count);
  const rd_kafka_Uuid_t* id = rd_kafka_TopicDescription_topic_id(*described);
  TopicShape shape = {fmt::format("{:016x}{:016x}/{}", static_cast<uint64_t>(rd_kafka_Uuid_most_significant_bits(id)),
                                  static_cast<uint64_t>(rd_kafka_Uuid_least_significant_bits(id)), count),
                      static_cast<uint32_t>(count), SIZE_MAX};
  for (const rd_kafka_TopicPartitionInfo_t* partition : std::span(partitions, count)) {
    size_t replicas = 0;
    rd_kafka_TopicPartitionInfo_replicas(partition, &replicas);
    shape.replicas = std::min(shape.replicas, replicas);
  }
  return shape;
}

std::optional<TopicSettings> KafkaAdmin::SettingsOf(const std::string& topic, const Interrupt& interrupt) {
  const auto asked =
      Owned<rd_kafka_ConfigResource_destroy>(rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.c_str()));
  const stream::KafkaEvent answer = Ask(RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, interrupt, [&](auto* options, auto* queue) {
    rd_kafka_ConfigResource_t* resource = asked.get();
    rd_kafka_DescribeConfigs(client(), &resource, 1, options, queue);
  });
  if (rd_kafka_event_error(answer.get()) == RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE) return std::nullopt;
  RequireAnswer("give the settings of", topic, answer);
  size_t count = 0;
  const auto* const* resources =
      rd_kafka_DescribeConfigs_result_resources(rd_kafka_event_DescribeConfigs_result(answer.get()), &count);
  KILN_CHECK(count == 1);
  const rd_kafka_resp_err_t error = rd_kafka_ConfigResource_error(*resources);
  if (error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) return std::nullopt;
  RequireAnswer("give the settings of", topic, error, rd_kafka_ConfigResource_error_string(*resources));
  TopicSettings settings;
  const auto* const* entries = rd_kafka_ConfigResource_configs(*resources, &count);
  for (const rd_kafka_ConfigEntry_t* entry : std::span(entries, count)) {
    if (const char* value = rd_kafka_ConfigEntry_value(entry)) settings[rd_kafka_ConfigEntry_name(entry)] = value;
  }
  return settings;
}

bool KafkaAdmin::Create(const std::string& topic, const TopicShape& shape, const TopicSettings& settings,
                        const Interrupt& interrupt) {
  const auto wanted = Owned<rd_kafka_NewTopic_destroy>(rd_kafka_NewTopic_new(
      topic.c_str(), static_cast<int>(shape.partitions), static_cast<int>(shape.replicas), nullptr, 0));
  for (const auto& [name, value] : settings) rd_kafka_NewTopic_set_config(wanted.get(), name.c_str(), value.c_str());
  const stream::KafkaEvent answer = Ask(RD_KAFKA_ADMIN_OP_CREATETOPICS, interrupt, [&](auto* options, auto* queue) {
    rd_kafka_NewTopic_t* request = wanted.get();
    rd_kafka_CreateTopics(client(), &request, 1, options, queue);
  });
  RequireAnswer("create", topic, answer);
  size_t count = 0;
  const auto* const* results =
      rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(answer.get()), &count);
  KILN_CHECK(count == 1);
  const rd_kafka_resp_err_t error = rd_kafka_topic_result_error(*results);
  if (error == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS) return false;
  RequireAnswer("create", topic, error, rd_kafka_topic_result_error_string(*results));
  return true;
}

std::vector<int64_t> KafkaAdmin::ListEnds(const std::string& topic, uint32_t partitions, const Interrupt& interrupt) {
  const stream::KafkaList asked(rd_kafka_topic_partition_list_new(static_cast<int>(partitions)));
  rd_kafka_topic_partition_list_add_range(asked.get(), topic.c_str(), 0, static_cast<int32_t>(partitions) - 1);
  for (rd_kafka_topic_partition_t& item : PartitionsIn(asked.get())) item.offset = RD_KAFKA_OFFSET_SPEC_LATEST;
  const stream::KafkaEvent answer = Ask(RD_KAFKA_ADMIN_OP_LISTOFFSETS, interrupt, [&](auto* options, auto* queue) {
    rd_kafka_ListOffsets(client(), asked.get(), options, queue);
  });
  RequireAnswer("tell the end of", topic, answer);
  std::vector<int64_t> ends(partitions, -1);
  size_t count = 0;
  const auto* const* infos = rd_kafka_ListOffsets_result_infos(rd_kafka_event_ListOffsets_result(answer.get()), &count);
  for (const rd_kafka_ListOffsetsResultInfo_t* info : std::span(infos, count)) {
    const rd_kafka_topic_partition_t& item = *rd_kafka_ListOffsetsResultInfo_topic_partition(info);
    RequireAnswer("tell the end of", topic, item.err, nullptr);
    ends.at(item.partition) = item.offset;
  }
  if (std::ranges::min(ends) < 0)
    RequireAnswer("tell the end of", topic, RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE, nullptr);
  return ends;
}

}  // namespace kiln::cluster
