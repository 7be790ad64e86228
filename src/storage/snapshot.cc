#include "storage/snapshot.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>

#include "base/time.h"
#include "compute/series_walk.h"
#include "compute/shards/sharded_scanner.h"
#include "compute/simd/simd_backend.h"
#include "gpu/trace.h"
#include "storage/cold/scan.h"
#include "storage/sample_merge.h"
#include "storage/scan_bytes.h"
#include "storage/shards.h"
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
        cpu_(version().on_host(), moment_, &ArenaView::host),
        cpu_backend_(compute::NewSimdBackend(store.pool, limits)) {
    cpu_.backend = cpu_backend_.get();
    if (!limits.cpu_only && store.options.accelerator) TakeGpusIfWorthIt(*store.options.accelerator, limits);
  }

  compute::Backend& backend() override { return *(gpu_ ? gpu_->backend : cpu_.backend); }

  const LabelTable& Labels(size_t selection) override {
    if (!labels_[selection]) labels_[selection] = moment_.selected[selection].TakeLabels(moment_.index);
    return *labels_[selection];
  }

  compute::LabelledMatrix Scan(const compute::ScanRequest& request) override {
    const SelectedSeries& selected = moment_.selected[request.selection];
    if (gpu_backend_ && request.group_by && request.windows[0].min_ms >= OnDeviceFromMs(selected)) {
      gpu_backend_->SendAhead({selected.views.get(), selected.rows});
    }
    const auto scan = [&](compute::ScanSpec spec) {
      spec.rows_are_brief = selected.are_brief;
      return ScanWhereItLies(selected, spec);
    };
    return compute::ScanRows(request, Labels(request.selection), scan, &store_.pool);
  }

  Matrix ScanSome(const compute::ScanRequest& request, std::span<const uint32_t> rows) override {
    if (!CanSkipRows(request.selection)) return Snapshot::ScanSome(request, rows);
    const SelectedSeries& all = moment_.selected[request.selection];
    const auto views = std::make_shared<compute::SeriesView[]>(rows.size());
    std::ranges::transform(rows, views.get(), [&](uint32_t row) { return all.views.get()[row]; });
    const SelectedSeries& some =
        subsets_.emplace_back(SelectedSeries{.range = all.range, .views = {views, views.get()}, .rows = rows.size()});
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
      for (const auto& [selected, function, windows, share] : std::exchange(place->uncosted, {})) {
        cost.series = selected->rows;
        cost.bytes += static_cast<uint64_t>(share * EstimateScanBytes(cpu_.InputFor(*selected), function, windows));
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
    double share = 1;  // Of its work, that this place did.
  };

  // A back end, and the data as it sees it.
  struct Place {
    template <typename Words>
    Place(const SegmentList& list, const Moment& moment, Words ArenaView::* words)
        : segments(list.segments()), partitions(moment.PartitionsIn(list, words)) {}

    // Valid until the next call.
    compute::ScanInput InputFor(const SelectedSeries& selected) {
      if (selected.open_patches.empty()) return {{selected.views.get(), selected.rows}, partitions, segments};
      with_open = partitions;
      for (const compute::PartitionView& real : partitions)
        with_open.emplace_back(real).overlay = selected.open_patches.data();
      return {{selected.views.get(), selected.rows}, with_open, segments};
    }

    Matrix Scan(const SelectedSeries& selected, const compute::ScanSpec& spec, TunedQuery& tuned) {
      return Scan(selected, spec, tuned,
                  [&](const compute::ScanSpec& shaped) { return backend->Scan(InputFor(selected), shaped, counts); });
    }

    Matrix Scan(const SelectedSeries& selected, const compute::ScanSpec& spec, TunedQuery& tuned,
                absl::FunctionRef<Matrix(const compute::ScanSpec&)> scan) {
      const Stopwatch stopwatch;
      Matrix matrix = tuned.Scan(*backend, selected.rows, spec, counts, scan);
      seconds += stopwatch.Seconds();
      uncosted.push_back({&selected, spec.function, spec.windows});
      return matrix;
    }

    compute::Backend* backend = nullptr;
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
    return std::max(on_device_from_ms_, AfterColdMs(selected));
  }

  void TakeGpusIfWorthIt(compute::Accelerator& accelerator, const compute::QueryLimits& limits) {
    std::vector<int64_t> from_ms = storage::OnDeviceFromMs(accelerator, moment_);
    on_device_from_ms_ = std::ranges::min(from_ms);
    if (on_device_from_ms_ == compute::kNeverMs || !IsWorthTheGpu(limits.kind)) return;
    gpu_.emplace(version().on_device(), moment_, &ArenaView::device);
    if (accelerator.sharded() == nullptr) {
      gpu_backend_ = accelerator.NewBackend(limits);
      gpu_->backend = gpu_backend_.get();
      return;
    }
    compute::ShardedScanner::Stored stored = {
        .on_host = {{}, cpu_.partitions, cpu_.segments},
        .on_device = {{}, gpu_->partitions, gpu_->segments},
        .on_device_from_ms = std::move(from_ms),
        .before_reading = [this](TimeRange times) { version().Verify(times, store_.pool); }};
    gpu_->backend = &sharded_.emplace(*accelerator.sharded(), *cpu_backend_, std::move(stored), limits).leader();
  }

  bool IsWorthTheGpu(uint64_t kind) {
    tuning::Kind like(kind);
    std::optional<size_t> most_rows;
    for (const SelectedSeries& selected : moment_.selected) {
      const int64_t from_ms = OnDeviceFromMs(selected);
      like.AddSize(selected.rows).Add(selected.range.min_ms >= from_ms ? 1 : 0);
      if (selected.range.max_ms >= from_ms) most_rows = std::max(most_rows.value_or(0), selected.rows);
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
    if (first_on_gpu == 0) return ScanOnGpu(selected, spec);

    Matrix from_cpu = ScanOnCpu(selected, spec.Part(0, first_on_gpu));
    if (!gpu_) return from_cpu;
    Matrix uploaded = gpu_->backend->Upload({from_cpu.cells.get(), from_cpu.rows * from_cpu.steps}, from_cpu.steps);
    if (first_on_gpu == steps) return uploaded;
    return gpu_->backend->JoinSteps(uploaded, ScanOnGpu(selected, spec.Part(first_on_gpu, steps)));
  }

  Matrix ScanOnGpu(const SelectedSeries& selected, const compute::ScanSpec& spec) {
    if (!sharded_) return gpu_->Scan(selected, spec, tuned_);
    compute::ShardedScanner::CpuWork on_cpu;
    Matrix matrix = gpu_->Scan(selected, spec, tuned_, [&](const compute::ScanSpec& shaped) {
      return sharded_->Scan({selected.views.get(), selected.rows}, shaped, gpu_->counts, on_cpu);
    });
    if (on_cpu.windows == 0) return matrix;
    const double share = static_cast<double>(on_cpu.windows) / static_cast<double>(selected.rows * spec.windows.steps);
    cpu_.counts.Add(on_cpu.counts);
    cpu_.seconds += on_cpu.seconds;
    cpu_.uncosted.push_back({&selected, spec.function, spec.windows, share});
    gpu_->uncosted.back().share -= share;
    return matrix;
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
  int64_t on_device_from_ms_ = compute::kNeverMs;  // The earliest of any shard.
  Place cpu_;
  std::optional<Place> gpu_;
  // Last, so that the GPUs have finished before the above are let go.
  std::unique_ptr<compute::ShardBackend> cpu_backend_;
  std::unique_ptr<compute::ShardBackend> gpu_backend_;  // With one shard.
  std::optional<compute::ShardedScanner> sharded_;      // With several.
};

}  // namespace

std::unique_ptr<compute::Snapshot> OpenSnapshot(const Reading& store, std::span<const compute::Selection> selections,
                                                const compute::QueryLimits& limits) {
  return std::make_unique<StoreSnapshot>(store, selections, limits);
}

}  // namespace kiln::storage
