// The archive's work for a replica: cuts, and taking over the files of another replica.
#include <absl/container/flat_hash_map.h>

#include <algorithm>

#include "gpu/trace.h"
#include "storage/archive.h"
#include "storage/tiering.h"

namespace kiln::storage {

void Archive::FreezeAll() {
  SealFrozen();
  std::vector<bool> all(last_sealed_windows_.size(), true);
  sealing_position_ = journal_.Freeze(all);
  sealing_ = std::move(all);
}

void Archive::SealFrozen() {
  if (has_unfinished_seal()) FinishSeal();
}

bool Archive::Adopt(const Manifest& manifest) {
  const gpu::Trace trace("adopt");
  const std::shared_ptr<const Version> version = CurrentVersion();
  if (manifest.partitions.size() != version->partitions().size()) return false;

  Revision revision(*version);
  AdoptBlocks(manifest, revision);
  const std::vector<std::shared_ptr<const ColdDay>> outdated = AdoptDays(manifest, revision);
  revision.cold.tombstones = manifest.tombstones;
  Place(options_, NewestMs(), revision.partitions);
  const Version adopted(revision.partitions, version->cold());

  const std::lock_guard lock(writers_);
  if (!journal_.HeadFitsOver(adopted, revision.series.gained)) return false;
  folder_.SkipNumbersBefore(manifest.next_number);
  Manifest local = folder_.manifest();
  local.garbage.clear();
  Commit(std::move(revision), std::move(local));
  sealing_.clear();

  std::erase_if(retired_days_, [&](const RetiredDay& retired) {
    return std::ranges::find(manifest.days, retired.number, &ColdDay::number) != manifest.days.end();
  });
  for (const auto& day : outdated) retired_days_.push_back({day, day->number});
  return true;
}

// Both replicas have applied the same deletions, so a block that they share hides the same series in both.
void Archive::AdoptBlocks(const Manifest& manifest, Revision& revision) {
  absl::flat_hash_map<uint64_t, PlacedBlock> by_number;
  for (const PartitionVersion& partition : revision.partitions) {
    for (const PlacedBlock& placed : partition.blocks) by_number.emplace(placed.block->number(), placed);
  }

  Manifest lacking = {.partitions = manifest.partitions, .tombstones = manifest.tombstones};
  for (Manifest::Partition& partition : lacking.partitions) {
    std::erase_if(partition.blocks, [&](uint64_t number) { return by_number.contains(number); });
  }
  Revision opened = OpenListed({*options_.env, folder_.layout(), index_, pool_, manifest.own}, lacking);
  revision.series.gained = std::move(opened.series.gained);
  for (const PartitionVersion& partition : opened.partitions) {
    pool_.ParallelFor(partition.blocks.size(), [&](size_t i) { partition.blocks[i].block->Verify(); });
    for (const PlacedBlock& placed : partition.blocks) {
      by_number.emplace(placed.block->number(), placed);
      revision.added_files.push_back(placed.block->path());
    }
  }

  for (uint32_t i = 0; i < manifest.partitions.size(); ++i) {
    revision.DropFrozen(i);
    PartitionVersion& partition = revision.partitions[i];
    partition = {.spilled_through_ms = manifest.partitions[i].spilled_through_ms};
    for (const uint64_t number : manifest.partitions[i].blocks) {
      partition.blocks.push_back(std::move(by_number.extract(number).mapped()));
    }
  }
  BlockList dropped;
  for (const auto& [number, placed] : by_number) dropped.push_back(placed.block);
  revision.Drop(dropped);
}

std::vector<std::shared_ptr<const ColdDay>> Archive::AdoptDays(const Manifest& manifest, Revision& revision) {
  std::vector<std::shared_ptr<const ColdDay>> outdated = std::exchange(revision.cold.days, {});
  for (const ColdDay& day : manifest.days) {
    // Whoever still reads a day must keep its list in the folder, even if the day goes and comes back.
    std::shared_ptr<const ColdDay> held;
    if (const auto same = std::ranges::find(outdated, day.number, &ColdDay::number); same != outdated.end()) {
      held = *same;
      outdated.erase(same);
    } else {
      const auto retired = std::ranges::find(retired_days_, day.number, &RetiredDay::number);
      if (retired != retired_days_.end()) held = retired->readers.lock();
      revision.added_files.push_back(folder_.layout().DayListPath(day.number));
    }
    revision.cold.days.push_back(held ? held : std::make_shared<const ColdDay>(day));
  }
  return outdated;
}

void Archive::Sweep() {
  RemovableGarbage();
  if (retired_days_.empty()) folder_.RemoveUnlisted();
}

}  // namespace kiln::storage
