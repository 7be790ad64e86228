#pragma once

#include <absl/container/flat_hash_set.h>

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>

#include "stream/kafka_client.h"

namespace kiln::stream {

Message MessageOf(const rd_kafka_message_t& fetched);

// A queue that notifies `shared` when something arrives.
KafkaQueue Watched(rd_kafka_queue_t* queue, Shared& shared);

// The client goes on at the same offsets in a topic that was made anew, and says nothing. But there is a break in the
// flow of all the topic's partitions, so after each break the broker is asked which topic it is. Should a break go
// unseen, messages of the new topic pass for the old one's. So those are remembered, and not shown a second time.
struct TopicFlow {
  struct Taken {
    Clock::time_point time;
    uint64_t fingerprint;
  };
  struct Past {
    std::string stream_name;
    std::deque<Taken> unconfirmed;  // Since the broker last said that the topic is the same.
    absl::flat_hash_set<uint64_t> taken_under_old_name;
  };

  Clock::time_point last_arrival;
  Clock::time_point last_break;
  // By partition. They outlast an assignment, since the group may hand one out again with the old topic's offset.
  std::map<int32_t, Past> pasts;
};

// One assignment of a partition. Its messages come through a queue of its own, which the client fills only so far.
class KafkaPartition : public Partition {
 public:
  // Before the partition is assigned. Borrows `client`, `shared` and `flow` until Release.
  KafkaPartition(rd_kafka_t* client, Shared& shared, TopicFlow& flow, std::string topic, int32_t number);

  std::string Offset(StreamPosition position) const override { return std::to_string(position.low); }
  const Message* Peek() override;
  Message Take() override;
  bool IsBehind() override;
  const std::string& StreamName() const override { return stream_name_; }
  void Acknowledge(const Message& message) override;

  // It shows no message until it knows which topic of this name it is reading: at first, after a break in the
  // flow, and when offsets go back.
  std::optional<Clock::time_point> in_doubt_since() const { return in_doubt_since_; }
  // Takes the answer to a question that was asked at `asked`. False if the topic is another than before, once
  // all that was taken is acknowledged.
  bool Identify(std::string_view cluster_id, std::string_view topic_id, Clock::time_point asked);

  void SetEndOffset(int64_t offset) { end_offset_ = offset; }
  std::optional<uint64_t> LagMessages() const;

  // The offset to commit, if it is not the committed one.
  std::optional<int64_t> Uncommitted() const;
  void NoteCommitted(int64_t offset) { committed_offset_ = offset; }
  // Whether all that was taken has been acknowledged.
  bool IsSettled() const { return acknowledged_ == taken_; }

  // Shows no more messages, and lets go of the client.
  void Release();

 private:
  void Fetch();
  void NoteArrival(int64_t offset);
  // The larger of what the broker last said when asked, and with a fetch. Negative if unknown.
  int64_t EndOffset() const;

  rd_kafka_t* const client_;
  Shared& shared_;
  TopicFlow& flow_;
  TopicFlow::Past& past_;
  KafkaQueue queue_;
  std::optional<Message> head_;
  uint64_t head_fingerprint_ = 0;
  std::string stream_name_;
  std::optional<Clock::time_point> in_doubt_since_ = Clock::now();
  Clock::time_point identified_as_of_;

  uint64_t taken_ = 0;  // Messages.
  uint64_t acknowledged_ = 0;

  // Offsets are negative until known.
  int64_t next_offset_ = -1;    // After the last message that arrived, and any markers of transactions that follow it.
  int64_t stored_offset_ = -1;  // Of the first message that is not acknowledged.
  int64_t committed_offset_ = -1;
  int64_t end_offset_ = -1;
  bool is_at_end_ = false;
};

}  // namespace kiln::stream
