#include "storage/scan_bytes.h"

#include <algorithm>

#include "codec/chunk_reader.h"
#include "compute/series_walk.h"

namespace kiln::storage {
namespace {

constexpr uint64_t kWalkedRowsMax = 256;
// A prime, so that the walked rows do not keep step with a pattern among the series.
constexpr uint64_t kRowStride = 2'654'435'761;
// A group's header and its planes.
constexpr double kLookUpBytes = 64;

uint64_t PayloadBytes(const codec::Chunk& chunk, const uint64_t* words) {
  const uint64_t before_values = chunk.values_at * sizeof(uint64_t);
  if (chunk.encoding == codec::Encoding::kConstant) return before_values + sizeof(double);
  if (chunk.encoding == codec::Encoding::kFloat32) return before_values + chunk.count * sizeof(float);
  if (!chunk.packed()) return before_values + chunk.count * sizeof(double);
  const codec::ChunkReader<codec::WordPlanes> reader(chunk, words);
  if (reader.flat()) return before_values;
  const codec::Group last = reader.column().GroupAt(codec::GroupsFor(chunk.count) - 1);
  return (last.planes + last.width - (words + chunk.payload)) * sizeof(uint64_t);
}

double PayloadBytesNeeded(const codec::Chunk& chunk, const uint64_t* words, TimeRange part,
                          compute::WindowFunction function, const compute::Windows& windows) {
  using enum compute::WindowFunction;
  const TimeRange times = {std::max(chunk.first_ms, part.min_ms), std::min(chunk.last_ms(), part.max_ms)};
  const uint32_t first =
      compute::FirstWhere(0, windows.steps, [&](uint32_t i) { return windows[i].max_ms >= times.min_ms; });
  const uint32_t end =
      compute::FirstWhere(first, windows.steps, [&](uint32_t i) { return windows[i].min_ms > times.max_ms; });
  if (first == end) return 0;
  const bool has_edge = windows[end - 1].min_ms > chunk.first_ms || windows[first].max_ms < chunk.last_ms();
  const bool is_summarized = chunk.Has(codec::Chunk::kSummarized);
  const bool counts = function == kCount || function == kPresent;
  if (function >= kCount && function <= kMax && is_summarized && (!has_edge || counts)) return 0;

  const auto payload = static_cast<double>(PayloadBytes(chunk, words));
  const bool never_falls = chunk.Has(codec::Chunk::kAscending) && (function == kRate || function == kIncrease);
  if (function <= kInstantDelta) return std::min(payload, (end - first) * kLookUpBytes);
  if (function == kDelta || never_falls) return std::min(payload, (end - first) * 2 * kLookUpBytes);

  const int64_t spanned_ms =
      std::min(times.max_ms, windows[end - 1].max_ms) - std::max(times.min_ms, windows[first].min_ms) + 1;
  const double in_windows_ms = static_cast<double>(windows.range_ms) * (end - first);
  return payload * std::min(static_cast<double>(spanned_ms), in_windows_ms) / (chunk.span_ms + 1);
}

}  // namespace

uint64_t EstimateScanBytes(const compute::ScanInput& input, compute::WindowFunction function,
                           const compute::Windows& windows) {
  const uint64_t rows = input.series.size();
  const uint64_t walked = std::min(rows, kWalkedRowsMax);
  double bytes = 0;
  for (uint64_t i = 0; i < walked; ++i) {
    compute::ForEachChunk(
        input.view(), static_cast<uint32_t>(i * kRowStride % rows), windows.Extent(),
        [&](const codec::Chunk& chunk, const uint64_t* words, TimeRange part, compute::Tier /*tier*/) {
          bytes += sizeof chunk + PayloadBytesNeeded(chunk, words, part, function, windows);
        });
  }
  return walked == 0 ? 0 : static_cast<uint64_t>(bytes * static_cast<double>(rows) / static_cast<double>(walked));
}

uint64_t EstimateParquetBytes(const ColdSelection& selected, const ColdVersion& cold, TimeRange range) {
  uint64_t rows = 0;
  for (const std::vector<RunRef>& runs : selected.runs) {
    for (const RunRef& ref : runs) rows += ref.times().Overlaps(range) ? ref.run().rows : 0;
  }
  ColdTotals all;
  for (const auto& day : cold.days) all.Add(day->totals);
  return ProRata(all.bytes, rows, all.samples);
}

}  // namespace kiln::storage
