#include "cli/stop_signals.h"

#include <pthread.h>

#include <ctime>

#include "base/log.h"

namespace kiln::cli {

StopSignals::StopSignals() {
  sigemptyset(&signals_);
  sigaddset(&signals_, SIGINT);
  sigaddset(&signals_, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  std::signal(SIGPIPE, SIG_IGN);  // A server outlives whatever reads its log.
}

bool StopSignals::Wait(int64_t timeout_ms) const {
  const timespec timeout = {.tv_sec = timeout_ms / 1000, .tv_nsec = timeout_ms % 1000 * 1'000'000};
  if (sigtimedwait(&signals_, nullptr, &timeout) < 0) return false;
  LogInfo("stopping");
  pthread_sigmask(SIG_UNBLOCK, &signals_, nullptr);
  return true;
}

}  // namespace kiln::cli
