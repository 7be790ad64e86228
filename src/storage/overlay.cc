#include "storage/overlay.h"

#include <algorithm>
#include <span>
#include <utility>

#include "codec/encoder.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

// Late samples this close share a patch, which then also copies the samples between them.
constexpr int64_t kNearMs = kMinuteMs;
// A patch with fewer samples takes in near ones. A larger one would be too costly to encode again for each.
constexpr int kGrowingPatchSamples = 256;
constexpr uint64_t kCompactedBytesMin = 1 << 20;

}  // namespace

MergeCounts Overlay::Add(compute::SeriesView& view, const Samples& late, const Reader& read) {
  std::vector<Patch>& patches = patches_[view.id];
  std::vector<Patch> rebuilt;  // In one pass, since inserting in place would be quadratic.
  auto unmoved = patches.begin();
  MergeCounts counts;
  Samples cluster;
  Samples merged;
  // `read` shows the patches as they were on entry, so no stretch of time may be rewritten twice.
  int64_t done_through_ms = INT64_MIN;
  for (size_t next = 0; next < late.size();) {
    const TimeRange window = TimesOf(WindowOf(late.times_ms[next]));
    TimeRange range = {late.times_ms[next], late.times_ms[next]};
    const int64_t near_from_ms = std::max(window.min_ms, range.min_ms - kNearMs);
    auto patch = std::ranges::lower_bound(patches, near_from_ms, {}, [](const Patch& p) { return p.chunk.last_ms(); });
    cluster.Clear();
    for (; next < late.size() && late.times_ms[next] <= std::min(window.max_ms, range.max_ms + kNearMs); ++next) {
      cluster.Add(late.times_ms[next], late.values[next]);
      range.Include({late.times_ms[next], late.times_ms[next]});
      const int64_t near_to_ms = std::min(window.max_ms, late.times_ms[next] + kNearMs);
      for (; patch != patches.end() && patch->chunk.first_ms <= near_to_ms; ++patch) {
        const TimeRange times = {patch->chunk.first_ms, patch->chunk.last_ms()};
        const bool grows = patch->chunk.count < kGrowingPatchSamples && times.min_ms > done_through_ms;
        if (grows || times.Overlaps(range)) {
          range.Include(times);
        } else if (times.min_ms > range.max_ms) {
          break;
        }
      }
    }
    read(range, merged);
    const MergeCounts added = MergeInto(merged, cluster);
    counts.Add(added);
    if (added.added == 0) continue;
    // Every patch that overlaps `merged` lies wholly within it, and is replaced.
    for (; unmoved != patches.end() && unmoved->chunk.first_ms <= merged.times_ms.back(); ++unmoved) {
      if (unmoved->chunk.first_ms < merged.times_ms.front()) rebuilt.push_back(*unmoved);
    }
    AppendPatches(merged, rebuilt);
    done_through_ms = range.max_ms;
  }
  if (counts.added > 0) {
    rebuilt.insert(rebuilt.end(), unmoved, patches.end());
    patches = std::move(rebuilt);
    WriteDirectory(patches, view);
  }
  if (patches.empty()) patches_.erase(view.id);
  return counts;
}

void Overlay::AppendPatches(const Samples& samples, std::vector<Patch>& patches) {
  std::vector<uint64_t> payload;
  // Of equal sizes, so that a full patch that gets one more sample leaves no crumb.
  const size_t pieces = CeilDiv<size_t>(samples.size(), codec::kChunkSamplesMax);
  for (size_t i = 0; i < pieces; ++i) {
    const size_t begin = samples.size() * i / pieces;
    const size_t count = samples.size() * (i + 1) / pieces - begin;
    payload.clear();
    codec::Chunk chunk =
        codec::EncodeChunk({&samples.times_ms[begin], count}, {&samples.values[begin], count}, payload);
    chunk.payload = arena_.Add(payload);
    patches.push_back({chunk, static_cast<uint32_t>(payload.size()), false});
  }
}

void Overlay::WriteDirectory(const std::vector<Patch>& patches, compute::SeriesView& view) {
  std::vector<codec::Chunk> entries(patches.size());
  std::ranges::transform(patches, entries.begin(), &Patch::chunk);
  view.overlay_directory = arena_.Allocate(entries.size() * codec::kChunkWords);
  view.overlay_chunks = static_cast<uint32_t>(entries.size());
  arena_.SetEntries(view.overlay_directory, entries);
}

std::vector<uint32_t> Overlay::BeginSeal() {
  std::vector<uint32_t> series;
  for (auto& [id, patches] : patches_) {
    series.push_back(id);
    for (Patch& patch : patches) patch.being_sealed = true;
  }
  return series;
}

void Overlay::EndSeal(const ViewOf& view_of) {
  if (patches_.empty()) return;
  for (auto& [id, patches] : patches_) std::erase_if(patches, [](const Patch& patch) { return patch.being_sealed; });
  Compact(view_of);
}

void Overlay::CompactIfSparse(const ViewOf& view_of) {
  if (arena_.bytes() > 3 * std::max(compacted_bytes_, kCompactedBytesMin)) Compact(view_of);
}

void Overlay::Renumber(std::span<const uint32_t> new_ids) {
  decltype(patches_) renumbered;
  renumbered.reserve(patches_.size());
  for (auto& [id, patches] : patches_) renumbered.emplace(new_ids[id], std::move(patches));
  patches_ = std::move(renumbered);
}

void Overlay::Compact(const ViewOf& view_of) {
  const Arena old = std::exchange(arena_, Arena(device_, 0));
  for (auto& [id, patches] : patches_) {
    for (Patch& patch : patches) patch.chunk.payload = arena_.Add({old.words() + patch.chunk.payload, patch.words});
    WriteDirectory(patches, view_of(id));
  }
  absl::erase_if(patches_, [](const auto& entry) { return entry.second.empty(); });
  compacted_bytes_ = arena_.bytes();
}

}  // namespace kiln::storage
