#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/env.h"
#include "storage/layout.h"
#include "storage/manifest.h"
#include "storage/options.h"

namespace kiln::storage {

// The blocks and day lists, sorted.
std::vector<std::filesystem::path> ListedFiles(const Layout& layout, const Manifest& manifest);

// Locks a data folder against other processes, or with `options.read_only` against writers. Throws FolderInUse, and
// kBadInput if there is no data folder to read.
std::unique_ptr<FileLock> LockFolder(const Options& options);

// The files of a data folder, locked against other processes. Not thread-safe.
class Folder {
 public:
  // Creates the folder if it is new. Borrows `options`.
  explicit Folder(const Options& options);

  const Layout& layout() const { return layout_; }
  const Manifest& manifest() const { return manifest_; }
  // They ascend. Those of a replica also differ from any other's, so that a number names one file in a whole cluster.
  uint64_t NewNumber();
  void SkipNumbersBefore(uint64_t number) { next_number_ = std::max(next_number_, number); }

  // Makes the `added` files durable, and then the manifest that lists them. If it throws, either manifest may be on
  // disk, so they go only after a later commit. A replica keeps its manifest in RAM alone.
  void Commit(Manifest manifest, std::span<const std::filesystem::path> added = {});
  // Makes sure that manifest() is the one on disk.
  void Confirm();

  // Takes a file that manifest() does not list.
  void Discard(std::filesystem::path path) { discarded_.push_back(std::move(path)); }
  // Unless the last commit failed. A failure is logged, and the file tried again next time.
  void RemoveDiscarded();
  // Removes what interrupted work left. Call it once all that is listed has been found in order: if a listed file is
  // missing, the manifest may be an old one, and the unlisted files the only copy of the data.
  void RemoveUnlisted();

 private:
  void Create();

  const Options& options_;
  Env& env_;
  Layout layout_;
  std::unique_ptr<FileLock> lock_;
  Manifest manifest_;
  bool is_in_doubt_ = false;
  uint64_t next_number_ = 1;
  uint32_t replica_tag_ = 0;
  std::vector<std::filesystem::path> discarded_;
};

}  // namespace kiln::storage
