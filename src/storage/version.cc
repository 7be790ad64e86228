#include "storage/version.h"

#include <algorithm>

#include "storage/window.h"

namespace kiln::storage {

bool AreSound(std::span<const PlacedBlock> blocks) {
  return std::ranges::all_of(blocks, [](const PlacedBlock& placed) { return placed.block->IsSound(); });
}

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

Version::Version(std::vector<PartitionVersion> partitions, std::shared_ptr<const ColdVersion> cold)
    : partitions_(std::move(partitions)), cold_(std::move(cold)) {
  for (const auto& day : cold_->days) {
    times_.Include(day->totals.times);
    user_times_.Include(day->user.times);
  }
  for (const auto& [blocks, frozen, spilled_through_ms] : partitions_) {
    int64_t& from_ms = on_device_from_ms_.emplace_back(INT64_MIN);
    const auto lacks = [&](TimeRange times) { from_ms = std::max(from_ms, times.max_ms + 1); };
    for (const auto& [block, tier, device_words, device_runs] : blocks) {
      times_.Include(block->times());
      user_times_.Include(block->user().times);
      on_host_.Add(*block, tier);
      if (device_runs) {
        on_device_.Add(device_words.get(), block->runs().LookupIn(device_runs.get()), block->times(), tier);
      } else {
        lacks(block->times());
      }
    }
    if (frozen) {
      times_.Include(frozen->late_times);
      user_times_.Include(frozen->user.times);
    }
    if (frozen && !frozen->times.empty()) {
      times_.Include(frozen->times);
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

void Version::ForEachWindow(const std::function<void(std::span<const PlacedBlock>)>& visit) const {
  for (const PartitionVersion& partition : partitions_) {
    for (size_t next = 0; next < partition.blocks.size();) {
      const auto blocks = partition.BlocksIn(partition.blocks[next].block->window());
      visit(blocks);
      next += blocks.size();
    }
  }
}

std::shared_ptr<const Version> Version::WithoutDeviceCopies() const {
  std::vector<PartitionVersion> partitions = partitions_;
  for (PartitionVersion& partition : partitions) {
    for (PlacedBlock& placed : partition.blocks) placed.device_words = placed.device_runs = nullptr;
  }
  return std::make_shared<const Version>(std::move(partitions), cold_);
}

TimeRange Version::BoundsOf(uint32_t partition, uint32_t series) const {
  const compute::PartitionView& view = on_host_.partitions()[partition];
  const auto segments = on_host_.segments().subspan(view.first_segment, view.end_segment - view.first_segment);
  const auto holds = [&](const compute::Segment& segment) { return !segment.lookup.Find(series).empty(); };
  const auto first = std::ranges::find_if(segments, holds);
  if (first == segments.end()) return TimeRange::Empty();
  return {first->times.min_ms, std::find_if(segments.rbegin(), segments.rend(), holds)->times.max_ms};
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
