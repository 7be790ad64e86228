#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/time.h"
#include "cluster/log/kafka_cluster.h"
#include "net/http_options.h"
#include "storage/options.h"

namespace kiln::cluster {

struct NodeOptions {
  KafkaCluster kafka;
  std::string shared_store;  // A folder that all nodes see, or `s3://bucket/prefix`.
  storage::Options storage;  // As ReplicaOptions takes them.

  std::string id;  // Empty takes the one that the data folder had, and at first the host and port of `url`.
  std::string replica_set = "a";
  std::string url;      // Where the others reach it, without a path.
  net::TlsOptions tls;  // For reaching them.

  int64_t session_ms = 10 * kSecondMs;
  int64_t publish_interval_ms = 30 * kMinuteMs;

  // Both are called on threads of the node's own.
  std::function<bool()> has_tokens = [] { return false; };
  // The node is out of the cluster for good, and the process should end.
  std::function<void(const std::string& why)> on_expelled = [](const std::string& /*why*/) {};
};

}  // namespace kiln::cluster
