#include "storage/snapshot.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "base/env.h"
#include "base/error.h"
#include "base/time.h"
#include "compute/memory_budget.h"
#include "compute/series_walk.h"
#include "compute/simd/simd_backend.h"
#include "storage/sample_merge.h"

namespace kiln::storage {
namespace {

using compute::Matrix;

// Keeps those of `series` that have been published with samples around `range`, and calls `kept(state)` for each.
template <typename Kept>
void KeepInRange(const Published& published, TimeRange range, std::vector<uint32_t>& series, Kept&& kept) {
  size_t count = 0;
  for (const uint32_t id : series) {
    if (id >= published.series.size() || !published.series[id].times.Overlaps(range)) continue;
    kept(published.series[id]);
    series[count++] = id;
  }
  series.resize(count);
}

// Refuses a query whose selectors, between them, pick more series than it has the memory to list.
void CheckListsFit(uint64_t series, uint64_t memory_bytes_max) {
  // An id, a view, and the key by which its labels are found.
  constexpr uint64_t kBytesPerSeries = sizeof(uint32_t) + sizeof(compute::SeriesView) + sizeof(uint64_t);
  static const uint64_t kDefaultBytes = UsableMemoryBytes() / 8;
  const uint64_t bytes_max = memory_bytes_max == 0 ? kDefaultBytes : memory_bytes_max;
  if (series * kBytesPerSeries <= bytes_max) return;
  throw Error(ErrorKind::kLimitExceeded,
              fmt::format("the query's selectors pick at least {} series between them, which would pass its memory "
                          "budget of {} bytes; select fewer series or raise --query-memory",
                          series, bytes_max));
}

class StoreSnapshot : public compute::Snapshot {
 public:
  StoreSnapshot(const Reading& store, std::span<const compute::Selection> selections,
                const compute::QueryLimits& limits)
      : store_(store) {
    const uint32_t known = store.index.series_count();
    uint64_t series = 0;
    for (const compute::Selection& selection : selections) {
      Selected& selected = selected_.emplace_back(selection.range, store.index.Select(selection.matchers));
      selected.series.erase(std::ranges::lower_bound(selected.series, known), selected.series.end());
      series += selected.series.size();
      CheckListsFit(series, limits.memory_bytes_max);
      limits.interrupt.Check();
      selected.views = AllocateViews(selected.series.size());
    }
    std::vector<SeriesState> newcomers;
    {
      const std::shared_lock lock(store.published.mutex);
      for (Selected& selected : selected_) {
        compute::SeriesView* next = selected.views.get();
        KeepInRange(store.published, selected.range, selected.series,
                    [&](const SeriesState& state) { *next++ = state.view; });
      }
      const std::vector<SeriesState>& all = store.published.series;
      if (all.size() > known) newcomers.assign(all.begin() + known, all.end());
      version_ = store.published.version;
      arenas_ = store.published.partitions;
      ++store.published.epoch->readers;
      pin_ = {nullptr, [epoch = store.published.epoch](const void*) { --epoch->readers; }};
    }
    for (size_t i = 0; !newcomers.empty() && i < selections.size(); ++i) {
      SelectAmong(newcomers, selections[i].matchers, selected_[i]);
    }
    cpu_.emplace(compute::NewSimdBackend(store.pool, limits), version_->on_host(), arenas_, &ArenaView::host);
    if (IsWorthTheGpu()) {
      gpu_.emplace(store.options.accelerator->NewBackend(limits), version_->on_device(), arenas_, &ArenaView::device);
    }
  }

  compute::Backend& backend() override { return *(gpu_ ? gpu_ : cpu_)->backend; }

  const LabelTable& Labels(size_t selection) override {
    Selected& selected = selected_[selection];
    if (!selected.labels) selected.labels = store_.index.Labels(selected.series);
    return *selected.labels;
  }

  compute::LabelledMatrix Scan(const compute::ScanRequest& request) override {
    return compute::ScanRows(request, Labels(request.selection), [&](const compute::ScanSpec& spec) {
      return ScanWhereItLies(selected_[request.selection], spec);
    });
  }

  void ReadSamples(size_t selection, uint32_t row, Samples& samples) override {
    const Stopwatch stopwatch;
    Selected& selected = selected_[selection];
    if (!selected.verified) version_->Verify(selected.range, store_.pool);
    selected.verified = true;
    storage::ReadSamples(cpu_->InputFor(selected).view(), row, selected.range, samples, &cpu_->counts);
    cpu_->seconds += stopwatch.Seconds();
  }

  std::vector<compute::ScanStats> stats() const override {
    std::vector<compute::ScanStats> used;
    for (const std::optional<Place>* place : {&gpu_, &cpu_}) {
      if (*place && (*place)->seconds > 0) {
        used.push_back({(*place)->backend->name(), (*place)->counts.samples, (*place)->seconds});
      }
    }
    return used;
  }

 private:
  struct Selected {
    TimeRange range;
    std::vector<uint32_t> series;
    std::shared_ptr<compute::SeriesView> views;  // One for each of `series`.
    std::optional<LabelTable> labels;
    bool verified = false;  // Asking again for each row would walk all blocks each time.
  };

  // A back end, and the data as it sees it.
  struct Place {
    template <typename Words>
    Place(std::unique_ptr<compute::Backend> runner, const SegmentList& list, std::span<const PublishedPartition> arenas,
          Words ArenaView::* words)
        : backend(std::move(runner)), segments(list.segments()), partitions(list.partitions()) {
      for (size_t i = 0; i < partitions.size(); ++i) {
        partitions[i].head = (arenas[i].pages.*words).get();
        partitions[i].overlay = (arenas[i].overlay.*words).get();
      }
    }

    compute::ScanInput InputFor(const Selected& selected) const {
      return {{selected.views.get(), selected.series.size()}, partitions, segments};
    }

    Matrix Scan(const Selected& selected, const compute::ScanSpec& spec) {
      const Stopwatch stopwatch;
      Matrix matrix = backend->Scan(InputFor(selected), spec, counts);
      seconds += stopwatch.Seconds();
      return matrix;
    }

    std::unique_ptr<compute::Backend> backend;
    std::span<const compute::Segment> segments;
    std::vector<compute::PartitionView> partitions;
    compute::ScanCounts counts;
    double seconds = 0;
  };

  // A long list is gathered where the GPU can fetch it, which saves CUDA a copy.
  std::shared_ptr<compute::SeriesView> AllocateViews(size_t count) const {
    constexpr size_t kPinnedViewsMin = 4096;
    const size_t bytes = count * sizeof(compute::SeriesView);
    const auto& accelerator = store_.options.accelerator;
    const auto pinned = accelerator && count >= kPinnedViewsMin ? accelerator->device().BorrowPinned(bytes) : nullptr;
    return std::static_pointer_cast<compute::SeriesView>(pinned ? pinned : compute::AllocateRam(bytes));
  }

  // The index is searched outside the lock, so writes published meanwhile may have brought series that it did not show.
  // Without these, a query would see only a part of such a write.
  void SelectAmong(std::span<const SeriesState> newcomers, std::span<const Matcher> matchers, Selected& selected) {
    const std::vector<uint32_t> matching = store_.index.Select(matchers);
    auto views = AllocateViews(selected.series.size() + newcomers.size());
    compute::SeriesView* next = std::copy_n(selected.views.get(), selected.series.size(), views.get());
    for (const auto& [view, times] : newcomers) {
      if (!times.Overlaps(selected.range) || !std::ranges::binary_search(matching, view.id)) continue;
      selected.series.push_back(view.id);
      *next++ = view;
    }
    selected.views = std::move(views);
  }

  bool IsWorthTheGpu() const {
    const auto is_mirrored = [](const PublishedPartition& arenas) {
      return arenas.pages.device && arenas.overlay.device;
    };
    const auto gains = [&](const Selected& selected) {
      return selected.series.size() >= store_.options.accelerated_series_min &&
             selected.range.max_ms >= version_->on_device_from_ms();
    };
    return std::ranges::all_of(arenas_, is_mirrored) && std::ranges::any_of(selected_, gains);
  }

  // The GPU takes the windows that lie wholly in its copies. The CPU takes the earlier ones: every block is mapped, so
  // it can finish a window that reaches into the hot tier, and only finished cells cross the bus.
  Matrix ScanWhereItLies(const Selected& selected, const compute::ScanSpec& spec) {
    const compute::Windows& windows = spec.windows;
    const uint32_t first_on_gpu = compute::FirstWhere(gpu_ ? 0 : windows.steps, windows.steps, [&](uint32_t step) {
      return windows[step].min_ms >= version_->on_device_from_ms();
    });
    if (first_on_gpu == 0) return gpu_->Scan(selected, spec);

    const compute::ScanSpec early = spec.Part(0, first_on_gpu);
    version_->Verify(early.windows.Extent(), store_.pool);
    Matrix from_cpu = cpu_->Scan(selected, early);
    if (!gpu_) return from_cpu;
    Matrix uploaded = gpu_->backend->Upload({from_cpu.cells.get(), from_cpu.rows * from_cpu.steps}, from_cpu.steps);
    if (first_on_gpu == windows.steps) return uploaded;
    return gpu_->backend->JoinSteps(uploaded, gpu_->Scan(selected, spec.Part(first_on_gpu, windows.steps)));
  }

  Reading store_;
  std::vector<Selected> selected_;
  std::shared_ptr<const Version> version_;
  std::vector<PublishedPartition> arenas_;
  std::shared_ptr<const void> pin_;  // Counts as a reader of the epoch.
  // Last, so that the GPU has finished before the above are let go.
  std::optional<Place> cpu_;
  std::optional<Place> gpu_;
};

}  // namespace

std::unique_ptr<compute::Snapshot> OpenSnapshot(const Reading& store, std::span<const compute::Selection> selections,
                                                const compute::QueryLimits& limits) {
  return std::make_unique<StoreSnapshot>(store, selections, limits);
}

LabelTable SelectSeries(const Reading& store, std::span<const compute::Selection> selections) {
  std::vector<uint32_t> all;
  for (const auto& [matchers, range] : selections) {
    std::vector<uint32_t> series = store.index.Select(matchers);
    {
      const std::shared_lock lock(store.published.mutex);
      KeepInRange(store.published, range, series, [](const SeriesState& /*state*/) {});
    }
    std::vector<uint32_t> joined;
    std::ranges::set_union(all, series, std::back_inserter(joined));
    all = std::move(joined);
  }
  return store.index.Labels(all);
}

}  // namespace kiln::storage
