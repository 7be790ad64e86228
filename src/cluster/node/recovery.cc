#include "cluster/node/recovery.h"

#include <fmt/format.h>

#include "base/error.h"
#include "cluster/log/kafka_log.h"
#include "cluster/node/charter.h"
#include "cluster/replica/shared_store.h"

namespace kiln::cluster {
namespace {

struct StoppedCluster {
  StoppedCluster(const KafkaCluster& kafka, const std::string& location)
      : shared(objects::OpenObjectStore(Env::System(), location)) {
    const std::optional<Charter> found = Charter::Read(*shared);
    if (!found) throw Error(ErrorKind::kBadInput, location + " is not the shared store of a cluster");
    charter = *found;
    log = OpenKafkaLog(charter.Settle(kafka, *shared));
  }

  std::unique_ptr<objects::ObjectStore> shared;
  Charter charter;
  std::unique_ptr<Log> log;
};

}  // namespace

void ResumeOnNewLog(const KafkaCluster& kafka, const std::string& shared_store) {
  StoppedCluster cluster(kafka, shared_store);
  Charter& charter = cluster.charter;
  if (charter.log_id == cluster.log->id()) {
    throw Error(ErrorKind::kBadInput, "the cluster still has its log; to pass a gap, give --partition and --offset");
  }
  charter.log_id = cluster.log->id();
  for (uint32_t partition = 0; partition < charter.partitions; ++partition) {
    ResumePartition(*cluster.shared, partition, charter.partitions, charter.log_id, 0);
  }
  charter.Replace(*cluster.shared);
}

void ResumeAfterGap(const KafkaCluster& kafka, const std::string& shared_store, uint32_t partition, int64_t offset) {
  const StoppedCluster cluster(kafka, shared_store);
  const Charter& charter = cluster.charter;
  charter.RequireLog(*cluster.log, *cluster.shared);
  if (partition >= charter.partitions) {
    throw Error(ErrorKind::kBadInput, fmt::format("the cluster's partitions are 0 to {}", charter.partitions - 1));
  }
  if (const int64_t end = cluster.log->EndOffsets({}).at(partition); offset > end) {
    throw Error(ErrorKind::kBadInput, fmt::format("partition {} ends at offset {}", partition, end));
  }
  ResumePartition(*cluster.shared, partition, charter.partitions, charter.log_id, offset);
}

}  // namespace kiln::cluster
