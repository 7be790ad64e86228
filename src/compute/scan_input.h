#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "base/host_device.h"
#include "codec/column.h"
#include "compute/operations.h"
#include "compute/tier.h"
#include "model/grouping.h"

// Stored data as a back end sees it. Every pointer is to the memory of the back end that scans; the spans are in RAM.
namespace kiln::compute {

// The chunks of one series in one block or arena, in time order, and after them perhaps an open page.
struct alignas(16) Run {
  uint32_t directory = 0;  // The word at which the chunks' entries start.
  uint32_t chunks = 0;
  uint32_t page = 0;
  uint32_t page_samples = 0;

  KILN_HOST_DEVICE bool empty() const { return chunks == 0 && page_samples == 0; }
};

// Finds the run of a series by its id, in two loads. Each word of `ranks` covers 32 ids: its low half says which of
// them have a run, and its high half how many runs come before.
struct RunLookup {
  const uint64_t* ranks = nullptr;
  const Run* runs = nullptr;
  uint32_t first_id = 0;
  uint32_t ids = 0;

  KILN_HOST_DEVICE Run Find(uint32_t id) const {
    const uint32_t offset = id - first_id;
    if (offset >= ids) return {};
    const uint64_t word = ranks[offset >> 5];
    const uint32_t bit = uint32_t{1} << (offset & 31);
    if ((word & bit) == 0) return {};
    return runs[(word >> 32) + codec::CountBits(word & (bit - 1))];
  }
};

// A block, or a head that is being sealed. Segments may overlap in time, but the samples of any one series ascend from
// each segment of its partition to the next, and on into the live head.
struct Segment {
  const uint64_t* words = nullptr;
  RunLookup lookup;
  TimeRange times;
  int64_t max_ms_so_far = 0;   // Over this segment and those before it, so that it can be searched.
  int64_t min_ms_from_on = 0;  // Over this segment and those after it.
  Tier tier = Tier::kWarm;
};

struct PartitionView {
  const uint64_t* head = nullptr;
  const uint64_t* overlay = nullptr;
  uint32_t first_segment = 0;
  uint32_t end_segment = 0;
};

struct SeriesView {
  Run head;
  uint32_t id = 0;
  uint32_t partition = 0;
  // From its first sample to its last, an overlay chunk replaces whatever else the series has.
  uint32_t overlay_directory = 0;
  uint32_t overlay_chunks = 0;
};

struct ScanView {
  const SeriesView* series;
  const PartitionView* partitions;
  const Segment* segments;
};

struct ScanInput {
  std::span<const SeriesView> series;  // One for each row.
  std::span<const PartitionView> partitions;
  std::span<const Segment> segments;

  ScanView view() const { return {series.data(), partitions.data(), segments.data()}; }
};

// A GPU thread takes a tile of neighbouring windows or panes of one series.
inline constexpr uint32_t kTileStepsMax = 18;

// Tiles shrink when there would be too few threads to fill the card several times.
inline uint32_t TileStepsBySize(uint64_t rows, uint32_t steps) {
  constexpr uint64_t kThreadsWanted = 256 << 10;
  return static_cast<uint32_t>(std::clamp<uint64_t>(rows * steps / kThreadsWanted, 2, +kTileStepsMax));
}

struct ScanSpec {
  WindowFunction function = WindowFunction::kInstant;
  Windows windows;
  const Grouping* grouping = nullptr;  // If null, the result has a row for each series.
  Aggregation aggregation = Aggregation::kSum;
  std::span<const Arguments> arguments;  // By step, if the function takes any.
  uint32_t tile_steps = 0;               // The most in a tile; 0 goes by size. It changes no bit of the result.
  bool rows_are_brief = false;           // A hint that most rows have samples in only a small part of the windows.

  // The same scan for the steps [first, end).
  ScanSpec Part(uint32_t first, uint32_t end) const {
    ScanSpec part = *this;
    part.windows.first_end_ms = windows.End(first);
    part.windows.steps = end - first;
    if (!arguments.empty()) part.arguments = arguments.subspan(first, end - first);
    return part;
  }
};

struct ScanCounts {
  std::array<uint64_t, kTiers> samples = {};

  void Add(Tier tier, uint64_t count) { samples[static_cast<size_t>(tier)] += count; }
  void Add(const ScanCounts& other) {
    for (size_t tier = 0; tier < kTiers; ++tier) samples[tier] += other.samples[tier];
  }
};

}  // namespace kiln::compute
