// Seals, merges, loads and tier moves, and the commit that all changes share.
#include "storage/archive.h"

#include <algorithm>
#include <mutex>

#include "gpu/trace.h"
#include "storage/tiering.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

// A window that is still being written has its smaller blocks merged when it has this many.
constexpr size_t kWindowBlocksMax = 16;
// Keeps a merged block well inside the 32 GiB that its offsets can address.
constexpr uint64_t kMergedBytesMax = uint64_t{16} << 30;

uint64_t ChunkBytesOf(std::span<const PlacedBlock> blocks) {
  uint64_t bytes = 0;
  for (const PlacedBlock& placed : blocks) bytes += placed.block->words().size_bytes();
  return bytes;
}

int64_t NewestInBlocksMs(const Revision& revision) {
  int64_t newest_ms = INT64_MIN;
  for (const auto& day : revision.cold.days) newest_ms = std::max(newest_ms, day->user.times.max_ms);
  for (const PartitionVersion& partition : revision.partitions) {
    for (const PlacedBlock& placed : partition.blocks)
      newest_ms = std::max(newest_ms, placed.block->user().times.max_ms);
  }
  return newest_ms;
}

}  // namespace

Archive::Archive(const Options& options, Folder& folder, index::SeriesIndex& index, ThreadPool& pool, Journal& journal,
                 const Published& published, SharedMutex& writers)
    : options_(options),
      folder_(folder),
      index_(index),
      pool_(pool),
      journal_(journal),
      published_(published),
      writers_(writers),
      last_sealed_windows_(folder.manifest().partitions.size(), INT64_MIN) {
  journal_.AddOwnSeries(own_series());
  Revision revision = OpenListed(tools(), folder.manifest());
  Demote(options_, NewestInBlocksMs(revision), revision.partitions);
  journal_.Install(revision.Finish(), revision.series);
}

std::shared_ptr<const Version> Archive::CurrentVersion() const {
  const std::shared_lock lock(published_.mutex);
  return published_.version;
}

int64_t Archive::NewestMs() const {
  const std::shared_lock lock(published_.mutex);
  return published_.status.user_times.max_ms;
}

std::vector<uint64_t> Archive::LogPositions() const {
  std::vector<uint64_t> positions;
  for (const Manifest::Partition& partition : folder_.manifest().partitions) {
    positions.push_back(partition.log_position);
  }
  return positions;
}

void Archive::Seal(std::vector<bool> chosen) {
  if (has_unfinished_seal()) FinishSeal();
  sealing_position_ = journal_.Freeze(chosen);
  sealing_ = std::move(chosen);
  FinishSeal();
}

void Archive::SealAll() { Seal(std::vector<bool>(last_sealed_windows_.size(), true)); }

void Archive::FinishSeal() {
  const gpu::Trace trace("seal");
  const std::shared_ptr<const Version> version = CurrentVersion();
  Revision revision(*version);
  Manifest manifest = folder_.manifest();
  std::vector<Rewrite> rewrites;
  for (uint32_t i = 0; i < sealing_.size(); ++i) {
    if (sealing_[i]) manifest.partitions[i].log_position = sealing_position_;
    const auto frozen = std::exchange(revision.partitions[i].frozen, nullptr);
    if (!frozen) continue;
    // Only a freeze that ran out of memory halfway leaves such a head, and its part of the log is not known.
    KILN_CHECK(sealing_[i]);
    PlanSeal(*version, i, rewrites);
    // Kiln's own samples are at the present, even while an old window is being filled.
    if (!frozen->times.empty() && frozen->user.samples > 0) {
      last_sealed_windows_[i] = WindowOf(std::min(frozen->times.max_ms, frozen->user.times.max_ms));
    }
  }
  revision.Remove(Write(rewrites, revision));
  // The new blocks go to the GPU before queries see them, or those would fall back to the CPU for a moment.
  Place(options_, NewestMs(), revision.partitions);
  Commit(std::move(revision), std::move(manifest));
  sealing_.clear();
  if (!rewrites.empty()) ++seals_;
  journal_.DropLogBefore(std::ranges::min(LogPositions()));
}

void Archive::Merge(bool all) {
  const std::shared_ptr<const Version> version = CurrentVersion();
  std::vector<Rewrite> rewrites;
  version->ForEachWindow([&](std::span<const PlacedBlock> blocks) {
    const Block& first = *blocks.front().block;
    // A spill merges them anyway, and would have to start again.
    const bool is_leaving = options_.spills && blocks.front().tier == compute::Tier::kCold;
    if (!all && (first.window() >= last_sealed_windows_[first.partition()] || is_leaving)) {
      if (blocks.size() < kWindowBlocksMax) return;
      // Or a window that keeps growing would be written whole again and again.
      while (blocks.size() > 2 && 2 * ChunkBytesOf(blocks.first(1)) > ChunkBytesOf(blocks.subspan(1)))
        blocks = blocks.subspan(1);
    }
    if (blocks.size() == 1 || ChunkBytesOf(blocks) > kMergedBytesMax) return;
    if (all || AreSound(blocks)) rewrites.push_back(PlanMerge(blocks));
  });
  if (rewrites.empty()) return;
  const gpu::Trace trace("merge");
  Apply(rewrites);
  merges_ += rewrites.size();
}

void Archive::Load(const History& history) {
  const gpu::Trace trace("load history");
  const std::lock_guard lock(writers_);
  SealAll();
  const std::shared_ptr<const Version> version = CurrentVersion();
  LoadPlanner loader(history, index_);
  Revision revision(*version);
  revision.Remove(Write(loader.Plan(*version), revision, /*is_bulk=*/true));
  revision.series.counts = loader.counts();
  Demote(options_, NewestInBlocksMs(revision), revision.partitions);
  Commit(std::move(revision), folder_.manifest());
}

void Archive::ApplyTierPolicy() {
  const gpu::Trace trace("place blocks");
  const auto cold = CurrentVersion()->cold();
  std::vector<PartitionVersion> partitions = CurrentVersion()->partitions();
  const int64_t newest_ms = NewestMs();
  // Old copies go before new ones come, so that the budget holds in between.
  Demote(options_, newest_ms, partitions);
  journal_.Install(std::make_shared<const Version>(partitions, cold));
  Place(options_, newest_ms, partitions);
  journal_.Install(std::make_shared<const Version>(partitions, cold));
  ReadWarmBlocksIn(partitions);
}

void Archive::AddOwnSeries(const OwnSeries& added) {
  Manifest manifest = folder_.manifest();
  manifest.own.Add(added);
  folder_.Commit(std::move(manifest));
  journal_.AddOwnSeries(added);
}

BlockList Archive::Write(std::span<const Rewrite> rewrites, Revision& revision, bool is_bulk) {
  std::vector<uint64_t> numbers(rewrites.size());
  std::ranges::generate(numbers, [&] { return NewNumber(); });
  WrittenBlocks written = WriteBlocks(tools(), rewrites, numbers, is_bulk);
  revision.Add(written.blocks);
  revision.series.gained = std::move(written.series_times);
  BlockList replaced;
  for (const Rewrite& rewrite : rewrites)
    replaced.insert(replaced.end(), rewrite.replaced.begin(), rewrite.replaced.end());
  return replaced;
}

void Archive::Apply(std::span<const Rewrite> rewrites) {
  Revision revision(*CurrentVersion());
  revision.Remove(Write(rewrites, revision));
  Place(options_, NewestMs(), revision.partitions);
  Commit(std::move(revision), folder_.manifest());
}

void Archive::Commit(Revision revision, Manifest manifest) {
  revision.ListIn(manifest);
  std::shared_ptr<const Version> version = revision.Finish();
  folder_.Commit(std::move(manifest), revision.added_files);
  journal_.Install(std::move(version), revision.series);
  for (std::filesystem::path& path : revision.removed_files) folder_.Discard(std::move(path));
  folder_.RemoveDiscarded();
}

}  // namespace kiln::storage
