#include "storage/archive.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "base/log.h"
#include "storage/frame.h"
#include "storage/tiering.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

// A window that is still being written is merged when it has this many blocks.
constexpr size_t kWindowBlocksMax = 16;
// Keeps a merged block well inside the 32 GiB that its offsets can address.
constexpr uint64_t kMergedBytesMax = uint64_t{16} << 30;

void SortByWindow(std::vector<PlacedBlock>& blocks) {
  std::ranges::stable_sort(blocks, {}, [](const PlacedBlock& placed) { return placed.block->window(); });
}

bool AreUndamaged(std::span<const PlacedBlock> blocks) {
  try {
    for (const PlacedBlock& placed : blocks) placed.block->Verify();
    return true;
  } catch (const Error& error) {
    LogError(fmt::format("a window stays unmerged: {}", error.what()));
    return false;
  }
}

// Gathers the times of series over many blocks, in memory that grows with the series alone.
class TimesBySeries {
 public:
  void Add(std::span<const SeriesTimes> series_times) {
    const std::lock_guard lock(mutex_);
    for (const auto& [series, times] : series_times) {
      all_.try_emplace(series, times).first->second.Include(times);
    }
  }

  std::vector<SeriesTimes> List() const {
    std::vector<SeriesTimes> list;
    list.reserve(all_.size());
    for (const auto& [series, times] : all_) list.push_back({series, times});
    return list;
  }

 private:
  std::mutex mutex_;
  absl::flat_hash_map<uint32_t, TimeRange> all_;
};

}  // namespace

Archive::Archive(const Options& options, Folder& folder, index::SeriesIndex& index, ThreadPool& pool, Journal& journal,
                 const Published& published)
    : options_(options),
      folder_(folder),
      index_(index),
      pool_(pool),
      journal_(journal),
      published_(published),
      last_sealed_windows_(folder.manifest().partitions.size(), INT64_MIN) {
  // One after another, so that series get the same ids, and sums the same order, at every start.
  std::vector<PartitionVersion> partitions(folder.manifest().partitions.size());
  TimesBySeries all_times;
  for (uint32_t i = 0; i < partitions.size(); ++i) {
    for (const uint64_t number : folder.manifest().partitions[i].blocks) {
      std::vector<SeriesTimes> series_times;
      auto block = std::make_shared<const Block>(*options.env, folder.BlockPath(number), number, index, series_times);
      const bool in_order =
          partitions[i].blocks.empty() || partitions[i].blocks.back().block->window() <= block->window();
      if (block->partition() != i || !in_order) {
        FailDamaged(fmt::format("{} is not the block that the manifest lists", block->path().string()));
      }
      all_times.Add(series_times);
      partitions[i].blocks.push_back({std::move(block)});
    }
  }
  Demote(options_, NewestMs(partitions), partitions);
  journal_.Install(std::make_shared<const Version>(std::move(partitions)), all_times.List());
}

std::shared_ptr<const Version> Archive::CurrentVersion() const {
  const std::shared_lock lock(published_.mutex);
  return published_.version;
}

int64_t Archive::NewestMs(std::span<const PartitionVersion> partitions) const {
  int64_t newest_ms = INT64_MIN;
  for (const PartitionVersion& partition : partitions) {
    for (const PlacedBlock& placed : partition.blocks) newest_ms = std::max(newest_ms, placed.block->times().max_ms);
  }
  const std::shared_lock lock(published_.mutex);
  return std::max(newest_ms, published_.status.times.max_ms);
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

void Archive::FinishSeal() {
  std::shared_ptr<const Version> version = CurrentVersion();
  std::vector<Rewrite> rewrites;
  for (uint32_t i = 0; i < sealing_.size(); ++i) {
    const auto& frozen = version->partitions()[i].frozen;
    if (!frozen) continue;
    // Only a freeze that ran out of memory halfway leaves such a head, and its part of the log is not known.
    KILN_CHECK(sealing_[i]);
    PlanSeal(*version, i, rewrites);
    if (!frozen->times.empty()) last_sealed_windows_[i] = WindowOf(frozen->times.max_ms);
  }
  Apply(rewrites, sealing_, nullptr);
  sealing_.clear();
  if (!rewrites.empty()) ++seals_;
  journal_.DropLogBefore(std::ranges::min(LogPositions()));
}

void Archive::Merge(bool all) {
  const std::shared_ptr<const Version> version = CurrentVersion();
  std::vector<Rewrite> rewrites;
  for (uint32_t i = 0; i < version->partitions().size(); ++i) {
    const PartitionVersion& partition = version->partitions()[i];
    for (size_t next = 0; next < partition.blocks.size();) {
      const int64_t window = partition.blocks[next].block->window();
      const auto blocks = partition.BlocksIn(window);
      next += blocks.size();
      uint64_t bytes = 0;
      for (const PlacedBlock& placed : blocks) bytes += placed.block->words().size_bytes();
      const bool is_due = all || window < last_sealed_windows_[i] || blocks.size() >= kWindowBlocksMax;
      if (!is_due || blocks.size() == 1 || bytes > kMergedBytesMax) continue;
      if (all || AreUndamaged(blocks)) rewrites.push_back(PlanMerge(*version, i, window));
    }
  }
  if (rewrites.empty()) return;
  Apply(rewrites, {}, nullptr);
  merges_ += rewrites.size();
}

void Archive::Load(const History& history) {
  const std::shared_ptr<const Version> version = CurrentVersion();
  LoadPlanner loader(history, index_);
  Apply(loader.Plan(*version), {}, &loader);
}

void Archive::ApplyTierPolicy() {
  std::vector<PartitionVersion> partitions = CurrentVersion()->partitions();
  const int64_t newest_ms = NewestMs(partitions);
  // Old copies go before new ones come, so that the budget holds in between.
  Demote(options_, newest_ms, partitions);
  journal_.Install(std::make_shared<const Version>(partitions));
  Place(options_, newest_ms, partitions);
  journal_.Install(std::make_shared<const Version>(std::move(partitions)));
}

BlockList Archive::Write(std::span<const Rewrite> rewrites, std::vector<SeriesTimes>& series_times) {
  std::vector<uint64_t> numbers(rewrites.size());
  std::ranges::generate(numbers, [&] { return folder_.NewBlockNumber(); });
  BlockList written(rewrites.size());
  TimesBySeries all_times;
  try {
    pool_.ParallelFor(rewrites.size(), [&](size_t i) {
      for (const auto& block : rewrites[i].replaced) block->Verify();
      const std::filesystem::path path = folder_.BlockPath(numbers[i]);
      if (!WriteBlock(*options_.env, path, index_, rewrites[i].plan)) return;
      std::vector<SeriesTimes> times;
      written[i] = std::make_shared<const Block>(*options_.env, path, numbers[i], index_, times);
      written[i]->Verify();
      all_times.Add(times);
    });
  } catch (...) {
    // On a full disk, every attempt would otherwise leave more behind.
    for (const uint64_t number : numbers) options_.env->Remove(folder_.BlockPath(number));
    throw;
  }
  std::erase(written, nullptr);
  series_times = all_times.List();
  return written;
}

void Archive::Apply(std::span<const Rewrite> rewrites, const std::vector<bool>& sealed, const LoadPlanner* loader) {
  std::vector<SeriesTimes> series_times;
  const BlockList written = Write(rewrites, series_times);
  absl::flat_hash_set<const Block*> replaced;
  for (const Rewrite& rewrite : rewrites) {
    for (const auto& block : rewrite.replaced) replaced.insert(block.get());
  }

  std::vector<PartitionVersion> partitions = CurrentVersion()->partitions();
  for (const auto& block : written) partitions[block->partition()].blocks.push_back({block});
  Manifest manifest = folder_.manifest();
  for (uint32_t i = 0; i < partitions.size(); ++i) {
    std::erase_if(partitions[i].blocks,
                  [&](const PlacedBlock& placed) { return replaced.contains(placed.block.get()); });
    SortByWindow(partitions[i].blocks);
    manifest.partitions[i].blocks.clear();
    for (const PlacedBlock& placed : partitions[i].blocks) {
      manifest.partitions[i].blocks.push_back(placed.block->number());
    }
    if (sealed.empty() || !sealed[i]) continue;
    partitions[i].frozen.reset();
    manifest.partitions[i].log_position = sealing_position_;
  }
  // A commit that throws may have reached the disk, so its blocks can go only once a later one has succeeded.
  const size_t from_earlier_attempts = unlisted_.size();
  for (const auto& block : written) unlisted_.push_back(block->path());
  folder_.Commit(std::move(manifest));
  unlisted_.resize(from_earlier_attempts);
  for (const Block* block : replaced) unlisted_.push_back(block->path());

  if (loader != nullptr) {
    Demote(options_, NewestMs(partitions), partitions);
    journal_.Install(std::make_shared<const Version>(std::move(partitions)), series_times, loader->counts());
  } else {
    // The new blocks go to the GPU before queries see them, or those would fall back to the CPU for a moment.
    Place(options_, NewestMs(partitions), partitions);
    journal_.Install(std::make_shared<const Version>(std::move(partitions)));
  }
  RemoveUnlisted();
}

void Archive::RemoveUnlisted() {
  try {
    for (; !unlisted_.empty(); unlisted_.pop_back()) options_.env->Remove(unlisted_.back());
  } catch (const Error& error) {
    LogWarning(fmt::format("a replaced block stays for now: {}", error.what()));
  }
}

}  // namespace kiln::storage
