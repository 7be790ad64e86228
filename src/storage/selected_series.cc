#include "storage/selected_series.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/limits.h"
#include "compute/memory_budget.h"
#include "compute/series_walk.h"
#include "compute/shards/shard_rows.h"
#include "storage/sample_merge.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

index::SeriesIndex CurrentIndex(const Published& published) {
  const std::shared_lock lock(published.mutex);
  return published.index;
}

bool HasSamplesAround(const Published& published, uint32_t id, TimeRange range) {
  return id < published.series.size() && published.series[id].times.Overlaps(range);
}

// Keeps the series that have been published with samples around the range, and copies their views.
void GatherViews(const Published& published, ThreadPool& pool, SelectedSeries& selected) {
  const TimeRange range = selected.range;
  const int64_t brief_ms = range.max_ms / 3 - range.min_ms / 3;
  uint32_t* const ids = selected.series.data();
  compute::SeriesView* const views = selected.views.get();
  std::vector<size_t> ends(CeilDiv(selected.series.size(), kPieceItems));
  std::atomic<size_t> all_brief = 0;
  pool.ForEachPiece(selected.series.size(), [&](size_t begin, size_t end) {
    size_t next = begin;
    size_t brief = 0;
    for (const uint32_t id : std::span(ids + begin, ids + end)) {
      if (!HasSamplesAround(published, id, range)) continue;
      const auto& [view, times] = published.series[id];
      brief += std::min(times.max_ms, range.max_ms) - std::max(times.min_ms, range.min_ms) < brief_ms ? 1 : 0;
      views[next] = view;
      ids[next++] = id;
    }
    ends[begin / kPieceItems] = next;
    all_brief += brief;
  });
  size_t count = 0;
  for (size_t piece = 0; piece < ends.size(); ++piece) {
    const size_t begin = piece * kPieceItems;
    if (count < begin) {
      std::copy(ids + begin, ids + ends[piece], ids + count);
      std::copy(views + begin, views + ends[piece], views + count);
    }
    count += ends[piece] - begin;
  }
  selected.series.resize(count);
  selected.are_brief = 2 * all_brief > count;
}

// Refuses a query whose selectors, between them, pick more than it has the memory to list.
class ListBudget {
 public:
  explicit ListBudget(const compute::QueryLimits& limits) : limits_(limits) {}

  const Interrupt& interrupt() const { return limits_.interrupt; }

  // An id, a view, and the key by which its labels are found.
  void AddSeries(uint64_t count) {
    series_ += count;
    Add(count * (sizeof(uint32_t) + sizeof(compute::SeriesView) + sizeof(uint64_t)));
  }
  void AddColdRuns(uint64_t count) {
    runs_ += count;
    Add(count * (sizeof(RunRef) + sizeof(ColdRun)));
  }

 private:
  void Add(uint64_t bytes) {
    const uint64_t bytes_max = compute::HostBytesMax(limits_.memory_bytes_max);
    limits_.interrupt.Check();
    bytes_ += bytes;
    if (bytes_ <= bytes_max) return;
    throw Error(ErrorKind::kLimitExceeded,
                fmt::format("the query's selectors pick at least {} series{} between them, which would pass its memory "
                            "budget of {} bytes; select fewer series or {}",
                            series_, runs_ == 0 ? "" : fmt::format(" and {} parts of cold files", runs_), bytes_max,
                            NoteRefusal(Limit::kQueryMemoryBytes)));
  }

  const compute::QueryLimits& limits_;
  uint64_t series_ = 0;
  uint64_t runs_ = 0;
  uint64_t bytes_ = 0;
};

// The index is searched outside the lock, so writes published meanwhile may have brought series that it did not show.
// Without these, a query would see only a part of such a write.
void AddNewcomers(std::span<const SeriesState> newcomers, const std::vector<uint32_t>& matching, gpu::Device* device,
                  SelectedSeries& selected) {
  auto views = compute::AllocateViews(device, selected.series.size() + newcomers.size());
  compute::SeriesView* next = std::copy_n(selected.views.get(), selected.series.size(), views.get());
  for (const auto& [view, times] : newcomers) {
    if (!times.Overlaps(selected.range) || !std::ranges::binary_search(matching, view.id)) continue;
    selected.series.push_back(view.id);
    *next++ = view;
  }
  selected.views = std::move(views);
}

// False if the index was replaced meanwhile.
bool TrySelect(const Reading& store, std::span<const compute::Selection> selections, gpu::Device* device,
               ListBudget& budget, Moment& moment) {
  const Published& published = store.published;
  moment.index = CurrentIndex(published);
  const uint32_t known = moment.index.series_count();
  moment.selected.clear();
  for (const compute::Selection& selection : selections) {
    SelectedSeries& selected = moment.selected.emplace_back(selection.range);
    selected.are_of_one_metric = std::ranges::any_of(selection.matchers, [](const Matcher& matcher) {
      return matcher.name() == kMetricNameLabel && matcher.op() == MatchOp::kEqual;
    });
    selected.series = moment.index.Select(selection.matchers, budget.interrupt());
    selected.series.erase(std::ranges::lower_bound(selected.series, known), selected.series.end());
    budget.AddSeries(selected.series.size());
    selected.views = compute::AllocateViews(device, selected.series.size());
  }
  std::vector<SeriesState> newcomers;
  {
    const std::shared_lock lock(published.mutex);
    if (published.index != moment.index) return false;
    for (SelectedSeries& selected : moment.selected) GatherViews(published, store.pool, selected);
    if (published.series.size() > known) newcomers.assign(published.series.begin() + known, published.series.end());
    moment.version = published.version;
    moment.arenas = published.partitions;
    ++published.epoch->readers;
    moment.pin = {nullptr, [epoch = published.epoch](const void*) { --epoch->readers; }};
  }
  for (size_t i = 0; !newcomers.empty() && i < selections.size(); ++i) {
    AddNewcomers(newcomers, moment.index.Select(selections[i].matchers, budget.interrupt()), device,
                 moment.selected[i]);
  }
  return true;
}

// Puts the cold series first. Each takes its view with it, if it has one.
void JoinCold(ColdSelection cold, const index::SeriesIndex& index, SelectedSeries& selected) {
  const std::vector<uint32_t> ids = index.FindFrom(cold.index, cold.Ids());
  auto views = compute::AllocateViews(nullptr, ids.size() + selected.series.size());
  absl::flat_hash_map<uint32_t, size_t> row_of;
  for (size_t row = 0; row < ids.size(); ++row) {
    views.get()[row] = {.id = index::kNotIndexed};
    row_of[ids[row]] = row;
  }
  std::vector<uint32_t> others;
  for (const compute::SeriesView& view : std::span(selected.views.get(), selected.series.size())) {
    const auto found = row_of.find(view.id);
    views.get()[found != row_of.end() ? found->second : ids.size() + others.size()] = view;
    if (found == row_of.end()) others.push_back(view.id);
  }
  selected = {selected.range, std::move(cold), std::move(others), std::move(views)};
}

std::vector<uint32_t> AddOpenSeries(std::span<const OpenSeries> open, ColdSelection& outside) {
  StringList names;
  StringList label_keys;
  for (const OpenSeries& series : open) {
    names.Add(series.metric);
    label_keys.Add(series.label_key);
  }
  std::vector<uint32_t> ids = outside.index.AddSeries(names, label_keys);
  outside.runs.resize(outside.index.series_count());
  return ids;
}

// A row's open samples take the place of its patches, and so take in all that it has from the first of those on.
void PatchInOpenSamples(std::span<const OpenSeries> open, std::span<const uint32_t> rows, const Moment& moment,
                        ThreadPool& pool, SelectedSeries& selected) {
  const std::vector<compute::PartitionView> partitions =
      moment.PartitionsIn(moment.version->on_host(), &ArenaView::host);
  Samples samples;
  for (size_t i = 0; i < open.size(); ++i) {
    compute::SeriesView& view = selected.views.get()[rows[i]];
    samples.Clear();
    if (view.overlay_chunks > 0) {
      const int64_t patched_ms =
          compute::DirectoryAt(partitions[view.partition].overlay, view.overlay_directory)->first_ms;
      const TimeRange patched = Intersection({.min_ms = patched_ms}, selected.range);
      if (!patched.empty()) {
        moment.version->Verify(patched, pool);
        ReadSamples({&view, partitions.data(), moment.version->on_host().segments().data()}, 0, patched, samples);
      }
      EraseRange(samples, {open[i].samples.times_ms.front(), open[i].samples.times_ms.back()});
    }
    MergeInto(samples, open[i].samples);
    const compute::Run run = AppendRun(samples.times_ms, samples.values, 0, selected.open_patches);
    view.overlay_directory = run.directory;
    view.overlay_chunks = run.chunks;
    view.partition += partitions.size();
  }
}

LabelTable JoinedLabels(const ColdSelection& cold, const index::SeriesIndex& index, std::vector<uint32_t> others) {
  const LabelTable labels = cold.index.Labels(cold.Ids());
  return others.empty() ? labels : LabelTable::Concatenate(labels, index.Labels(std::move(others)));
}

}  // namespace

LabelTable SelectedSeries::TakeLabels(const index::SeriesIndex& index) {
  return cold ? JoinedLabels(*cold, index, std::move(series)) : index.Labels(std::move(series), are_of_one_metric);
}

Moment::Moment(const Reading& store, std::span<const compute::Selection> selections, const compute::QueryLimits& limits)
    : index(CurrentIndex(store.published)) {
  // Several shards each get a list of their own.
  compute::Accelerator* const accelerator = store.options.accelerator.get();
  const bool is_for_one_gpu = !limits.cpu_only && accelerator != nullptr && accelerator->shards() == 1;
  gpu::Device* const device = is_for_one_gpu ? &accelerator->device() : nullptr;
  std::vector<std::vector<OpenSeries>> open(selections.size());
  for (size_t i = 0; i < selections.size(); ++i) open[i] = store.live.Read(selections[i]);
  std::optional<ListBudget> budget;
  while (!TrySelect(store, selections, device, budget.emplace(limits), *this)) {
  }
  const ColdSearch search{store.cold, store.pool, *version->cold(), limits.interrupt};
  for (size_t i = 0; i < selections.size(); ++i) {
    if (!search.MayFind(selections[i]) && open[i].empty()) continue;
    ColdSelection cold = search.Select(selections[i], [&](uint64_t runs) { budget->AddColdRuns(runs); });
    const std::vector<uint32_t> open_rows = AddOpenSeries(open[i], cold);
    if (!cold.runs.empty()) JoinCold(std::move(cold), index, selected[i]);
    if (!open_rows.empty()) PatchInOpenSamples(open[i], open_rows, *this, store.pool, selected[i]);
  }
  for (SelectedSeries& one : selected) one.rows = (one.cold ? one.cold->runs.size() : 0) + one.series.size();
}

LabelTable SelectSeries(const Reading& store, std::span<const compute::Selection> selections) {
  const Interrupt interrupt(store.options.serves_clients ? LimitMsOf(Limit::kQueryMs) : 0, {});
  ColdSelection cold;
  for (const compute::Selection& selection : selections) AddOpenSeries(store.live.Read(selection), cold);
  while (true) {
    const index::SeriesIndex index = CurrentIndex(store.published);
    std::vector<uint32_t> all;
    std::shared_ptr<const Version> version;
    size_t done = 0;
    for (; done < selections.size(); ++done) {
      interrupt.Check();
      std::vector<uint32_t> series = index.Select(selections[done].matchers, interrupt);
      {
        const std::shared_lock lock(store.published.mutex);
        if (store.published.index != index) break;
        std::erase_if(series,
                      [&](uint32_t id) { return !HasSamplesAround(store.published, id, selections[done].range); });
        // The last version has in Parquet whatever an earlier selection missed because it was spilled.
        version = store.published.version;
      }
      std::vector<uint32_t> joined;
      std::ranges::set_union(all, series, std::back_inserter(joined));
      all = std::move(joined);
    }
    if (done < selections.size()) continue;

    for (const compute::Selection& selection : selections) {
      ColdSearch{store.cold, store.pool, *version->cold(), interrupt}.AddSeries(selection, cold);
    }
    if (cold.index.series_count() == 0) return index.Labels(std::move(all));
    std::vector<uint32_t> also_cold = index.FindFrom(cold.index, cold.Ids());
    std::ranges::sort(also_cold);
    std::erase_if(all, [&](uint32_t id) { return std::ranges::binary_search(also_cold, id); });
    return JoinedLabels(cold, index, std::move(all));
  }
}

}  // namespace kiln::storage
