#pragma once

#include <librdkafka/rdkafka.h>

#include <memory>
#include <optional>
#include <string>

#include "stream/kafka.h"

namespace kiln::stream {

template <auto destroy>
struct DestroyWith {
  void operator()(auto* object) const { destroy(object); }
};
using KafkaError = std::unique_ptr<rd_kafka_error_t, DestroyWith<rd_kafka_error_destroy>>;
using KafkaEvent = std::unique_ptr<rd_kafka_event_t, DestroyWith<rd_kafka_event_destroy>>;
using KafkaList = std::unique_ptr<rd_kafka_topic_partition_list_t, DestroyWith<rd_kafka_topic_partition_list_destroy>>;
using KafkaMessage = std::unique_ptr<rd_kafka_message_t, DestroyWith<rd_kafka_message_destroy>>;
using KafkaQueue = std::unique_ptr<rd_kafka_queue_t, DestroyWith<rd_kafka_queue_destroy>>;

// A consumer, or a producer, with Kiln's settings and then the user's. It logs to `shared`.
class KafkaClient {
 public:
  using OnDelivery = void (*)(rd_kafka_t*, const rd_kafka_message_t*, void* shared);

  // Throws as OpenKafka does. A producer without `on_delivery` counts its messages as dead letters.
  KafkaClient(rd_kafka_type_t type, const KafkaOptions& options, std::shared_ptr<Shared> shared,
              OnDelivery on_delivery = nullptr);
  KafkaClient(const KafkaClient&) = delete;
  KafkaClient& operator=(const KafkaClient&) = delete;
  // All of its queues, events and messages must be gone. It waits only briefly for the library's threads.
  ~KafkaClient();

  rd_kafka_t* get() const { return handle_; }
  // Why it has ended for good, if it has. A static member ends when it is fenced, which need not mean that another has
  // its id: a request with an outdated member id is enough, as when a broker returns after the session's end.
  std::optional<std::string> FatalError() const;

 private:
  std::shared_ptr<Shared> shared_;
  rd_kafka_t* handle_ = nullptr;
};

// A producer that outlives its clients' fatal errors, which an idempotent one can meet. Not thread-safe.
class KafkaProducer {
 public:
  // As KafkaClient's.
  KafkaProducer(KafkaOptions options, std::shared_ptr<Shared> shared, KafkaClient::OnDelivery on_delivery = nullptr);

  // Valid until the next call. A client that has ended first reports its messages, and is then replaced.
  rd_kafka_t* Client();

 private:
  const KafkaOptions options_;
  const std::shared_ptr<Shared> shared_;
  const KafkaClient::OnDelivery on_delivery_;
  std::unique_ptr<KafkaClient> client_;
};

// Throws as OpenKafka does.
std::unique_ptr<DeadLetters> OpenKafkaDeadLetters(const KafkaOptions& options, std::shared_ptr<Shared> shared);

}  // namespace kiln::stream
