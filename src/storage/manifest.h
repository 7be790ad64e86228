#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "base/env.h"

namespace kiln::storage {

// Says what a data folder holds. A change takes effect when the manifest is replaced, and not before.
struct Manifest {
  struct Partition {
    uint64_t log_position = 1;     // All that the log had for the partition before this is in its blocks.
    std::vector<uint64_t> blocks;  // By window, and within one in the order of their making.
  };

  std::vector<Partition> partitions;

  // Throws kCorrupt.
  static Manifest Read(Env& env, const std::filesystem::path& path);
  // Atomically and durably. If it throws, either manifest may be the one on disk.
  void Write(Env& env, const std::filesystem::path& path) const;
};

}  // namespace kiln::storage
