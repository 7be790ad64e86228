#include "cluster/log/topic_reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "base/error.h"

namespace kiln::cluster {
namespace {

constexpr size_t kReadBytesMax = 2 << 20;
constexpr size_t kReadEntriesMax = 4096;

std::string_view ViewOfBytes(const void* bytes, size_t size) { return {static_cast<const char*>(bytes), size}; }

ClientProperties FetcherProperties() {
  // The limits are for each partition. A queued message keeps its whole response alive, so their number is low too.
  return {.usual = {{"queued.max.messages.kbytes", "2048"},
                    {"queued.min.messages", "1000"},
                    {"max.partition.fetch.bytes", "2097152"},
                    {"fetch.max.bytes", "16777216"},
                    {"fetch.queue.backoff.ms", "5"},
                    {"fetch.error.backoff.ms", "100"}},
          .fixed = {{"group.id", ""},
                    {"auto.offset.reset", "error"},
                    {"fetch.min.bytes", "1"},
                    {"isolation.level", "read_uncommitted"}}};
}

}  // namespace

struct Fetchers::Fetcher {
  Fetcher(const KafkaCluster& cluster, const TopicFacts& facts)
      : client(NewKafkaClient(RD_KAFKA_CONSUMER, cluster, FetcherProperties())),
        topic(OpenTopicHandle(client->get(), facts.name)),
        is_reading(facts.shape.partitions) {
    RefreshLeaders(client->get(), topic.get());
  }

  const std::unique_ptr<stream::KafkaClient> client;
  const TopicHandle topic;
  std::vector<bool> is_reading;  // By partition.
};

Fetchers::Fetchers(KafkaCluster cluster, TopicFacts facts) : cluster_(std::move(cluster)), facts_(std::move(facts)) {
  fetchers_.push_back(std::make_unique<Fetcher>(cluster_, facts_));
}

Fetchers::~Fetchers() = default;

Fetchers::Fetcher& Fetchers::Borrow(uint32_t partition) {
  KILN_CHECK(partition < facts_.shape.partitions);
  const std::lock_guard lock(mutex_);
  const auto free = std::ranges::find_if(fetchers_, [&](const auto& other) { return !other->is_reading[partition]; });
  Fetcher& fetcher =
      free != fetchers_.end() ? **free : *fetchers_.emplace_back(std::make_unique<Fetcher>(cluster_, facts_));
  fetcher.is_reading[partition] = true;
  return fetcher;
}

void Fetchers::GiveBack(Fetcher& fetcher, uint32_t partition) {
  const std::lock_guard lock(mutex_);
  fetcher.is_reading[partition] = false;
}

TopicReader::TopicReader(Fetchers& fetchers, TopicWatch& watch, uint32_t partition, std::optional<int64_t> offset)
    : fetchers_(fetchers),
      facts_(fetchers.facts_),
      watch_(watch),
      partition_(partition),
      fetcher_(fetchers.Borrow(partition)),
      queue_(rd_kafka_queue_new(fetcher_.client->get())),
      position_(offset.value_or(0)) {
  if (rd_kafka_consume_start_queue(fetcher_.topic.get(), static_cast<int32_t>(partition),
                                   offset.value_or(RD_KAFKA_OFFSET_BEGINNING), queue_.get()) != 0) {
    const char* const cause = rd_kafka_err2str(rd_kafka_last_error());
    fetchers_.GiveBack(fetcher_, partition_);
    throw Error(ErrorKind::kUnavailable, fmt::format("cannot read the Kafka topic {}: {}", facts_.name, cause));
  }
}

TopicReader::~TopicReader() {
  held_.reset();
  rd_kafka_consume_stop(fetcher_.topic.get(), static_cast<int32_t>(partition_));
  queue_.reset();
  fetchers_.GiveBack(fetcher_, partition_);
}

int64_t TopicReader::known_end() const {
  int64_t start = -1;
  int64_t end = -1;
  rd_kafka_get_watermark_offsets(fetcher_.client->get(), facts_.name.c_str(), static_cast<int32_t>(partition_), &start,
                                 &end);
  return std::max(end, position_);
}

std::vector<KeyedEntry> TopicReader::Read(int64_t wait_ms) {
  watch_.RequireSameTopic();
  rd_kafka_poll(fetcher_.client->get(), 0);  // Logs the client's errors, which would else pile up.
  const Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(wait_ms);
  const int64_t first = position_;
  std::vector<KeyedEntry> entries;
  for (size_t bytes = 0; gap_.empty() && bytes < kReadBytesMax && entries.size() < kReadEntriesMax;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    const int timeout_ms = position_ > first ? 0 : static_cast<int>(std::clamp<int64_t>(left, 0, INT32_MAX));
    stream::KafkaMessage message = std::move(held_);
    if (!message) message.reset(rd_kafka_consume_queue(queue_.get(), timeout_ms));
    if (!message) break;
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
      TakeNotice(*message);
    } else if (!IsOfSameTopic(*message)) {
      held_ = std::move(message);
      if (timeout_ms > 0) std::this_thread::sleep_for(kWaitSlice);
      break;
    } else if (message->offset < position_ || (message->offset > position_ && !facts_.is_compacted)) {
      NoteGap(fmt::format("offset {} came in its place", message->offset));
    } else {
      entries.push_back({std::string(ViewOfBytes(message->key, message->key_len)),
                         {message->offset, rd_kafka_message_timestamp(message.get(), nullptr),
                          std::string(ViewOfBytes(message->payload, message->len))}});
      position_ = message->offset + 1;
      bytes += message->len;
    }
  }
  if (entries.empty() && !gap_.empty()) throw Error(ErrorKind::kCorrupt, gap_);
  return entries;
}

// The library reads on in a topic that was made anew, if that has grown long enough. So each entry of the log has as
// its key the topic that its writer had opened.
bool TopicReader::IsOfSameTopic(const rd_kafka_message_t& message) {
  return facts_.is_compacted || ViewOfBytes(message.key, message.key_len) == facts_.shape.id ||
         watch_.VerifySameTopic({});
}

void TopicReader::TakeNotice(const rd_kafka_message_t& notice) {
  switch (notice.err) {
    case RD_KAFKA_RESP_ERR__PARTITION_EOF:
      if (notice.offset <= position_) return;
      if (!facts_.is_compacted) return NoteGap(fmt::format("nothing came up to its end, {}", notice.offset));
      position_ = notice.offset;
      return;
    case RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET:
    case RD_KAFKA_RESP_ERR__LOG_TRUNCATION:
    case RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE:
      return NoteGap(rd_kafka_message_errstr(&notice));
    default:  // The library tries again.
      return WarnOfKafka(
          fmt::format("{}, partition {}: {}", facts_.name, partition_, rd_kafka_message_errstr(&notice)));
  }
}

void TopicReader::NoteGap(std::string_view cause) {
  gap_ = fmt::format(
      "a gap in the log: partition {} of the Kafka topic {} no longer has offset {}, so its retention has passed it, "
      "or it was cut short or made anew ({})",
      partition_, facts_.name, position_, cause);
  constexpr int kAskTimeoutMs = 2000;
  int64_t start = 0;
  int64_t end = 0;
  const rd_kafka_resp_err_t error = rd_kafka_query_watermark_offsets(
      fetcher_.client->get(), facts_.name.c_str(), static_cast<int32_t>(partition_), &start, &end, kAskTimeoutMs);
  if (error == RD_KAFKA_RESP_ERR_NO_ERROR) gap_ += fmt::format("; it now starts at offset {}", start);
}

}  // namespace kiln::cluster
