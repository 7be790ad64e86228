#include "cli/stop_signals.h"

#include <chrono>
#include <cstdlib>

#include "base/log.h"
#include "cli/command.h"

namespace kiln::cli {

StopSignals::StopSignals() : watcher_([this](int /*signal*/) { Handle(); }) {
  std::signal(SIGPIPE, SIG_IGN);  // A server outlives whatever reads its log.
}

bool StopSignals::Wait(int64_t timeout_ms) const {
  return requested_.wait_for(std::chrono::milliseconds(timeout_ms)) == std::future_status::ready;
}

void StopSignals::Handle() {
  if (!since_first_) {
    since_first_.emplace();
    LogInfo("stopping");
    is_requested_ = true;
    request_.set_value();
  } else if (since_first_->Seconds() >= 1) {  // Supervisors often signal both the process and its group.
    std::_Exit(kExitFailed);
  }
}

}  // namespace kiln::cli
