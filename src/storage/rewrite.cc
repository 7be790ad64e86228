#include "storage/rewrite.h"

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <utility>

#include "compute/series_walk.h"
#include "storage/indexed_batch.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

// Writes `series` as `frozen` has them, if given, together with all that `replaced` holds.
Rewrite Gather(uint32_t partition, int64_t window, std::vector<uint32_t> series, std::span<const PlacedBlock> replaced,
               const FrozenHead* frozen) {
  Rewrite rewrite{{partition, window, std::move(series)}};
  auto inputs = std::make_shared<SegmentList>();
  for (const PlacedBlock& placed : replaced) {
    rewrite.replaced.push_back(placed.block);
    inputs->Add(*placed.block, placed.tier);
    const std::vector<uint32_t> held = placed.block->runs().Series();
    rewrite.plan.series.insert(rewrite.plan.series.end(), held.begin(), held.end());
  }
  if (frozen != nullptr && !frozen->times.empty()) inputs->Add(*frozen);
  inputs->EndPartition();

  rewrite.plan.read = [inputs, frozen, window](uint32_t id, Samples& samples) {
    compute::SeriesView view = {.id = id};
    compute::PartitionView sources = inputs->partitions().front();
    if (frozen != nullptr) {
      const auto patched = std::ranges::lower_bound(frozen->patched_series, id, {}, &compute::SeriesView::id);
      if (patched != frozen->patched_series.end() && patched->id == id) {
        view.overlay_directory = patched->overlay_directory;
        view.overlay_chunks = patched->overlay_chunks;
        sources.overlay = frozen->overlay.get();
      }
    }
    ReadSamples({&view, &sources, inputs->segments().data()}, 0, TimesOf(window), samples);
  };
  return rewrite;
}

}  // namespace

void PlanSeal(const Version& version, uint32_t partition, std::vector<Rewrite>& rewrites) {
  const PartitionVersion& stored = version.partitions()[partition];
  const FrozenHead& frozen = *stored.frozen;
  std::map<int64_t, std::vector<uint32_t>> series_by_window;
  const auto note = [&](uint32_t id, const codec::Chunk& chunk) {
    std::vector<uint32_t>& series = series_by_window[WindowOf(chunk.first_ms)];
    if (series.empty() || series.back() != id) series.push_back(id);
  };
  for (const uint32_t id : frozen.runs.Series()) {
    compute::ForEachChunkOfRun(frozen.pages.host.get(), frozen.runs.lookup().Find(id), {},
                               [&](const codec::Chunk& chunk, const uint64_t* /*words*/) { note(id, chunk); });
  }
  std::set<int64_t> patched_windows;
  for (const compute::SeriesView& view : frozen.patched_series) {
    for (const codec::Chunk& patch :
         std::span(compute::DirectoryAt(frozen.overlay.get(), view.overlay_directory), view.overlay_chunks)) {
      note(view.id, patch);
      patched_windows.insert(WindowOf(patch.first_ms));
    }
  }
  for (auto& [window, series] : series_by_window) {
    const auto replaced = patched_windows.contains(window) ? stored.BlocksIn(window) : std::span<const PlacedBlock>();
    rewrites.push_back(Gather(partition, window, std::move(series), replaced, &frozen));
  }
}

Rewrite PlanMerge(std::span<const PlacedBlock> blocks) {
  return Gather(blocks.front().block->partition(), blocks.front().block->window(), {}, blocks, nullptr);
}

LoadPlanner::LoadPlanner(const History& history, index::SeriesIndex& index) : history_(history) {
  StringList metric_names;
  StringList label_keys;
  for (const auto& [metric, label_key, range] : history.series()) {
    if (!range.empty()) {
      CheckSampleTime(range.min_ms);
      CheckSampleTime(range.max_ms);
    }
    metric_names.Add(metric);
    label_keys.Add(label_key);
  }
  ids_ = index.AddSeries(metric_names, label_keys);
  positions_.assign(index.series_count(), kNotLoaded);
  for (uint32_t i = 0; i < ids_.size(); ++i) {
    KILN_CHECK(positions_[ids_[i]] == kNotLoaded);
    positions_[ids_[i]] = i;
  }
}

std::vector<Rewrite> LoadPlanner::Plan(const Version& version) {
  const auto partitions = static_cast<uint32_t>(version.partitions().size());
  std::map<std::pair<int64_t, uint32_t>, std::vector<uint32_t>> series_by_block;
  for (size_t i = 0; i < ids_.size(); ++i) {
    const History::Series& series = history_.series()[i];
    const uint32_t partition = PartitionOf(series.label_key, partitions);
    for (int64_t from_ms = series.range.min_ms; from_ms <= series.range.max_ms;) {
      const int64_t window = WindowOf(history_.SkipGap(i, from_ms));
      series_by_block[{window, partition}].push_back(ids_[i]);
      from_ms = TimesOf(window).max_ms + 1;
    }
  }
  std::vector<Rewrite> rewrites;
  rewrites.reserve(series_by_block.size());
  for (auto& [block, series] : series_by_block) {
    rewrites.push_back(PlanWindow(version, block.second, block.first, std::move(series)));
  }
  return rewrites;
}

Rewrite LoadPlanner::PlanWindow(const Version& version, uint32_t partition, int64_t window,
                                std::vector<uint32_t> series) {
  const auto blocks = version.partitions()[partition].BlocksIn(window);
  const bool overlaps = std::ranges::any_of(blocks, [&](const PlacedBlock& placed) {
    placed.block->Verify();
    return std::ranges::any_of(series, [&](uint32_t id) {
      const compute::Run run = placed.block->runs().lookup().Find(id);
      const codec::Chunk* directory = compute::DirectoryAt(placed.block->words().data(), run.directory);
      return run.chunks > 0 && directory[run.chunks - 1].last_ms() >= history_.series()[positions_[id]].range.min_ms;
    });
  });
  Rewrite rewrite =
      Gather(partition, window, std::move(series), overlaps ? blocks : std::span<const PlacedBlock>(), nullptr);
  rewrite.plan.read = [this, window, overlaps, read_stored = std::move(rewrite.plan.read)](uint32_t id,
                                                                                           Samples& samples) {
    if (positions_[id] == kNotLoaded) return read_stored(id, samples);
    history_.Read(positions_[id], TimesOf(window), samples);
    MergeCounts counts = {.added = samples.size()};
    if (overlaps || std::ranges::adjacent_find(samples.times_ms) != samples.times_ms.end()) {
      const Samples offered = std::exchange(samples, {});
      read_stored(id, samples);
      counts = MergeInto(samples, offered);
    }
    const std::lock_guard lock(counts_mutex_);
    counts_.Add(counts);
  };
  return rewrite;
}

}  // namespace kiln::storage
