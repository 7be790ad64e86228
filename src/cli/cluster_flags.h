#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "cluster/node/options.h"

// All but the lists throw UsageError.
namespace kiln::cli {

Flag SharedStoreFlag();
// Those that say where a cluster is.
std::vector<Flag> ClusterFlags();
// Those, and the ones that make `serve` one of its nodes.
std::vector<Flag> NodeFlags();

cluster::KafkaCluster KafkaClusterOf(const Arguments& arguments);
std::string SharedStoreOf(const Arguments& arguments);
// Empty for a single node. It leaves out `storage` and the callbacks, and `url` unless a flag gives it.
std::optional<cluster::NodeOptions> NodeOptionsOf(const Arguments& arguments);

}  // namespace kiln::cli
