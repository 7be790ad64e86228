#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "cluster/log.h"
#include "cluster/log/topic_watch.h"

namespace kiln::cluster {

// The clients that fetch a topic. One serves all partitions; there is a second only while one has two readers.
// Thread-safe.
class Fetchers {
 public:
  Fetchers(KafkaCluster cluster, TopicFacts facts);
  ~Fetchers();

 private:
  friend class TopicReader;
  struct Fetcher;

  Fetcher& Borrow(uint32_t partition);
  void GiveBack(Fetcher& fetcher, uint32_t partition);

  const KafkaCluster cluster_;
  const TopicFacts facts_;
  std::mutex mutex_;  // Guards the list, and which partitions each has.
  std::vector<std::unique_ptr<Fetcher>> fetchers_;
};

struct KeyedEntry {
  std::string key;
  LogEntry entry;
};

// As LogReader, but a compacted topic may have holes. It fetches a few megabytes ahead, and is in no group.
class TopicReader {
 public:
  // Borrows both. Without an offset it starts at the oldest entry.
  TopicReader(Fetchers& fetchers, TopicWatch& watch, uint32_t partition, std::optional<int64_t> offset);
  TopicReader(const TopicReader&) = delete;
  TopicReader& operator=(const TopicReader&) = delete;
  ~TopicReader();

  std::vector<KeyedEntry> Read(int64_t wait_ms);
  int64_t position() const { return position_; }
  int64_t known_end() const;

 private:
  // False if it must wait.
  bool IsOfSameTopic(const rd_kafka_message_t& message);
  void TakeNotice(const rd_kafka_message_t& notice);
  void NoteGap(std::string_view cause);

  Fetchers& fetchers_;
  const TopicFacts& facts_;
  TopicWatch& watch_;
  const uint32_t partition_;
  Fetchers::Fetcher& fetcher_;
  stream::KafkaQueue queue_;
  stream::KafkaMessage held_;  // Until IsOfSameTopic.
  int64_t position_;
  std::string gap_;
};

}  // namespace kiln::cluster
