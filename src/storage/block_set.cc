#include "storage/block_set.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <optional>

#include "storage/frame.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

// Gathers the times of series over many blocks, in memory that grows with the series alone.
class TimesBySeries {
 public:
  // Passes over the series that `block` hides.
  void Add(const Block& block, const BlockIndex& stored, std::span<const uint32_t> ids) {
    const std::lock_guard lock(mutex_);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (block.hidden_series() > 0 && block.runs().lookup().Find(ids[i]).empty()) continue;
      if (ids[i] >= all_.size()) all_.resize(ids[i] + 1, TimeRange::Empty());
      all_[ids[i]].Include(stored.series[i].times);
    }
  }

  std::vector<SeriesTimes> List() const {
    std::vector<SeriesTimes> list;
    for (uint32_t id = 0; id < all_.size(); ++id) {
      if (!all_[id].empty()) list.push_back({id, all_[id]});
    }
    return list;
  }

 private:
  std::mutex mutex_;
  std::vector<TimeRange> all_;
};

// A deletion rewrites the blocks that it covers only in part, so a tombstone hides whole runs or nothing.
std::shared_ptr<const Block> WithoutDeleted(std::shared_ptr<const Block> block, const index::SeriesIndex& index,
                                            std::span<const Tombstone> tombstones) {
  for (const auto& [selection, before] : tombstones) {
    if (block->number() >= before || !Covers(selection.range, block->times())) continue;
    block = std::make_shared<const Block>(*block, block->runs().Without(index.Select(selection.matchers)));
  }
  return block;
}

// Only adding series to the index is done one block after another, and most blocks bring none.
BlockList OpenTogether(const BlockTools& tools, std::span<const uint64_t> numbers,
                       std::span<const Tombstone> tombstones, TimesBySeries& times) {
  std::vector<std::optional<OpenedBlock>> opened(numbers.size());
  std::vector<std::vector<uint32_t>> ids(numbers.size());
  tools.pool.ParallelFor(numbers.size(), [&](size_t i) {
    ids[i] = opened[i].emplace(tools.env, tools.layout.BlockPath(numbers[i]), numbers[i]).FindSeries(tools.index);
  });
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (ids[i].empty()) ids[i] = opened[i]->AddSeries(tools.index);
  }
  BlockList blocks(numbers.size());
  tools.pool.ParallelFor(numbers.size(), [&](size_t i) {
    blocks[i] = WithoutDeleted(std::make_shared<const Block>(*opened[i], ids[i], tools.own), tools.index, tombstones);
    times.Add(*blocks[i], opened[i]->stored, ids[i]);
  });
  return blocks;
}

}  // namespace

Revision OpenListed(const BlockTools& tools, const Manifest& manifest) {
  Revision revision(
      Version(std::vector<PartitionVersion>(manifest.partitions.size()), std::make_shared<const ColdVersion>()));
  TimesBySeries times;
  for (uint32_t partition = 0; partition < manifest.partitions.size(); ++partition) {
    revision.partitions[partition].spilled_through_ms = manifest.partitions[partition].spilled_through_ms;
    std::vector<PlacedBlock>& placed = revision.partitions[partition].blocks;
    for (std::span<const uint64_t> rest = manifest.partitions[partition].blocks; !rest.empty();) {
      // The first block brings most of the partition's series.
      const size_t count = placed.empty() ? 1 : std::min(rest.size(), tools.pool.threads());
      for (auto& block : OpenTogether(tools, rest.first(count), manifest.tombstones, times)) {
        if (block->partition() != partition || (!placed.empty() && placed.back().block->window() > block->window())) {
          FailDamaged(fmt::format("{} is not the block that the manifest lists", block->path().string()));
        }
        placed.push_back({std::move(block)});
      }
      rest = rest.subspan(count);
    }
  }
  revision.series.gained = times.List();
  revision.cold.tombstones = manifest.tombstones;
  for (const ColdDay& day : manifest.days) revision.cold.days.push_back(std::make_shared<const ColdDay>(day));
  return revision;
}

WrittenBlocks WriteBlocks(const BlockTools& tools, std::span<const Rewrite> rewrites, std::span<const uint64_t> numbers,
                          bool is_bulk) {
  BlockList blocks(rewrites.size());
  TimesBySeries times;
  // More would wait for the one that writes the file, and would take the cores from writes and queries.
  constexpr size_t kBlockThreadsMax = 8;
  const size_t threads =
      std::clamp<size_t>(tools.pool.threads() / std::max<size_t>(rewrites.size(), 1), 1, kBlockThreadsMax);
  try {
    tools.pool.ParallelFor(rewrites.size(), [&](size_t i) {
      for (const auto& block : rewrites[i].replaced) block->Verify();
      const std::filesystem::path path = tools.layout.BlockPath(numbers[i]);
      if (!WriteBlock(tools.env, path, tools.index, rewrites[i].plan, tools.pool, threads)) return;
      const OpenedBlock opened(tools.env, path, numbers[i]);
      const std::vector<uint32_t> ids = opened.AddSeries(tools.index);
      blocks[i] = std::make_shared<const Block>(opened, ids, tools.own);
      blocks[i]->Verify();
      if (!is_bulk) return;
      // A long history must not all be mapped in at once; the tier policy brings back what is warm.
      blocks[i]->file().SetResident(false);
      times.Add(*blocks[i], opened.stored, ids);
    });
  } catch (...) {
    // On a full disk, every attempt would otherwise leave more behind.
    for (const uint64_t number : numbers) tools.env.Remove(tools.layout.BlockPath(number));
    throw;
  }
  std::erase(blocks, nullptr);
  return {std::move(blocks), times.List()};
}

}  // namespace kiln::storage
