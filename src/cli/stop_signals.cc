#include "cli/stop_signals.h"

#include <chrono>
#include <cstdlib>
#include <utility>

#include "base/log.h"
#include "cli/command.h"

namespace kiln::cli {

StopSignals::StopSignals(Hangup hangup)
    : watcher_([this, hangup](int signal) { Handle(signal == SIGHUP && hangup == Hangup::kReloads); },
               hangup == Hangup::kReloads) {
  std::signal(SIGPIPE, SIG_IGN);  // A server outlives whatever reads its log.
}

bool StopSignals::Wait(int64_t timeout_ms) const {
  std::unique_lock lock(mutex_);
  return signalled_.wait_for(lock, std::chrono::milliseconds(timeout_ms), [&] { return requested(); });
}

bool StopSignals::AwaitReload() {
  std::unique_lock lock(mutex_);
  signalled_.wait(lock, [&] { return requested() || std::exchange(reload_requested_, false); });
  return !requested();
}

void StopSignals::RequestStop() {
  const std::lock_guard lock(mutex_);
  stop_requested_ = true;
  signalled_.notify_all();
}

void StopSignals::Handle(bool asks_for_reload) {
  const std::lock_guard lock(mutex_);
  if (asks_for_reload) {
    reload_requested_ = true;
  } else if (!since_first_) {
    since_first_.emplace();
    LogInfo("stopping");
    stop_requested_ = true;
  } else if (since_first_->Seconds() >= 1) {  // Supervisors often signal both the process and its group.
    std::_Exit(kExitFailed);
  }
  signalled_.notify_all();
}

}  // namespace kiln::cli
