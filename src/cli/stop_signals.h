#pragma once

#include <atomic>
#include <cstdint>
#include <future>
#include <optional>

#include "base/time.h"
#include "cli/signal_watcher.h"

namespace kiln::cli {

// Turns the signals of SignalWatcher into a request to stop. Another, a second or more later, ends the process at once.
// Make it before any other thread, so that none of them gets the signals. Thread-safe.
class StopSignals {
 public:
  StopSignals();

  bool requested() const { return is_requested_; }
  // True if a stop has been requested, by now or within the time.
  bool Wait(int64_t timeout_ms) const;

 private:
  void Handle();

  std::optional<Stopwatch> since_first_;
  std::promise<void> request_;
  const std::shared_future<void> requested_ = request_.get_future();
  std::atomic<bool> is_requested_ = false;  // Spares the system call of a wait.
  SignalWatcher watcher_;
};

}  // namespace kiln::cli
