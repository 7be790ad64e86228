#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "base/interrupt.h"
#include "cluster/log/topics.h"

namespace kiln::cluster {

// Knows where a topic ends, and whether it is still the one that was opened. Thread-safe.
class TopicWatch {
 public:
  // Borrows `admin`.
  TopicWatch(KafkaAdmin& admin, TopicFacts facts, int64_t patience_ms);
  ~TopicWatch();

  // As Log::EndOffsets. Callers share a request only if it began after their calls.
  std::vector<int64_t> EndOffsets(const Interrupt& interrupt);
  // No later answer is lower, whatever a broker says.
  void NoteAcknowledged(uint32_t partition, int64_t end);

  // Throws kCorrupt if the topic has been found to be another, which is asked every few seconds.
  void RequireSameTopic() const;
  // The same, but it asks now. False if it got no answer.
  bool VerifySameTopic(const Interrupt& interrupt);

  int64_t retention_ms() const;

 private:
  void AnswerCallers();
  void Patrol();
  Interrupt UntilStopped();

  KafkaAdmin& admin_;
  const TopicFacts facts_;
  const std::chrono::milliseconds patience_;
  const TopicHandle handle_;

  mutable std::mutex mutex_;  // Guards the rest.
  std::condition_variable wanted_;
  std::condition_variable answered_;
  std::condition_variable stopped_;
  bool is_stopping_ = false;
  // Requests for the ends are numbered.
  uint64_t last_begun_ = 0;
  uint64_t last_wanted_ = 0;
  uint64_t last_answered_ = 0;
  size_t callers_ = 0;
  std::vector<int64_t> ends_;
  std::string failure_;  // Of the last request.
  std::string replacement_;
  int64_t retention_ms_;

  std::thread answering_;
  std::thread patrolling_;
};

}  // namespace kiln::cluster
