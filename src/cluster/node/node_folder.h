#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "base/env.h"

namespace kiln::cluster {

// Whose a node's data folder is; see docs/format/cluster-node.md.
struct NodeFolder {
  std::string cluster_id;
  std::string node_id;

  // Empty for a folder that is new or missing. Throws kBadInput for a single node's, and kCorrupt.
  static std::optional<NodeFolder> Read(Env& env, const std::filesystem::path& directory);
  // Atomically and durably.
  void Write(Env& env, const std::filesystem::path& directory) const;
};

}  // namespace kiln::cluster
