#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "storage/head.h"
#include "storage/manifest.h"
#include "storage/version.h"

namespace kiln::storage {

// The draft of the next version. Not thread-safe.
class Revision {
 public:
  explicit Revision(const Version& base) : partitions(base.partitions()), cold(*base.cold()) {}

  // Blocks that were just written.
  void Add(const BlockList& blocks);
  // Takes blocks out, by number.
  void Remove(const BlockList& blocks);
  // The same for blocks whose samples are not all in the added ones.
  void Drop(const BlockList& blocks);
  // Takes a frozen head out, whose samples need not be in any block.
  void DropFrozen(uint32_t partition);
  // Hides `series`, which ascend, in the block of that number. A block with none left is dropped.
  void Hide(const std::shared_ptr<const Block>& block, std::span<const uint32_t> series);

  void ListIn(Manifest& manifest) const;
  // Ends the draft, and completes `series`.
  std::shared_ptr<const Version> Finish();

  std::vector<PartitionVersion> partitions;
  ColdVersion cold;
  SeriesChanges series;
  std::vector<std::filesystem::path> added_files;
  std::vector<std::filesystem::path> removed_files;

 private:
  void NoteLosses(const Block& block);
  void NoteLoss(uint32_t partition, uint32_t id);

  std::vector<uint8_t> losers_;  // By id: 1 + the partition of a series that may have lost samples, else 0.
};

}  // namespace kiln::storage
