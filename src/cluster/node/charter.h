#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "cluster/log.h"
#include "cluster/log/kafka_cluster.h"
#include "objects/object_store.h"

namespace kiln::cluster {

// What a shared store says of the cluster that it belongs to; see docs/format/cluster-node.md.
struct Charter {
  std::string name;
  uint32_t partitions = 0;
  std::string log_id;
  std::string secret;  // By which nodes know each other.

  // Empty if the store has none yet. Throws kUnavailable or kCorrupt.
  static std::optional<Charter> Read(objects::ObjectStore& shared);
  // Makes one with a new secret. Returns the one that stands, which is another's if that was quicker.
  static Charter Found(objects::ObjectStore& shared, const std::string& name, const Log& log);
  void Replace(objects::ObjectStore& shared) const;

  // Tells clusters apart, and nothing of the secret.
  std::string Id() const;
  // It takes as long for any text.
  bool IsSecret(std::string_view text) const;

  // Both throw kBadInput, naming the flag that disagrees.
  // `wanted`, with this number of partitions.
  KafkaCluster Settle(KafkaCluster wanted, const objects::ObjectStore& shared) const;
  void RequireLog(const Log& log, const objects::ObjectStore& shared) const;
};

// SHA-256, in hexadecimal.
std::string DigestText(std::string_view bytes);

}  // namespace kiln::cluster
