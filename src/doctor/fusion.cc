#include "doctor/fusion.h"

#include <absl/container/btree_map.h>
#include <absl/container/btree_set.h>

#include <algorithm>
#include <ranges>

#include "base/time.h"

namespace kiln::doctor {
namespace {

using catalogue::Metric;
using catalogue::OverSlices;
using catalogue::Summary;

// A counter that falls by less than this share of itself has jittered, and was not reset.
constexpr double kJitterShare = 0.01;
// No card draws this much, so a counter that says so has a blank or garbage in it.
constexpr double kImplausibleWatts = 1e4;

struct Rhythm {
  uint32_t spacing = 1;
  uint32_t gap_max = 0;  // A sample stands for this many more bins, if another then follows.
};

// Two scrapes in a row may fail before a series counts as gone.
template <typename Cell>
Rhythm RhythmOf(const std::vector<Cell>& cells, const Grid& grid) {
  std::vector<uint32_t> gaps;
  uint32_t neighbours = 0;
  for (uint32_t bin = 0, last = UINT32_MAX; bin < cells.size(); ++bin) {
    if (!IsKnown(cells[bin])) continue;
    if (last + 1 == bin && last != UINT32_MAX) {
      ++neighbours;
    } else if (last != UINT32_MAX) {
      gaps.push_back(bin - last);
    }
    last = bin;
  }
  uint32_t spacing = 1;
  if (gaps.size() > neighbours) {
    const auto median = gaps.begin() + (gaps.size() - neighbours - 1) / 2;
    std::nth_element(gaps.begin(), median, gaps.end());
    spacing = std::clamp(grid.BinsIn(kHourMs), 1U, *median);
  }
  return {spacing, gaps.empty() ? 0 : 3 * spacing};
}

void FillGaps(std::vector<float>& cells, uint32_t gap_max) {
  for (uint32_t bin = 0, last = UINT32_MAX; gap_max > 0 && bin < cells.size(); ++bin) {
    if (!IsKnown(cells[bin])) continue;
    if (last != UINT32_MAX && bin - last <= gap_max) std::fill(&cells[last], &cells[bin], float{cells[last]});
    last = bin;
  }
}

template <typename Visit>
void ForEachCell(const BinnedSeries& series, Visit&& visit) {
  for (uint32_t bin = series.span.begin; bin < series.span.end; ++bin) {
    if (const double value = series[bin]; IsKnown(value)) visit(bin, value);
  }
}

// Empty unless the series, which ascend by their ends, give one slice one value with no gap.
Span SpanIfConstant(std::span<const BinnedSeries> series) {
  Span span = series.back().span;
  for (const BinnedSeries& one : series | std::views::reverse) {
    const bool is_alike = one.first == series[0].first && one.subject->slice == series[0].subject->slice;
    if (one.cells != nullptr || !is_alike || one.span.end < span.begin) return {};
    span = span.Joined(one.span);
  }
  return span;
}

struct WeightedMeans {
  explicit WeightedMeans(uint32_t bins) : sums(bins), weights(bins) {}

  void Add(uint32_t bin, double value, double weight) {
    sums[bin] += value * weight;
    weights[bin] += weight;
  }
  double operator[](uint32_t bin) const { return weights[bin] > 0 ? sums[bin] / weights[bin] : kUnknown; }

  std::vector<double> sums;
  std::vector<double> weights;
};

}  // namespace

// Series of one slice, or of the whole card, repeat each other: they come from pods that share it, or from two scrapes.
std::vector<float> Fusion::Means(const Metric& metric, std::span<const BinnedSeries> series) const {
  std::vector<float> cells(grid_.bins, kUnknown);
  const double scale = metric.summary == Summary::kBits ? 1 : metric.scale;
  if (series.size() == 1 || std::ranges::all_of(series, [](const auto& one) { return one.subject->slice == 0; })) {
    std::vector<uint32_t> counts(grid_.bins);
    for (const BinnedSeries& one : series) {
      ForEachCell(one, [&](uint32_t bin, double value) {
        const auto cell = static_cast<float>(value * scale);
        cells[bin] = ++counts[bin] == 1 ? cell : cells[bin] + (cell - cells[bin]) / static_cast<float>(counts[bin]);
      });
    }
    return cells;
  }
  absl::btree_map<uint32_t, std::vector<const BinnedSeries*>> by_slice;
  for (const BinnedSeries& one : series) by_slice[one.subject->slice].push_back(&one);
  const OverSlices over = catalogue::OverSlicesOf(metric.measure);
  WeightedMeans of_slices(grid_.bins);
  for (const auto& [slice, repeats] : by_slice) {
    WeightedMeans means(grid_.bins);
    for (const BinnedSeries* one : repeats) {
      ForEachCell(*one, [&](uint32_t bin, double value) { means.Add(bin, value * scale, 1); });
    }
    const double weight = over == OverSlices::kWeightedMean ? repeats.front()->subject->slice_weight : 1;
    for (uint32_t bin = 0; bin < grid_.bins; ++bin) {
      if (slice == 0) cells[bin] = static_cast<float>(means[bin]);
      if (slice != 0 && IsKnown(means[bin])) of_slices.Add(bin, means[bin], weight);
    }
  }
  for (uint32_t bin = 0; bin < grid_.bins; ++bin) {
    if (IsKnown(cells[bin]) || !IsKnown(of_slices[bin])) continue;
    cells[bin] = static_cast<float>(over == OverSlices::kSum ? of_slices.sums[bin] : of_slices[bin]);
  }
  return cells;
}

std::vector<double> Fusion::Levels(std::span<const BinnedSeries> series) const {
  std::vector<double> levels(grid_.bins, kUnknown);
  for (const BinnedSeries& one : series) {
    ForEachCell(one, [&](uint32_t bin, double value) { levels[bin] = levels[bin] > value ? levels[bin] : value; });
  }
  return levels;
}

// A rise is spread over the bins since the sample before it. None is counted over a time in which the GPU was away.
std::vector<float> Fusion::Rises(const Metric& metric, std::span<const BinnedSeries> series) const {
  const std::vector<double> levels = Levels(series);
  const uint32_t gap_max = 3 * RhythmOf(levels, grid_).spacing;
  const double bin_seconds = Seconds(grid_.bin_ms);
  const bool is_share = metric.summary == Summary::kTimeShare;
  const double scale = is_share ? metric.scale / bin_seconds : metric.scale;
  // Samples may stand anywhere in their bins, so a rise may be that of one bin more, or of a late reading.
  const auto is_plausible = [&](double rise, uint32_t bins) {
    return rise * metric.scale <= (is_share ? 2 : kImplausibleWatts) * ((bins + 1) * bin_seconds + 1);
  };

  std::vector<float> cells(grid_.bins, kUnknown);
  const BinnedSeries& earliest = *std::ranges::min_element(series, {}, [](const auto& one) { return one.span.begin; });
  double highest = earliest.first;
  double doubted = kUnknown;
  uint32_t next = earliest.span.begin;
  for (uint32_t bin = next; bin < grid_.bins; ++bin) {
    const double level = levels[bin];
    if (!IsKnown(level)) continue;
    const uint32_t bins = bin + 1 - next;
    const bool has_jittered = level < highest && highest - level <= kJitterShare * highest;
    const double rise = has_jittered ? 0 : level >= highest ? level - highest : level;
    if (bins <= gap_max && IsKnown(highest) && !is_plausible(rise, bins) && !IsKnown(doubted)) {
      doubted = level;  // One odd value is passed over. If the next is odd too, the counter has moved.
      continue;
    }
    if (bins <= gap_max && IsKnown(highest) && is_plausible(rise, bins)) {
      std::fill(&cells[next], &cells[bin] + 1, static_cast<float>(rise * scale / bins));
    }
    if (!has_jittered) highest = level;
    doubted = kUnknown;
    next = bin + 1;
  }
  if (!is_share) return cells;
  // The first bin may hold one sample, and so no time.
  if (float& first = cells[earliest.span.begin]; first == 0) first = kUnknown;
  for (float& share : cells) share = share > 1 ? 1 : share;
  return cells;
}

void Fusion::Keep(const Metric& metric, const Address* address, Track track) {
  Track& kept = gpu_[metric.measure];
  if (!kept) {
    gpu_.origins[static_cast<size_t>(metric.measure)] = {&metric, address};
    kept = std::move(track);
    return;
  }
  std::vector<float> cells(grid_.bins);
  for (uint32_t bin = 0; bin < grid_.bins; ++bin) cells[bin] = IsKnown(kept[bin]) ? kept[bin] : track[bin];
  kept = Track(std::move(cells));
}

void Fusion::Add(const Metric& metric, std::span<const BinnedSeries> series) {
  if (metric.measure == Measure::kXidCount) return AddCountedXids(metric, series);
  const Address* address = series.back().subject->address;
  const bool is_counter = metric.summary == Summary::kRise || metric.summary == Summary::kTimeShare;
  if (const Span span = SpanIfConstant(series); !span.empty() && !is_counter) {
    return Keep(metric, address, {static_cast<float>(series[0].first * metric.scale), span});
  }
  std::vector<float> cells;
  if (is_counter) {
    cells = Rises(metric, series);
  } else if (metric.summary == Summary::kLevel) {
    const std::vector<double> levels = Levels(series);
    cells.assign(levels.begin(), levels.end());
  } else {
    cells = Means(metric, series);
  }
  if (std::ranges::none_of(cells, IsKnown)) return;
  if (!is_counter) {
    const Rhythm rhythm = RhythmOf(cells, grid_);
    FillGaps(cells, rhythm.gap_max);
    if (TellsPresence(metric.measure)) {
      spacing_ = std::min(spacing_, rhythm.spacing);
      NoteHolders(series, rhythm.spacing);
    }
  }
  Keep(metric, address, Track(std::move(cells)));
}

// The gauge keeps its code for good, and goes on in a new series when a label changes. So an event is a code that the
// GPU did not show at its sample before.
void Fusion::AddCodes(const Metric& metric, std::span<const BinnedSeries> series) {
  constexpr size_t kViews = 3;
  const Origin origin = {&metric, series.back().subject->address};
  Keep(metric, origin.address, {0, gpu_.span});
  if (std::ranges::all_of(series, [](const BinnedSeries& one) { return one.cells == nullptr && !(one.first > 0); }))
    return;

  struct Shown {
    absl::btree_set<int> during;
    absl::btree_set<int> at_end;
  };
  absl::btree_map<uint32_t, Shown> by_bin;
  for (size_t i = 0; i < series.size(); ++i) {
    ForEachCell(series[i], [&](uint32_t bin, double code) {
      by_bin[bin].during.insert(static_cast<int>(code));
      if (i % kViews == kViews - 1) by_bin[bin].at_end.insert(static_cast<int>(code));
    });
  }
  const Shown* before = nullptr;
  for (const auto& [bin, shown] : by_bin) {
    for (const int code : shown.during) {
      const bool is_new = before == nullptr || !before->at_end.contains(code);
      const bool is_dated = before != nullptr || shown.during.contains(0) || bin > gpu_.span.begin;
      if (code > 0 && is_new) gpu_.xids.push_back({code, bin, is_dated, origin});
    }
    before = &shown;
  }
}

// A counter for each code. It tells of the gauge's events again, and of those that the gauge hid.
void Fusion::AddCountedXids(const Metric& metric, std::span<const BinnedSeries> series) {
  const Origin origin = {&metric, series.back().subject->address};
  Keep(metric, origin.address, {0, gpu_.span});
  absl::btree_map<int, std::vector<BinnedSeries>> by_code;
  for (const BinnedSeries& one : series) by_code[one.subject->xid].push_back(one);
  const std::vector<XidEvent> known = gpu_.xids;
  const uint32_t near = std::max(2U, grid_.BinsIn(kMinuteMs));
  for (const auto& [code, counters] : by_code) {
    const std::vector<double> levels = Levels(counters);
    double before = 0;
    for (uint32_t bin = 0; bin < grid_.bins && code > 0; ++bin) {
      if (!IsKnown(levels[bin]) || levels[bin] <= std::exchange(before, levels[bin])) continue;
      const auto is_same = [&](const XidEvent& event) {
        return event.code == code && event.bin <= bin + near && bin <= event.bin + near;
      };
      if (std::ranges::none_of(known, is_same)) gpu_.xids.push_back({code, bin, bin > gpu_.span.begin, origin});
    }
  }
}

void Fusion::NoteHolders(std::span<const BinnedSeries> series, uint32_t spacing) {
  for (const BinnedSeries& one : series) {
    if (one.subject->owner == kNobody) continue;
    const auto is_same = [&](const Holder& holder) { return holder.subject == one.subject; };
    if (series.size() == 1 && std::ranges::any_of(holders_, is_same)) continue;
    std::vector<Span> spans = RunsWhere(one.span, 3 * spacing, [&](uint32_t bin) { return IsKnown(one[bin]); });
    for (Span& span : spans) span.end = std::min(span.end + spacing - 1, gpu_.span.end);
    holders_.push_back({one.subject, std::move(spans)});
  }
}

// Owners of one slice, or of the whole card, share it evenly.
void Fusion::FindTenures() {
  struct Edge {
    const Subject* subject;
    int change;
  };
  absl::btree_multimap<uint32_t, Edge> edges;
  for (const Holder& holder : holders_) {
    for (const Span span : holder.spans)
      edges.insert({{span.begin, {holder.subject, 1}}, {span.end, {holder.subject, -1}}});
  }
  struct Slice {
    float weight = 0;
    absl::btree_map<uint32_t, int> series_by_owner;
  };
  absl::btree_map<uint32_t, Slice> slices;
  for (auto edge = edges.begin(); edge != edges.end();) {
    const uint32_t bin = edge->first;
    for (; edge != edges.end() && edge->first == bin; ++edge) {
      const Subject& subject = *edge->second.subject;
      Slice& slice = slices[subject.slice];
      slice.weight = subject.slice_weight;
      const int series = slice.series_by_owner[subject.owner] += edge->second.change;
      if (series == 0) slice.series_by_owner.erase(subject.owner);
      if (slice.series_by_owner.empty()) slices.erase(subject.slice);
    }
    if (slices.empty()) continue;
    float total = 0;
    for (const auto& [number, slice] : slices) total += slice.weight;
    absl::btree_map<uint32_t, float> fractions;
    for (const auto& [number, slice] : slices) {
      const float each = slice.weight / std::max(total, 1.0F) / static_cast<float>(slice.series_by_owner.size());
      for (const auto& [owner, count] : slice.series_by_owner) fractions[owner] += each;
    }
    Tenure tenure = {{bin, edge->first}};
    for (const auto& [owner, fraction] : fractions) tenure.shares.push_back({owner, fraction});
    std::vector<Tenure>& tenures = gpu_.tenures;
    if (!tenures.empty() && tenures.back().span.end == bin && tenures.back().shares == tenure.shares) {
      tenures.back().span.end = tenure.span.end;
    } else {
      tenures.push_back(std::move(tenure));
    }
  }
}

void Fusion::Finish() {
  using enum Measure;
  const bool has_rhythm = spacing_ != UINT32_MAX;
  gpu_.spacing = has_rhythm ? spacing_ : 1;
  gpu_.seen.resize(grid_.bins);
  for (uint32_t bin = gpu_.span.begin; bin < gpu_.span.end; ++bin) {
    gpu_.seen[bin] = !has_rhythm || IsKnown(gpu_[kUtilization][bin]) || IsKnown(gpu_[kEngine][bin]) ||
                     IsKnown(gpu_[kPower][bin]) || IsKnown(gpu_[kMemoryUsed][bin]);
  }
  // A counter that never moves beside a power that does is not supported.
  const Track& power = gpu_[kPower];
  if (gpu_[kEnergy].Max(gpu_.span) == 0 && power.Max(gpu_.span) > power.Mean(gpu_.span)) gpu_[kEnergy] = {};
  std::ranges::stable_sort(gpu_.xids, {}, &XidEvent::bin);
  FindTenures();
}

}  // namespace kiln::doctor
