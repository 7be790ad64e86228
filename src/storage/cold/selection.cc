#include "storage/cold/selection.h"

#include <algorithm>

#include "model/all_rows.h"

namespace kiln::storage {
namespace {

struct MetricOfDay {
  const ColdDay* day;
  DayContents::Metric metric;
};

// What a selection picks of one metric on one day.
struct Picked {
  StringList label_keys;
  std::vector<std::vector<RunRef>> runs;  // One list for each key.
};

std::vector<MetricOfDay> MetricsFor(const ColdSearch& search, const compute::Selection& selection) {
  std::vector<const ColdDay*> days;
  for (const auto& day : search.version.days) {
    if (selection.range.Overlaps(day->totals.times)) days.push_back(day.get());
  }
  std::vector<std::vector<MetricOfDay>> by_day(days.size());
  search.pool.ParallelFor(days.size(), [&](size_t i) {
    const auto contents = search.reader.Contents(*days[i]);
    for (const DayContents::Metric& metric : contents->metrics) {
      if (!selection.range.Overlaps(metric.totals.times) || !AcceptsMetric(selection.matchers, metric.name)) continue;
      by_day[i].push_back({days[i], metric});
    }
  });
  std::vector<MetricOfDay> all;
  for (const auto& metrics : by_day) all.insert(all.end(), metrics.begin(), metrics.end());
  return all;
}

Picked Pick(const ColdSearch& search, const compute::Selection& selection, const MetricOfDay& where) {
  const auto day = search.reader.Read(*where.day, where.metric);
  const std::vector<bool> accepted = AcceptedLabelKeys(selection.matchers, day->label_keys, search.interrupt);
  std::vector<uint32_t> positions(accepted.size(), index::kNotIndexed);
  Picked picked;
  const auto wanted = [&](const ColdRun& run) { return accepted[run.series] && selection.range.Overlaps(run.times); };
  ForEachRun(where.metric.name, *day, search.version.tombstones, wanted, [&](size_t /*file*/, RunRef ref) {
    if (ref.IsDeleted(selection.range)) return;
    uint32_t& position = positions[ref.run().series];
    if (position == index::kNotIndexed) {
      position = picked.label_keys.Add(day->label_keys[ref.run().series]);
      picked.runs.emplace_back();
    }
    picked.runs[position].push_back(std::move(ref));
  });
  return picked;
}

// Searches side by side, and calls `use(ids, picked)` in the order of the days, so that the ids do not depend on
// timing.
template <typename Use>
void SearchDays(const ColdSearch& search, const compute::Selection& selection, index::SeriesIndex& index, Use&& use) {
  const std::vector<MetricOfDay> metrics = MetricsFor(search, selection);
  for (size_t first = 0; first < metrics.size(); first += search.pool.threads()) {
    std::vector<Picked> picks(std::min(search.pool.threads(), metrics.size() - first));
    search.pool.ParallelFor(picks.size(), [&](size_t i) { picks[i] = Pick(search, selection, metrics[first + i]); });
    for (size_t i = 0; i < picks.size(); ++i) {
      StringList name;
      name.Add(metrics[first + i].metric.name);
      const uint32_t metric = index.AddMetrics(name).front();
      std::vector<index::SeriesKey> keys;
      for (const uint32_t set : index.AddLabelSets(picks[i].label_keys)) keys.push_back({metric, set});
      use(index.AddSeries(keys), picks[i]);
    }
  }
}

}  // namespace

std::vector<uint32_t> ColdSelection::Ids() const { return AllRows(index.series_count()); }

bool ColdSearch::MayFind(const compute::Selection& selection) const {
  return !version.days.empty() && selection.range.Overlaps({version.days.front()->totals.times.min_ms,
                                                            version.days.back()->totals.times.max_ms});
}

void ColdSearch::AddSeries(const compute::Selection& selection, ColdSelection& found) const {
  SearchDays(*this, selection, found.index, [](const std::vector<uint32_t>& /*ids*/, Picked& /*picked*/) {});
}

ColdSelection ColdSearch::Select(const compute::Selection& selection,
                                 const std::function<void(uint64_t)>& on_runs) const {
  ColdSelection found;
  SearchDays(*this, selection, found.index, [&](const std::vector<uint32_t>& ids, Picked& picked) {
    found.runs.resize(found.index.series_count());
    uint64_t count = 0;
    for (size_t i = 0; i < ids.size(); ++i) {
      SortRuns(picked.runs[i]);
      count += picked.runs[i].size();
      for (RunRef& ref : picked.runs[i]) {
        found.times.Include(ref.times());
        found.runs[ids[i]].push_back(std::move(ref));
      }
    }
    on_runs(count);
  });
  return found;
}

}  // namespace kiln::storage
