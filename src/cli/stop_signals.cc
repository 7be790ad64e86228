#include "cli/stop_signals.h"

#include <pthread.h>

#include <chrono>
#include <cstdlib>
#include <optional>

#include "base/log.h"
#include "base/time.h"
#include "cli/command.h"

namespace kiln::cli {

StopSignals::StopSignals() {
  sigemptyset(&signals_);
  sigaddset(&signals_, SIGINT);
  sigaddset(&signals_, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  std::signal(SIGPIPE, SIG_IGN);  // A server outlives whatever reads its log.
  watcher_ = std::jthread([this](const std::stop_token& ending) { Watch(ending); });
}

StopSignals::~StopSignals() {
  watcher_.request_stop();
  pthread_kill(watcher_.native_handle(), SIGINT);
}

bool StopSignals::Wait(int64_t timeout_ms) const {
  return requested_.wait_for(std::chrono::milliseconds(timeout_ms)) == std::future_status::ready;
}

void StopSignals::Watch(const std::stop_token& ending) {
  std::optional<Stopwatch> since_first;
  for (int signal = 0; sigwait(&signals_, &signal) == 0 && !ending.stop_requested();) {
    if (!since_first) {
      since_first.emplace();
      LogInfo("stopping");
      is_requested_ = true;
      request_.set_value();
    } else if (since_first->Seconds() >= 1) {  // Supervisors often signal both the process and its group.
      std::_Exit(kExitFailed);
    }
  }
}

}  // namespace kiln::cli
