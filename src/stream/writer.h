#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "base/log.h"
#include "stream/micro_batch.h"
#include "stream/source.h"

namespace kiln::stream {

// Stores one micro-batch at a time, on a thread of its own, and sends its dead letters. Thread-safe.
class Writer {
 public:
  // Borrows `sink` and `source`, of which it uses only the dead letters and what is shared.
  Writer(DeliverySink& sink, Source& source, std::chrono::milliseconds dead_letter_wait);
  ~Writer();

  // Only after the last one was collected.
  void Start(MicroBatch micro_batch);
  // The micro-batch, once its messages may be acknowledged. The source's wakeup is notified of that.
  std::optional<MicroBatch> Collect();

  // From now on it gives up where it would wait and try again. After that, nothing can be collected.
  void Hurry();
  bool has_given_up() const;

 private:
  void Run();
  // Each is false if it gave up.
  bool Store(const MicroBatch& micro_batch);
  bool DealWithBadMessages(const MicroBatch& micro_batch);
  bool AwaitDeadLetters();
  // False if it is in a hurry, or comes to be.
  bool Rest(std::chrono::milliseconds time);

  DeliverySink& sink_;
  Shared& shared_;
  DeadLetters* const dead_letters_;
  const std::chrono::milliseconds dead_letter_wait_;
  bool are_dead_letters_overdue_ = false;
  RareWarning pause_warning_;
  RareWarning overdue_warning_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<MicroBatch> started_;
  std::optional<MicroBatch> stored_;
  bool is_hurried_ = false;
  bool has_given_up_ = false;
  bool is_ending_ = false;
  std::thread thread_;
};

}  // namespace kiln::stream
