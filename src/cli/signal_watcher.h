#pragma once

#include <csignal>
#include <functional>
#include <thread>

namespace kiln::cli {

// Calls a function, on a thread of its own, for each SIGINT, SIGTERM and, except under nohup, SIGHUP.
// Make it before any other thread, so that none of them gets the signals. They stay blocked when it ends.
class SignalWatcher {
 public:
  // With `despite_nohup` it is called for SIGHUP in any case.
  explicit SignalWatcher(std::function<void(int signal)> handle, bool despite_nohup = false);
  // Waits for a call in progress.
  ~SignalWatcher();

  // Lets the signals reach the calling thread again.
  static void Unblock();

 private:
  std::jthread thread_;
};

}  // namespace kiln::cli
