#include "cluster/log/topic_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <condition_variable>
#include <utility>

#include "base/error.h"

namespace kiln::cluster {
namespace {

// What has become of one call's messages. It may outlive the call.
struct AppendOutcome {
  explicit AppendOutcome(size_t messages) : offsets(messages), unreported(messages) {}

  std::mutex mutex;
  std::condition_variable settled;
  std::vector<int64_t> offsets;
  size_t unreported;
  rd_kafka_resp_err_t error = RD_KAFKA_RESP_ERR_NO_ERROR;
};

// Travels with a message.
struct AppendTicket {
  std::shared_ptr<AppendOutcome> outcome;
  size_t position;
};

void TakeReport(rd_kafka_t* /*client*/, const rd_kafka_message_t* message, void* /*shared*/) {
  const std::unique_ptr<AppendTicket> ticket(static_cast<AppendTicket*>(message->_private));
  AppendOutcome& outcome = *ticket->outcome;
  const std::lock_guard lock(outcome.mutex);
  outcome.offsets[ticket->position] = message->offset;
  if (outcome.error == RD_KAFKA_RESP_ERR_NO_ERROR) outcome.error = message->err;
  if (--outcome.unreported == 0 || outcome.error != RD_KAFKA_RESP_ERR_NO_ERROR) outcome.settled.notify_one();
}

}  // namespace

struct TopicWriter::Producer {
  Producer(std::unique_ptr<stream::KafkaClient> opened, const std::string& name)
      : client(std::move(opened)), topic(OpenTopicHandle(client->get(), name)) {
    RefreshLeaders(client->get(), topic.get());
  }
  // Only its report frees a ticket.
  ~Producer() {
    constexpr int kReportsTimeoutMs = 500;
    rd_kafka_purge(client->get(), RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT | RD_KAFKA_PURGE_F_NON_BLOCKING);
    rd_kafka_flush(client->get(), kReportsTimeoutMs);
  }

  rd_kafka_resp_err_t Send(const KeyedMessage& message, AppendTicket ticket) const {
    auto owned = std::make_unique<AppendTicket>(std::move(ticket));
    char* const value = message.value.empty() ? nullptr : const_cast<char*>(message.value.data());
    if (rd_kafka_produce(topic.get(), static_cast<int32_t>(message.partition), RD_KAFKA_MSG_F_COPY, value,
                         message.value.size(), message.key.data(), message.key.size(), owned.get()) != 0) {
      return rd_kafka_last_error();
    }
    std::ignore = owned.release();  // The message has it now.
    return RD_KAFKA_RESP_ERR_NO_ERROR;
  }

  const std::unique_ptr<stream::KafkaClient> client;
  const TopicHandle topic;
};

TopicWriter::TopicWriter(KafkaCluster cluster, TopicFacts facts)
    : cluster_(std::move(cluster)), facts_(std::move(facts)), serving_([this] { ServeReports(); }) {}

TopicWriter::~TopicWriter() {
  is_stopping_ = true;
  serving_.join();
}

std::shared_ptr<TopicWriter::Producer> TopicWriter::NewProducer() const {
  const ClientProperties properties = {.usual = {{"linger.ms", "0"}, {"queue.buffering.max.kbytes", "262144"}},
                                       .fixed = {{"enable.idempotence", "true"},
                                                 {"acks", "all"},
                                                 {"delivery.report.only.error", "false"},
                                                 {"message.timeout.ms", std::to_string(cluster_.patience_ms)},
                                                 {"message.max.bytes", std::to_string(facts_.batch_bytes_max)},
                                                 {"batch.size", std::to_string(value_bytes_max())}}};
  return std::make_shared<Producer>(NewKafkaClient(RD_KAFKA_PRODUCER, cluster_, properties, TakeReport), facts_.name);
}

std::shared_ptr<TopicWriter::Producer> TopicWriter::producer() const {
  const std::lock_guard lock(mutex_);
  return producer_;
}

// A producer that can no longer vouch for its order fails its messages and ends. Another takes the later ones.
void TopicWriter::ServeReports() {
  while (!is_stopping_) {
    const std::shared_ptr<Producer> served = producer();
    rd_kafka_poll(served->client->get(), 5 * kWaitSlice.count());
    const std::optional<std::string> cause = served->client->FatalError();
    if (!cause) continue;
    WarnOfKafka(fmt::format("the producer for {} starts again: {}", facts_.name, *cause));
    try {
      std::shared_ptr<Producer> next = NewProducer();
      const std::lock_guard lock(mutex_);
      producer_ = std::move(next);
    } catch (const Error& error) {
      WarnOfKafka(error.what());
    }
  }
}

std::vector<int64_t> TopicWriter::Append(std::span<const KeyedMessage> messages, const Interrupt& interrupt) {
  constexpr int kRepeatsMax = 3;
  std::vector<int64_t> offsets = AppendOnce(messages, interrupt);
  for (size_t i = 0; i < messages.size(); ++i) {
    for (int repeats = 0; offsets[i] < 0; ++repeats) {
      if (repeats == kRepeatsMax) {
        throw Error(ErrorKind::kUnavailable, fmt::format("Kafka does not say where a write to {} lies", facts_.name));
      }
      offsets[i] = AppendOnce(messages.subspan(i, 1), interrupt).front();
    }
  }
  return offsets;
}

std::vector<int64_t> TopicWriter::AppendOnce(std::span<const KeyedMessage> messages, const Interrupt& interrupt) {
  for (const KeyedMessage& message : messages) {
    KILN_CHECK(message.partition < facts_.shape.partitions);
    if (message.value.size() <= value_bytes_max() && message.key.size() <= kEnvelopeBytes / 2) continue;
    throw Error(
        ErrorKind::kLimitExceeded,
        fmt::format("a message of {} bytes with a key of {} is too long for the Kafka topic {}, which takes {} "
                    "and {}; raise its max.message.bytes",
                    message.value.size(), message.key.size(), facts_.name, value_bytes_max(), kEnvelopeBytes / 2));
  }
  const auto fail = [&](rd_kafka_resp_err_t error) {
    throw Error(ErrorKind::kUnavailable,
                fmt::format("Kafka has not confirmed a write to {}: {}", facts_.name, rd_kafka_err2str(error)));
  };
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(cluster_.patience_ms);
  const auto outcome = std::make_shared<AppendOutcome>(messages.size());
  const std::shared_ptr<Producer> sender = producer();
  for (size_t i = 0; i < messages.size();) {
    const rd_kafka_resp_err_t error = sender->Send(messages[i], {outcome, i});
    if (error == RD_KAFKA_RESP_ERR_NO_ERROR) {
      ++i;
      continue;
    }
    if (error != RD_KAFKA_RESP_ERR__QUEUE_FULL || Clock::now() >= deadline) fail(error);
    std::this_thread::sleep_for(kWaitSlice);
    interrupt.Check();
  }
  while (true) {
    {
      std::unique_lock lock(outcome->mutex);
      outcome->settled.wait_for(
          lock, kWaitSlice, [&] { return outcome->unreported == 0 || outcome->error != RD_KAFKA_RESP_ERR_NO_ERROR; });
      if (outcome->error != RD_KAFKA_RESP_ERR_NO_ERROR) fail(outcome->error);
      if (outcome->unreported == 0) return outcome->offsets;
    }
    if (Clock::now() >= deadline) fail(RD_KAFKA_RESP_ERR__MSG_TIMED_OUT);
    interrupt.Check();
  }
}

}  // namespace kiln::cluster
