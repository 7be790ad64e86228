#include "storage/snapshot.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "base/time.h"
#include "compute/series_walk.h"
#include "compute/simd/simd_backend.h"
#include "gpu/trace.h"
#include "storage/cold/scan.h"
#include "storage/sample_merge.h"
#include "storage/scan_bytes.h"
#include "storage/tuned_query.h"

namespace kiln::storage {
namespace {

using compute::Matrix;

class StoreSnapshot : public compute::Snapshot {
 public:
  StoreSnapshot(const Reading& store, std::span<const compute::Selection> selections,
                const compute::QueryLimits& limits)
      : store_(store),
        interrupt_(limits.interrupt),
        moment_(store, selections, limits),
        labels_(selections.size()),
        verified_(selections.size()),
        tuned_(store.options),
        cpu_(compute::NewSimdBackend(store.pool, limits), version().on_host(), moment_, &ArenaView::host) {
    if (!limits.cpu_only && IsWorthTheGpu(limits.kind)) {
      gpu_.emplace(store.options.accelerator->NewBackend(limits), version().on_device(), moment_, &ArenaView::device);
    }
  }

  compute::Backend& backend() override { return *(gpu_ ? gpu_->backend : cpu_.backend); }

  const LabelTable& Labels(size_t selection) override {
    if (!labels_[selection]) labels_[selection] = moment_.selected[selection].Labels(moment_.index);
    return *labels_[selection];
  }

  compute::LabelledMatrix Scan(const compute::ScanRequest& request) override {
    return compute::ScanRows(request, Labels(request.selection), [&](const compute::ScanSpec& spec) {
      return ScanWhereItLies(moment_.selected[request.selection], spec);
    });
  }

  Matrix ScanSome(const compute::ScanRequest& request, std::span<const uint32_t> rows) override {
    if (!CanSkipRows(request.selection)) return Snapshot::ScanSome(request, rows);
    const SelectedSeries& all = moment_.selected[request.selection];
    const auto views = std::make_shared<compute::SeriesView[]>(rows.size());
    SelectedSeries& some = subsets_.emplace_back(SelectedSeries{.range = all.range, .views = {views, views.get()}});
    for (const uint32_t row : rows) {
      views.get()[some.series.size()] = all.views.get()[row];
      some.series.push_back(all.series[row]);
    }
    return ScanWhereItLies(some,
                           {.function = request.function, .windows = request.windows, .arguments = request.arguments});
  }

  bool CanSkipRows(size_t selection) const override {
    return !moment_.selected[selection].cold && moment_.selected[selection].open_patches.empty();
  }

  void ReadSamples(size_t selection, uint32_t row, Samples& samples) override {
    const Stopwatch stopwatch;
    const SelectedSeries& selected = moment_.selected[selection];
    if (!verified_[selection] && !selected.range.empty()) {
      version().Verify(selected.range, store_.pool);
      // It reads what a quantile over the whole range would.
      const int64_t range_ms = selected.range.max_ms - selected.range.min_ms + 1;
      cpu_.uncosted.push_back({&selected, compute::WindowFunction::kQuantile, {selected.range.max_ms, 1, range_ms}});
    }
    verified_[selection] = true;
    if (selected.cold) {
      WithCold(selected).ReadSamples(row, selected.range, samples, cpu_.counts);
    } else {
      storage::ReadSamples(cpu_.InputFor(selected).view(), row, selected.range, samples, &cpu_.counts);
    }
    cpu_.seconds += stopwatch.Seconds();
  }

  std::vector<compute::ScanStats> stats() const override {
    std::vector<compute::ScanStats> used;
    for (const Place* place : {gpu_ ? &*gpu_ : nullptr, &cpu_}) {
      if (place != nullptr && place->seconds > 0) {
        used.push_back({place->backend->name(), place->counts.samples, place->seconds});
      }
    }
    return used;
  }

  std::vector<compute::ScanCost> TakeScanCosts() override {
    std::vector<compute::ScanCost> costs;
    for (Place* place : {gpu_ ? &*gpu_ : nullptr, &cpu_}) {
      if (place == nullptr || place->uncosted.empty()) continue;
      const compute::ScanStats all = {place->backend->name(), place->counts.samples, place->seconds};
      const compute::ScanStats before = std::exchange(place->costed, all);
      compute::ScanCost& cost = costs.emplace_back(all);
      cost.stats.seconds -= before.seconds;
      for (size_t tier = 0; tier < compute::kTiers; ++tier) cost.stats.samples[tier] -= before.samples[tier];
      for (const auto& [selected, function, windows] : std::exchange(place->uncosted, {})) {
        cost.series = selected->rows();
        cost.bytes += EstimateScanBytes(cpu_.InputFor(*selected), function, windows);
        if (selected->cold) cost.bytes += EstimateParquetBytes(*selected->cold, *version().cold(), windows.Extent());
      }
    }
    return costs;
  }

 private:
  struct FinishedScan {
    const SelectedSeries* selected;
    compute::WindowFunction function;
    compute::Windows windows;
  };

  // A back end, and the data as it sees it.
  struct Place {
    template <typename Words>
    Place(std::unique_ptr<compute::Backend> runner, const SegmentList& list, const Moment& moment,
          Words ArenaView::* words)
        : backend(std::move(runner)), segments(list.segments()), partitions(moment.PartitionsIn(list, words)) {}

    // Valid until the next call.
    compute::ScanInput InputFor(const SelectedSeries& selected) {
      if (selected.open_patches.empty()) return {{selected.views.get(), selected.rows()}, partitions, segments};
      with_open = partitions;
      for (const compute::PartitionView& real : partitions)
        with_open.emplace_back(real).overlay = selected.open_patches.data();
      return {{selected.views.get(), selected.rows()}, with_open, segments};
    }

    Matrix Scan(const SelectedSeries& selected, const compute::ScanSpec& spec, TunedQuery& tuned) {
      const Stopwatch stopwatch;
      Matrix matrix = tuned.Scan(*backend, InputFor(selected), spec, counts);
      seconds += stopwatch.Seconds();
      uncosted.push_back({&selected, spec.function, spec.windows});
      return matrix;
    }

    std::unique_ptr<compute::Backend> backend;
    std::span<const compute::Segment> segments;
    std::vector<compute::PartitionView> partitions;
    std::vector<compute::PartitionView> with_open;
    compute::ScanCounts counts;
    double seconds = 0;
    std::vector<FinishedScan> uncosted;
    compute::ScanStats costed;  // Of the scans before those.
  };

  const Version& version() const { return *moment_.version; }

  ColdScan WithCold(const SelectedSeries& selected) {
    return {store_.cold, store_.cold_pool, interrupt_, *selected.cold, cpu_.InputFor(selected)};
  }

  static int64_t AfterColdMs(const SelectedSeries& selected) {
    return selected.cold ? selected.cold->times.max_ms + 1 : INT64_MIN;
  }
  int64_t OnDeviceFromMs(const SelectedSeries& selected) const {
    if (!selected.open_patches.empty()) return INT64_MAX;
    return std::max(version().on_device_from_ms(), AfterColdMs(selected));
  }

  bool IsWorthTheGpu(uint64_t kind) {
    const auto is_mirrored = [](const PublishedPartition& arenas) {
      return arenas.pages.device && arenas.overlay.device;
    };
    if (!std::ranges::all_of(moment_.arenas, is_mirrored) || store_.options.accelerator->device().is_lost())
      return false;
    tuning::Kind like(kind);
    std::optional<size_t> most_rows;
    for (const SelectedSeries& selected : moment_.selected) {
      const int64_t from_ms = OnDeviceFromMs(selected);
      like.AddSize(selected.rows()).Add(selected.range.min_ms >= from_ms ? 1 : 0);
      if (selected.range.max_ms >= from_ms) most_rows = std::max(most_rows.value_or(0), selected.rows());
    }
    if (!most_rows) return false;
    return kind == 0 ? *most_rows >= store_.options.accelerated_series_min : tuned_.ChoosesGpu({like, *most_rows});
  }

  static uint32_t FirstStepFrom(const compute::Windows& windows, int64_t time_ms) {
    return compute::FirstWhere(0, windows.steps, [&](uint32_t step) { return windows[step].min_ms >= time_ms; });
  }

  // The GPU takes the windows that lie wholly in its copies. The CPU takes the earlier ones: every block is mapped, so
  // it can finish a window that reaches into the hot tier, and only finished cells cross the bus.
  Matrix ScanWhereItLies(const SelectedSeries& selected, const compute::ScanSpec& spec) {
    const uint32_t steps = spec.windows.steps;
    const uint32_t first_on_gpu = gpu_ ? FirstStepFrom(spec.windows, OnDeviceFromMs(selected)) : steps;
    if (first_on_gpu == 0) return gpu_->Scan(selected, spec, tuned_);

    Matrix from_cpu = ScanOnCpu(selected, spec.Part(0, first_on_gpu));
    if (!gpu_) return from_cpu;
    Matrix uploaded = gpu_->backend->Upload({from_cpu.cells.get(), from_cpu.rows * from_cpu.steps}, from_cpu.steps);
    if (first_on_gpu == steps) return uploaded;
    return gpu_->backend->JoinSteps(uploaded, gpu_->Scan(selected, spec.Part(first_on_gpu, steps), tuned_));
  }

  Matrix ScanOnCpu(const SelectedSeries& selected, const compute::ScanSpec& spec) {
    const gpu::Trace trace("scan on the CPU");
    version().Verify(spec.windows.Extent(), store_.pool);
    const uint32_t steps = spec.windows.steps;
    const uint32_t first_after_cold = FirstStepFrom(spec.windows, AfterColdMs(selected));
    if (first_after_cold == 0) return cpu_.Scan(selected, spec, tuned_);

    Matrix early = ScanWithCold(selected, spec.Part(0, first_after_cold));
    if (first_after_cold == steps) return early;
    return cpu_.backend->JoinSteps(early, cpu_.Scan(selected, spec.Part(first_after_cold, steps), tuned_));
  }

  Matrix ScanWithCold(const SelectedSeries& selected, const compute::ScanSpec& spec) {
    const gpu::Trace trace("scan the cold tier");
    const Stopwatch stopwatch;
    Matrix matrix = WithCold(selected).Scan(*cpu_.backend, spec, cpu_.counts);
    cpu_.seconds += stopwatch.Seconds();
    cpu_.uncosted.push_back({&selected, spec.function, spec.windows});
    return matrix;
  }

  Reading store_;
  Interrupt interrupt_;
  Moment moment_;
  std::vector<std::optional<LabelTable>> labels_;  // By selection.
  std::vector<bool> verified_;                     // Asking again for each row would walk all blocks each time.
  std::deque<SelectedSeries> subsets_;             // Finished scans point to them.
  TunedQuery tuned_;
  // Last, so that the GPU has finished before the above are let go.
  Place cpu_;
  std::optional<Place> gpu_;
};

}  // namespace

std::unique_ptr<compute::Snapshot> OpenSnapshot(const Reading& store, std::span<const compute::Selection> selections,
                                                const compute::QueryLimits& limits) {
  return std::make_unique<StoreSnapshot>(store, selections, limits);
}

}  // namespace kiln::storage
