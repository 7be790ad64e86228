#include "storage/replay.h"

#include <algorithm>

#include "storage/log_record.h"

namespace kiln::storage {

namespace {

// Enough to share out among the cores, and few enough to stay in their caches.
constexpr size_t kReplayedSamplesMax = 1 << 20;

// New series are added one batch after another, so that they get the same ids at every start.
void LookSeriesUp(std::span<IndexedBatch> batches, index::SeriesIndex& index, ThreadPool& pool) {
  pool.ParallelFor(batches.size(),
                   [&](size_t i) { batches[i].field_series = index.FindSeries(batches[i].field_keys); });
  for (IndexedBatch& batch : batches) {
    if (std::ranges::find(batch.field_series, index::kNotIndexed) == batch.field_series.end()) continue;
    batch.field_series = index.AddSeries(batch.field_keys);
  }
}

}  // namespace

void ReplayLog(Log& log, std::span<const uint64_t> positions, bool repair, index::SeriesIndex& index, ThreadPool& pool,
               const std::function<void(std::span<const IndexedBatch* const>)>& visit) {
  std::vector<IndexedBatch> batches;
  size_t samples = 0;
  const auto hand_over = [&] {
    LookSeriesUp(batches, index, pool);
    std::vector<const IndexedBatch*> list;
    list.reserve(batches.size());
    for (const IndexedBatch& batch : batches) list.push_back(&batch);
    visit(list);
  };
  RecordDecoder decoder(index, static_cast<uint32_t>(positions.size()));
  std::vector<bool> wanted(positions.size());
  log.Replay(std::ranges::min(positions), repair, [&](uint64_t segment, std::string_view frame) {
    for (size_t i = 0; i < positions.size(); ++i) wanted[i] = segment >= positions[i];
    for (ByteReader records(frame); !records.empty();) {
      constexpr size_t kSamplesPerEmptyBatch = 16;  // It takes as much memory.
      samples += batches.emplace_back(decoder.Read(records, wanted)).field_values.capacity() + kSamplesPerEmptyBatch;
    }
    if (samples < kReplayedSamplesMax) return;
    hand_over();
    batches.clear();
    samples = 0;
  });
  log.RequireAllBefore(std::ranges::max(positions));
  hand_over();
}

}  // namespace kiln::storage
