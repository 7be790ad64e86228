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
  const bool follows = stored.empty() || offered.empty() || stored.times_ms.back() < offered.times_ms.front();
  if (follows && std::ranges::adjacent_find(offered.times_ms) == offered.times_ms.end()) {
    stored.times_ms.insert(stored.times_ms.end(), offered.times_ms.begin(), offered.times_ms.end());
    stored.values.insert(stored.values.end(), offered.values.begin(), offered.values.end());
    return {.added = offered.size()};
  }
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

MergeCounts DropRepeats(const Samples& stored, Samples& offered) {
  MergeCounts counts;
  size_t kept = 0;
  for (size_t i = 0, next = 0; i < offered.size(); ++i) {
    while (next < stored.size() && stored.times_ms[next] < offered.times_ms[i]) ++next;
    if (next < stored.size() && stored.times_ms[next] == offered.times_ms[i]) {
      ++counts.repeated;
      if (BitsOf(stored.values[next]) != BitsOf(offered.values[i])) ++counts.conflicting;
    } else {
      offered.times_ms[kept] = offered.times_ms[i];
      offered.values[kept++] = offered.values[i];
    }
  }
  offered.Resize(kept);
  return counts;
}

void EraseRange(Samples& samples, TimeRange range) {
  if (range.empty()) return;
  const auto begin = std::ranges::lower_bound(samples.times_ms, range.min_ms) - samples.times_ms.begin();
  const auto end = std::ranges::upper_bound(samples.times_ms, range.max_ms) - samples.times_ms.begin();
  samples.times_ms.erase(samples.times_ms.begin() + begin, samples.times_ms.begin() + end);
  samples.values.erase(samples.values.begin() + begin, samples.values.begin() + end);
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
