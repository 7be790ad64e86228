#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "base/time.h"
#include "objects/object_store.h"
#include "storage/options.h"

namespace kiln::cluster {

struct ReplicaOptions {
  // For the node as a whole: the partitions that it holds lie under `directory`/partitions, and share its threads and
  // bytes. `cold`, `serves_clients` and `works_in_background` do not count.
  storage::Options storage;
  std::shared_ptr<objects::ObjectStore> shared;

  // Called once after each Gain, on the partition's thread, when it shows all that was acknowledged before. It must not
  // call Gain or Lose, and may come a moment after the partition was lost again.
  std::function<void(uint32_t partition)> on_caught_up;

  // No entry waits longer than this, or than a quarter of the log's retention, for a manifest to be begun.
  int64_t publish_interval_ms = 30 * kMinuteMs;
  // An owner waits this long for another's manifest before it makes its own.
  int64_t patience_ms = 20 * kSecondMs;
  // What a manifest no longer lists stays this long, for the queries and downloads that have begun.
  int64_t grace_ms = 10 * kMinuteMs;
  int64_t flush_wait_ms = 30 * kMinuteMs;
};

}  // namespace kiln::cluster
