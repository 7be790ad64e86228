#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "cluster/log/directory.h"
#include "cluster/log/topic_reader.h"
#include "cluster/log/topic_writer.h"

namespace kiln::cluster {

// A cluster's compacted topic, which a thread reads into a Directory. Thread-safe.
class Bulletin {
 public:
  // Throws as OpenKafkaLog does. `on_news` is called on that thread after it has read something, and must be quick.
  Bulletin(const KafkaCluster& cluster, const NodeFacts& self, uint64_t process, const Interrupt& interrupt,
           std::function<void()> on_news);
  ~Bulletin();

  // Of the cluster's log.
  uint32_t partitions() const { return partitions_; }

  // Returns the offset past it, once it is durable. Throws as TopicWriter::Append does.
  int64_t Post(std::string_view kind, std::string_view name, std::string_view bytes, const Interrupt& interrupt);
  // These return once the directory shows all before the offset, or all that has been posted. They throw kUnavailable.
  void AwaitPosition(int64_t offset, const Interrupt& interrupt) const;
  void AwaitEnd(const Interrupt& interrupt) { AwaitPosition(watch_.EndOffsets(interrupt).front(), interrupt); }

  struct Reading {
    Directory directory;
    int64_t position = 0;
    int64_t birth = 0;  // As in Announcement, once this process's first has been read.
    // Whether an older process with this node's id had not stopped by then.
    bool has_predecessor = false;
    // The entries in which another process called for this node, or an older one spoke as it.
    uint64_t challenges = 0;
    std::string failure;  // Why this process is out for good: the topic is lost, or a younger one has its id.
  };
  // Returns what `look` does, which must be quick.
  template <typename Look>
  auto WithReading(Look&& look) const {
    const std::lock_guard lock(mutex_);
    return look(reading_);
  }

 private:
  void ReadOn();
  void Apply(const KeyedEntry& keyed);
  void HearOwnId(const Announcement& announcement, int64_t offset);

  const std::string node_;
  const uint64_t process_;
  const std::chrono::milliseconds patience_;
  const std::function<void()> on_news_;
  KafkaAdmin admin_;
  const uint32_t partitions_;
  const TopicFacts facts_;
  TopicWatch watch_;
  TopicWriter writer_;
  Fetchers fetchers_;
  TopicReader reader_{fetchers_, watch_, 0, std::nullopt};

  mutable std::mutex mutex_;  // Guards the reading.
  mutable std::condition_variable advanced_;
  Reading reading_{Directory(partitions_, process_)};
  std::atomic<bool> is_stopping_ = false;
  std::thread thread_;
};

}  // namespace kiln::cluster
