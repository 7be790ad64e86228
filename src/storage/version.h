#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "compute/scan_input.h"
#include "gpu/device.h"
#include "storage/arena.h"
#include "storage/block.h"
#include "storage/manifest.h"
#include "storage/run_table.h"

namespace kiln::storage {

struct PlacedBlock {
  std::shared_ptr<const Block> block;
  compute::Tier tier = compute::Tier::kCold;
  // A hot block has both.
  gpu::DeviceWords device_words;
  gpu::DeviceWords device_runs;
};

// As Block::IsSound.
bool AreSound(std::span<const PlacedBlock> blocks);

// The head of one partition as it was when its seal began. Queries read it until its blocks take its place.
struct FrozenHead {
  ArenaView pages;
  RunTable runs;
  gpu::DeviceWords device_runs;
  TimeRange times;       // Of the pages.
  TimeRange late_times;  // Of the patches.

  // For the seal only: queries go on reading the live overlay.
  std::shared_ptr<const uint64_t> overlay;
  std::vector<compute::SeriesView> patched_series;  // By id.

  uint64_t samples = 0;  // Late ones included.
  uint64_t bytes = 0;
  UserShare user;  // Without its bytes.
};

// The segments of all partitions as one back end sees them.
class SegmentList {
 public:
  // Segments go in partition by partition, each in its order.
  void Add(const uint64_t* words, compute::RunLookup lookup, TimeRange times, compute::Tier tier);
  void Add(const Block& block, compute::Tier tier) {
    Add(block.words().data(), block.runs().lookup(), block.times(), tier);
  }
  void Add(const FrozenHead& head) { Add(head.pages.host.get(), head.runs.lookup(), head.times, compute::Tier::kHead); }
  void EndPartition();

  std::span<const compute::Segment> segments() const { return segments_; }
  // With no head or overlay yet.
  const std::vector<compute::PartitionView>& partitions() const { return partitions_; }

 private:
  std::vector<compute::Segment> segments_;
  std::vector<compute::PartitionView> partitions_;
};

struct PartitionVersion {
  std::span<const PlacedBlock> BlocksIn(int64_t first_window, int64_t last_window) const;
  std::span<const PlacedBlock> BlocksIn(int64_t window) const { return BlocksIn(window, window); }

  std::vector<PlacedBlock> blocks;  // By window, and within one in the order of their making.
  std::shared_ptr<const FrozenHead> frozen;
  // A block that starts by this time may repeat samples of the cold files, and only its spill can drop those.
  int64_t spilled_through_ms = INT64_MIN;
};

// The Parquet files, and what is deleted from them or from blocks but not yet purged.
struct ColdVersion {
  std::vector<std::shared_ptr<const ColdDay>> days;  // Ascending. A day's files stay while anybody holds it.
  std::vector<Tombstone> tombstones;
};

// All that is stored outside the live head, at one moment, laid out for scans. Immutable; thread-safe.
class Version {
 public:
  Version(std::vector<PartitionVersion> partitions, std::shared_ptr<const ColdVersion> cold);

  const std::vector<PartitionVersion>& partitions() const { return partitions_; }
  const std::shared_ptr<const ColdVersion>& cold() const { return cold_; }
  TimeRange times() const { return times_; }
  TimeRange user_times() const { return user_times_; }
  const SegmentList& on_host() const { return on_host_; }
  // Each partition's segments are on its own shard's GPU.
  const SegmentList& on_device() const { return on_device_; }
  // The partition's GPU has its every sample from this time on, but for those in Parquet.
  int64_t OnDeviceFromMs(uint32_t partition) const { return on_device_from_ms_[partition]; }

  // Shows the blocks of each window that has some, partition by partition.
  void ForEachWindow(const std::function<void(std::span<const PlacedBlock>)>& visit) const;
  // For a long read on the host, which should not hold the GPU's memory.
  std::shared_ptr<const Version> WithoutDeviceCopies() const;
  // Holds the samples that a series has in blocks and frozen heads. It is empty exactly if there are none.
  TimeRange BoundsOf(uint32_t partition, uint32_t series) const;

  // Call before reading `range` on the host. Throws kCorrupt.
  void Verify(TimeRange range, ThreadPool& pool) const;

 private:
  std::vector<PartitionVersion> partitions_;
  std::shared_ptr<const ColdVersion> cold_;
  TimeRange times_ = TimeRange::Empty();
  TimeRange user_times_ = TimeRange::Empty();
  SegmentList on_host_;
  SegmentList on_device_;
  std::vector<int64_t> on_device_from_ms_;
};

}  // namespace kiln::storage
