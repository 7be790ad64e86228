#include "storage/version.h"

#include <algorithm>

#include "storage/window.h"

namespace kiln::storage {

void SegmentList::Add(const uint64_t* words, compute::RunLookup lookup, TimeRange times, compute::Tier tier) {
  segments_.push_back({words, lookup, times, times.max_ms, times.min_ms, tier});
}

void SegmentList::EndPartition() {
  const uint32_t first = partitions_.empty() ? 0 : partitions_.back().end_segment;
  const auto end = static_cast<uint32_t>(segments_.size());
  for (uint32_t i = first + 1; i < end; ++i) {
    segments_[i].max_ms_so_far = std::max(segments_[i].max_ms_so_far, segments_[i - 1].max_ms_so_far);
  }
  for (uint32_t i = end; i > first + 1; --i) {
    segments_[i - 2].min_ms_from_on = std::min(segments_[i - 2].min_ms_from_on, segments_[i - 1].min_ms_from_on);
  }
  partitions_.push_back({.first_segment = first, .end_segment = end});
}

Version::Version(std::vector<PartitionVersion> partitions) : partitions_(std::move(partitions)) {
  const auto lacks = [&](TimeRange times) { on_device_from_ms_ = std::max(on_device_from_ms_, times.max_ms + 1); };
  for (const auto& [blocks, frozen] : partitions_) {
    for (const auto& [block, tier, copy] : blocks) {
      on_host_.Add(*block, tier);
      if (copy) {
        on_device_.Add(copy.get(), block->runs().LookupIn(copy.get() + block->words().size()), block->times(), tier);
      } else {
        lacks(block->times());
      }
    }
    if (frozen && !frozen->times.empty()) {
      on_host_.Add(*frozen);
      if (frozen->device_runs) {
        on_device_.Add(frozen->pages.device.get(), frozen->runs.LookupIn(frozen->device_runs.get()), frozen->times,
                       compute::Tier::kHead);
      } else {
        lacks(frozen->times);
      }
    }
    on_host_.EndPartition();
    on_device_.EndPartition();
  }
}

std::span<const PlacedBlock> PartitionVersion::BlocksIn(int64_t first_window, int64_t last_window) const {
  const auto window_of = [](const PlacedBlock& placed) { return placed.block->window(); };
  const auto first = std::ranges::lower_bound(blocks, first_window, {}, window_of);
  return {first, std::ranges::upper_bound(first, blocks.end(), last_window, {}, window_of)};
}

void Version::Verify(TimeRange range, ThreadPool& pool) const {
  std::vector<const Block*> wanted;
  for (const PartitionVersion& partition : partitions_) {
    for (const PlacedBlock& placed : partition.BlocksIn(WindowOf(range.min_ms), WindowOf(range.max_ms))) {
      if (!placed.block->verified() && placed.block->times().Overlaps(range)) wanted.push_back(placed.block.get());
    }
  }
  pool.ParallelFor(wanted.size(), [&](size_t i) { wanted[i]->Verify(); });
}

}  // namespace kiln::storage
