#include "cli/signal_watcher.h"

#include <pthread.h>

#include <utility>

namespace kiln::cli {
namespace {

sigset_t WatchedSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  struct sigaction hangup = {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&signals, SIGHUP);
  return signals;
}

}  // namespace

SignalWatcher::SignalWatcher(std::function<void(int signal)> handle, bool despite_nohup) {
  sigset_t signals = WatchedSignals();
  if (despite_nohup) sigaddset(&signals, SIGHUP);  // Linux keeps a blocked signal even if it is to be ignored.
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  thread_ = std::jthread([signals, handle = std::move(handle)](const std::stop_token& ending) {
    for (int signal = 0; sigwait(&signals, &signal) == 0 && !ending.stop_requested();) handle(signal);
  });
}

SignalWatcher::~SignalWatcher() {
  thread_.request_stop();
  pthread_kill(thread_.native_handle(), SIGINT);
}

void SignalWatcher::Unblock() {
  const sigset_t signals = WatchedSignals();
  pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

}  // namespace kiln::cli
