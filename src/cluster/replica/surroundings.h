#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "cluster/log.h"
#include "cluster/replica/cache_folders.h"
#include "cluster/replica/options.h"
#include "storage/commons.h"

namespace kiln::cluster {

// What the partitions of one node share. Thread-safe.
struct Surroundings {
  // Borrows `cluster_log`.
  Surroundings(ReplicaOptions given, Log& cluster_log) : options(std::move(given)), log(cluster_log) {}

  Env& env() const { return *options.storage.env; }
  ThreadPool& transfer_pool() const { return options.shared->PathOf("any") ? commons->pool() : commons->remote_pool(); }
  int64_t publish_interval_ms() const {
    const int64_t retention_ms = log.retention_ms();
    return retention_ms > 0 ? std::min(options.publish_interval_ms, retention_ms / 4) : options.publish_interval_ms;
  }

  const ReplicaOptions options;
  Log& log;
  CacheFolders folders{env(), options.storage.directory};
  const std::shared_ptr<storage::Commons> commons = std::make_shared<storage::Commons>(options.storage);
};

}  // namespace kiln::cluster
