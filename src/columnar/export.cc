#include "columnar/export.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "base/host_device.h"
#include "base/time.h"
#include "columnar/series_order.h"
#include "model/labels.h"

namespace kiln::columnar {
namespace {

// The snapshot lists a slice's series for each selector. Past these bounds, a slice takes several days.
constexpr size_t kSelectionsMax = 4096;
constexpr size_t kListedSeriesMax = 2 << 20;

// Covers `range` with at most `slices_max` slices, which meet at midnights.
std::vector<TimeRange> Slices(TimeRange range, TimeRange stored, int64_t slices_max) {
  const auto [first_ms, last_ms] = Intersection(range, stored);
  if (first_ms > last_ms) return {range};
  const int64_t midnight_ms = first_ms - (first_ms % kDayMs + kDayMs) % kDayMs;
  const int64_t slice_ms = CeilDiv(last_ms - midnight_ms + 1, slices_max * kDayMs) * kDayMs;
  std::vector<TimeRange> slices = {range};
  for (int64_t cut_ms = midnight_ms + slice_ms; cut_ms <= last_ms; cut_ms += slice_ms) {
    slices.back().max_ms = cut_ms - 1;
    slices.push_back({cut_ms, range.max_ms});
  }
  return slices;
}

struct Listed {
  std::string metric;
  std::string label_key;
  size_t selection = 0;
  uint32_t row = 0;

  auto identity() const { return std::tie(metric, label_key); }
};

// The series of `count` selections from `first` on, each once, sorted by metric.
std::vector<Listed> ListSeries(compute::Snapshot& snapshot, size_t first, size_t count, const Interrupt& interrupt) {
  std::vector<Listed> listed;
  std::vector<Label> labels;
  size_t distinct = 0;
  for (size_t selection = first; selection < first + count; ++selection) {
    interrupt.Check();
    const LabelTable& table = snapshot.Labels(selection);
    const LabelRows rows(table);
    for (uint32_t row = 0; row < table.rows(); ++row) {
      rows.Get(row, labels);
      const auto name = std::ranges::find(labels, kMetricNameLabel, &Label::name);
      KILN_CHECK(name != labels.end());
      listed.push_back({.metric = std::string(name->value), .selection = selection, .row = row});
      labels.erase(name);
      AppendLabelKey(labels, listed.back().label_key);
    }
    // Selectors may overlap, so their repeats are dropped whenever the list has doubled.
    if (listed.size() > 2 * distinct || selection + 1 == first + count) {
      std::ranges::sort(listed, {}, &Listed::identity);
      listed.erase(std::ranges::unique(listed, {}, &Listed::identity).begin(), listed.end());
      distinct = listed.size();
    }
  }
  return listed;
}

}  // namespace

Export::Export(compute::Source& source, const std::vector<compute::Selection>& selections, TimeRange stored,
               compute::QueryLimits limits)
    : selectors_(selections.size()), interrupt_(limits.interrupt) {
  KILN_CHECK(!selections.empty());
  const size_t selections_max = std::min(kSelectionsMax, kListedSeriesMax / (source.Series(selections).rows() + 1));
  const auto slices_max = static_cast<int64_t>(std::max<size_t>(selections_max / selectors_, 1));
  std::vector<compute::Selection> sliced;
  for (const TimeRange slice : Slices(selections.front().range, stored, slices_max)) {
    for (const compute::Selection& selection : selections) sliced.push_back({selection.matchers, slice});
    ++slices_;
  }
  limits.cpu_only = true;
  snapshot_ = source.Open(sliced, limits);
}

void Export::Write(const FileFormat& format, Output output) {
  const std::unique_ptr<SampleWriter> writer = format.new_writer(std::move(output), LabelNames());
  for (size_t slice = 0; slice < slices_; ++slice) WriteSlice(slice, *writer);
  writer->Finish();
}

std::vector<std::string> Export::LabelNames() {
  std::set<std::string> names;
  for (size_t selection = 0; selection < slices_ * selectors_; ++selection) {
    interrupt_.Check();
    const LabelTable& table = snapshot_->Labels(selection);
    for (std::string& name : table.Names()) {
      if (name == kMetricNameLabel || names.contains(name)) continue;
      if (std::ranges::any_of(table.Column(name).codes, [](uint32_t code) { return code != 0; })) {
        names.insert(std::move(name));
      }
    }
  }
  return {names.begin(), names.end()};
}

// A metric's series go in the order of its cold files, so that a small cache is enough to read each row group once.
void Export::WriteSlice(size_t slice, SampleWriter& writer) {
  const std::vector<Listed> listed = ListSeries(*snapshot_, slice * selectors_, selectors_, interrupt_);
  Samples samples;
  for (size_t first = 0, end = 0; first < listed.size(); first = end) {
    std::vector<std::string_view> label_keys;
    for (; end < listed.size() && listed[end].metric == listed[first].metric; ++end) {
      label_keys.push_back(listed[end].label_key);
    }
    for (const uint32_t i : ClusteredOrder(label_keys)) {
      interrupt_.Check();
      const Listed& series = listed[first + i];
      snapshot_->ReadSamples(series.selection, series.row, samples);
      writer.Add(series.metric, series.label_key, samples.times_ms, samples.values);
    }
  }
}

}  // namespace kiln::columnar
