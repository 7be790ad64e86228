#include "compute/simd/prefetch.h"

#include <algorithm>
#include <bit>
#include <span>

#include "compute/series_walk.h"

namespace kiln::compute {
namespace {

constexpr uint32_t kPrefetchedEntriesMax = 16;
constexpr uint32_t kPrefetchedHeadEntriesMax = 4;
constexpr uint32_t kPrefetchedPayloadWordsMax = 128;
constexpr uint32_t kLeadLines = 64;  // How far a stream is fetched ahead, beyond the next pane.
constexpr uint32_t kLinesPerPaneMax = 1024;

void PrefetchWords(const uint64_t* words, uint32_t count) {
  for (uint32_t at = 0; at < count + kLineWords - 1; at += kLineWords) __builtin_prefetch(words + at, 0, 2);
}

// An entry does not say where its payload ends.
uint32_t PayloadWordsMax(const codec::Chunk& chunk) {
  if (!chunk.packed()) return chunk.values_at + (chunk.encoding == codec::Encoding::kConstant ? 1 : chunk.count);
  const auto planes = std::bit_width(chunk.code_max());
  return chunk.values_at + (planes == 0 ? 0 : codec::GroupsFor(chunk.count) * (planes + 2));
}

// Other functions take a chunk that lies wholly in a window from its entry, or from its ends.
bool ReadsAll(const WindowCall& call) {
  const bool are_dense = call.windows.steps == 1 || 2 * call.windows.range_ms >= call.windows.step_ms;
  return are_dense && (call.function >= WindowFunction::kVariance || call.function == WindowFunction::kChanges);
}

// `run` has chunks. Mostly none is too old, which its first entry shows without a search.
std::span<const codec::Chunk> ChunksWithin(const uint64_t* words, Run run, TimeRange times) {
  if (DirectoryAt(words, run.directory)->last_ms() < times.min_ms) run = RunFrom(words, run, times.min_ms);
  std::span<const codec::Chunk> chunks(DirectoryAt(words, run.directory), run.chunks);
  while (!chunks.empty() && chunks.back().first_ms > times.max_ms) chunks = chunks.first(chunks.size() - 1);
  return chunks;
}

// The start of each chunk that will be read: of all, or of those in which a window ends.
void FetchApart(const uint64_t* words, std::span<const codec::Chunk> chunks, const WindowCall& call) {
  const int64_t step_ms = call.windows.step_ms;
  const bool reads_all = ReadsAll(call);
  int64_t edge_ms = call.windows.first_end_ms;
  for (const codec::Chunk& chunk : chunks.first(std::min<size_t>(chunks.size(), kPrefetchedEntriesMax))) {
    if (edge_ms < chunk.first_ms) edge_ms += CeilDiv(chunk.first_ms - edge_ms, step_ms) * step_ms;
    if (!reads_all && edge_ms >= chunk.last_ms()) continue;
    PrefetchWords(words + chunk.payload, std::min(PayloadWordsMax(chunk), kPrefetchedPayloadWordsMax));
  }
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

RowPrefetcher::RowPrefetcher(const ScanView& view, uint32_t row, const WindowCall& call, uint32_t panes) {
  const Windows& windows = call.windows;
  FindRuns(view, row, windows.Extent());
  const bool reads_values = call.function != WindowFunction::kCount && call.function != WindowFunction::kPresent;
  if (!reads_values || windows.step_ms == 0 || (windows.steps == 1 && !ReadsAll(call))) return;
  AddRun(view.partitions[view.series[row].partition].head, view.series[row].head, Tier::kHead);
  uint64_t streamed_words = 0;
  int64_t streamed_ms = 1;
  for (Stored& run : std::span(runs_).first(count_)) {
    const std::span<const codec::Chunk> chunks = ChunksWithin(run.words, {run.directory, run.chunks}, windows.Extent());
    if (chunks.empty()) continue;
    // One look-up in a chunk waits about as long as all of it takes to stream.
    if (!run.is_contiguous || !(ReadsAll(call) || windows.step_ms < chunks[0].span_ms)) {
      FetchApart(run.words, chunks, call);
      continue;
    }
    run.next = chunks.front().payload;
    run.end = chunks.back().payload + PayloadWordsMax(chunks.back());
    streamed_words += run.end - run.next;
    streamed_ms += chunks.back().last_ms() - chunks.front().first_ms;
  }
  // The stream is spread evenly over the panes in which it lies.
  const double pane_ms = static_cast<double>(windows.Extent().max_ms - windows.Extent().min_ms) / panes;
  const double share = std::min(1.0, pane_ms / static_cast<double>(streamed_ms));
  lines_per_pane_ = static_cast<uint32_t>(std::min<double>(share * streamed_words / kLineWords + 1, kLinesPerPaneMax));
  FetchLines(kLeadLines + lines_per_pane_);
}

void RowPrefetcher::AddRun(const uint64_t* words, Run run, Tier tier) {
  if (run.chunks == 0 || count_ == kRunsMax) return;
  runs_[count_++] = {words, run.directory, run.chunks, 0, 0, /*is_contiguous=*/tier != Tier::kHead};
  PrefetchWords(words + run.directory, std::min(run.chunks, kPrefetchedEntriesMax) * codec::kChunkWords);
}

void RowPrefetcher::FindRuns(const ScanView& view, uint32_t row, TimeRange extent) {
  const SeriesView& series = view.series[row];
  const PartitionView& partition = view.partitions[series.partition];
  uint32_t index = FirstWhere(partition.first_segment, partition.end_segment,
                              [&](uint32_t i) { return view.segments[i].max_ms_so_far >= extent.min_ms; });
  for (; index < partition.end_segment && count_ < kRunsMax; ++index) {
    const Segment& segment = view.segments[index];
    if (segment.min_ms_from_on > extent.max_ms) return;
    AddRun(segment.words, segment.lookup.Find(series.id), segment.tier);
  }
}

}  // namespace kiln::compute
