#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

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

// `run` without the chunks that end before `time_ms`. It keeps its page.
KILN_HOST_DEVICE inline Run RunFrom(const uint64_t* words, Run run, int64_t time_ms) {
  const codec::Chunk* directory = DirectoryAt(words, run.directory);
  const uint32_t first = FirstWhere(0, run.chunks, [&](uint32_t i) { return directory[i].last_ms() >= time_ms; });
  return {run.directory + first * codec::kChunkWords, run.chunks - first, run.page, run.page_samples};
}

// Calls `visit(chunk, words)` for each chunk of `run` that overlaps `range`, oldest first.
template <typename Visit>
void ForEachChunkOfRun(const uint64_t* words, Run run, TimeRange range, Visit&& visit) {
  run = RunFrom(words, run, range.min_ms);
  for (const codec::Chunk& chunk : std::span(DirectoryAt(words, run.directory), run.chunks)) {
    if (chunk.first_ms > range.max_ms) return;
    visit(chunk, words);
  }
  if (run.page_samples == 0) return;
  const codec::Chunk page = codec::PageAsChunk(words, run.page, run.page_samples);
  if (range.Overlaps({page.first_ms, page.last_ms()})) visit(page, words);
}

// Shows the samples of one series in a range, each once and oldest first, wherever they lie. It is a cursor so that a
// scan lies inside one loop and not three: beyond a dozen levels of branches, a GPU spills its convergence barriers.
class ChunkWalk {
 public:
  // Borrows `view`.
  KILN_HOST_DEVICE ChunkWalk(const ScanView& view, uint32_t row, TimeRange range)
      : view_(view), part_{range.min_ms, range.min_ms - 1}, max_ms_(range.max_ms), row_(row) {}

  // False if there is no further chunk.
  KILN_HOST_DEVICE bool Next(codec::Chunk& chunk) {
    KILN_NO_UNROLL
    while (true) {
      if (run_.empty()) {
        if (segment_ == kNoSegment && part_.max_ms >= max_ms_) return false;
        OpenRun();
        continue;
      }
      if (run_.chunks > 0) {
        chunk = *DirectoryAt(words_, run_.directory);
        run_.directory += codec::kChunkWords;
        --run_.chunks;
      } else {
        chunk = codec::PageAsChunk(words_, run_.page, run_.page_samples);
        run_ = {};
      }
      if (chunk.last_ms() >= part_.max_ms) {
        run_ = {};
        segment_ = kNoSegment;
      }
      if (chunk.first_ms <= part_.max_ms && chunk.last_ms() >= part_.min_ms) return true;
    }
  }

  // These are of the last chunk. Only those of its samples count that are in `part`.
  KILN_HOST_DEVICE const uint64_t* words() const { return words_; }
  KILN_HOST_DEVICE TimeRange part() const { return part_; }
  KILN_HOST_DEVICE Tier tier() const { return tier_; }

 private:
  static constexpr uint32_t kNoSegment = UINT32_MAX;

  // The overlay cuts the range into parts that lie wholly inside one of its chunks or wholly outside all of them.
  // Returns that chunk, if any.
  KILN_HOST_DEVICE Run BeginPart(const SeriesView& series, const PartitionView& partition) {
    part_ = {part_.max_ms + 1, max_ms_};
    if (series.overlay_chunks == 0) return {};
    const Run patches = RunFrom(partition.overlay, {series.overlay_directory, series.overlay_chunks}, part_.min_ms);
    if (patches.empty()) return {};
    const codec::Chunk& next = *DirectoryAt(partition.overlay, patches.directory);
    const bool patched = next.first_ms <= part_.min_ms;
    part_.max_ms = std::min(part_.max_ms, patched ? next.last_ms() : next.first_ms - 1);
    return {patches.directory, patched ? 1U : 0U};
  }

  // The run may be empty.
  KILN_HOST_DEVICE void OpenRun() {
    const SeriesView& series = view_.series[row_];
    const PartitionView& partition = view_.partitions[series.partition];
    tier_ = Tier::kHead;
    if (segment_ == kNoSegment) {
      words_ = partition.overlay;
      run_ = BeginPart(series, partition);
      if (!run_.empty()) return;
      segment_ = FirstWhere(partition.first_segment, partition.end_segment,
                            [&](uint32_t i) { return view_.segments[i].max_ms_so_far >= part_.min_ms; });
    }
    if (segment_ == partition.end_segment || view_.segments[segment_].min_ms_from_on > part_.max_ms) {
      segment_ = kNoSegment;
      words_ = partition.head;
      run_ = series.head;
    } else {
      const Segment& segment = view_.segments[segment_++];
      if (!segment.times.Overlaps(part_)) return;
      words_ = segment.words;
      run_ = segment.lookup.Find(series.id);
      tier_ = segment.tier;
      if (segment.times.min_ms >= part_.min_ms) return;
    }
    run_ = RunFrom(words_, run_, part_.min_ms);
  }

  const ScanView& view_;
  Run run_;  // What is left of it.
  TimeRange part_;
  int64_t max_ms_;
  const uint64_t* words_ = nullptr;
  uint32_t row_;
  uint32_t segment_ = kNoSegment;  // The next that the part may lie in. The head follows the last.
  Tier tier_ = Tier::kHead;
};

// Calls `visit(chunk, words, part, tier)` for each step of a ChunkWalk.
template <typename Visit>
KILN_HOST_DEVICE void ForEachChunk(const ScanView& view, uint32_t row, TimeRange range, Visit&& visit) {
  ChunkWalk walk(view, row, range);
  KILN_NO_UNROLL
  for (codec::Chunk chunk; walk.Next(chunk);) visit(chunk, walk.words(), walk.part(), walk.tier());
}

}  // namespace kiln::compute
