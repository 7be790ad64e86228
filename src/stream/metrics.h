#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "base/log.h"

namespace kiln::stream {

struct Lag {
  std::string topic;
  int32_t partition = 0;
  uint64_t messages = 0;
};

// What a consumer says about itself, at /metrics and in the log. Thread-safe.
class Metrics {
 public:
  std::atomic<uint64_t> messages = 0;
  std::atomic<uint64_t> bytes = 0;
  std::atomic<uint64_t> bad_messages = 0;
  std::atomic<uint64_t> dead_letters = 0;
  std::atomic<uint64_t> lost_dead_letters = 0;
  std::atomic<uint64_t> gaps = 0;
  std::atomic<uint64_t> client_errors = 0;
  std::atomic<uint64_t> pauses = 0;
  std::atomic<bool> is_paused = false;

  // Each counts, and logs without flooding. The text may come from anywhere.
  void NoteBadMessage(std::string_view place, std::string_view cause);
  void NoteLostDeadLetter(std::string_view cause);
  void NoteGap(std::string_view description);
  void NoteClientError(std::string_view description);

  void SetLags(std::vector<Lag> lags);

  // In Prometheus's text format.
  std::string Text() const;

 private:
  // As RareWarning, but the first few of each minute are all logged.
  class Warnings {
   public:
    void Log(std::string_view message);

   private:
    std::mutex mutex_;
    std::chrono::steady_clock::time_point minute_end_;
    int logged_ = 0;
    RareWarning rest_;
  };

  Warnings bad_message_warnings_;
  Warnings gap_warnings_;
  Warnings client_warnings_;
  RareWarning dead_letter_warning_;

  mutable std::mutex lags_mutex_;
  std::vector<Lag> lags_;
};

}  // namespace kiln::stream
