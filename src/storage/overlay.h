#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "codec/chunk.h"
#include "compute/scan_input.h"
#include "model/sample.h"
#include "storage/arena.h"
#include "storage/sample_merge.h"

namespace kiln::storage {

// The late samples of one partition, until a seal merges them into blocks. They are kept in patches: chunks that hold
// all that the series has from their first sample to their last, and that scans read in place of anything else there.
// A patch therefore stays right however the data under it is sealed or merged. Not thread-safe.
class Overlay {
 public:
  // Replaces its second argument with what the series holds in a range, patches included.
  using Reader = std::function<void(TimeRange, Samples&)>;
  // Gives the view of a series, which the overlay points at that series' patches.
  using ViewOf = std::function<compute::SeriesView&(uint32_t series)>;

  explicit Overlay(gpu::Device* device) : device_(device), arena_(device, 0) {}

  // `late` is sorted by time. Only samples at new times are added.
  MergeCounts Add(compute::SeriesView& view, const Samples& late, const Reader& read);

  // The series that have patches. Those patches count as being sealed from now on, unless they are changed again.
  std::vector<uint32_t> BeginSeal();
  // Drops the patches that were sealed.
  void EndSeal(const ViewOf& view_of);
  // Moves the patches to a fresh arena if replaced ones fill most of this one.
  void CompactIfSparse(const ViewOf& view_of);

  // `new_ids` is by old id.
  void Renumber(std::span<const uint32_t> new_ids);

  Arena& arena() { return arena_; }
  const Arena& arena() const { return arena_; }

 private:
  struct Patch {
    codec::Chunk chunk;
    uint32_t words;
    bool being_sealed;
  };

  void AppendPatches(const Samples& samples, std::vector<Patch>& patches);
  void WriteDirectory(const std::vector<Patch>& patches, compute::SeriesView& view);
  void Compact(const ViewOf& view_of);

  gpu::Device* device_;
  Arena arena_;
  uint64_t compacted_bytes_ = 0;
  absl::flat_hash_map<uint32_t, std::vector<Patch>> patches_;  // By series, in time order.
};

}  // namespace kiln::storage
