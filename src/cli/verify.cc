#include "storage/verify.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/escapes.h"
#include "base/log.h"
#include "base/time.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/terminal.h"
#include "storage/folder_in_use.h"

namespace kiln::cli {
namespace {

storage::Verification VerifyUnlessServed(const storage::Options& options) {
  try {
    return storage::VerifyFolder(options);
  } catch (const storage::FolderInUse& error) {
    throw Error(error.kind(), fmt::format("{}; if that is a server, stop it or verify a snapshot", error.what()));
  }
}

int Verify(const Arguments& arguments) {
  QuietLog();
  if (!arguments.Text("data")) throw UsageError("kiln verify needs --data");
  const Stopwatch stopwatch;
  const storage::Verification verification = VerifyUnlessServed(StoreOptionsOf(arguments));
  for (const std::string& fault : verification.faults) PrintResult(EscapeControls(fault) + '\n');
  PrintMessage(fmt::format("checked {} files ({} bytes) in {:.2f} s; faults: {}", verification.files,
                           fmt::group_digits(verification.bytes), stopwatch.Seconds(), verification.faults.size()));
  return verification.faults.empty() ? kExitDone : kExitFailed;
}

}  // namespace

Command VerifyCommand() {
  return {
      .name = "verify",
      .summary = "Check every stored byte of a data folder or a snapshot",
      .details = "It prints a line for each file that is damaged, missing or out of reach, and then exits with 1.",
      .flags = {{"data", "DIR", "A data folder that no server has open; it is only read"},
                MovedColdFlag(),
                ThreadsFlag()},
      .run = Verify,
  };
}

}  // namespace kiln::cli
