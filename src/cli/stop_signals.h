#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>

#include "base/time.h"
#include "cli/signal_watcher.h"

namespace kiln::cli {

// Turns the signals of SignalWatcher into a request to stop. Another, a second or more later, ends the process at once.
// Make it before any other thread, so that none of them gets the signals. Thread-safe.
class StopSignals {
 public:
  enum class Hangup { kStops, kReloads };

  explicit StopSignals(Hangup hangup = Hangup::kStops);

  bool requested() const { return stop_requested_; }
  // As the first signal would.
  void RequestStop();
  // True if a stop has been requested, by now or within the time.
  bool Wait(int64_t timeout_ms) const;
  // True once a SIGHUP has asked for a reload since the last call; false once a stop has been requested.
  bool AwaitReload();

 private:
  void Handle(bool asks_for_reload);

  mutable std::mutex mutex_;
  mutable std::condition_variable signalled_;
  std::optional<Stopwatch> since_first_;
  std::atomic<bool> stop_requested_ = false;
  bool reload_requested_ = false;
  SignalWatcher watcher_;
};

}  // namespace kiln::cli
