#include "storage/revision.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <utility>

namespace kiln::storage {

void Revision::Add(const BlockList& blocks) {
  for (const auto& block : blocks) {
    partitions[block->partition()].blocks.push_back({block});
    added_files.push_back(block->path());
  }
  for (PartitionVersion& partition : partitions) {
    std::ranges::stable_sort(partition.blocks, {}, [](const PlacedBlock& placed) { return placed.block->window(); });
  }
}

void Revision::Remove(const BlockList& blocks) {
  absl::flat_hash_set<uint64_t> numbers;
  for (const auto& block : blocks) {
    numbers.insert(block->number());
    removed_files.push_back(block->path());
  }
  for (PartitionVersion& partition : partitions) {
    std::erase_if(partition.blocks,
                  [&](const PlacedBlock& placed) { return numbers.contains(placed.block->number()); });
  }
}

void Revision::Drop(const BlockList& blocks) {
  for (const auto& block : blocks) NoteLosses(*block);
  Remove(blocks);
}

void Revision::DropFrozen(uint32_t partition) {
  const std::shared_ptr<const FrozenHead> frozen = std::exchange(partitions[partition].frozen, nullptr);
  if (!frozen) return;
  for (const uint32_t id : frozen->runs.Series()) NoteLoss(partition, id);
  for (const compute::SeriesView& view : frozen->patched_series) NoteLoss(partition, view.id);
}

void Revision::Hide(const std::shared_ptr<const Block>& block, std::span<const uint32_t> series) {
  RunTable runs = block->runs().Without(series);
  if (runs.size() == 0) return Drop({block});
  NoteLosses(*block);
  std::vector<PlacedBlock>& blocks = partitions[block->partition()].blocks;
  PlacedBlock& placed = *std::ranges::find(blocks, block, &PlacedBlock::block);
  placed.block = std::make_shared<const Block>(*block, std::move(runs));
  placed.device_runs = nullptr;
}

void Revision::NoteLosses(const Block& block) {
  for (const uint32_t id : block.runs().Series()) NoteLoss(block.partition(), id);
}

void Revision::NoteLoss(uint32_t partition, uint32_t id) {
  if (id >= losers_.size()) losers_.resize(id + 1);
  losers_[id] = static_cast<uint8_t>(1 + partition);
}

void Revision::ListIn(Manifest& manifest) const {
  for (size_t i = 0; i < partitions.size(); ++i) {
    std::vector<uint64_t>& numbers = manifest.partitions[i].blocks;
    numbers.clear();
    manifest.partitions[i].spilled_through_ms = partitions[i].spilled_through_ms;
    for (const PlacedBlock& placed : partitions[i].blocks) numbers.push_back(placed.block->number());
  }
  manifest.tombstones = cold.tombstones;
  manifest.days.clear();
  for (const auto& day : cold.days) manifest.days.push_back(*day);
}

std::shared_ptr<const Version> Revision::Finish() {
  auto version =
      std::make_shared<const Version>(std::move(partitions), std::make_shared<const ColdVersion>(std::move(cold)));
  for (uint32_t id = 0; id < losers_.size(); ++id) {
    if (losers_[id] != 0) series.shrunk.push_back({id, version->BoundsOf(losers_[id] - 1, id)});
  }
  return version;
}

}  // namespace kiln::storage
