#include <fmt/format.h>

#include <array>
#include <optional>
#include <utility>

#include "agent/destination.h"
#include "stream/kafka_client.h"

namespace kiln::agent {
namespace {

using Receipt = std::optional<rd_kafka_resp_err_t>;

// It is called from rd_kafka_poll.
void FillReceipt(rd_kafka_t* /*client*/, const rd_kafka_message_t* message, void* /*shared*/) {
  *static_cast<Receipt*>(message->_private) = message->err;
}

stream::KafkaOptions WithProducerSettings(stream::KafkaOptions options) {
  // The spool does the waiting and the gathering.
  options.settings.insert(options.settings.begin(),
                          {{"message.timeout.ms", "15000", "the agent"}, {"linger.ms", "0", "the agent"}});
  return options;
}

class KafkaDestination : public Destination {
 public:
  KafkaDestination(const stream::KafkaOptions& options, std::string key)
      : brokers_(options.brokers),
        topic_(options.subscription.topics.at(0)),
        key_(std::move(key)),
        producer_(WithProducerSettings(options), std::make_shared<stream::Shared>(), FillReceipt) {
    stream::CheckKafkaTopic(topic_);
  }

  std::string name() const override { return fmt::format("the topic {} at {}", topic_, brokers_); }

  Answer Send(const std::string& body, const std::stop_token& stop) override {
    if (has_gone_unanswered_) return {Outcome::kAway, "stopped"};
    constexpr std::string_view kType = "application/x-protobuf";
    const std::array<rd_kafka_vu_t, 6> fields = {{
        {RD_KAFKA_VTYPE_TOPIC, {.cstr = topic_.c_str()}},
        {RD_KAFKA_VTYPE_MSGFLAGS, {.i = RD_KAFKA_MSG_F_COPY}},
        {RD_KAFKA_VTYPE_VALUE, {.mem = {const_cast<char*>(body.data()), body.size()}}},
        {RD_KAFKA_VTYPE_KEY, {.mem = {key_.data(), key_.size()}}},
        {RD_KAFKA_VTYPE_HEADER, {.header = {"content-type", kType.data(), std::ssize(kType)}}},
        {RD_KAFKA_VTYPE_OPAQUE, {.ptr = &receipt_}},
    }};
    rd_kafka_t* const client = producer_.Client();
    receipt_.reset();
    if (const stream::KafkaError error{rd_kafka_produceva(client, fields.data(), fields.size())}) {
      receipt_ = rd_kafka_error_code(error.get());
    }
    while (!receipt_ && !stop.stop_requested()) rd_kafka_poll(client, kPollMs);
    has_gone_unanswered_ = !receipt_;
    if (!receipt_) return {Outcome::kAway, "stopped"};
    if (*receipt_ == RD_KAFKA_RESP_ERR_NO_ERROR) return {};
    const bool is_refused =
        *receipt_ == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE || *receipt_ == RD_KAFKA_RESP_ERR_INVALID_RECORD;
    return {is_refused ? Outcome::kRefused : Outcome::kAway, rd_kafka_err2str(*receipt_)};
  }

 private:
  static constexpr int kPollMs = 100;

  const std::string brokers_;
  const std::string topic_;
  std::string key_;
  Receipt receipt_;
  bool has_gone_unanswered_ = false;  // Then that message's receipt would pass for the next one's.
  stream::KafkaProducer producer_;
};

}  // namespace

std::unique_ptr<Destination> OpenKafkaDestination(const stream::KafkaOptions& options, std::string key) {
  return std::make_unique<KafkaDestination>(options, std::move(key));
}

}  // namespace kiln::agent
