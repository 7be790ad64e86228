#include "stream/pulsar.h"

#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <optional>
#include <random>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "ingest/text.h"
#include "stream/pulsar_client.h"

namespace kiln::stream {
namespace {

constexpr std::chrono::seconds kPulsarChoreInterval{1};
constexpr std::chrono::seconds kNewPartitionsInterval{10};
constexpr int kReceiverQueueEntries = 200;
constexpr int kBatchIndexBits = 24;

// Only a persistent topic gives its messages positions.
std::string FullTopicName(std::string_view name) {
  std::string_view rest = name;
  const bool has_domain = ingest::Take(rest, "persistent://");
  const std::string path =
      has_domain || absl::StrContains(rest, '/') ? std::string(rest) : fmt::format("public/default/{}", rest);
  const std::vector<std::string_view> parts = absl::StrSplit(path, '/');
  if (parts.size() == 3 && std::ranges::none_of(parts, &std::string_view::empty)) return "persistent://" + path;
  throw Error(ErrorKind::kBadInput,
              fmt::format("{} is no persistent Pulsar topic; give NAME or persistent://TENANT/NAMESPACE/NAME",
                          ingest::Excerpt(name)));
}

// A message that is not part of a batch has the index -1.
StreamPosition PositionOf(const pulsar::MessageId& id) {
  return {static_cast<uint64_t>(id.ledgerId()),
          static_cast<uint64_t>(id.entryId()) << kBatchIndexBits | static_cast<uint32_t>(id.batchIndex() + 1)};
}

// Tells whether the broker has chosen this consumer of a partition, or another.
class FailoverListener : public pulsar::ConsumerEventListener {
 public:
  void becameActive(pulsar::Consumer /*consumer*/, int /*partition*/) override { is_active = true; }
  void becameInactive(pulsar::Consumer /*consumer*/, int /*partition*/) override { is_active = false; }

  std::atomic<bool> is_active = true;
};

// The broker deals partitions to the members in the order of their names, so each needs the same name in all.
struct Member {
  std::string subscription;
  std::string name = fmt::format("kiln-{:08x}", std::random_device()());
};

class PulsarPartition : public Partition {
 public:
  // `name` is the full name of the partition's own topic.
  PulsarPartition(std::string topic, int32_t number, std::string name, Member member,
                  const std::shared_ptr<Shared>& shared)
      : Partition(std::move(topic), number),
        name_(std::move(name)),
        member_(std::move(member)),
        // A cluster never uses a ledger's number again, so positions go on rising in a topic that is made anew.
        stream_name_(fmt::format("pulsar/{}/{}", member_.subscription, name_)),
        metrics_(shared->metrics),
        mailbox_({shared, &shared->wakeup}) {}

  std::string Offset(StreamPosition position) const override {
    const int64_t index = static_cast<int64_t>(position.low & ((1 << kBatchIndexBits) - 1)) - 1;
    const std::string entry = fmt::format("{}:{}", position.high, position.low >> kBatchIndexBits);
    return index < 0 ? entry : fmt::format("{}:{}", entry, index);
  }

  const Message* Peek() override {
    if (!head_ && (is_receiving_ || !consumer_)) mailbox_.Serve();
    if (!head_ && !is_receiving_ && consumer_) Receive();
    return head_ ? &*head_ : nullptr;
  }
  Message Take() override { return *std::exchange(head_, std::nullopt); }

  bool IsBehind() override {
    if (!failover_->is_active) return false;
    if (!received_) return backlog_ != 0;
    return last_ &&
           std::pair(received_->ledgerId(), received_->entryId()) < std::pair(last_->ledgerId(), last_->entryId());
  }

  const std::string& StreamName() const override { return stream_name_; }

  // If this is lost, the broker delivers the messages again, and they are acknowledged again.
  void Acknowledge(const Message& message) override {
    if (!consumer_) return;
    consumer_->acknowledgeCumulativeAsync(std::any_cast<pulsar::MessageId>(message.receipt), [](pulsar::Result) {});
  }

  void DoChores(pulsar::Client& client) {
    mailbox_.Serve();
    if (open_questions_ > 0) return;
    if (!consumer_) return Subscribe(client);
    if (consumer_->isConnected()) AskForLag();
  }

  std::optional<uint64_t> backlog() const { return failover_->is_active ? backlog_ : std::nullopt; }

 private:
  void Subscribe(pulsar::Client& client) {
    pulsar::ConsumerConfiguration configuration;
    configuration.setConsumerType(pulsar::ConsumerFailover).setConsumerEventListener(failover_);
    configuration.setConsumerName(member_.name);
    configuration.setSubscriptionInitialPosition(pulsar::InitialPositionEarliest);
    configuration.setReceiverQueueSize(kReceiverQueueEntries);
    configuration.setAckGroupingTimeMs(0);
    configuration.setBrokerConsumerStatsCacheTimeInMs(0);
    ++open_questions_;
    client.subscribeAsync(name_, member_.subscription, configuration,
                          mailbox_.To([this](pulsar::Result result, const pulsar::Consumer& consumer) {
                            --open_questions_;
                            if (result != pulsar::ResultOk) return Warn("subscribe to", result);
                            LogInfo("Pulsar: subscribed to " + name_);
                            consumer_ = consumer;
                            AskForLag();
                          }));
  }

  void AskForLag() {
    open_questions_ += 2;
    consumer_->getBrokerConsumerStatsAsync(
        mailbox_.To([this](pulsar::Result result, const pulsar::BrokerConsumerStats& stats) {
          --open_questions_;
          if (result == pulsar::ResultOk) backlog_ = stats.getMsgBacklog();
        }));
    consumer_->getLastMessageIdAsync(mailbox_.To([this](pulsar::Result result, const pulsar::MessageId& id) {
      --open_questions_;
      if (result == pulsar::ResultOk) last_ = id;
    }));
  }

  void Receive() {
    if (pulsar::Message message; consumer_->receive(message, 0) == pulsar::ResultOk) return Keep(message);
    is_receiving_ = true;
    consumer_->receiveAsync(mailbox_.To([this](pulsar::Result result, const pulsar::Message& message) {
      is_receiving_ = false;
      if (result == pulsar::ResultOk) return Keep(message);
      Warn("receive from", result);
      std::exchange(consumer_, std::nullopt)->closeAsync([](pulsar::Result) {});
    }));
  }

  void Keep(const pulsar::Message& message) {
    const uint64_t time_ms =
        message.getEventTimestamp() != 0 ? message.getEventTimestamp() : message.getPublishTimestamp();
    received_ = message.getMessageId();
    head_ = {.body = {static_cast<const char*>(message.getData()), message.getLength()},
             .key = message.getPartitionKey(),
             .headers = {message.getProperties().begin(), message.getProperties().end()},
             .time_ms = static_cast<int64_t>(time_ms),
             .position = PositionOf(*received_),
             .receipt = *received_};
  }

  void Warn(std::string_view action, pulsar::Result result) {
    metrics_.NoteClientError(fmt::format("Pulsar: cannot {} {}: {}", action, name_, pulsar::strResult(result)));
  }

  const std::string name_;
  const Member member_;
  const std::string stream_name_;
  const std::shared_ptr<FailoverListener> failover_ = std::make_shared<FailoverListener>();
  Metrics& metrics_;
  Mailbox mailbox_;
  std::optional<pulsar::Consumer> consumer_;
  int open_questions_ = 0;
  bool is_receiving_ = false;
  std::optional<Message> head_;
  std::optional<pulsar::MessageId> received_;
  std::optional<pulsar::MessageId> last_;  // Of the topic, when the broker was last asked.
  std::optional<uint64_t> backlog_;
};

// It has a consumer for each partition, since one for all would mix them in any order, and not tell their lags.
class PulsarSource : public Source {
 public:
  explicit PulsarSource(const PulsarOptions& options)
      : member_{options.subscription.group}, client_(MakePulsarClient(options, shared())) {
    for (const std::string& name : options.subscription.topics) topics_.emplace(FullTopicName(name), Topic{name});
    if (options.subscription.dead_letter_topic.empty()) return;
    std::string dead_letter_topic = FullTopicName(options.subscription.dead_letter_topic);
    if (topics_.contains(dead_letter_topic)) {
      throw Error(ErrorKind::kBadInput, "the dead-letter topic cannot be one of those that are read");
    }
    dead_letters_ = OpenPulsarDeadLetters(client_, std::move(dead_letter_topic), shared());
  }

  ~PulsarSource() override { client_.shutdown(); }

  void Serve() override {
    mailbox_.Serve();
    const Clock::time_point now = Clock::now();
    if (now < next_chores_) return;
    next_chores_ = now + kPulsarChoreInterval;
    for (auto& [name, topic] : topics_) {
      if (now >= topic.next_lookup) LookUp(name, topic);
    }
    std::vector<Lag> lags;
    for (const auto& [name, partition] : by_name_) {
      partition->DoChores(client_);
      if (const std::optional<uint64_t> lag = partition->backlog())
        lags.push_back({partition->topic(), partition->number(), *lag});
    }
    shared()->metrics.SetLags(std::move(lags));
  }

  std::span<const std::shared_ptr<Partition>> partitions() const override { return partitions_; }
  DeadLetters* dead_letters() override { return dead_letters_.get(); }

  void Close() override {
    client_.closeAsync(mailbox_.To([this](pulsar::Result /*result*/) { is_closed_ = true; }));
    const Clock::time_point deadline = Clock::now() + kCloseTime;
    for (mailbox_.Serve(); !is_closed_ && Clock::now() < deadline; mailbox_.Serve())
      shared()->wakeup.WaitUntil(deadline);
  }

 private:
  struct Topic {
    std::string given_name;
    Clock::time_point next_lookup;
  };

  void LookUp(const std::string& name, Topic& topic) {
    topic.next_lookup = Clock::time_point::max();
    client_.getPartitionsForTopicAsync(
        name, mailbox_.To([this, &topic](pulsar::Result result, const std::vector<std::string>& partitions) {
          topic.next_lookup = Clock::now();
          if (result != pulsar::ResultOk) {
            // The client does not pass on why a broker turned it away.
            const char* hint = result == pulsar::ResultConnectError ? "; check the token and the certificates" : "";
            return shared()->metrics.NoteClientError(
                fmt::format("Pulsar: cannot look up {}: {}{}", topic.given_name, pulsar::strResult(result), hint));
          }
          topic.next_lookup += kNewPartitionsInterval;
          for (size_t i = 0; i < partitions.size(); ++i) Add(topic, static_cast<int32_t>(i), partitions[i]);
        }));
  }

  void Add(const Topic& topic, int32_t number, const std::string& name) {
    std::shared_ptr<PulsarPartition>& partition = by_name_[name];
    if (partition) return;
    partition = std::make_shared<PulsarPartition>(topic.given_name, number, name, member_, shared());
    partitions_.push_back(partition);
    partition->DoChores(client_);
  }

  const Member member_;
  pulsar::Client client_;
  Mailbox mailbox_{{shared(), &shared()->wakeup}};
  std::unique_ptr<DeadLetters> dead_letters_;
  std::map<std::string, Topic> topics_;  // Both by their full names.
  std::map<std::string, std::shared_ptr<PulsarPartition>> by_name_;
  std::vector<std::shared_ptr<Partition>> partitions_;
  Clock::time_point next_chores_;
  bool is_closed_ = false;
};

}  // namespace

std::unique_ptr<Source> OpenPulsar(const PulsarOptions& options) { return std::make_unique<PulsarSource>(options); }

}  // namespace kiln::stream
