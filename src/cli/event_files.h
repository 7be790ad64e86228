#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "model/batch.h"

namespace kiln::cli {

struct FileTotals {
  uint64_t events = 0;
  uint64_t samples = 0;
  uint64_t rejected_events = 0;
  size_t unread_files = 0;

  bool ok() const { return rejected_events == 0 && unread_files == 0; }
};

// Throws kBadInput for the first that cannot be opened, so that a mistyped name is noticed before anything is stored.
void CheckReadable(std::span<const std::string> paths);

// Decodes each file into `sink`; "-" is standard input. What is wrong with a file is said on standard error, and does
// not stop the others. A failure of the sink does.
FileTotals ReadEventFiles(std::span<const std::string> paths, const std::vector<std::string>& labels, Sink& sink);

}  // namespace kiln::cli
