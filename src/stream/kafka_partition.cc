#include "stream/kafka_partition.h"

#include <absl/hash/hash.h>
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace kiln::stream {
namespace {

// Half of what the client waits after a failed fetch.
constexpr std::chrono::milliseconds kFlowBreak{250};
constexpr size_t kUnconfirmedMax = 64 << 10;

std::string CopyOf(const void* bytes, size_t size) {
  return bytes == nullptr ? std::string() : std::string(static_cast<const char*>(bytes), size);
}

}  // namespace

Message MessageOf(const rd_kafka_message_t& fetched) {
  Message message = {.body = CopyOf(fetched.payload, fetched.len),
                     .key = CopyOf(fetched.key, fetched.key_len),
                     .time_ms = rd_kafka_message_timestamp(&fetched, nullptr),
                     .position = {.low = static_cast<uint64_t>(fetched.offset)}};
  rd_kafka_headers_t* headers = nullptr;
  if (rd_kafka_message_headers(&fetched, &headers) != RD_KAFKA_RESP_ERR_NO_ERROR) return message;
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  for (size_t i = 0; rd_kafka_header_get_all(headers, i, &name, &value, &size) == RD_KAFKA_RESP_ERR_NO_ERROR; ++i) {
    message.headers.emplace_back(name, CopyOf(value, size));
  }
  return message;
}

KafkaQueue Watched(rd_kafka_queue_t* queue, Shared& shared) {
  KILN_CHECK(queue != nullptr);
  rd_kafka_queue_cb_event_enable(
      queue, [](rd_kafka_t* /*client*/, void* wakeup) { static_cast<Wakeup*>(wakeup)->Notify(); }, &shared.wakeup);
  return KafkaQueue(queue);
}

KafkaPartition::KafkaPartition(rd_kafka_t* client, Shared& shared, TopicFlow& flow, std::string topic, int32_t number)
    : Partition(std::move(topic), number),
      client_(client),
      shared_(shared),
      flow_(flow),
      past_(flow.pasts[number]),
      queue_(Watched(rd_kafka_queue_get_partition(client, this->topic().c_str(), number), shared)) {
  rd_kafka_queue_forward(queue_.get(), nullptr);
}

void KafkaPartition::NoteArrival(int64_t offset) {
  const Clock::time_point now = Clock::now();
  if (now - flow_.last_arrival >= kFlowBreak || offset < next_offset_ || past_.unconfirmed.size() >= kUnconfirmedMax)
    flow_.last_break = now;
  flow_.last_arrival = now;
  if (flow_.last_break <= identified_as_of_) return;
  in_doubt_since_ = now;
  shared_.wakeup.Notify();
}

void KafkaPartition::Fetch() {
  while (const KafkaMessage fetched{rd_kafka_consume_queue(queue_.get(), 0)}) {
    const bool is_end = fetched->err == RD_KAFKA_RESP_ERR__PARTITION_EOF;
    if (fetched->err != RD_KAFKA_RESP_ERR_NO_ERROR && !is_end) {
      shared_.metrics.NoteClientError(
          fmt::format("Kafka: topic {}, partition {}: {}", topic(), number(), rd_kafka_message_errstr(fetched.get())));
      continue;
    }
    NoteArrival(fetched->offset);
    is_at_end_ = is_end;
    next_offset_ = fetched->offset + (is_end ? 0 : 1);
    if (IsSettled()) stored_offset_ = fetched->offset;
    if (is_end) continue;
    head_ = MessageOf(*fetched);
    head_fingerprint_ = absl::HashOf(fetched->offset, head_->time_ms, head_->key, head_->body);
    if (!past_.taken_under_old_name.contains(head_fingerprint_)) return;
    head_.reset();
  }
}

const Message* KafkaPartition::Peek() {
  if (queue_ && !head_) Fetch();
  return head_ && !in_doubt_since_ ? &*head_ : nullptr;
}

Message KafkaPartition::Take() {
  head_->receipt = ++taken_;
  past_.unconfirmed.push_back({Clock::now(), head_fingerprint_});
  return *std::exchange(head_, std::nullopt);
}

int64_t KafkaPartition::EndOffset() const {
  int64_t low = -1;
  int64_t high = -1;
  rd_kafka_get_watermark_offsets(client_, topic().c_str(), number(), &low, &high);
  return std::max(high, end_offset_);
}

bool KafkaPartition::IsBehind() {
  if (!queue_ || (is_at_end_ && !head_)) return false;
  if (head_ || next_offset_ < 0) return true;
  // One offset may be the marker that ends a transaction, and the library says "end" only with the next fetch.
  return EndOffset() > next_offset_ + 1;
}

void KafkaPartition::Acknowledge(const Message& message) {
  acknowledged_ = std::any_cast<uint64_t>(message.receipt);
  const bool is_all_stored = queue_ && IsSettled() && !head_;
  stored_offset_ = is_all_stored ? next_offset_ : static_cast<int64_t>(message.position.low) + 1;
}

bool KafkaPartition::Identify(std::string_view cluster_id, std::string_view topic_id, Clock::time_point asked) {
  if (in_doubt_since_ && asked < *in_doubt_since_) return true;
  const std::string name = fmt::format("kafka/{}/{}/{}/{}", cluster_id, topic(), topic_id, number());
  if (!past_.stream_name.empty() && name != past_.stream_name) {
    in_doubt_since_ = asked;
    if (!IsSettled()) return true;  // Or an offset could be committed past messages that are not yet stored.
    const TopicFlow::Past old = std::exchange(past_, {name});
    for (const TopicFlow::Taken& taken : old.unconfirmed) past_.taken_under_old_name.insert(taken.fingerprint);
    return false;
  }
  while (!past_.unconfirmed.empty() && past_.unconfirmed.front().time < asked) past_.unconfirmed.pop_front();
  stream_name_ = past_.stream_name = name;
  identified_as_of_ = asked;
  if (in_doubt_since_) flow_.last_arrival = Clock::now();  // Waiting for the answer is no break.
  in_doubt_since_.reset();
  return true;
}

std::optional<uint64_t> KafkaPartition::LagMessages() const {
  if (!queue_ || stored_offset_ < 0) return std::nullopt;
  return std::max(EndOffset(), stored_offset_) - stored_offset_;
}

std::optional<int64_t> KafkaPartition::Uncommitted() const {
  if (in_doubt_since_ || stored_offset_ < 0 || stored_offset_ == committed_offset_) return std::nullopt;
  return stored_offset_;
}

void KafkaPartition::Release() {
  head_.reset();
  queue_.reset();
}

}  // namespace kiln::stream
