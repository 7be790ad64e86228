// The archive's work that takes something away: deletions, retention, and shedding series from the index.
#include <malloc.h>

#include <algorithm>
#include <mutex>

#include "storage/archive.h"
#include "storage/erasure.h"
#include "storage/tiering.h"

namespace kiln::storage {
namespace {

bool HidesSeries(const PlacedBlock& placed) { return placed.block->hidden_series() > 0; }

}  // namespace

void Archive::Delete(std::span<const compute::Selection> selections) {
  std::vector<compute::Selection> possible;
  std::ranges::copy_if(selections, std::back_inserter(possible),
                       [](const compute::Selection& selection) { return !selection.range.empty(); });
  if (!possible.empty()) Erase(possible, /*leaves_tombstones=*/true);
}

void Archive::Erase(std::span<const compute::Selection> selections, bool leaves_tombstones) {
  const auto repeats = [this] {
    const std::shared_lock lock(published_.mutex);
    return published_.status.repeated_samples_total;
  };
  const uint64_t repeats_before = repeats();
  Revision revision = DraftErasure(selections);
  const std::lock_guard lock(writers_);
  // A late write has meanwhile made a patch, which may hold copies of the deleted samples, or has logged a repeat of
  // one, which a replay would take for new. This time writers wait.
  if (HasPatches(selections) || repeats() != repeats_before) {
    for (const std::filesystem::path& path : revision.added_files) folder_.Discard(path);
    revision = DraftErasure(selections);
  }
  if (leaves_tombstones) {
    const uint64_t before = NewNumber();
    for (const compute::Selection& selection : selections) revision.cold.tombstones.push_back({selection, before});
  }
  Commit(std::move(revision), folder_.manifest());
}

// The seal comes first, so that no replay of the log can bring the samples back.
Revision Archive::DraftErasure(std::span<const compute::Selection> selections) {
  SealAll();
  const std::shared_ptr<const Version> version = CurrentVersion();
  const Erasure erasure = PlanErasure(*version, index_, selections);
  Revision revision(*version);
  revision.Drop(Write(erasure.rewrites, revision));
  for (const auto& [block, series] : erasure.hidings) revision.Hide(block, series);
  Place(options_, NewestMs(), revision.partitions);
  return revision;
}

bool Archive::HasPatches(std::span<const compute::Selection> selections) const {
  return std::ranges::any_of(selections, [&](const compute::Selection& selection) {
    const std::vector<uint32_t> series = index_.Select(selection.matchers);
    const std::shared_lock lock(published_.mutex);
    return std::ranges::any_of(series, [&](uint32_t id) {
      return id < published_.series.size() && published_.series[id].view.overlay_chunks > 0;
    });
  });
}

bool Archive::PurgeSome() {
  const std::shared_ptr<const Version> version = CurrentVersion();
  if (version->cold()->tombstones.empty()) return false;
  std::vector<Rewrite> rewrites;
  version->ForEachWindow([&](std::span<const PlacedBlock> blocks) {
    if (rewrites.size() < pool_.threads() && std::ranges::any_of(blocks, HidesSeries) && AreSound(blocks)) {
      rewrites.push_back(PlanMerge(blocks));
    }
  });
  if (!rewrites.empty()) Apply(rewrites);
  return !rewrites.empty();
}

void Archive::DropTombstonesThrough(uint64_t before) {
  Revision revision(*CurrentVersion());
  for (const PartitionVersion& partition : revision.partitions) {
    if (std::ranges::any_of(partition.blocks, HidesSeries)) return;
  }
  if (std::erase_if(revision.cold.tombstones, [&](const Tombstone& one) { return one.before <= before; }) > 0) {
    Commit(std::move(revision), folder_.manifest());
  }
}

std::optional<int64_t> Archive::RetentionHorizonMs() const {
  if (!options_.retention_ms) return std::nullopt;
  return AgeOriginMs(options_, NewestMs()) - *options_.retention_ms;
}

void Archive::Expire(bool exactly) {
  const std::optional<int64_t> horizon_ms = RetentionHorizonMs();
  if (!horizon_ms) return;
  Revision revision(*CurrentVersion());
  BlockList expired;
  bool has_remnants = false;
  for (const PartitionVersion& partition : revision.partitions) {
    for (const PlacedBlock& placed : partition.blocks) {
      const TimeRange times = placed.block->times();
      if (times.max_ms < *horizon_ms) expired.push_back(placed.block);
      has_remnants |= times.min_ms < *horizon_ms && times.max_ms >= *horizon_ms;
    }
  }
  if (exactly && has_remnants) {
    const compute::Selection everything = {.range = {.max_ms = *horizon_ms - 1}};
    Erase({&everything, 1}, /*leaves_tombstones=*/false);
  } else if (!expired.empty()) {
    revision.Drop(expired);
    Commit(std::move(revision), folder_.manifest());
  }
}

void Archive::ShedSeries() {
  std::vector<uint32_t> kept;
  {
    const std::shared_lock lock(published_.mutex);
    if (has_unfinished_seal() || published_.series.empty()) return;
    if (4 * published_.series_with_samples > 3 * published_.series.size()) return;
    for (uint32_t id = 0; id < published_.series.size(); ++id) {
      if (!published_.series[id].times.empty()) kept.push_back(id);
    }
  }
  Renumbering renumbering{.new_ids = std::vector<uint32_t>(index_.series_count(), index::kNotIndexed)};
  const std::vector<uint32_t> ids = renumbering.index.AddFrom(index_, kept);
  for (size_t i = 0; i < kept.size(); ++i) renumbering.new_ids[kept[i]] = ids[i];

  Revision revision(*CurrentVersion());
  for (PartitionVersion& partition : revision.partitions) {
    pool_.ParallelFor(partition.blocks.size(), [&](size_t i) {
      PlacedBlock& placed = partition.blocks[i];
      placed.block = std::make_shared<const Block>(*placed.block, placed.block->runs().Renumbered(renumbering.new_ids));
      placed.device_runs = nullptr;
    });
  }
  Place(options_, NewestMs(), revision.partitions);
  std::shared_ptr<const Version> version = revision.Finish();
  {
    const index::SeriesIndex freed_after_the_lock = index_;
    const std::lock_guard lock(writers_);
    journal_.Install(std::move(version), std::move(renumbering));
  }
  // Many threads built the old index, so it leaves holes in all of their heaps, which would add up as series churn.
  malloc_trim(0);
}

}  // namespace kiln::storage
