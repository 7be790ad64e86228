#include "cluster/log/group_member.h"

#include <fmt/format.h>

#include <algorithm>
#include <ctime>
#include <utility>

#include "base/error.h"

namespace kiln::cluster {
namespace {

constexpr std::chrono::seconds kGroupCloseTime{3};

ClientProperties MemberProperties(const GroupMember::Options& options) {
  // Members learn of a rebalance by their heartbeats.
  return {.fixed = {{"group.protocol", "classic"},
                    {"group.id", options.group},
                    {"group.instance.id", options.node},
                    {"partition.assignment.strategy", "cooperative-sticky"},
                    {"session.timeout.ms", std::to_string(options.session_ms)},
                    {"heartbeat.interval.ms", std::to_string(std::clamp<int64_t>(options.session_ms / 10, 1, 500))},
                    {"max.poll.interval.ms", std::to_string(std::max(options.session_ms, 5 * kMinuteMs))}}};
}

}  // namespace

int64_t UptimeMs() {
  timespec now = {};
  clock_gettime(CLOCK_BOOTTIME, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

GroupMember::GroupMember(KafkaCluster cluster, Options options)
    : cluster_(std::move(cluster)), options_(std::move(options)) {
  Connect();
}

GroupMember::~GroupMember() {
  Stop(/*leaves=*/false);
  AwaitStop();
}

void GroupMember::Connect() {
  std::unique_ptr<stream::KafkaClient> client = NewKafkaClient(RD_KAFKA_CONSUMER, cluster_, MemberProperties(options_));
  rd_kafka_poll_set_consumer(client->get());
  queue_.reset(rd_kafka_queue_get_consumer(client->get()));
  client_ = std::move(client);
}

void GroupMember::Subscribe() {
  const stream::KafkaList topics(rd_kafka_topic_partition_list_new(1));
  rd_kafka_topic_partition_list_add(topics.get(), cluster_.LogTopic().c_str(), RD_KAFKA_PARTITION_UA);
  KILN_CHECK(rd_kafka_subscribe(client_->get(), topics.get()) == RD_KAFKA_RESP_ERR_NO_ERROR);
}

void GroupMember::Start() {
  Subscribe();
  thread_ = std::thread([this] { Run(); });
}

void GroupMember::Stop(bool leaves) {
  const std::lock_guard lock(mutex_);
  if (!leaves_) leaves_ = leaves;
}

void GroupMember::AwaitStop() {
  if (thread_.joinable()) thread_.join();
}

std::set<uint32_t> GroupMember::partitions() const {
  const std::lock_guard lock(mutex_);
  std::set<uint32_t> partitions = in_doubt_;
  for (const auto& [partition, term] : terms_) partitions.insert(partition);
  return partitions;
}

std::optional<int64_t> GroupMember::TermOf(uint32_t partition) const {
  const std::lock_guard lock(mutex_);
  const auto found = terms_.find(partition);
  if (found == terms_.end() || leaves_ || UptimeMs() >= lease_end_ms_) return std::nullopt;
  return found->second;
}

std::string GroupMember::trouble() const {
  const std::lock_guard lock(mutex_);
  if (UptimeMs() < lease_end_ms_) return {};
  return fmt::format("Kafka has not confirmed that this node is in the group {}{}{}", options_.group,
                     trouble_.empty() ? "" : ": ", trouble_);
}

void GroupMember::Run() {
  while (true) {
    if (std::unique_lock lock(mutex_); leaves_) {
      const bool leaves = *leaves_;
      lock.unlock();
      return Close(leaves);
    }
    JoinAnewIfEnded();
    RenewLease();
    ServeFor(5 * kWaitSlice);
  }
}

void GroupMember::ServeFor(std::chrono::milliseconds wait) {
  const stream::KafkaEvent event(rd_kafka_queue_poll(queue_.get(), static_cast<int>(wait.count())));
  switch (rd_kafka_event_type(event.get())) {
    case RD_KAFKA_EVENT_REBALANCE:
      return Rebalance(event.get());
    case RD_KAFKA_EVENT_OFFSET_COMMIT:
      return TakeRenewal(event.get());
    case RD_KAFKA_EVENT_ERROR:
      if (rd_kafka_event_error(event.get()) == RD_KAFKA_RESP_ERR__PARTITION_EOF) return;
      return NoteTrouble(rd_kafka_event_error_string(event.get()));
    default:
      return;
  }
}

// The group gives a revoked partition to another only after the unassignment, by when its term has ended here.
void GroupMember::Rebalance(rd_kafka_event_t* event) {
  rd_kafka_t* const client = client_->get();
  rd_kafka_topic_partition_list_t* const list = rd_kafka_event_topic_partition_list(event);
  const bool is_gain = rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
  const bool is_dropped = !is_gain && rd_kafka_assignment_lost(client) != 0;
  {
    const std::lock_guard lock(mutex_);
    if (is_gain) in_doubt_.clear();
    if (is_dropped) lease_end_ms_ = 0;
    for (const rd_kafka_topic_partition_t& item : PartitionsIn(list)) {
      const auto partition = static_cast<uint32_t>(item.partition);
      if (is_gain) {
        terms_[partition] = ++last_term_;
      } else if (terms_.erase(partition) > 0 && is_dropped) {
        in_doubt_.insert(partition);
      }
    }
  }
  for (rd_kafka_topic_partition_t& item : PartitionsIn(list)) item.offset = RD_KAFKA_OFFSET_END;
  const stream::KafkaError error(is_gain ? rd_kafka_incremental_assign(client, list)
                                         : rd_kafka_incremental_unassign(client, list));
  if (error) NoteTrouble(rd_kafka_error_string(error.get()));
  if (is_gain) rd_kafka_pause_partitions(client, list);
  next_renewal_ms_ = is_gain ? 0 : INT64_MAX;  // After a loss it joins again, and a commit would only be in the way.
  options_.on_change();
}

// The offset means nothing. It is not one of the log's, where tools would show it as a lag.
void GroupMember::RenewLease() {
  const int64_t now_ms = UptimeMs();
  if (renewal_sent_ms_ || now_ms < next_renewal_ms_) return;
  const stream::KafkaList offsets(rd_kafka_topic_partition_list_new(1));
  rd_kafka_topic_partition_list_add(offsets.get(), cluster_.OwnersTopic().c_str(), 0)->offset = 0;
  const rd_kafka_resp_err_t error =
      rd_kafka_commit_queue(client_->get(), offsets.get(), queue_.get(), nullptr, nullptr);
  next_renewal_ms_ = now_ms + std::min<int64_t>(options_.session_ms / 8, 2 * kSecondMs);
  if (error != RD_KAFKA_RESP_ERR_NO_ERROR) return NoteTrouble(rd_kafka_err2str(error));
  renewal_sent_ms_ = now_ms;
}

void GroupMember::TakeRenewal(rd_kafka_event_t* event) {
  const std::optional<int64_t> sent_ms = std::exchange(renewal_sent_ms_, std::nullopt);
  rd_kafka_resp_err_t error = rd_kafka_event_error(event);
  for (const rd_kafka_topic_partition_t& item : PartitionsIn(rd_kafka_event_topic_partition_list(event))) {
    if (error == RD_KAFKA_RESP_ERR_NO_ERROR) error = item.err;
  }
  {
    const std::lock_guard lock(mutex_);
    trouble_ = error == RD_KAFKA_RESP_ERR_NO_ERROR ? "" : rd_kafka_err2str(error);
    if (error != RD_KAFKA_RESP_ERR_NO_ERROR || !sent_ms) return;
    lease_end_ms_ = *sent_ms + LeaseMsOf(options_.session_ms);
  }
  options_.on_change();
}

void GroupMember::NoteTrouble(std::string_view cause) {
  WarnOfKafka(fmt::format("group {}: {}", options_.group, cause));
  const std::lock_guard lock(mutex_);
  trouble_ = cause;
}

void GroupMember::JoinAnewIfEnded() {
  const std::optional<std::string> cause = client_->FatalError();
  if (!cause) return;
  {
    const std::lock_guard lock(mutex_);
    lease_end_ms_ = 0;
    for (const auto& [partition, term] : std::exchange(terms_, {})) in_doubt_.insert(partition);
  }
  NoteTrouble(fmt::format("joining again after: {}", *cause));
  next_renewal_ms_ = INT64_MAX;
  renewal_sent_ms_.reset();
  std::this_thread::sleep_for(5 * kWaitSlice);
  try {
    Connect();
    Subscribe();
  } catch (const Error& error) {
    NoteTrouble(error.what());
  }
}

void GroupMember::Close(bool leaves) {
  rd_kafka_t* const client = client_->get();
  const Clock::time_point deadline = Clock::now() + kGroupCloseTime;
  const auto serve_until = [&](const auto& is_done) {
    while (!is_done() && Clock::now() < deadline) ServeFor(kWaitSlice);
  };
  // A static member that just closes stays in its group. One that has asked to leave has no id any more.
  if (leaves && rd_kafka_unsubscribe(client) == RD_KAFKA_RESP_ERR_NO_ERROR) {
    serve_until([&] {
      char* const id = rd_kafka_memberid(client);
      const bool has_left = id == nullptr || *id == '\0';
      rd_kafka_mem_free(client, id);
      return has_left;
    });
  }
  if (const stream::KafkaError error{rd_kafka_consumer_close_queue(client, queue_.get())}) return;
  serve_until([&] { return rd_kafka_consumer_closed(client) != 0; });
}

}  // namespace kiln::cluster
