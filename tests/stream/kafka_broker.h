#pragma once

#include <memory>

#include "broker.h"
#include "stream/kafka_client.h"

namespace kiln::end_to_end {

// After KILN_NEEDS_PEERS("kafka").
class KafkaBroker : public Broker {
 public:
  static constexpr std::string_view kPassword = "s3cret-word";  // Of the user `kiln` at secure_address.

  KafkaBroker();

  Words Flags() const override;
  void CreateTopic(const std::string& topic, int partitions) override;
  void Send(const std::string& topic, int partition, const stream::Message& message) override;
  void Flush() override;
  std::vector<stream::Message> Read(const std::string& topic, int partition) override;
  void CrashAndRestart() override;

  const std::string& address() const { return address_; }
  void DeleteTopic(const std::string& topic);
  void DeleteBefore(const std::string& topic, int partition, int64_t offset);
  // Of the group `kiln`. Negative if there is none.
  int64_t Committed(const std::string& topic, int partition);

 private:
  using Client = std::unique_ptr<rd_kafka_t, stream::DestroyWith<rd_kafka_destroy>>;

  Client Connect(rd_kafka_type_t type);
  // Makes an administrator's request, and waits for its answer.
  stream::KafkaEvent Ask(const std::function<void(rd_kafka_queue_t*)>& request);

  const std::string address_ = FreeAddress();
  size_t failed_messages_ = 0;
  Client producer_;
};

}  // namespace kiln::end_to_end
