#include "doctor/history_reader.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>

#include "doctor/census.h"
#include "doctor/fusion.h"

namespace kiln::doctor {
namespace {

using catalogue::Metric;
using catalogue::Summary;
using compute::WindowFunction;

// These bound the memory: 4 bytes for each measure of a GPU's bin, and 8 for a bin of one metric's series.
constexpr uint64_t kGpuBinsMax = 8'000'000;
constexpr uint64_t kSeriesBinsMax = 32'000'000;
constexpr uint64_t kBinsMax = 200'000;
constexpr size_t kGpusPerTask = 16;

// Round widths, so that scrapes fall evenly into bins.
Grid ChooseGrid(TimeRange times, int64_t min_duration_ms, size_t gpus, size_t series) {
  constexpr auto kWidthsMs =
      std::to_array<int64_t>({100, 200, 500, 1000, 2000, 5000, 10'000, 15'000, 30'000, kMinuteMs, 2 * kMinuteMs,
                              3 * kMinuteMs, 5 * kMinuteMs, 10 * kMinuteMs, 15 * kMinuteMs, 30 * kMinuteMs, kHourMs});
  const auto bins_max = std::clamp<uint64_t>(std::min(kGpuBinsMax / gpus, kSeriesBinsMax / series), 16, kBinsMax);
  const int64_t length_ms = times.max_ms - times.min_ms + 1;
  const auto least_ms = CeilDiv<int64_t>(length_ms, static_cast<int64_t>(bins_max));
  // Incidents are dated to the bin, so a long least duration makes none wider than a minute.
  const auto* width =
      std::ranges::upper_bound(kWidthsMs, std::clamp(min_duration_ms / 10, kWidthsMs[0], kMinuteMs)) - 1;
  width = std::max(width, std::ranges::lower_bound(kWidthsMs, least_ms));
  const int64_t bin_ms = width == kWidthsMs.end() ? CeilDiv(least_ms, kHourMs) * kHourMs : *width;
  return {times.min_ms, bin_ms, static_cast<uint32_t>(CeilDiv(length_ms, bin_ms))};
}

// One metric's series, each over the whole range. Chunk directories answer nearly all of this.
struct Overview {
  size_t selection = 0;
  std::vector<TimeRange> times;
  std::vector<double> min, max, sum;
  std::vector<uint32_t> subjects;
};

struct Plan {
  std::vector<uint32_t> rows;     // Those with samples, by GPU and then by their ends.
  std::vector<double> constants;  // By row; unknown for those that need a scan.
};

// Some of a metric's series, by bin.
struct Binned {
  std::vector<compute::HostMatrix> parts;
  std::vector<const double*> cells;  // By series, from the bin of its first sample on. Null for those not there.
};

// The function for series that hold only valid values, which is quicker, and the one for the others.
struct Binning {
  WindowFunction sound;
  WindowFunction sifting;
};

class HistoryReader {
 public:
  HistoryReader(compute::Source& source, const Scope& scope, const compute::QueryLimits& limits, ThreadPool& pool)
      : range_{std::max(scope.range.min_ms, -kTimeMsMax), std::min(scope.range.max_ms, kTimeMsMax)},
        interrupt_(limits.interrupt),
        pool_(pool) {
    std::vector<compute::Selection> selections;
    for (const Metric& metric : catalogue::Metrics()) {
      if (!overviews_.try_emplace(metric.name, selections.size()).second) continue;
      selections.push_back({scope.selector, range_});
      selections.back().matchers.emplace_back(std::string(kMetricNameLabel), MatchOp::kEqual, metric.name);
    }
    snapshot_ = source.Open(selections, limits);
  }

  History Read(const Settings& settings, Effort& effort) {
    Census census(settings.labels, pool_);
    size_t series_max = 0;
    effort = {.backend = std::string(snapshot_->backend().name())};
    for (auto& [name, overview] : overviews_) {
      if (range_.empty() || snapshot_->Labels(overview.selection).rows() == 0) continue;
      FindTimes(overview);
      overview.subjects = census.Add(snapshot_->Labels(overview.selection), overview.times);
      series_max = std::max(series_max, overview.times.size());
    }
    // The first task is the host's alone.
    pool_.ParallelFor(2, [&](size_t task) {
      if (task == 0) {
        subjects_ = census.Finish(history_);
        return;
      }
      for (auto& [name, overview] : overviews_) {
        if (!overview.times.empty()) Summarize(overview, effort);
      }
    });
    if (history_.gpus.empty()) return std::move(history_);

    history_.grid = ChooseGrid(history_.times, settings.min_duration_ms, history_.gpus.size(), series_max);
    DateGpus();
    fusions_.reserve(history_.gpus.size());
    for (Gpu& gpu : history_.gpus) fusions_.emplace_back(history_.grid, gpu);
    const std::span<const Metric> metrics = catalogue::Metrics();
    std::vector<Plan> plans(metrics.size());
    pool_.ParallelFor(metrics.size(),
                      [&](size_t i) { plans[i] = PlanFor(metrics[i], overviews_.at(metrics[i].name)); });
    for (size_t i = 0; i < metrics.size(); ++i) {
      const Metric& metric = metrics[i];
      const Overview& overview = overviews_.at(metric.name);
      if (overview.times.empty() || metric.measure == Measure::kIdentity) continue;
      Fuse(metric, overview, plans[i]);
      // Only the reasons of clock events tell of several measures.
      if (metric.summary != Summary::kBits || metric.measure == Measure::kCapped) CountSetAside(metric, overview);
    }
    ForEachGpu([this](uint32_t gpu) { fusions_[gpu].Finish(); });
    return std::move(history_);
  }

 private:
  std::vector<double> OverRange(const Overview& overview, WindowFunction function) {
    const compute::Windows whole = {.first_end_ms = range_.max_ms, .range_ms = range_.max_ms - range_.min_ms + 1};
    const compute::HostMatrix cells =
        snapshot_->backend().Download(snapshot_->Scan({overview.selection, function, whole}).values);
    return {cells.cells.get(), cells.cells.get() + cells.rows};
  }

  void FindTimes(Overview& overview) {
    const std::vector<double> first = OverRange(overview, WindowFunction::kFirstTime);
    const std::vector<double> last = OverRange(overview, WindowFunction::kLastTime);
    overview.times.assign(first.size(), TimeRange::Empty());
    for (size_t row = 0; row < first.size(); ++row) {
      if (!IsKnown(first[row])) continue;
      overview.times[row] = {std::llround(first[row] * kSecondMs), std::llround(last[row] * kSecondMs)};
      history_.times.Include(overview.times[row]);
    }
  }

  void Summarize(Overview& overview, Effort& effort) {
    for (const double count : OverRange(overview, WindowFunction::kCount)) {
      if (!IsKnown(count)) continue;
      ++effort.series;
      effort.samples += static_cast<uint64_t>(count);
    }
    overview.min = OverRange(overview, WindowFunction::kMin);
    overview.max = OverRange(overview, WindowFunction::kMax);
    overview.sum = OverRange(overview, WindowFunction::kSum);  // Only this shows a NaN.
  }

  // By the series that tell of its presence; the agent goes on reporting that a lost GPU is lost.
  void DateGpus() {
    std::vector<TimeRange> by_any(history_.gpus.size(), TimeRange::Empty());
    for (const Metric& metric : catalogue::Metrics()) {
      const Overview& overview = overviews_.at(metric.name);
      for (size_t row = 0; row < overview.times.size(); ++row) {
        if (overview.times[row].empty()) continue;
        const uint32_t gpu = subjects_[overview.subjects[row]].gpu;
        (TellsPresence(metric.measure) ? history_.gpus[gpu].times : by_any[gpu]).Include(overview.times[row]);
      }
    }
    for (size_t i = 0; i < by_any.size(); ++i) {
      Gpu& gpu = history_.gpus[i];
      if (gpu.times.empty()) gpu.times = by_any[i];
      gpu.span = history_.grid.SpanOf(gpu.times);
    }
  }

  static bool IsSound(const Metric& metric, const Overview& overview, size_t row) {
    return overview.min[row] >= metric.valid_min && overview.max[row] <= metric.valid_max && IsKnown(overview.sum[row]);
  }

  template <typename Wanted>
  static std::vector<uint32_t> RowsWhere(const Overview& overview, Wanted&& wanted) {
    std::vector<uint32_t> rows;
    for (uint32_t row = 0; row < overview.times.size(); ++row) {
      if (!overview.times[row].empty() && wanted(row)) rows.push_back(row);
    }
    return rows;
  }

  compute::HostMatrix ScanBins(const Metric& metric, const Overview& overview, WindowFunction function, Span span,
                               std::span<const uint32_t> rows) {
    const Grid& grid = history_.grid;
    const auto scan = [&](Span bins, int64_t width_ms) {
      compute::ScanRequest request = {
          overview.selection, function, {grid.StartOf(bins.begin) + width_ms - 1, width_ms, width_ms, bins.size()}};
      if (compute::Sifts(function)) {
        const double first = function == WindowFunction::kShareWithBits ? metric.bits : metric.valid_min;
        request.arguments.assign(bins.size(), {first, metric.valid_max});
      }
      return snapshot_->ScanSome(request, rows);
    };
    compute::Backend& backend = snapshot_->backend();
    if (grid.StartOf(span.end) - 1 <= range_.max_ms) return backend.Download(scan(span, grid.bin_ms));
    // The last bin reaches past the range, so it is scanned by itself.
    const uint32_t last = span.end - 1;
    const compute::Matrix end = scan({last, span.end}, range_.max_ms - grid.StartOf(last) + 1);
    return backend.Download(last == span.begin ? end : backend.JoinSteps(scan({span.begin, last}, grid.bin_ms), end));
  }

  // Each job begins new series, so most fill only a part of the grid. Those that fill the same quarters go together.
  Binned Bin(const Metric& metric, const Overview& overview, Binning binning, std::span<const uint32_t> rows) {
    const Grid& grid = history_.grid;
    const bool can_divide = snapshot_->CanSkipRows(overview.selection);
    const uint32_t quarter = CeilDiv(grid.bins, 4U);
    std::map<std::tuple<bool, uint32_t, uint32_t>, std::vector<uint32_t>> groups;
    for (const uint32_t row : rows) {
      const Span span = grid.SpanOf(overview.times[row]);
      const std::tuple key(IsSound(metric, overview, row), span.begin / quarter, (span.end - 1) / quarter);
      groups[can_divide ? key : decltype(key)()].push_back(row);
    }
    Binned binned = {.cells = std::vector<const double*>(overview.times.size())};
    for (const auto& [key, group] : groups) {
      TimeRange times = TimeRange::Empty();
      for (const uint32_t row : group) times.Include(overview.times[row]);
      const Span span = grid.SpanOf(times);
      const bool is_sound = std::ranges::all_of(group, [&](uint32_t row) { return IsSound(metric, overview, row); });
      binned.parts.push_back(ScanBins(metric, overview, is_sound ? binning.sound : binning.sifting, span, group));
      for (size_t i = 0; i < group.size(); ++i) {
        binned.cells[group[i]] = &binned.parts.back().Row(i)[grid.BinOf(overview.times[group[i]].min_ms) - span.begin];
      }
    }
    return binned;
  }

  static std::vector<Binning> BinningsFor(Summary summary) {
    using enum WindowFunction;
    if (summary == Summary::kBits) return {{kShareWithBits, kShareWithBits}};
    if (summary == Summary::kMean) return {{kAvg, kMeanWithin}};
    if (summary != Summary::kCodes) return {{kMax, kMaxWithin}};
    return {{kMin, kMinWithin}, {kMax, kMaxWithin}, {kLast, kLastWithin}};
  }

  // The value that stands for all bins of a series, which then needs no scan.
  static double ConstantOf(const Metric& metric, const Overview& overview, size_t row) {
    if (TellsPresence(metric.measure) || !IsSound(metric, overview, row)) return kUnknown;
    const bool is_flat = overview.min[row] == overview.max[row];
    if (metric.summary != Summary::kBits) return is_flat ? overview.max[row] : kUnknown;
    if (is_flat) return (static_cast<uint32_t>(overview.max[row]) & metric.bits) != 0 ? 1 : 0;
    return overview.max[row] < (metric.bits & -metric.bits) ? 0 : kUnknown;
  }

  // By row. A series may have a gap in which another tells of its GPU, as the one without a pod has while a pod runs.
  // So where a GPU's series overlap, none counts as constant unless all agree. `rows` are sorted by GPU and start.
  std::vector<double> ConstantsOf(const Metric& metric, const Overview& overview,
                                  std::span<const uint32_t> rows) const {
    std::vector<double> constants(overview.times.size(), kUnknown);
    while (!rows.empty()) {
      double constant = ConstantOf(metric, overview, rows[0]);
      int64_t end_ms = overview.times[rows[0]].max_ms;
      size_t count = 1;
      for (; count < rows.size(); ++count) {
        const uint32_t row = rows[count];
        if (GpuOf(overview, row) != GpuOf(overview, rows[0]) || overview.times[row].min_ms > end_ms) break;
        end_ms = std::max(end_ms, overview.times[row].max_ms);
        if (ConstantOf(metric, overview, row) != constant) constant = kUnknown;
      }
      for (const uint32_t row : rows.first(count)) constants[row] = constant;
      rows = rows.subspan(count);
    }
    return constants;
  }

  uint32_t GpuOf(const Overview& overview, uint32_t row) const { return subjects_[overview.subjects[row]].gpu; }

  Plan PlanFor(const Metric& metric, const Overview& overview) const {
    Plan plan = {.rows = RowsWhere(overview, [](size_t /*row*/) { return true; })};
    const auto sort_rows = [&](int64_t TimeRange::* edge) {
      std::ranges::sort(plan.rows, {},
                        [&](uint32_t row) { return std::tuple(GpuOf(overview, row), overview.times[row].*edge, row); });
    };
    sort_rows(&TimeRange::min_ms);
    plan.constants = ConstantsOf(metric, overview, plan.rows);
    sort_rows(&TimeRange::max_ms);
    return plan;
  }

  void Fuse(const Metric& metric, const Overview& overview, const Plan& plan) {
    const auto gpu_of = [&](uint32_t row) { return GpuOf(overview, row); };
    const std::vector<uint32_t> changing =
        RowsWhere(overview, [&](size_t row) { return !IsKnown(plan.constants[row]); });
    std::vector<Binned> views;
    for (const Binning binning : BinningsFor(metric.summary)) views.push_back(Bin(metric, overview, binning, changing));
    const bool is_counter = metric.summary == Summary::kRise || metric.summary == Summary::kTimeShare;
    const std::vector<double> firsts = is_counter ? OverRange(overview, WindowFunction::kFirst) : std::vector<double>();

    ForEachGpu([&](uint32_t gpu) {
      std::vector<BinnedSeries> series;
      for (const uint32_t row : std::ranges::equal_range(plan.rows, gpu, {}, gpu_of)) {
        double first = is_counter ? firsts[row] : plan.constants[row];
        if (!(first >= metric.valid_min && first <= metric.valid_max)) first = kUnknown;
        const Span span = history_.grid.SpanOf(overview.times[row]);
        for (const Binned& view : views)
          series.push_back({&subjects_[overview.subjects[row]], span, view.cells[row], first});
      }
      if (series.empty()) return;
      metric.summary == Summary::kCodes ? fusions_[gpu].AddCodes(metric, series) : fusions_[gpu].Add(metric, series);
    });
  }

  void CountSetAside(const Metric& metric, const Overview& overview) {
    const std::vector<uint32_t> rows = RowsWhere(overview, [&](size_t row) { return !IsSound(metric, overview, row); });
    const Binned counts = Bin(metric, overview, {WindowFunction::kCountOutside, WindowFunction::kCountOutside}, rows);
    for (const uint32_t row : rows) {
      const Subject& subject = subjects_[overview.subjects[row]];
      std::vector<SetAside>& all = history_.gpus[subject.gpu].set_aside;
      const Span span = history_.grid.SpanOf(overview.times[row]);
      for (uint32_t bin = span.begin; bin < span.end; ++bin) {
        const double count = counts.cells[row][bin - span.begin];
        if (!(count > 0)) continue;
        if (all.empty() || all.back().origin.metric != &metric)
          all.push_back({{&metric, subject.address}, 0, {bin, bin}});
        all.back().samples += static_cast<uint64_t>(count);
        all.back().span = all.back().span.Joined({bin, bin + 1});
      }
    }
  }

  template <typename Work>
  void ForEachGpu(Work&& work) {
    const size_t gpus = history_.gpus.size();
    pool_.ParallelFor(CeilDiv(gpus, kGpusPerTask), [&](size_t task) {
      interrupt_.Check();
      for (size_t gpu = task * kGpusPerTask; gpu < std::min(gpus, (task + 1) * kGpusPerTask); ++gpu) work(gpu);
    });
  }

  const TimeRange range_;
  const Interrupt interrupt_;
  ThreadPool& pool_;
  std::map<std::string_view, Overview> overviews_;
  std::unique_ptr<compute::Snapshot> snapshot_;

  History history_;
  std::vector<Subject> subjects_;
  std::vector<Fusion> fusions_;  // By GPU.
};

}  // namespace

History ReadHistory(compute::Source& source, const Scope& scope, const Settings& settings,
                    const compute::QueryLimits& limits, ThreadPool& pool, Effort& effort) {
  return HistoryReader(source, scope, limits, pool).Read(settings, effort);
}

}  // namespace kiln::doctor
