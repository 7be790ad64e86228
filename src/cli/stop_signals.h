#pragma once

#include <csignal>
#include <cstdint>

namespace kiln::cli {

// Holds back SIGINT and SIGTERM until they are waited for. Make it before any thread, so that all of them do.
class StopSignals {
 public:
  StopSignals();

  // True if one came within the time. A second one then ends the process at once.
  bool Wait(int64_t timeout_ms) const;

 private:
  sigset_t signals_;
};

}  // namespace kiln::cli
