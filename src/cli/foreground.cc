#include "cli/foreground.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <vector>

#include "base/error.h"
#include "cli/terminal.h"

namespace kiln::cli {

Foreground::Foreground() {
  sigemptyset(&awaited_);
  for (const int signal : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM}) {
    sigaddset(&awaited_, signal);
  }
  pthread_sigmask(SIG_BLOCK, &awaited_, &blocked_before_);
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, the exit status is lost.

  // The program must not inherit what Kiln ignores for its own sake.
  sigemptyset(&to_default_);
  sigaddset(&to_default_, SIGXFSZ);
  if (std::signal(SIGPIPE, SIG_IGN) != SIG_IGN) sigaddset(&to_default_, SIGPIPE);
}

Foreground::Ending Foreground::Run(std::span<const std::string> words) const {
  std::vector<char*> argv(words.size() + 1, nullptr);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = const_cast<char*>(words[i].c_str());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked_before_);
  posix_spawnattr_setsigdefault(&attributes, &to_default_);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, words.front().c_str(), nullptr, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) {
    PrintMessage(fmt::format("cannot run {}: {}", words.front(), std::generic_category().message(error)));
    return {.status = error == ENOENT ? 127 : 126, .has_run = false};
  }

  int status = 0;
  for (pid_t ended = 0; ended != pid;) {
    siginfo_t origin = {};
    const int signal = sigwaitinfo(&awaited_, &origin);
    // The terminal sends its keys to the program too.
    const bool is_key = (signal == SIGINT || signal == SIGQUIT) && origin.si_code == SI_KERNEL;
    if (signal > 0 && signal != SIGCHLD && !is_key) kill(pid, signal);
    ended = waitpid(pid, &status, WNOHANG);
    KILN_CHECK(ended >= 0);
  }
  if (!WIFSIGNALED(status)) return {.status = WEXITSTATUS(status)};
  return {.status = 128 + WTERMSIG(status), .was_interrupted = WTERMSIG(status) == SIGINT};
}

int Foreground::PassOn(const Ending& ending) {
  if (ending.was_interrupted) {
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    raise(SIGINT);
    pthread_sigmask(SIG_UNBLOCK, &interrupt, nullptr);
  }
  return ending.status;
}

}  // namespace kiln::cli
