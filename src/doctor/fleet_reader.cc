#include "doctor/fleet_reader.h"

#include <algorithm>
#include <cfloat>
#include <numeric>
#include <tuple>

#include "base/time.h"
#include "doctor/fusion.h"
#include "promql/engine.h"

namespace kiln::doctor {
namespace {

// Bounds the memory, at 8 bytes each.
constexpr uint64_t kFleetSeriesBinsMax = 8'000'000;
constexpr size_t kFleetGpusPerTask = 256;

struct FleetSignal {
  std::string_view name;
  Measure measure;
  float scale = 1;  // From the measure's unit to the signal's.
};
constexpr auto kFleetSignals = std::to_array<FleetSignal>({
    {"utilization", Measure::kUtilization, 100},
    {"sm", Measure::kSm, 100},
    {"tensor", Measure::kTensor, 100},
    {"dram", Measure::kDram, 100},
    {"power", Measure::kPower},
    {"power_limit", Measure::kPowerLimit},
    {"temperature", Measure::kTemperature},
    {"memory_temperature", Measure::kMemoryTemperature},
    {"memory_used", Measure::kMemoryUsed},
    {"clock", Measure::kClock},
    {"capped", Measure::kCapped, 100},
    {"heat_slowdown", Measure::kHeatSlowdown, 100},
    {"pcie_sent", Measure::kPcieSent},
    {"pcie_received", Measure::kPcieReceived},
    {"nvlink", Measure::kNvlinkBoth},
});
// Lends its track to a metric that the catalogue does not describe. The values of slices are averaged.
constexpr Measure kAnyMetric = Measure::kClock;

const Owner& OwnerIn(const Roster& roster, uint32_t owner) {
  static const Owner nobody;
  return owner == kNobody ? nobody : roster.owners[owner];
}

// Bins that end with `times`, of a round width, and within `range`.
Grid FleetGrid(TimeRange times, TimeRange range, int64_t bins_max) {
  const int64_t length_ms = times.max_ms - times.min_ms + 1;
  const int64_t room_ms = times.max_ms - range.min_ms + 1;
  const int64_t least_ms = CeilDiv(length_ms, bins_max);
  const int64_t unit_ms = least_ms > kSecondMs / 2 ? kSecondMs : kSecondMs / 10;
  const int64_t bin_ms = std::min(CeilDiv(least_ms, unit_ms) * unit_ms, room_ms);
  const int64_t bins = std::min(CeilDiv(length_ms, bin_ms), room_ms / bin_ms);
  return {times.max_ms + 1 - bins * bin_ms, bin_ms, static_cast<uint32_t>(bins)};
}

// The last bins hold no sample while the next scrape is not due yet, so the one before stands for up to `bins` of them.
void CopyTrack(const Track& track, uint32_t bins, std::span<float> cells) {
  size_t last = 0;
  for (uint32_t bin = 0; bin < cells.size(); ++bin) {
    cells[bin] = track[bin];
    if (IsKnown(cells[bin])) last = bin;
  }
  if (cells.size() - 1 - last <= bins) std::ranges::fill(cells.subspan(last), float{cells[last]});
}

uint64_t SamplesScanned(const compute::Snapshot& snapshot) {
  uint64_t samples = 0;
  for (const compute::ScanStats& stats : snapshot.stats()) {
    samples = std::accumulate(stats.samples.begin(), stats.samples.end(), samples);
  }
  return samples;
}

class FleetReader {
 public:
  FleetReader(const FleetRequest& request, ThreadPool& pool) : request_(request), pool_(pool) {
    const auto* const known = std::ranges::find(kFleetSignals, request.signal, &FleetSignal::name);
    const bool is_known = known != kFleetSignals.end();
    signal_ = is_known ? *known : FleetSignal{request.signal, kAnyMetric};
    for (const catalogue::Metric& metric : catalogue::Metrics()) {
      using enum Measure;
      const Measure measure = metric.measure;
      const bool is_total = measure == kUtilization || measure == kEngine || measure == kPower;
      const bool is_signal = is_known && measure == signal_.measure && metric.summary != catalogue::Summary::kTimeShare;
      if (is_total || is_signal || measure == kIdentity) fleet_.metrics.push_back(metric);
    }
    if (!is_known)
      fleet_.metrics.push_back({request.signal, kAnyMetric, catalogue::Summary::kMean, 1, -FLT_MAX, FLT_MAX});
    fleet_.field = is_known ? catalogue::FieldOf(signal_.measure) : request.signal;
  }

  FleetReading Read(compute::Source& source, const compute::QueryLimits& limits) {
    std::vector<compute::Selection> selections;
    for (const catalogue::Metric& metric : fleet_.metrics) {
      selections.push_back({request_.scope.selector, request_.scope.range});
      selections.back().matchers.emplace_back(std::string(kMetricNameLabel), MatchOp::kEqual, metric.name);
    }
    const std::unique_ptr<compute::Snapshot> snapshot = source.Open(selections, limits);
    fleet_.effort.backend = snapshot->backend().name();
    Survey(*snapshot);
    DropSpareSeries();
    if (series_.empty()) return std::move(fleet_);

    TimeRange times = TimeRange::Empty();
    for (const Series& series : series_) times.Include(series.times);
    const uint64_t bins_max = std::clamp<uint64_t>(kFleetSeriesBinsMax / series_.size(), 1, request_.steps_max);
    fleet_.grid = FleetGrid(times, request_.scope.range, static_cast<int64_t>(bins_max));
    std::erase_if(series_, [this](const Series& series) { return series.times.max_ms < fleet_.grid.start_ms; });
    const uint64_t surveyed = SamplesScanned(*snapshot);
    const std::vector<compute::HostMatrix> cells = Bin(*snapshot);
    fleet_.effort.samples = SamplesScanned(*snapshot) - surveyed;
    fleet_.effort.series = series_.size();
    Fuse();
    return std::move(fleet_);
  }

 private:
  struct Series {
    uint32_t metric;
    uint32_t row;
    uint32_t subject;
    TimeRange times;
    const double* cells = nullptr;  // For all bins.
  };

  const Subject& SubjectOf(const Series& series) const { return fleet_.roster.subjects[series.subject]; }

  // A name that the doctor gives is how some label begins, so most rows are ruled out before their labels are read.
  std::vector<uint32_t> Candidates(const LabelTable& labels, Measure measure) const {
    std::vector<uint32_t> rows(labels.rows());
    std::iota(rows.begin(), rows.end(), 0);
    for (const auto& [facet, first, last] : request_.filters) {
      const bool is_on_every_series = facet != Facet::kModel && facet != Facet::kGpu && measure != Measure::kIdentity;
      const std::string_view start(first.begin(), std::ranges::mismatch(first, last).in1);
      if (rows.empty() || start.empty() || !is_on_every_series) continue;
      std::vector<LabelColumn> columns;
      for (const std::string& name : labels.Names()) columns.push_back(labels.Column(name));
      std::erase_if(rows, [&](uint32_t row) {
        return std::ranges::none_of(columns, [&](const LabelColumn& column) { return column[row].starts_with(start); });
      });
    }
    return rows;
  }

  // Finds the series that have samples and pass the filters, and their GPUs.
  void Survey(compute::Snapshot& snapshot) {
    const TimeRange range = request_.scope.range;
    const compute::Windows whole = {.first_end_ms = range.max_ms, .range_ms = range.max_ms - range.min_ms + 1};
    Census census(request_.labels, pool_);
    for (uint32_t metric = 0; metric < fleet_.metrics.size(); ++metric) {
      const Measure measure = fleet_.metrics[metric].measure;
      const std::vector<uint32_t> rows = Candidates(snapshot.Labels(metric), measure);
      if (rows.empty()) continue;
      const auto over_range = [&](compute::WindowFunction function) {
        return snapshot.backend().Download(snapshot.ScanSome({metric, function, whole}, rows));
      };
      const compute::HostMatrix firsts = over_range(compute::WindowFunction::kFirstTime);
      const compute::HostMatrix lasts = over_range(compute::WindowFunction::kLastTime);
      std::vector<TimeRange> times(rows.size(), TimeRange::Empty());
      for (size_t i = 0; i < rows.size(); ++i) {
        if (!IsKnown(firsts.Row(i)[0])) continue;
        times[i] = {std::llround(firsts.Row(i)[0] * kSecondMs), std::llround(lasts.Row(i)[0] * kSecondMs)};
      }
      const std::vector<uint32_t> subjects = census.Add(snapshot.Labels(metric).Take(rows), times);
      for (size_t i = 0; i < rows.size() && measure != Measure::kIdentity; ++i) {
        if (!times[i].empty()) series_.push_back({metric, rows[i], subjects[i], times[i]});
      }
    }
    fleet_.roster = census.Finish();
    std::erase_if(series_, [this](const Series& series) {
      const Subject& subject = SubjectOf(series);
      return std::ranges::any_of(request_.filters, [&](const FacetFilter& filter) {
        const std::string& name =
            FacetOf(filter.facet, fleet_.roster.gpus[subject.gpu], OwnerIn(fleet_.roster, subject.owner));
        return name < filter.first || name > filter.last;
      });
    });
  }

  // The engine's activity is needed only where utilization is not told, as under MIG.
  void DropSpareSeries() {
    const auto tells = [this](const Series& series, Measure measure) {
      return fleet_.metrics[series.metric].measure == measure;
    };
    std::vector<TimeRange> told(fleet_.roster.gpus.size(), TimeRange::Empty());
    for (const Series& series : series_) {
      if (tells(series, Measure::kUtilization)) told[SubjectOf(series).gpu].Include(series.times);
    }
    std::erase_if(series_, [&](const Series& series) {
      const TimeRange times = told[SubjectOf(series).gpu];
      return tells(series, Measure::kEngine) && !times.empty() && series.times.min_ms > times.min_ms - kMinuteMs &&
             series.times.max_ms < times.max_ms + kMinuteMs;
    });
  }

  // Points each series at its cells, which lie in the result.
  std::vector<compute::HostMatrix> Bin(compute::Snapshot& snapshot) {
    const Grid& grid = fleet_.grid;
    std::vector<compute::HostMatrix> matrices;
    for (uint32_t selection = 0; selection < fleet_.metrics.size(); ++selection) {
      const auto own = std::ranges::equal_range(series_, selection, {}, &Series::metric);
      if (own.empty()) continue;
      std::vector<uint32_t> rows;
      for (const Series& series : own) rows.push_back(series.row);
      const catalogue::Metric& metric = fleet_.metrics[selection];
      const bool is_bits = metric.summary == catalogue::Summary::kBits;
      compute::ScanRequest scan = {
          selection,
          is_bits ? compute::WindowFunction::kShareWithBits : compute::WindowFunction::kMeanWithin,
          {grid.StartOf(1) - 1, grid.bin_ms, grid.bin_ms, grid.bins}};
      scan.arguments.assign(grid.bins, {is_bits ? metric.bits : metric.valid_min, metric.valid_max});
      matrices.push_back(snapshot.backend().Download(snapshot.ScanSome(scan, rows)));
      for (size_t i = 0; i < rows.size(); ++i) own[static_cast<ptrdiff_t>(i)].cells = matrices.back().Row(i).data();
    }
    return matrices;
  }

  void Fuse() {
    std::ranges::stable_sort(series_, {}, [this](const Series& series) { return SubjectOf(series).gpu; });
    std::vector<size_t> starts;
    for (size_t i = 0; i < series_.size(); ++i) {
      if (i == 0 || SubjectOf(series_[i]).gpu != SubjectOf(series_[i - 1]).gpu) starts.push_back(i);
    }
    const size_t members = starts.size();
    starts.push_back(series_.size());
    const uint32_t bins = fleet_.grid.bins;
    fleet_.members.resize(members);
    fleet_.values.resize(members * bins);
    std::vector<std::vector<FleetReading::Totals>> parts(CeilDiv(members, kFleetGpusPerTask));
    pool_.ParallelFor(parts.size(), [&](size_t task) {
      request_.limits.interrupt.Check();
      parts[task].resize(bins);
      for (size_t i = task * kFleetGpusPerTask; i < std::min(members, (task + 1) * kFleetGpusPerTask); ++i) {
        FuseMember(i, std::span(series_).subspan(starts[i], starts[i + 1] - starts[i]), parts[task]);
      }
    });
    fleet_.totals.resize(bins);
    for (const std::vector<FleetReading::Totals>& part : parts) {
      for (uint32_t bin = 0; bin < bins; ++bin) fleet_.totals[bin] += part[bin];
    }
  }

  // `all` is the series of one GPU, by metric.
  void FuseMember(size_t number, std::span<const Series> all, std::span<FleetReading::Totals> totals) {
    using enum Measure;
    const Grid& grid = fleet_.grid;
    Gpu gpu;
    Fusion fusion(grid, gpu);
    std::vector<BinnedSeries> binned;
    for (size_t i = 0; i < all.size(); ++i) {
      binned.push_back({&SubjectOf(all[i]), {0, grid.bins}, all[i].cells});
      if (i + 1 < all.size() && all[i + 1].metric == all[i].metric) continue;
      fusion.Add(fleet_.metrics[all[i].metric], binned);
      binned.clear();
    }
    const Measure shown = signal_.measure;
    const Origin origin = gpu.OriginOf(shown == kUtilization && !gpu[shown] ? kEngine : shown);
    if (gpu[kEngine]) {
      std::vector<float> busy(grid.bins);
      for (uint32_t bin = 0; bin < grid.bins; ++bin) {
        busy[bin] = IsKnown(gpu[kUtilization][bin]) ? gpu[kUtilization][bin] : gpu[kEngine][bin];
      }
      gpu[kUtilization] = Track(std::move(busy));
    }
    fleet_.members[number] = {
        SubjectOf(all.front()).gpu, OwnerAt(all), origin.address,
        origin.metric == nullptr ? 0 : static_cast<uint32_t>(origin.metric - fleet_.metrics.data())};

    const uint32_t awaited = std::max(1U, grid.BinsIn(kMinuteMs));
    const std::span values(&fleet_.values[number * grid.bins], grid.bins);
    std::vector<float> shares(grid.bins);
    std::vector<float> watts(grid.bins);
    CopyTrack(gpu[shown], awaited, values);
    CopyTrack(gpu[kUtilization], awaited, shares);
    CopyTrack(gpu[kPower], awaited, watts);
    for (uint32_t bin = 0; bin < grid.bins; ++bin) {
      values[bin] *= signal_.scale;
      const bool tells_share = IsKnown(shares[bin]);
      const bool tells_watts = IsKnown(watts[bin]);
      totals[bin] += {.gpus = tells_share || tells_watts || IsKnown(values[bin]) ? 1U : 0U,
                      .telling_utilization = tells_share ? 1U : 0U,
                      .telling_power = tells_watts ? 1U : 0U,
                      .busy_gpus = KnownOr(shares[bin], 0),
                      .watts = KnownOr(watts[bin], 0)};
    }
  }

  // That of the series which had a value last before the time asked for. Of a shared card, the largest slice's.
  uint32_t OwnerAt(std::span<const Series> all) const {
    const Grid& grid = fleet_.grid;
    const uint32_t at = grid.BinOf(std::clamp(request_.owners_at_ms, grid.start_ms, grid.StartOf(grid.bins) - 1));
    const Series& holder = *std::ranges::max_element(all, {}, [&](const Series& series) {
      int64_t bin = at;
      while (bin >= 0 && !IsKnown(series.cells[bin])) --bin;
      const Subject& subject = SubjectOf(series);
      const int64_t recency = bin < 0 ? -series.times.min_ms : std::min(series.times.max_ms, grid.StartOf(bin + 1));
      return std::tuple(bin, subject.owner != kNobody, subject.slice_weight, recency);
    });
    return SubjectOf(holder).owner;
  }

  const FleetRequest& request_;
  ThreadPool& pool_;
  FleetSignal signal_ = {};
  std::vector<Series> series_;  // By metric, and then by GPU once they are binned.
  FleetReading fleet_;
};

}  // namespace

const std::string& FacetOf(Facet facet, const Identity& gpu, const Owner& owner) {
  const std::array names = {&gpu.region, &gpu.host, &owner.job, &owner.tenant, &gpu.model, &gpu.index, &gpu.uuid};
  return *names[static_cast<size_t>(facet)];
}

const Owner& FleetReading::OwnerOf(size_t member) const { return OwnerIn(roster, members[member].owner); }

FleetReading ReadFleet(compute::Source& source, const FleetRequest& request, ThreadPool& pool) {
  const Stopwatch stopwatch;
  FleetReading fleet;
  promql::WithFailover([&](bool cpu_only) {
    compute::QueryLimits limits = request.limits;
    limits.cpu_only |= cpu_only;
    fleet = FleetReader(request, pool).Read(source, limits);
  });
  fleet.effort.seconds = stopwatch.Seconds();
  return fleet;
}

}  // namespace kiln::doctor
