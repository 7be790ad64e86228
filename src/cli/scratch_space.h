#pragma once

#include <optional>
#include <string>

#include "base/env.h"
#include "cli/signal_watcher.h"

namespace kiln::cli {

// While it lives, TMPDIR names a folder of its own, for this process and its children. A signal to stop removes that
// folder, and then ends the process as it would have anyway. Make it before any other thread, and let it outlive them.
class ScratchSpace {
 public:
  ScratchSpace();
  ~ScratchSpace();

 private:
  void RemoveAndEnd(int signal) const;

  const std::string outer_ = std::filesystem::temp_directory_path();
  std::optional<TemporaryDirectory> directory_;
  std::optional<SignalWatcher> watcher_;
};

}  // namespace kiln::cli
