#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "compute/accelerator.h"
#include "index/series_index.h"
#include "storage/indexed_batch.h"
#include "storage/overlay.h"
#include "storage/page_store.h"
#include "storage/published.h"

namespace kiln::storage {

// What a new version changes besides its blocks.
struct SeriesChanges {
  std::vector<SeriesTimes> gained;  // Samples that never were in the head.
  // Series that lost samples, with Version::BoundsOf.
  std::vector<SeriesTimes> shrunk;
  MergeCounts counts;
};

// A new index, which has at least the series that have blocks.
struct Renumbering {
  index::SeriesIndex index;
  std::vector<uint32_t> new_ids;  // By old id; index::kNotIndexed for those left out.
};

// The writer's side of the store: the samples that are not yet in blocks, and the draft of what queries will see next.
// No change is visible before Publish. Not thread-safe.
class Head {
 public:
  struct Usage {
    uint64_t samples = 0;  // Neither counts what is frozen.
    uint64_t bytes = 0;
    uint64_t frozen_bytes = 0;
    uint64_t active_series = 0;  // Those with samples since the last seal or, if they were more, before it.
  };

  // Borrows all arguments; `accelerator` may be null.
  Head(index::SeriesIndex& index, uint32_t partitions, compute::Accelerator* accelerator, ThreadPool& pool,
       Published& published);

  // Throws kCorrupt if adding `batch` might read a damaged block. Call it before the batch is logged.
  void Prepare(const IndexedBatch& batch) const;
  // The partitions work side by side, if there is enough to do.
  void Add(std::span<const IndexedBatch* const> batches);
  // Their later samples do not count as the user's.
  void AddOwnSeries(const OwnSeries& added);
  void Note(const SeriesChanges& changes);
  // Whether `version`, whose new blocks hold `gained`, can take the place of this one's: each series' pages must lie
  // after its blocks, and its patches must hold all that they mask.
  bool FitsOver(const Version& version, std::span<const SeriesTimes> gained) const;
  // Replaces the index, keeping every series that has samples. No head may be frozen. Set a matching version next.
  void Renumber(Renumbering renumbering);

  // Moves a partition's samples to a FrozenHead in the version. It must have none there.
  void Freeze(uint32_t partition);
  // Partitions that no longer have their frozen head in `version` have been sealed.
  void SetVersion(std::shared_ptr<const Version> version);
  void Publish();

  const std::shared_ptr<const Version>& version() const { return version_; }
  Usage UsageOf(uint32_t partition) const;

 private:
  // A cache line each, since neighbours belong to different partitions.
  struct alignas(64) Draft : SeriesState {
    PageStore::OpenPage page;
    bool changed = false;
    bool is_own = false;
  };
  static_assert(sizeof(Draft) == 64);

  struct alignas(64) Partition {
    explicit Partition(gpu::Device* mirror) : device(mirror), pages(mirror, 0), overlay(mirror) {}

    gpu::Device* device;  // Null without a GPU.
    PageStore pages;
    Overlay overlay;
    std::vector<uint32_t> series;   // Those with pages.
    std::vector<uint32_t> changed;  // Since the last publication.
    uint64_t series_before_seal = 0;
    uint64_t samples = 0;
    TimeRange times = TimeRange::Empty();  // Of the pages.
    TimeRange late_times = TimeRange::Empty();
    UserShare user;  // Without its bytes.
  };

  struct LateSample {
    uint32_t series;
    int64_t time_ms;
    double value;
  };

  void AddNewSeries();
  Draft& Change(uint32_t series);
  Overlay::ViewOf ChangeView();
  uint64_t AddInOrder(uint32_t partition, const IndexedBatch& batch, std::vector<LateSample>& late);
  MergeCounts AddLate(uint32_t partition, std::vector<LateSample>& late);
  TimeRange UnsealedTimes(const compute::SeriesView& view) const;
  void Count(const MergeCounts& counts);
  void ReusePages();
  void UpdateMirrors(Partition& partition);
  // Side by side, if `work` series or samples are worth that.
  void ForEachPartition(size_t work, const std::function<void(uint32_t partition)>& task);

  index::SeriesIndex& index_;
  ThreadPool& pool_;
  Published& published_;

  OwnSeries own_;
  std::vector<Draft> series_;
  std::vector<Partition> partitions_;
  std::shared_ptr<const Version> version_;
  Status status_;
  uint64_t epoch_ = 1;                         // The number of the next publication.
  std::deque<std::shared_ptr<Epoch>> epochs_;  // From the oldest that may have readers.
};

}  // namespace kiln::storage
