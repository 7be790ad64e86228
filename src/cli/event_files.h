#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cli/tally.h"
#include "ingest/events.h"
#include "model/batch.h"

namespace kiln::cli {

// --labels, and the flags that settle what a file leaves open.
std::vector<Flag> FileFlags();
ingest::EventOptions EventOptionsOf(const Arguments& arguments);

// What came of some files, or of a server.
struct ImportTotals {
  Tally tally;
  uint64_t events = 0;
  uint64_t rejected_events = 0;
  size_t unread_files = 0;
  std::vector<std::string> sources;  // A line about each.

  // `name` was read to its end, and `written` is what it gave.
  void Add(std::string_view name, const ingest::Report& report, const Tally& written);
  bool ok() const { return rejected_events == 0 && unread_files == 0; }
};

// Throws kBadInput if none of them can be opened, so that a mistyped name makes no data folder.
void CheckAnyReadable(std::span<const std::string> paths);

// Decodes each file into `sink`, under a progress bar; "-" is standard input. What is wrong with a file is said on
// standard error, and does not stop the others. A failure of the sink does.
ImportTotals ReadEventFiles(std::span<const std::string> paths, const ingest::EventOptions& options, Sink& sink);

}  // namespace kiln::cli
