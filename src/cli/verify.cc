#include "storage/verify.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/escapes.h"
#include "base/log.h"
#include "base/time.h"
#include "cli/cluster_flags.h"
#include "cli/command.h"
#include "cli/common_flags.h"
#include "cli/terminal.h"
#include "cluster/replica/shared_store.h"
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

storage::Verification VerifyCluster(const Arguments& arguments) {
  const auto shared = objects::OpenObjectStore(Env::System(), SharedStoreOf(arguments));
  return cluster::VerifySharedStore(*shared, ThreadsOf(arguments));
}

int Verify(const Arguments& arguments) {
  QuietLog();
  if (!arguments.Text("data") && !arguments.Text("cluster-store")) {
    throw UsageError("kiln verify needs --data, or for a cluster --cluster-store");
  }
  const Stopwatch stopwatch;
  const storage::Verification verification =
      arguments.Text("cluster-store") ? VerifyCluster(arguments) : VerifyUnlessServed(StoreOptionsOf(arguments));
  for (const std::string& fault : verification.faults) PrintResult(EscapeControls(fault) + '\n');
  PrintMessage(fmt::format("checked {} files ({} bytes) in {:.2f} s; faults: {}", verification.files,
                           fmt::group_digits(verification.bytes), stopwatch.Seconds(), verification.faults.size()));
  return verification.faults.empty() ? kExitDone : kExitFailed;
}

}  // namespace

Command VerifyCommand() {
  return {
      .name = "verify",
      .summary = "Check every stored byte of a data folder, a snapshot or a cluster",
      .details = "It prints a line for each file that is damaged, missing or out of reach, and then exits with 1.",
      .flags = {{"data", "DIR", "A data folder that no server has open; it is only read"},
                MovedColdFlag(),
                SharedStoreFlag(),
                ThreadsFlag()},
      .run = Verify,
  };
}

}  // namespace kiln::cli
