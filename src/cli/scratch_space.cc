#include "cli/scratch_space.h"

#include <cstdlib>
#include <filesystem>
#include <system_error>

namespace kiln::cli {
namespace {

void SetTemporaryFolder(const std::string& path) {
  setenv("TMPDIR", path.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): no other thread reads the environment then.
}

}  // namespace

ScratchSpace::ScratchSpace() {
  SetTemporaryFolder(directory_.emplace().path());
  watcher_.emplace([this](int signal) { RemoveAndEnd(signal); });
}

ScratchSpace::~ScratchSpace() {
  watcher_.reset();
  directory_.reset();
  SetTemporaryFolder(outer_);
  SignalWatcher::Unblock();
}

void ScratchSpace::RemoveAndEnd(int signal) const {
  // The other threads are still at work. Under a new name, the folder gets no more files from them.
  const std::filesystem::path aside = directory_->path().string() + ".removed";
  std::error_code ignored;
  std::filesystem::rename(directory_->path(), aside, ignored);
  std::filesystem::remove_all(aside, ignored);
  std::filesystem::remove_all(directory_->path(), ignored);
  std::signal(signal, SIG_DFL);
  // Only this one: the watcher's destructor may have sent another by now, which would give the wrong exit status.
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  std::raise(signal);
}

}  // namespace kiln::cli
