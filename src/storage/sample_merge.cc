#include "storage/sample_merge.h"

#include <algorithm>
#include <numeric>

#include "codec/decoder.h"
#include "compute/series_walk.h"

namespace kiln::storage {

void ReadSamples(const compute::ScanView& view, uint32_t row, TimeRange range, Samples& samples,
                 compute::ScanCounts* counts) {
  samples.Clear();
  compute::ForEachChunk(view, row, range,
                        [&](const codec::Chunk& chunk, const uint64_t* words, TimeRange part, compute::Tier tier) {
                          const size_t before = samples.size();
                          codec::DecodeChunk(chunk, words, part, samples);
                          if (counts != nullptr) counts->Add(tier, samples.size() - before);
                        });
}

MergeCounts MergeInto(Samples& stored, const Samples& offered) {
  MergeCounts counts;
  Samples merged;
  merged.times_ms.reserve(stored.size() + offered.size());
  merged.values.reserve(stored.size() + offered.size());
  size_t next = 0;
  const auto copy_stored_through = [&](int64_t time_ms) {
    for (; next < stored.size() && stored.times_ms[next] <= time_ms; ++next) {
      merged.Add(stored.times_ms[next], stored.values[next]);
    }
  };
  for (size_t i = 0; i < offered.size(); ++i) {
    copy_stored_through(offered.times_ms[i]);
    if (merged.empty() || merged.times_ms.back() != offered.times_ms[i]) {
      merged.Add(offered.times_ms[i], offered.values[i]);
      ++counts.added;
    } else {
      ++counts.repeated;
      if (BitsOf(merged.values.back()) != BitsOf(offered.values[i])) ++counts.conflicting;
    }
  }
  copy_stored_through(INT64_MAX);
  stored = std::move(merged);
  return counts;
}

void SortByTime(Samples& samples) {
  if (std::ranges::is_sorted(samples.times_ms)) return;
  std::vector<size_t> order(samples.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return samples.times_ms[i]; });
  Samples sorted;
  for (const size_t i : order) sorted.Add(samples.times_ms[i], samples.values[i]);
  samples = std::move(sorted);
}

}  // namespace kiln::storage
