#include "stream/kafka.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "ingest/text.h"
#include "stream/kafka_client.h"
#include "stream/kafka_partition.h"

namespace kiln::stream {
namespace {

using AdminOptions = std::unique_ptr<rd_kafka_AdminOptions_t, DestroyWith<rd_kafka_AdminOptions_destroy>>;

constexpr std::chrono::milliseconds kCommitInterval{250};
constexpr std::chrono::seconds kQuestionInterval{2};
constexpr int kQuestionTimeoutMs = 5000;
// How long a rebalance is held up, so that the next owner starts after what is being stored here.
constexpr std::chrono::seconds kHandOverWait{5};
constexpr std::chrono::seconds kRejoinPause{1};
constexpr size_t kTopicNameMax = 249;

std::span<rd_kafka_topic_partition_t> ItemsOf(const rd_kafka_topic_partition_list_t* list) {
  if (list == nullptr) return {};
  return {list->elems, static_cast<size_t>(list->cnt)};
}

// A request that is repeated, but never while one is unanswered.
struct Recurring {
  bool IsDue(Clock::time_point now, Clock::duration interval) const { return !is_open && now >= asked + interval; }
  void Ask() { *this = {Clock::now(), true}; }

  Clock::time_point asked;
  bool is_open = false;
};

class KafkaSource : public Source {
 public:
  explicit KafkaSource(const KafkaOptions& options)
      : options_(options), topics_(options.subscription.topics.begin(), options.subscription.topics.end()) {
    Connect();
    if (!options.subscription.dead_letter_topic.empty()) dead_letters_ = OpenKafkaDeadLetters(options, shared());
  }

  ~KafkaSource() override {
    for (const auto& [key, partition] : assigned_) partition->Release();
  }

  void Serve() override {
    if (Clock::now() < next_join_) return;
    if (!std::exchange(has_subscribed_, true)) Subscribe();
    ServeEvents();
    if (const std::optional<std::string> cause = client_->FatalError()) return StartAnew(*cause);
    const Clock::time_point now = Clock::now();
    if (assigned_.empty()) return;
    const bool is_in_doubt = std::ranges::any_of(
        assigned_, [&](const auto& entry) { return entry.second->in_doubt_since() > identities_.asked; });
    if (identities_.IsDue(now, is_in_doubt ? std::chrono::seconds(0) : kQuestionInterval)) AskIdentities();
    if (now < next_chores_) return;
    next_chores_ = now + std::chrono::milliseconds(20);
    if (commit_.IsDue(now, kCommitInterval)) Commit();
    if (end_offsets_.IsDue(now, kQuestionInterval)) AskEndOffsets();
    PublishLags();
  }

  std::span<const std::shared_ptr<Partition>> partitions() const override { return partitions_; }
  DeadLetters* dead_letters() override { return dead_letters_.get(); }

  void Close() override {
    is_closing_ = true;
    const Clock::time_point deadline = Clock::now() + kCloseTime;
    const auto serve_until = [&](const auto& is_done) {
      for (ServeEvents(); !is_done() && Clock::now() < deadline; ServeEvents()) {
        shared()->wakeup.WaitUntil(Clock::now() + std::chrono::milliseconds(10));
      }
    };
    Commit();
    serve_until([&] { return open_commits_ == 0; });
    if (const KafkaError error{rd_kafka_consumer_close_queue(client_->get(), group_queue_.get())}) return;
    serve_until([&] { return rd_kafka_consumer_closed(client_->get()) != 0; });
  }

 private:
  using Key = std::pair<std::string, int32_t>;

  void Warn(std::string_view what, std::string_view cause) {
    shared()->metrics.NoteClientError(fmt::format("Kafka: {}: {}", what, cause));
  }
  void Check(std::string_view what, rd_kafka_resp_err_t error) {
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR) Warn(what, rd_kafka_err2str(error));
  }
  void Check(std::string_view what, rd_kafka_error_t* error) {
    if (const KafkaError owned{error}) Warn(what, rd_kafka_error_string(error));
  }

  KafkaPartition* Find(const rd_kafka_topic_partition_t& item) {
    const auto found = assigned_.find({item.topic, item.partition});
    return found == assigned_.end() ? nullptr : found->second.get();
  }

  void Connect() {
    auto client = std::make_unique<KafkaClient>(RD_KAFKA_CONSUMER, options_, shared());
    rd_kafka_poll_set_consumer(client->get());
    group_queue_ = Watched(rd_kafka_queue_get_consumer(client->get()), *shared());
    answer_queue_ = Watched(rd_kafka_queue_new(client->get()), *shared());
    client_ = std::move(client);
  }

  // The next client reads on from the committed offsets, as after a crash.
  void StartAnew(std::string_view cause) {
    LogWarning(fmt::format("Kafka: joining the group again after: {}", cause));
    next_join_ = Clock::now() + kRejoinPause;
    for (const auto& [key, partition] : std::exchange(assigned_, {})) partition->Release();
    ListPartitions();
    revoked_.reset();
    open_commits_ = 0;
    commit_ = identities_ = end_offsets_ = {};
    try {
      Connect();
      has_subscribed_ = false;
    } catch (const Error& error) {
      Warn("cannot make a client", error.what());
    }
  }

  void Subscribe() {
    const KafkaList list(rd_kafka_topic_partition_list_new(0));
    for (const std::string& topic : topics_) {
      rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), RD_KAFKA_PARTITION_UA);
    }
    Check("cannot subscribe", rd_kafka_subscribe(client_->get(), list.get()));
  }

  void ServeEvents() {
    while (const KafkaEvent event{rd_kafka_queue_poll(answer_queue_.get(), 0)}) Handle(event.get());
    while (const KafkaEvent event{rd_kafka_queue_poll(group_queue_.get(), 0)}) Handle(event.get());
    if (revoked_ && MayHandOver()) HandOver();
  }

  void Handle(rd_kafka_event_t* event) {
    switch (rd_kafka_event_type(event)) {
      case RD_KAFKA_EVENT_REBALANCE:
        if (revoked_) HandOver();
        if (rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS) {
          return Assign(rd_kafka_event_topic_partition_list(event));
        }
        return Revoke(rd_kafka_event_topic_partition_list(event));
      case RD_KAFKA_EVENT_OFFSET_COMMIT:
        return TakeCommit(event);
      case RD_KAFKA_EVENT_DESCRIBETOPICS_RESULT:
        return TakeIdentities(event);
      case RD_KAFKA_EVENT_LISTOFFSETS_RESULT:
        return TakeEndOffsets(event);
      case RD_KAFKA_EVENT_ERROR:
        return Warn("error", rd_kafka_event_error_string(event));
      default:
        return;
    }
  }

  bool IsCooperative() const {
    const char* protocol = rd_kafka_rebalance_protocol(client_->get());
    return protocol != nullptr && std::string_view(protocol) == "COOPERATIVE";
  }

  void Open(const Key& key) {
    std::shared_ptr<KafkaPartition>& partition = assigned_[key];
    if (partition) partition->Release();
    partition = std::make_shared<KafkaPartition>(client_->get(), *shared(), flows_[key.first], key.first, key.second);
  }

  void ListPartitions() {
    partitions_.clear();
    for (const auto& [key, partition] : assigned_) partitions_.push_back(partition);
    PublishLags();
  }

  void Assign(const rd_kafka_topic_partition_list_t* list) {
    for (const rd_kafka_topic_partition_t& item : ItemsOf(list)) Open({item.topic, item.partition});
    if (IsCooperative()) {
      Check("cannot take partitions", rd_kafka_incremental_assign(client_->get(), list));
    } else {
      Check("cannot take partitions", rd_kafka_assign(client_->get(), list));
    }
    ListPartitions();
    LogInfo(fmt::format("Kafka: partitions assigned to this server: {}", assigned_.size()));
  }

  void Revoke(const rd_kafka_topic_partition_list_t* list) {
    revoked_.reset(list == nullptr ? rd_kafka_topic_partition_list_new(0) : rd_kafka_topic_partition_list_copy(list));
    hand_over_by_ = Clock::now() + kHandOverWait;
    for (const rd_kafka_topic_partition_t& item : ItemsOf(list)) {
      if (KafkaPartition* partition = Find(item)) partition->Release();
    }
  }

  bool MayHandOver() {
    return is_closing_ || Clock::now() >= hand_over_by_ ||
           std::ranges::all_of(ItemsOf(revoked_.get()), [&](const rd_kafka_topic_partition_t& item) {
             const KafkaPartition* partition = Find(item);
             return partition == nullptr || partition->IsSettled();
           });
  }

  // The library finishes a commit before it joins the group again.
  void HandOver() {
    const KafkaList list = std::move(revoked_);
    if (rd_kafka_assignment_lost(client_->get()) == 0) Commit();
    for (const rd_kafka_topic_partition_t& item : ItemsOf(list.get())) assigned_.erase({item.topic, item.partition});
    if (IsCooperative()) {
      Check("cannot give up partitions", rd_kafka_incremental_unassign(client_->get(), list.get()));
    } else {
      Check("cannot give up partitions", rd_kafka_assign(client_->get(), nullptr));
    }
    ListPartitions();
  }

  void Commit() {
    const KafkaList list(rd_kafka_topic_partition_list_new(0));
    for (const auto& [key, partition] : assigned_) {
      if (const std::optional<int64_t> offset = partition->Uncommitted()) {
        rd_kafka_topic_partition_list_add(list.get(), key.first.c_str(), key.second)->offset = *offset;
      }
    }
    if (list->cnt == 0) return;
    const rd_kafka_resp_err_t error =
        rd_kafka_commit_queue(client_->get(), list.get(), answer_queue_.get(), nullptr, nullptr);
    Check("cannot commit offsets", error);
    if (error == RD_KAFKA_RESP_ERR_NO_ERROR) ++open_commits_;
    commit_ = {Clock::now(), open_commits_ > 0};
  }

  void TakeCommit(rd_kafka_event_t* event) {
    commit_.is_open = --open_commits_ > 0;
    const rd_kafka_resp_err_t error = rd_kafka_event_error(event);
    if (error == RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS) return;
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR) return Check("cannot commit offsets", error);
    for (const rd_kafka_topic_partition_t& item : ItemsOf(rd_kafka_event_topic_partition_list(event))) {
      Check("cannot commit an offset", item.err);
      KafkaPartition* partition = Find(item);
      if (partition != nullptr && item.err == RD_KAFKA_RESP_ERR_NO_ERROR) partition->NoteCommitted(item.offset);
    }
  }

  AdminOptions OptionsFor(rd_kafka_admin_op_t operation) {
    AdminOptions options(rd_kafka_AdminOptions_new(client_->get(), operation));
    rd_kafka_AdminOptions_set_request_timeout(options.get(), kQuestionTimeoutMs, nullptr, 0);
    return options;
  }

  void AskIdentities() {
    std::vector<const char*> names;
    names.reserve(topics_.size());
    for (const std::string& topic : topics_) names.push_back(topic.c_str());
    const std::unique_ptr<rd_kafka_TopicCollection_t, DestroyWith<rd_kafka_TopicCollection_destroy>> collection(
        rd_kafka_TopicCollection_of_topic_names(names.data(), names.size()));
    identities_.Ask();
    rd_kafka_DescribeTopics(client_->get(), collection.get(), OptionsFor(RD_KAFKA_ADMIN_OP_DESCRIBETOPICS).get(),
                            answer_queue_.get());
  }

  void TakeIdentities(rd_kafka_event_t* event) {
    identities_.is_open = false;
    if (rd_kafka_event_error(event) != RD_KAFKA_RESP_ERR_NO_ERROR) {
      return Warn("cannot describe the topics", rd_kafka_event_error_string(event));
    }
    char* const text = rd_kafka_clusterid(client_->get(), 0);
    const std::string cluster_id = text == nullptr ? "" : text;
    rd_kafka_mem_free(client_->get(), text);
    size_t count = 0;
    const auto* const* topics =
        rd_kafka_DescribeTopics_result_topics(rd_kafka_event_DescribeTopics_result(event), &count);
    for (const rd_kafka_TopicDescription_t* topic : std::span(topics, count)) {
      if (rd_kafka_error_code(rd_kafka_TopicDescription_error(topic)) != RD_KAFKA_RESP_ERR_NO_ERROR) continue;
      const rd_kafka_Uuid_t* id = rd_kafka_TopicDescription_topic_id(topic);
      Identify(rd_kafka_TopicDescription_name(topic), cluster_id,
               fmt::format("{:016x}{:016x}", static_cast<uint64_t>(rd_kafka_Uuid_most_significant_bits(id)),
                           static_cast<uint64_t>(rd_kafka_Uuid_least_significant_bits(id))));
    }
  }

  void Identify(std::string_view topic, std::string_view cluster_id, std::string_view topic_id) {
    if (revoked_) return;
    const KafkaList renewed(rd_kafka_topic_partition_list_new(0));
    for (const auto& [key, partition] : assigned_) {
      if (key.first != topic || partition->Identify(cluster_id, topic_id, identities_.asked)) continue;
      rd_kafka_topic_partition_list_add(renewed.get(), key.first.c_str(), key.second)->offset =
          RD_KAFKA_OFFSET_BEGINNING;
      Open(key);
    }
    if (renewed->cnt == 0) return;
    shared()->metrics.NoteGap(fmt::format("topic {} was made anew, and is read from its start", topic));
    Check("cannot go back to the start", rd_kafka_seek_partitions(client_->get(), renewed.get(), 0));
    ListPartitions();
  }

  // Fetches tell them too, but a paused partition has none.
  void AskEndOffsets() {
    const KafkaList list(rd_kafka_topic_partition_list_new(0));
    for (const auto& [key, partition] : assigned_) {
      rd_kafka_topic_partition_list_add(list.get(), key.first.c_str(), key.second)->offset =
          RD_KAFKA_OFFSET_SPEC_LATEST;
    }
    end_offsets_.Ask();
    rd_kafka_ListOffsets(client_->get(), list.get(), OptionsFor(RD_KAFKA_ADMIN_OP_LISTOFFSETS).get(),
                         answer_queue_.get());
  }

  void TakeEndOffsets(rd_kafka_event_t* event) {
    end_offsets_.is_open = false;
    if (rd_kafka_event_error(event) != RD_KAFKA_RESP_ERR_NO_ERROR) return;
    size_t count = 0;
    const auto* const* answers = rd_kafka_ListOffsets_result_infos(rd_kafka_event_ListOffsets_result(event), &count);
    for (const rd_kafka_ListOffsetsResultInfo_t* answer : std::span(answers, count)) {
      const rd_kafka_topic_partition_t& item = *rd_kafka_ListOffsetsResultInfo_topic_partition(answer);
      KafkaPartition* partition = Find(item);
      if (partition != nullptr && item.err == RD_KAFKA_RESP_ERR_NO_ERROR) partition->SetEndOffset(item.offset);
    }
  }

  void PublishLags() {
    std::vector<Lag> lags;
    for (const auto& [key, partition] : assigned_) {
      if (const std::optional<uint64_t> lag = partition->LagMessages()) lags.push_back({key.first, key.second, *lag});
    }
    shared()->metrics.SetLags(std::move(lags));
  }

  const KafkaOptions options_;
  const std::set<std::string> topics_;
  std::unique_ptr<KafkaClient> client_;
  KafkaQueue group_queue_;
  KafkaQueue answer_queue_;
  std::unique_ptr<DeadLetters> dead_letters_;
  Clock::time_point next_join_;
  bool has_subscribed_ = false;
  bool is_closing_ = false;

  std::map<std::string, TopicFlow> flows_;
  std::map<Key, std::shared_ptr<KafkaPartition>> assigned_;
  std::vector<std::shared_ptr<Partition>> partitions_;
  KafkaList revoked_;  // While a rebalance waits for them.
  Clock::time_point hand_over_by_;

  Clock::time_point next_chores_;
  Recurring commit_;
  int open_commits_ = 0;
  Recurring identities_;
  Recurring end_offsets_;
};

}  // namespace

void CheckKafkaTopic(std::string_view name) {
  const auto is_allowed = [](char c) { return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-'; };
  if (!name.empty() && name.size() <= kTopicNameMax && std::ranges::all_of(name, is_allowed)) return;
  throw Error(ErrorKind::kBadInput,
              fmt::format("{} is no Kafka topic: a name has up to {} letters, digits, '.', '_' and '-'",
                          ingest::Excerpt(name), kTopicNameMax));
}

std::unique_ptr<Source> OpenKafka(const KafkaOptions& options) {
  const Subscription& subscription = options.subscription;
  std::ranges::for_each(subscription.topics, CheckKafkaTopic);
  if (!subscription.dead_letter_topic.empty()) CheckKafkaTopic(subscription.dead_letter_topic);
  if (std::ranges::count(subscription.topics, subscription.dead_letter_topic) > 0) {
    throw Error(ErrorKind::kBadInput, "the dead-letter topic cannot be one of those that are read");
  }
  return std::make_unique<KafkaSource>(options);
}

}  // namespace kiln::stream
