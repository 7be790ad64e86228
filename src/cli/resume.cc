#include "base/log.h"
#include "cli/cluster_flags.h"
#include "cli/command.h"
#include "cli/streams.h"
#include "cli/terminal.h"
#include "cluster/node/recovery.h"
#include "cluster/partitioning.h"

namespace kiln::cli {
namespace {

int ResumeCluster(const Arguments& arguments) {
  QuietLog();
  const std::optional<uint64_t> partition = arguments.Count("partition", 0, cluster::kClusterPartitionsMax - 1);
  const std::optional<uint64_t> offset = arguments.Count("offset", 0, INT64_MAX);
  RequireFor(arguments, {"partition"}, offset.has_value(), "--offset");
  RequireFor(arguments, {"offset"}, partition.has_value(), "--partition");
  const cluster::KafkaCluster kafka = KafkaClusterOf(arguments);
  const std::string shared_store = SharedStoreOf(arguments);
  if (partition) {
    cluster::ResumeAfterGap(kafka, shared_store, *partition, *offset);
    PrintMessage("its owners will go on from that offset");
  } else {
    cluster::ResumeOnNewLog(kafka, shared_store);
    PrintMessage("the cluster has the new log, and all that it had published; start its nodes");
  }
  return kExitDone;
}

}  // namespace

Command ResumeCommand() {
  std::vector<Flag> flags = ClusterFlags();
  flags.push_back({"partition", "N", "Passes a gap in this partition's log; by default the whole log is new"});
  flags.push_back({"offset", "N", "Where that partition's log now starts"});
  return {.name = "resume",
          .summary = "Let a cluster go on without entries of its log that are lost",
          .details = "Writes that were only in those entries are given up. For a new log, stop all nodes first.",
          .flags = std::move(flags),
          .run = ResumeCluster};
}

}  // namespace kiln::cli
