#include "compute/simd/prefetch.h"

#include <algorithm>
#include <array>

#include "compute/series_walk.h"

namespace kiln::compute {
namespace {

// What these bring must still be in the cache when the scan gets there.
constexpr uint32_t kPrefetchedRunsMax = 128;
constexpr uint32_t kPrefetchedEntriesMax = 16;
constexpr uint32_t kPrefetchedHeadEntriesMax = 4;
constexpr uint32_t kPrefetchedPayloadWordsMax = 128;
constexpr uint32_t kLineWords = 8;

void PrefetchWords(const uint64_t* words, uint32_t count) {
  for (uint32_t at = 0; at < count + kLineWords - 1; at += kLineWords) __builtin_prefetch(words + at, 0, 2);
}

}  // namespace

void PrefetchHead(const ScanView& view, uint32_t row) {
  const Run run = view.series[row].head;
  const uint64_t* const words = view.partitions[view.series[row].partition].head;
  const uint32_t entries = std::min(run.chunks, kPrefetchedHeadEntriesMax);
  if (entries > 0) {
    PrefetchWords(words + run.directory + (run.chunks - entries) * codec::kChunkWords, entries * codec::kChunkWords);
  }
  if (run.page_samples == 0) return;
  const auto* const page = reinterpret_cast<const codec::Page*>(words + run.page);
  __builtin_prefetch(page, 0, 2);
  __builtin_prefetch(&page->offsets_ms[run.page_samples - 1], 0, 2);
  __builtin_prefetch(&page->values[run.page_samples - 1], 0, 2);
}

void PrefetchRow(const ScanView& view, uint32_t row, const Windows& windows) {
  const SeriesView& series = view.series[row];
  const PartitionView& partition = view.partitions[series.partition];
  const TimeRange extent = windows.Extent();
  uint32_t index = FirstWhere(partition.first_segment, partition.end_segment,
                              [&](uint32_t i) { return view.segments[i].max_ms_so_far >= extent.min_ms; });
  struct Stored {
    const uint64_t* words;
    uint32_t directory;
    uint32_t chunks;
  };
  std::array<Stored, kPrefetchedRunsMax> runs;
  uint32_t count = 0;
  for (; index < partition.end_segment && count < runs.size(); ++index) {
    const Segment& segment = view.segments[index];
    if (segment.min_ms_from_on > extent.max_ms) break;
    const Run run = segment.lookup.Find(series.id);
    if (run.chunks == 0) continue;
    runs[count] = {segment.words, run.directory, std::min(run.chunks, kPrefetchedEntriesMax)};
    PrefetchWords(segment.words + run.directory, runs[count++].chunks * codec::kChunkWords);
  }
  if (count < 2 || windows.step_ms == 0) return;

  int64_t edge_ms = windows.first_end_ms;
  for (const auto& [words, at, chunks] : std::span(runs).first(count)) {
    const codec::Chunk* const directory = DirectoryAt(words, at);
    // Shorter windows read all of a series, as a stream.
    if (std::min(windows.range_ms, windows.step_ms) < directory[0].span_ms) return;
    for (uint32_t i = 0; i < chunks; ++i) {
      const codec::Chunk& chunk = directory[i];
      if (edge_ms < chunk.first_ms) edge_ms += CeilDiv(chunk.first_ms - edge_ms, windows.step_ms) * windows.step_ms;
      if (edge_ms >= chunk.last_ms()) continue;
      const uint32_t size = i + 1 < chunks ? directory[i + 1].payload - chunk.payload : chunk.count / kLineWords;
      PrefetchWords(words + chunk.payload, std::min(size, kPrefetchedPayloadWordsMax));
    }
  }
}

}  // namespace kiln::compute
