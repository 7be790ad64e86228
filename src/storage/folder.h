#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>

#include "base/env.h"
#include "storage/manifest.h"
#include "storage/options.h"

namespace kiln::storage {

inline constexpr std::string_view kLogDirectory = "wal";

// The files of a data folder, locked against other processes. Not thread-safe.
class Folder {
 public:
  // Creates the folder if it is new, and removes the blocks of an interrupted seal. Borrows `options`.
  explicit Folder(const Options& options);

  const Manifest& manifest() const { return manifest_; }
  // Makes the block files durable, and then the manifest that lists them.
  void Commit(Manifest manifest);

  std::filesystem::path BlockPath(uint64_t number) const;
  uint64_t NewBlockNumber() { return next_block_++; }

 private:
  void Create();
  void RemoveUnlistedBlocks();

  const Options& options_;
  Env& env_;
  std::unique_ptr<FileLock> lock_;
  Manifest manifest_;
  uint64_t next_block_ = 1;
};

}  // namespace kiln::storage
