#pragma once

#include <csignal>
#include <span>
#include <string>

namespace kiln::cli {

// Runs another program as if in this one's place: without a shell, on the same terminal and files, and with the signals
// that are sent to this process. Make it before any other thread. The signals stay blocked when it ends.
class Foreground {
 public:
  struct Ending {
    int status = 0;  // As a shell gives it: 128 plus a signal's number, 127 if not found, or 126 if it cannot be run.
    bool has_run = true;  // If not, the cause has been said on standard error.
    bool was_interrupted = false;
  };

  Foreground();

  Ending Run(std::span<const std::string> words) const;
  // Returns the exit status. But a shell stops its script only for a program that dies of the Ctrl-C, so it may do
  // that.
  static int PassOn(const Ending& ending);

 private:
  sigset_t awaited_;
  sigset_t blocked_before_;
  sigset_t to_default_;
};

}  // namespace kiln::cli
