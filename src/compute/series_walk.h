#pragma once

#include <algorithm>
#include <cstdint>

#include "base/host_device.h"
#include "codec/chunk.h"
#include "codec/page.h"
#include "compute/scan_input.h"

namespace kiln::compute {

// The first index in [begin, end) for which `reached` holds, or `end`. Once it holds it must go on holding.
template <typename Reached>
KILN_HOST_DEVICE uint32_t FirstWhere(uint32_t begin, uint32_t end, Reached&& reached) {
  KILN_NO_UNROLL
  while (begin < end) {
    const uint32_t middle = (begin + end) >> 1;
    if (reached(middle)) {
      end = middle;
    } else {
      begin = middle + 1;
    }
  }
  return begin;
}

KILN_HOST_DEVICE inline const codec::Chunk* DirectoryAt(const uint64_t* words, uint32_t at) {
  return reinterpret_cast<const codec::Chunk*>(words + at);
}

// Calls `visit(chunk, words)` for each chunk of `run` that overlaps `range`, oldest first.
// Returns whether the run reaches the end of the range.
template <typename Visit>
KILN_HOST_DEVICE bool ForEachChunkOfRun(const uint64_t* words, Run run, TimeRange range, Visit&& visit) {
  const codec::Chunk* directory = DirectoryAt(words, run.directory);
  const uint32_t end = run.chunks + (run.page_samples == 0 ? 0 : 1);
  uint32_t index = FirstWhere(0, run.chunks, [&](uint32_t i) { return directory[i].last_ms() >= range.min_ms; });
  KILN_NO_UNROLL
  for (; index < end; ++index) {
    const codec::Chunk chunk =
        index < run.chunks ? directory[index] : codec::PageAsChunk(words, run.page, run.page_samples);
    if (chunk.first_ms > range.max_ms) return true;
    if (chunk.last_ms() >= range.min_ms) visit(chunk, words);
    if (chunk.last_ms() >= range.max_ms) return true;
  }
  return false;
}

// Shows the samples of one series in `range`, each once and oldest first, wherever they lie: calls
// `visit(chunk, words, part, tier)`, where only those of the chunk's samples count that are in the time range `part`.
// There is a single call of `visit` in the code, since all of a scan is inlined there.
template <typename Visit>
KILN_HOST_DEVICE void ForEachChunk(const ScanView& view, uint32_t row, TimeRange range, Visit&& visit) {
  const SeriesView& series = view.series[row];
  const PartitionView& partition = view.partitions[series.partition];
  const uint32_t head = partition.end_segment;  // The head and the overlay count as one more segment.
  uint32_t patch = FirstWhere(0, series.overlay_chunks, [&](uint32_t i) {
    return DirectoryAt(partition.overlay, series.overlay_directory)[i].last_ms() >= range.min_ms;
  });

  // The overlay cuts the range into parts that lie wholly inside one of its chunks or wholly outside all of them.
  KILN_NO_UNROLL
  for (TimeRange part = range; part.min_ms <= range.max_ms; part = {part.max_ms + 1, range.max_ms}) {
    bool patched = false;
    if (patch < series.overlay_chunks) {
      const codec::Chunk& next = DirectoryAt(partition.overlay, series.overlay_directory)[patch];
      patched = next.first_ms <= part.min_ms;
      part.max_ms = std::min(part.max_ms, patched ? next.last_ms() : next.first_ms - 1);
    }
    uint32_t index = FirstWhere(patched ? head : partition.first_segment, head,
                                [&](uint32_t i) { return view.segments[i].max_ms_so_far >= part.min_ms; });
    KILN_NO_UNROLL
    for (; index <= head; ++index) {
      if (index < head && view.segments[index].min_ms_from_on > part.max_ms) index = head;
      const uint64_t* words = nullptr;
      Run run;
      Tier tier = Tier::kHead;
      if (index < head) {
        const Segment& segment = view.segments[index];
        if (!segment.times.Overlaps(part)) continue;
        words = segment.words;
        run = segment.lookup.Find(series.id);
        tier = segment.tier;
      } else {
        words = patched ? partition.overlay : partition.head;
        run = patched ? Run{series.overlay_directory + patch++ * codec::kChunkWords, 1} : series.head;
      }
      const auto visit_part = [&](const codec::Chunk& chunk, const uint64_t* in) { visit(chunk, in, part, tier); };
      if (ForEachChunkOfRun(words, run, part, visit_part)) break;
    }
  }
}

}  // namespace kiln::compute
