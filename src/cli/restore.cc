#include <fmt/format.h>

#include "base/escapes.h"
#include "base/log.h"
#include "base/time.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/terminal.h"
#include "storage/backup.h"

namespace kiln::cli {
namespace {

int Restore(const Arguments& arguments) {
  QuietLog();
  if (!arguments.Text("data")) throw UsageError("kiln restore needs --data");
  const std::string& snapshot = arguments.operands.front();
  const storage::Options target = StoreOptionsOf(arguments);
  const Stopwatch stopwatch;
  storage::Restore(snapshot, target);
  PrintResult(fmt::format("restored {} to {} in {:.2f} s\n", EscapeControls(snapshot),
                          EscapeControls(target.directory.string()), stopwatch.Seconds()));
  return kExitDone;
}

}  // namespace

Command RestoreCommand() {
  return {
      .name = "restore",
      .summary = "Check a snapshot, and copy it to a new data folder",
      .details = "A SNAPSHOT is a folder that /api/v1/admin/tsdb/snapshot made under DATA/snapshots, or a copy of one.",
      .operands = {.name = "SNAPSHOT", .required = true},
      .flags =
          {
              {"data", "DIR", "The new data folder, which must be missing or empty"},
              {"cold", "DIR|URL", "A folder or s3://bucket/prefix for its cold files; by default DATA/cold"},
              ThreadsFlag(),
          },
      .run = Restore,
  };
}

}  // namespace kiln::cli
