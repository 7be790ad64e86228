#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "compute/scan_input.h"
#include "gpu/device.h"
#include "storage/arena.h"
#include "storage/block.h"
#include "storage/run_table.h"

namespace kiln::storage {

struct PlacedBlock {
  std::shared_ptr<const Block> block;
  compute::Tier tier = compute::Tier::kCold;
  gpu::DeviceWords copy;  // Of a hot block: its chunks, then its runs.
};

// The head of one partition as it was when its seal began. Queries read it until its blocks take its place.
struct FrozenHead {
  ArenaView pages;
  RunTable runs;
  gpu::DeviceWords device_runs;
  TimeRange times;

  // For the seal only: queries go on reading the live overlay.
  std::shared_ptr<const uint64_t> overlay;
  std::vector<compute::SeriesView> patched_series;  // By id.

  uint64_t samples = 0;  // Late ones included.
  uint64_t bytes = 0;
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
};

// All that is stored outside the live head, at one moment, laid out for scans. Immutable; thread-safe.
class Version {
 public:
  explicit Version(std::vector<PartitionVersion> partitions);

  const std::vector<PartitionVersion>& partitions() const { return partitions_; }
  const SegmentList& on_host() const { return on_host_; }
  const SegmentList& on_device() const { return on_device_; }
  // The GPU has every sample from this time on.
  int64_t on_device_from_ms() const { return on_device_from_ms_; }

  // Call before reading `range` on the host. Throws kCorrupt.
  void Verify(TimeRange range, ThreadPool& pool) const;

 private:
  std::vector<PartitionVersion> partitions_;
  SegmentList on_host_;
  SegmentList on_device_;
  int64_t on_device_from_ms_ = INT64_MIN;
};

}  // namespace kiln::storage
