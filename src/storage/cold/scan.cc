#include "storage/cold/scan.h"

#include <algorithm>

#include "compute/series_walk.h"
#include "storage/sample_merge.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

// More at a time would be no quicker.
constexpr uint64_t kTileBytesMax = uint64_t{1} << 30;
// A run's packed size is not known before it is fetched. Telemetry takes half of this, and random bits twice as much.
constexpr uint64_t kPackedSampleBytes = 4;

bool IsInAWindow(TimeRange times, const compute::Windows& windows) {
  const uint32_t step =
      compute::FirstWhere(0, windows.steps, [&](uint32_t i) { return windows.End(i) >= times.min_ms; });
  return step < windows.steps && windows[step].Overlaps(times);
}

std::span<const RunRef> RunsOfRow(const ColdSelection& cold, size_t row) {
  return row < cold.runs.size() ? cold.runs[row] : std::span<const RunRef>();
}

// Some rows as the input of a scan. Each row with cold samples is a partition of its own, whose segments are its runs
// and then those of its real partition. So the kernels see sorted, disjoint chunks as ever, and nothing is copied.
class ColdTile {
 public:
  ColdTile(const ColdScan& scan, size_t first_row, size_t end_row, const compute::Windows& windows)
      : scan_(scan), first_row_(first_row), extent_(windows.Extent()), rows_(end_row - first_row) {
    std::vector<const RunRef*> refs;
    std::vector<size_t> begins = {0};
    for (size_t row = first_row; row < end_row; ++row) {
      for (const RunRef& ref : RunsOfRow(scan.cold, row)) {
        if (IsInAWindow(ref.times(), windows)) refs.push_back(&ref);
      }
      begins.push_back(refs.size());
    }
    const PackedRuns fetched = scan.reader.Fetch(refs, scan.pool, scan.interrupt);
    constexpr size_t kRowsPerTask = 16;
    scan.pool.ParallelFor(CeilDiv(rows_.size(), kRowsPerTask), [&](size_t task) {
      for (size_t i = task * kRowsPerTask; i < std::min(rows_.size(), (task + 1) * kRowsPerTask); ++i) {
        scan.interrupt.Check();
        const size_t count = begins[i + 1] - begins[i];
        if (count > 0)
          Untangle(i, std::span(refs).subspan(begins[i], count), std::span(fetched).subspan(begins[i], count));
      }
    });
    LayOut();
  }

  compute::ScanInput input() const { return {views_, partitions_, segments_.segments()}; }

 private:
  struct Row {
    PackedRuns runs;        // Ascending and disjoint.
    bool is_whole = false;  // They hold the row's other samples too.
  };

  // Runs that interleave, or that are partly deleted, are merged and packed again. Most are neither.
  void Untangle(size_t i, std::span<const RunRef* const> refs,
                std::span<const std::shared_ptr<const PackedRun>> fetched) {
    Row& row = rows_[i];
    const auto native_row = static_cast<uint32_t>(first_row_ + i);
    TimeRange cold_times = {extent_.min_ms, INT64_MIN};
    for (const RunRef* ref : refs) cold_times.Include(Intersection(ref->times(), extent_));
    compute::ForEachChunk(scan_.native.view(), native_row, cold_times,
                          [&](const auto&... /*chunk*/) { row.is_whole = true; });

    Samples samples;
    for (size_t begin = 0, end = 0; begin < refs.size(); begin = end) {
      TimeRange knot = refs[end++]->times();
      for (; end < refs.size() && (row.is_whole || refs[end]->times().Overlaps(knot)); ++end)
        knot.Include(refs[end]->times());
      if (end == begin + 1 && !refs[begin]->deleted && !row.is_whole) {
        row.runs.push_back(fetched[begin]);
        continue;
      }
      samples.Clear();
      for (size_t k = begin; k < end; ++k) MergeRun(*refs[k], *fetched[k], extent_, samples);
      if (row.is_whole) {
        Samples others;
        storage::ReadSamples(scan_.native.view(), native_row, extent_, others);
        MergeInto(samples, others);
      }
      if (!samples.empty()) row.runs.push_back(std::make_shared<const PackedRun>(samples.times_ms, samples.values));
    }
  }

  void AddSegmentsOf(const compute::PartitionView& partition) {
    for (uint32_t i = partition.first_segment; i < partition.end_segment; ++i) {
      const compute::Segment& segment = scan_.native.segments[i];
      if (segment.times.Overlaps(extent_)) segments_.Add(segment.words, segment.lookup, segment.times, segment.tier);
    }
  }

  uint32_t EndPartition(const compute::PartitionView& real) {
    segments_.EndPartition();
    compute::PartitionView& view = partitions_.emplace_back(segments_.partitions().back());
    view.head = real.head;
    view.overlay = real.overlay;
    return static_cast<uint32_t>(partitions_.size() - 1);
  }

  void LayOut() {
    for (const compute::PartitionView& real : scan_.native.partitions) {
      AddSegmentsOf(real);
      EndPartition(real);
    }
    const std::vector<compute::Segment> shared(segments_.segments().begin(), segments_.segments().end());
    for (size_t i = 0; i < rows_.size(); ++i) {
      compute::SeriesView& view = views_.emplace_back(scan_.native.series[first_row_ + i]);
      if (rows_[i].runs.empty() && !rows_[i].is_whole) continue;
      const compute::PartitionView real = partitions_[view.partition];
      for (const auto& run : rows_[i].runs) {
        segments_.Add(run->words(), run->LookupFor(view.id), run->times(), compute::Tier::kCold);
      }
      if (rows_[i].is_whole) view = {.id = view.id};
      for (uint32_t s = real.first_segment; s < real.end_segment && !rows_[i].is_whole; ++s) {
        const compute::Segment& segment = shared[s];
        if (!segment.lookup.Find(view.id).empty())
          segments_.Add(segment.words, segment.lookup, segment.times, segment.tier);
      }
      view.partition = EndPartition(real);
    }
  }

  const ColdScan& scan_;
  size_t first_row_;
  TimeRange extent_;
  std::vector<Row> rows_;
  SegmentList segments_;
  std::vector<compute::PartitionView> partitions_;
  std::vector<compute::SeriesView> views_;
};

struct TileRows {
  size_t first = 0;
  size_t end = 0;
  uint64_t bytes = 0;
};

// A tile takes about half of the share at most, so that a large scan leaves room for others.
std::vector<TileRows> CutIntoTiles(const ColdScan& scan, const compute::Windows& windows) {
  const uint64_t bytes_max = std::min<uint64_t>(scan.reader.tile_bytes().count() / 2, kTileBytesMax);
  const uint64_t row_bytes = scan.native.segments.size() / scan.native.partitions.size() * sizeof(compute::Segment);
  std::vector<TileRows> tiles(1);
  for (size_t row = 0; row < scan.cold.runs.size(); ++row) {
    if (tiles.back().bytes >= bytes_max) {
      tiles.back().end = row;
      tiles.push_back({.first = row});
    }
    uint64_t& bytes = tiles.back().bytes;
    bytes += row_bytes;
    for (const RunRef& ref : scan.cold.runs[row]) {
      if (IsInAWindow(ref.times(), windows))
        bytes += ref.run().rows * kPackedSampleBytes + sizeof(PackedRun) + sizeof(compute::Segment);
    }
  }
  tiles.back().end = scan.native.series.size();
  return tiles;
}

}  // namespace

compute::Matrix ColdScan::Scan(compute::Backend& cpu, const compute::ScanSpec& spec,
                               compute::ScanCounts& counts) const {
  const auto scan_tile = [&](const TileRows& rows, const compute::ScanSpec& tile_spec) {
    const Slots::Held room = reader.tile_bytes().Take([&] { interrupt.Check(); }, rows.bytes);
    return cpu.Scan(ColdTile(*this, rows.first, rows.end, spec.windows).input(), tile_spec, counts);
  };
  const std::vector<TileRows> tiles = CutIntoTiles(*this, spec.windows);
  if (tiles.size() == 1) return scan_tile(tiles.front(), spec);
  compute::ScanSpec by_row = spec;
  by_row.grouping = nullptr;
  std::vector<compute::Matrix> parts;
  parts.reserve(tiles.size());
  for (const TileRows& rows : tiles) parts.push_back(scan_tile(rows, by_row));
  const compute::Matrix rows = cpu.JoinRows(std::exchange(parts, {}));
  return spec.grouping == nullptr ? rows : cpu.Aggregate(rows, *spec.grouping, spec.aggregation);
}

void ColdScan::ReadSamples(uint32_t row, TimeRange range, Samples& samples, compute::ScanCounts& counts) const {
  std::vector<const RunRef*> refs;
  for (const RunRef& ref : RunsOfRow(cold, row)) refs.push_back(&ref);
  const PackedRuns fetched = reader.Fetch(refs, pool, interrupt);
  samples.Clear();
  for (size_t i = 0; i < refs.size(); ++i) MergeRun(*refs[i], *fetched[i], range, samples);
  counts.Add(compute::Tier::kCold, samples.size());
  Samples others;
  storage::ReadSamples(native.view(), row, range, others, &counts);
  MergeInto(samples, others);
}

}  // namespace kiln::storage
