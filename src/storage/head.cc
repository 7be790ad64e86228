#include "storage/head.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/log.h"
#include "compute/series_walk.h"
#include "gpu/trace.h"
#include "storage/window.h"

namespace kiln::storage {
namespace {

// Fewer take less time than waking a thread.
constexpr size_t kSharedOutSamplesMin = 4096;
constexpr size_t kPrefetchDistance = 8;

// `ids` are distinct, and below `end`. It takes a bit for each, which is quicker than comparing a large part of them.
void SortIds(std::vector<uint32_t>& ids, size_t end) {
  std::vector<uint64_t> present(CeilDiv(end, size_t{64}));
  for (const uint32_t id : ids) present[id / 64] |= uint64_t{1} << (id % 64);
  ids.clear();
  for (uint32_t word = 0; word < present.size(); ++word) {
    for (uint64_t bits = present[word]; bits != 0; bits &= bits - 1) ids.push_back(word * 64 + std::countr_zero(bits));
  }
}

// Null if the GPU fails; the frozen head is then read on the CPU.
gpu::DeviceWords TryCopy(gpu::Device& device, std::span<const uint64_t> words) {
  try {
    gpu::DeviceWords copy = device.Allocate(words.size());
    const gpu::WordRange all = {0, static_cast<uint32_t>(words.size())};
    device.Patch(words.data(), {&all, 1}, copy.get());
    return copy;
  } catch (const Error& error) {
    LogWarning(fmt::format("cannot keep a head on the GPU during its seal: {}", error.what()));
    return nullptr;
  }
}

}  // namespace

Head::Head(index::SeriesIndex& index, uint32_t partitions, compute::Accelerator* accelerator, ThreadPool& pool,
           Published& published)
    : index_(index),
      pool_(pool),
      published_(published),
      version_(std::make_shared<const Version>(std::vector<PartitionVersion>(partitions),
                                               std::make_shared<const ColdVersion>())) {
  partitions_.reserve(partitions);
  for (uint32_t i = 0; i < partitions; ++i) {
    partitions_.emplace_back(accelerator != nullptr ? &accelerator->shard(accelerator->ShardOf(i)).device() : nullptr);
  }
  Publish();
}

void Head::AddNewSeries() {
  for (auto id = static_cast<uint32_t>(series_.size()); id < index_.series_count(); ++id) {
    const index::SeriesKey key = index_.KeyOf(id);
    const std::string_view label_key = index_.LabelKey(key.label_set);
    Draft& draft = series_.emplace_back();
    draft.view.id = id;
    draft.view.partition = PartitionOf(label_key, static_cast<uint32_t>(partitions_.size()));
    draft.is_own = own_.Contains(index_.MetricName(key.metric), label_key);
  }
}

void Head::AddOwnSeries(const OwnSeries& added) {
  own_.Add(added);
  for (const std::vector<Matcher>& selector : added.Selectors()) {
    for (const uint32_t id : index_.Select(selector)) {
      if (id < series_.size()) series_[id].is_own = true;
    }
  }
}

Head::Draft& Head::Change(uint32_t series) {
  Draft& draft = series_[series];
  if (!draft.changed) partitions_[draft.view.partition].changed.push_back(series);
  draft.changed = true;
  return draft;
}

Overlay::ViewOf Head::ChangeView() {
  return [this](uint32_t series) -> compute::SeriesView& { return Change(series).view; };
}

void Head::Prepare(const IndexedBatch& batch) const {
  // A patch for a late sample may read anything in that sample's window.
  TimeRange verified = TimeRange::Empty();
  for (const int64_t time_ms : batch.event_times_ms) {
    if (verified.Overlaps({time_ms, time_ms})) continue;
    verified = TimesOf(WindowOf(time_ms));
    version_->Verify(verified, pool_);
  }
}

void Head::ForEachPartition(size_t work, const std::function<void(uint32_t)>& task) {
  const size_t threads = work >= kSharedOutSamplesMin ? partitions_.size() : 1;
  pool_.ParallelFor(threads, [&](size_t first) {
    for (size_t partition = first; partition < partitions_.size(); partition += threads) task(partition);
  });
}

void Head::UpdateMirrors(Partition& partition) {
  if (partition.device == nullptr) return;
  for (const uint32_t id : partition.changed) partition.pages.NoteAppended(series_[id].view.head, series_[id].page);
  partition.pages.arena().UpdateMirror();
  partition.overlay.arena().UpdateMirror();
}

void Head::Add(std::span<const IndexedBatch* const> batches) {
  const gpu::Trace trace("add to head");
  AddNewSeries();
  ReusePages();
  std::vector<uint64_t> in_order(partitions_.size());
  std::vector<MergeCounts> of_late(partitions_.size());
  const auto add = [&](uint32_t partition) {
    std::vector<LateSample> late;
    for (const IndexedBatch* batch : batches) in_order[partition] += AddInOrder(partition, *batch, late);
    if (!late.empty()) of_late[partition] = AddLate(partition, late);
  };
  size_t samples = 0;
  for (const IndexedBatch* batch : batches) samples += batch->field_values.size();
  ForEachPartition(samples, add);
  for (size_t i = 0; i < partitions_.size(); ++i) {
    status_.stored_samples_total += in_order[i];
    status_.late_samples_total += of_late[i].added;
    Count(of_late[i]);
  }
}

uint64_t Head::AddInOrder(uint32_t partition, const IndexedBatch& batch, std::vector<LateSample>& late) {
  struct Field {
    uint32_t position;
    uint32_t event;
  };
  // Without a branch, which could not be predicted.
  std::vector<uint32_t> events(batch.event_ends.size());
  size_t own_events = 0;
  for (uint32_t event = 0; event < events.size(); ++event) {
    events[own_events] = event;
    own_events += batch.event_partitions[event] == partition ? 1 : 0;
  }
  std::vector<Field> fields;
  fields.reserve(own_events);
  for (const uint32_t event : std::span(events).first(own_events)) {
    for (uint32_t field = event == 0 ? 0 : batch.event_ends[event - 1]; field < batch.event_ends[event]; ++field) {
      fields.push_back({field, event});
    }
  }
  const auto draft_at = [&](size_t i) -> Draft& {
    return series_[batch.field_series[fields[std::min(i, fields.size() - 1)].position]];
  };

  Partition& live = partitions_[partition];
  const uint64_t before = live.samples;
  for (size_t i = 0; i < fields.size(); ++i) {
    // With many series, each sample would otherwise wait for its draft and then for its page.
    __builtin_prefetch(&draft_at(i + 2 * kPrefetchDistance), 1);
    live.pages.Prefetch(draft_at(i + kPrefetchDistance).view.head);

    Draft& draft = Change(batch.field_series[fields[i].position]);
    const int64_t time_ms = batch.event_times_ms[fields[i].event];
    const double value = batch.field_values[fields[i].position];
    if (time_ms <= draft.times.max_ms) {
      late.push_back({draft.view.id, time_ms, value});
      continue;
    }
    const bool had_no_pages = draft.view.head.empty();
    live.pages.Append(draft.view.head, draft.page, epoch_, time_ms, value);
    if (had_no_pages) live.series.push_back(draft.view.id);
    draft.times.Include({time_ms, time_ms});
    live.times.Include({time_ms, time_ms});
    ++live.samples;
    if (draft.is_own) continue;
    live.user.times.Include({time_ms, time_ms});
    ++live.user.samples;
  }
  return live.samples - before;
}

MergeCounts Head::AddLate(uint32_t partition, std::vector<LateSample>& late) {
  std::ranges::stable_sort(late, {}, [](const LateSample& sample) { return std::pair(sample.series, sample.time_ms); });
  Partition& live = partitions_[partition];
  std::vector<compute::PartitionView> views = version_->on_host().partitions();
  MergeCounts all;
  Samples samples;
  for (auto next = late.begin(); next != late.end();) {
    Draft& draft = series_[next->series];
    samples.Clear();
    for (; next != late.end() && next->series == draft.view.id; ++next) samples.Add(next->time_ms, next->value);
    const MergeCounts counts = live.overlay.Add(draft.view, samples, [&](TimeRange range, Samples& stored) {
      views[partition].head = live.pages.arena().words();
      views[partition].overlay = live.overlay.arena().words();
      ReadSamples({&draft.view, views.data(), version_->on_host().segments().data()}, 0, range, stored);
    });
    const TimeRange times = {samples.times_ms.front(), samples.times_ms.back()};
    draft.times.Include(times);
    if (counts.added > 0) live.late_times.Include(times);
    if (counts.added > 0 && !draft.is_own) live.user.Add({times, counts.added});
    live.samples += counts.added;
    all.Add(counts);
  }
  live.overlay.CompactIfSparse(ChangeView());
  return all;
}

void Head::Count(const MergeCounts& counts) {
  status_.stored_samples_total += counts.added;
  status_.repeated_samples_total += counts.repeated;
  status_.conflicting_samples_total += counts.conflicting;
}

TimeRange Head::UnsealedTimes(const compute::SeriesView& view) const {
  const Partition& partition = partitions_[view.partition];
  TimeRange times = view.head.empty() ? TimeRange::Empty() : partition.times;
  if (view.overlay_chunks > 0) {
    const codec::Chunk* patches = compute::DirectoryAt(partition.overlay.arena().words(), view.overlay_directory);
    times.Include({patches[0].first_ms, patches[view.overlay_chunks - 1].last_ms()});
  }
  return times;
}

void Head::Note(const SeriesChanges& changes) {
  AddNewSeries();
  for (const auto& [series, times] : changes.gained) Change(series).times.Include(times);
  for (auto [series, bounds] : changes.shrunk) {
    Draft& draft = Change(series);
    bounds.Include(UnsealedTimes(draft.view));
    draft.times = Intersection(draft.times, bounds);
  }
  Count(changes.counts);
}

bool Head::FitsOver(const Version& version, std::span<const SeriesTimes> gained) const {
  std::vector<compute::PartitionView> views = version.on_host().partitions();
  for (size_t i = 0; i < views.size(); ++i) views[i].overlay = partitions_[i].overlay.arena().words();
  const auto read = [&](const compute::SeriesView& view, TimeRange range) {
    Samples samples;
    ReadSamples({&view, views.data(), version.on_host().segments().data()}, 0, range, samples);
    return samples;
  };

  return std::ranges::all_of(gained, [&](const SeriesTimes& one) {
    if (one.series >= series_.size()) return true;
    compute::SeriesView patched = series_[one.series].view;
    const compute::Run pages = std::exchange(patched.head, {});
    bool is_after = true;
    compute::ForEachChunkOfRun(
        partitions_[patched.partition].pages.arena().words(), pages, {.max_ms = one.times.max_ms},
        [&](const codec::Chunk& chunk, const uint64_t* /*words*/) { is_after &= chunk.first_ms > one.times.max_ms; });
    if (!is_after || patched.overlay_chunks == 0) return is_after;

    const codec::Chunk* patches = compute::DirectoryAt(views[patched.partition].overlay, patched.overlay_directory);
    return std::ranges::all_of(std::span(patches, patched.overlay_chunks), [&](const codec::Chunk& patch) {
      const TimeRange range = {patch.first_ms, patch.last_ms()};
      version.Verify(range, pool_);
      Samples held = read(patched, range);
      const MergeCounts counts = MergeInto(held, read({.id = patched.id, .partition = patched.partition}, range));
      return counts.added == 0 && counts.conflicting == 0;
    });
  });
}

void Head::Renumber(Renumbering renumbering) {
  auto& [index, new_ids] = renumbering;
  new_ids.resize(series_.size(), index::kNotIndexed);
  std::vector<uint32_t> newcomers;
  for (uint32_t id = 0; id < series_.size(); ++id) {
    if (new_ids[id] == index::kNotIndexed && !series_[id].times.empty()) newcomers.push_back(id);
  }
  const std::vector<uint32_t> added = index.AddFrom(index_, newcomers);
  for (size_t i = 0; i < added.size(); ++i) new_ids[newcomers[i]] = added[i];

  std::vector<Draft> drafts(index.series_count());
  for (uint32_t id = 0; id < series_.size(); ++id) {
    if (new_ids[id] == index::kNotIndexed) continue;
    Draft& draft = drafts[new_ids[id]] = series_[id];
    draft.view.id = new_ids[id];
    draft.changed = false;
  }
  for (Partition& partition : partitions_) {
    partition.changed.clear();
    partition.overlay.Renumber(new_ids);
    for (uint32_t& series : partition.series) series = new_ids[series];
  }
  series_ = std::move(drafts);
  for (uint32_t id = 0; id < series_.size(); ++id) Change(id);
  index_ = index;
}

void Head::Freeze(uint32_t partition) {
  std::vector<PartitionVersion> versions = version_->partitions();
  KILN_CHECK(!versions[partition].frozen);
  Partition& live = partitions_[partition];
  const auto frozen = std::make_shared<FrozenHead>();
  UpdateMirrors(live);
  frozen->pages = live.pages.arena().view();
  frozen->times = live.times;
  frozen->late_times = live.late_times;
  frozen->samples = live.samples;
  frozen->user = live.user;
  frozen->bytes = live.pages.arena().bytes();

  std::vector<RunTable::Entry> runs;
  runs.reserve(live.series.size());
  SortIds(live.series, series_.size());
  for (const uint32_t series : live.series) runs.push_back({series, series_[series].view.head});
  frozen->runs = RunTable(std::move(runs));
  if (frozen->pages.device && !live.series.empty()) frozen->device_runs = TryCopy(*live.device, frozen->runs.words());

  frozen->overlay = live.overlay.arena().view().host;
  for (const uint32_t series : live.overlay.BeginSeal()) frozen->patched_series.push_back(series_[series].view);
  std::ranges::sort(frozen->patched_series, {}, &compute::SeriesView::id);

  versions[partition].frozen = frozen;
  auto version = std::make_shared<const Version>(std::move(versions), version_->cold());
  live.pages = PageStore(live.device, 2 * frozen->bytes / sizeof(uint64_t));
  version_ = std::move(version);
  for (const uint32_t series : live.series) Change(series).view.head = {};
  live.series_before_seal = live.series.size();
  live.series.clear();
  live.samples = 0;
  live.user = {};
  live.times = live.late_times = TimeRange::Empty();
}

void Head::SetVersion(std::shared_ptr<const Version> version) {
  for (size_t i = 0; i < partitions_.size(); ++i) {
    if (version_->partitions()[i].frozen && !version->partitions()[i].frozen) {
      partitions_[i].overlay.EndSeal(ChangeView());
    }
  }
  version_ = std::move(version);
}

Head::Usage Head::UsageOf(uint32_t partition) const {
  const Partition& live = partitions_[partition];
  const auto& frozen = version_->partitions()[partition].frozen;
  return {live.samples, live.pages.arena().bytes() + live.overlay.arena().bytes(), frozen ? frozen->bytes : 0,
          std::max<uint64_t>(live.series.size(), live.series_before_seal)};
}

void Head::Publish() {
  const gpu::Trace trace("publish head");
  size_t changed = 0;
  for (const Partition& partition : partitions_) changed += partition.changed.size();
  if (partitions_.front().device != nullptr)
    ForEachPartition(changed, [&](uint32_t i) { UpdateMirrors(partitions_[i]); });
  std::vector<PublishedPartition> views;
  TierUsage usage;
  uint64_t user_samples = 0;
  status_.times = version_->times();
  status_.user_times = version_->user_times();
  for (uint32_t i = 0; i < partitions_.size(); ++i) {
    status_.times.Include(partitions_[i].times);
    status_.times.Include(partitions_[i].late_times);
    status_.user_times.Include(partitions_[i].user.times);
    views.push_back({partitions_[i].pages.arena().view(), partitions_[i].overlay.arena().view()});
    const auto& frozen = version_->partitions()[i].frozen;
    usage.samples += partitions_[i].samples + (frozen ? frozen->samples : 0);
    usage.bytes += UsageOf(i).bytes + UsageOf(i).frozen_bytes;
    user_samples += partitions_[i].user.samples + (frozen ? frozen->user.samples : 0);
  }
  const uint64_t user_bytes = ProRata(usage.bytes, user_samples, usage.samples);
  status_.tiers[static_cast<size_t>(compute::Tier::kHead)] = {user_samples, user_bytes};
  status_.own = {usage.samples - user_samples, usage.bytes - user_bytes};
  status_.series = series_.size();
  epochs_.push_back(std::make_shared<Epoch>());
  epochs_.back()->number = epoch_++;
  // What these replace may be the last hold on much memory, so it is let go after the lock.
  std::shared_ptr<const Version> version = version_;
  index::SeriesIndex index = index_;
  std::vector<SeriesState> outdated;
  std::vector<int64_t> gains(partitions_.size());  // Of series with samples.

  const std::lock_guard lock(published_.mutex);
  if (published_.index != index) {
    std::swap(published_.index, index);
    published_.series.swap(outdated);
    published_.series_with_samples = 0;
  }
  published_.series.resize(series_.size());
  // Copying a state costs a fraction of adding a sample.
  ForEachPartition(changed / 4, [&](uint32_t i) {
    int64_t gain = 0;
    for (const uint32_t series : partitions_[i].changed) {
      SeriesState& state = published_.series[series];
      gain += int{state.times.empty()} - int{series_[series].times.empty()};
      state = static_cast<const SeriesState&>(series_[series]);
      series_[series].changed = false;
    }
    partitions_[i].changed.clear();
    gains[i] = gain;
  });
  for (const int64_t gain : gains) published_.series_with_samples += gain;
  published_.partitions.swap(views);
  published_.version.swap(version);
  published_.epoch = epochs_.back();
  published_.status = status_;
}

void Head::ReusePages() {
  // Only the newest epoch can gain readers.
  while (epochs_.size() > 1 && epochs_.front()->readers == 0) epochs_.pop_front();
  for (Partition& partition : partitions_) partition.pages.ReusePagesThrough(epochs_.front()->number);
}

}  // namespace kiln::storage
