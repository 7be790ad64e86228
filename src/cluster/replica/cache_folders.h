#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "base/env.h"

namespace kiln::cluster {

// The folders in which a node keeps its copies of partitions. A partition may have several, since queries go on reading
// one copy while the next is loaded. Thread-safe.
class CacheFolders {
 public:
  using Path = std::filesystem::path;
  // Nothing else uses or removes the folder while this is held. It must not outlive the CacheFolders.
  using Claim = std::shared_ptr<const Path>;

  // Borrows `env`. Throws kUnavailable if another process has the folders of `data`.
  CacheFolders(Env& env, Path data);

  // One that an earlier copy has left, with its files, or else a new one.
  Claim Take(uint32_t partition);
  // Claimed or not.
  std::vector<Path> FoldersOf(uint32_t partition);
  void RemoveUnclaimed(uint32_t partition);

 private:
  // Null if it is claimed already.
  Claim TryClaim(const Path& folder);

  Env& env_;
  const Path data_;
  std::unique_ptr<FileLock> lock_;
  std::mutex mutex_;
  std::set<Path> claimed_;
};

}  // namespace kiln::cluster
